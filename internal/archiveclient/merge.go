package archiveclient

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/stream"
)

const (
	// maxJoinWindow caps how far behind a reader may be when it starts to receive the live stream as well.
	maxJoinWindow = 32 << 20
	readBytes     = 64 << 10
)

// Message is one message of a recorded stream.
type Message struct {
	// Data is read-only, and valid until the next message is asked for.
	Data []byte
	// Position is the end of the message, from which a later replay can go on.
	Position int64
	// Live says that the message came after a merge, straight from the publisher.
	Live bool
}

// MergeParams says how to catch up with a live UDP stream that is being recorded.
type MergeParams struct {
	RecordingID int64
	// Position is a frame boundary, or FromStart.
	Position int64
	// ReplayDestination is where this host receives the replay, such as aeron:udp?endpoint=HOST:0.
	ReplayDestination string
	// LiveDestination joins the live stream: a multicast group, or an endpoint with the publisher's control address.
	LiveDestination string
}

// Merge reads a recording until it has caught up, and then the live stream, with no gap and nothing twice.
// Both feed one image of a subscription that the merge owns.
type Merge struct {
	client      *Client
	params      MergeParams
	replayURI   channel.URI
	recording   Recording
	step        func(now time.Time) (finished bool, err error)
	awaited     string
	deadline    time.Time
	nextQuery   time.Time
	lastReached int64
	err         error

	call, replay *Call
	adding       adding[stream.Subscription]
	subscription stream.Subscription
	destination  adding[struct{}]
	liveAdded    bool
	merged       bool

	reader  *stream.Reader
	handler func(Message) bool
}

// StartMerge begins a merge. Poll the client, and call the merge's Advance and Read, until it is closed.
func (c *Client) StartMerge(p MergeParams) (*Merge, error) {
	replay, err := channel.Parse(p.ReplayDestination)
	if err != nil || replay.IsIPC() || !replay.Has(channel.Endpoint) {
		return nil, fmt.Errorf("ReplayDestination=%q: must be a UDP channel with an endpoint", p.ReplayDestination)
	}
	if live, err := channel.Parse(p.LiveDestination); err != nil || live.IsIPC() {
		return nil, fmt.Errorf("LiveDestination=%q: must be a UDP channel", p.LiveDestination)
	}
	m := &Merge{client: c, params: p, replayURI: replay, call: c.ListRecording(p.RecordingID)}
	m.step, m.awaited = m.describe, "the recording's descriptor"
	return m, nil
}

// Merged reports that the replay has been dropped and the live stream has taken over.
func (m *Merge) Merged() bool { return m.merged }

// Advance steers the merge. An error is final; it is io.EOF once the publisher has closed and all has been read.
func (m *Merge) Advance(now time.Time) (work int, err error) {
	if m.err == nil {
		work, m.err = m.advance(now)
	}
	return work, m.err
}

func (m *Merge) advance(now time.Time) (int, error) {
	if m.reader != nil {
		switch image := m.reader.Image(); {
		case image.IsEndOfStream() && m.liveAdded:
			return 0, io.EOF
		case image.IsClosed():
			return 0, fmt.Errorf("the stream of recording %d was lost at position %d", m.params.RecordingID, m.reader.Position())
		case m.merged:
			return 0, nil
		case image.Position() != m.lastReached:
			m.lastReached, m.deadline = image.Position(), time.Time{}
		}
	}
	if err := m.client.err; err != nil {
		return 0, err
	}
	timeout := m.client.cfg.MessageTimeout
	finished, err := m.step(now)
	if finished || m.deadline.IsZero() {
		m.deadline = now.Add(timeout)
	}
	switch {
	case err != nil:
		return 0, fmt.Errorf("merge recording %d: %w", m.params.RecordingID, err)
	case finished:
		return 1, nil
	case now.After(m.deadline):
		return 0, fmt.Errorf("merge recording %d: waited %v for %s", m.params.RecordingID, timeout, m.awaited)
	}
	return 0, nil
}

// Read hands over the messages that have arrived, until handler returns false, and returns the bytes read.
// It does not touch the client.
func (m *Merge) Read(handler func(Message) bool) int {
	if m.reader == nil {
		return 0
	}
	m.handler = handler
	return m.reader.Poll(stream.NoLimit, readBytes)
}

func (m *Merge) onMessage(data []byte, from *stream.Reader) stream.Action {
	if m.handler(Message{data, from.Position(), m.merged}) {
		return stream.Continue
	}
	return stream.Break
}

// Close stops the replay, if it still runs, and the subscription.
func (m *Merge) Close() {
	if errors.Is(m.err, errMergeClosed) {
		return
	}
	m.err, m.reader = errMergeClosed, nil
	if m.replay != nil && !m.merged {
		m.client.StopReplayOf(m.replay)
	}
	m.adding.Cancel()
	m.destination.Cancel()
	if m.subscription != nil {
		m.subscription.Close()
	}
}

var errMergeClosed = errors.New("merge is closed")

func (m *Merge) describe(time.Time) (bool, error) {
	if _, err := m.call.Result(); err != nil {
		return false, unlessPending(err)
	}
	m.recording, m.call = m.call.Recordings()[0], nil
	if !m.recording.Active() {
		return false, errors.New("it has stopped, so it cannot lead to the live stream")
	}
	m.step, m.awaited = m.subscribe, "the media driver"
	return true, nil
}

func (m *Merge) subscribe(now time.Time) (done bool, err error) {
	m.subscription, done, err = m.adding.poll(now, func() stream.Pending[stream.Subscription] {
		uri := channel.UDP().With(channel.ControlMode, channel.ControlModeManual).
			WithInt(channel.SessionID, int64(m.recording.SessionID)).With(channel.Rejoin, "false")
		return m.client.streams.AddSubscription(uri.String(), m.recording.StreamID)
	})
	if done {
		m.step = m.startReplay
	}
	return done, err
}

func (m *Merge) changeDestination(now time.Time, change func(string) stream.Pending[struct{}], uri string) (bool, error) {
	_, done, err := m.destination.poll(now, func() stream.Pending[struct{}] { return change(uri) })
	return done, err
}

func (m *Merge) startReplay(now time.Time) (bool, error) {
	if done, err := m.changeDestination(now, m.subscription.AddDestination, m.params.ReplayDestination); !done {
		return false, err
	}
	uri, bound := ResolvePort(m.replayURI.Only(channel.Endpoint), m.subscription)
	if !bound {
		return false, nil
	}
	// The replay poses as the live session, and must not end the image when it is stopped.
	uri = uri.WithInt(channel.SessionID, int64(m.recording.SessionID)).With(channel.Linger, "0").With(channel.EOS, "false")
	m.replay = m.client.StartReplay(m.params.RecordingID, uri.String(), m.recording.StreamID,
		ReplayParams{Position: m.params.Position, Length: Follow})
	m.destination = adding[struct{}]{}
	m.step, m.awaited = m.awaitImage, "the replay to reach "+uri.Get(channel.Endpoint)
	return true, nil
}

func (m *Merge) awaitImage(time.Time) (bool, error) {
	if _, err := m.replay.Result(); err != nil {
		return false, unlessPending(err)
	}
	image := stream.ImageBySession(m.subscription, m.recording.SessionID)
	if image == nil {
		return false, nil
	}
	m.reader = stream.NewReader(image, m.onMessage)
	m.step, m.awaited = m.catchUp, "the replay to be read"
	return true, nil
}

// within reports whether the reader is at most that far behind a fresh answer from the archive.
func (m *Merge) within(now time.Time, distance int64) (bool, error) {
	if m.call == nil {
		if !now.Before(m.nextQuery) {
			m.call = m.client.MaxRecordedPosition(m.params.RecordingID)
		}
		return false, nil
	}
	recorded, err := m.call.Result()
	if err != nil {
		return false, unlessPending(err)
	}
	m.call, m.nextQuery = nil, now.Add(checkInterval)
	return recorded-m.reader.Image().Position() <= distance, nil
}

func (m *Merge) joinWindow() int64 { return min(int64(m.recording.TermLength)/4, maxJoinWindow) }

func (m *Merge) catchUp(now time.Time) (bool, error) {
	near, err := m.within(now, m.joinWindow())
	if near {
		m.step, m.awaited = m.addLive, "the live stream at "+m.params.LiveDestination
	}
	return near, err
}

func (m *Merge) addLive(now time.Time) (bool, error) {
	done, err := m.changeDestination(now, m.subscription.AddDestination, m.params.LiveDestination)
	if done {
		m.destination, m.liveAdded, m.step = adding[struct{}]{}, true, m.awaitLive
	}
	return done, err
}

func (m *Merge) awaitLive(now time.Time) (bool, error) {
	level, err := m.within(now, 0)
	if !level || m.reader.Image().ActiveTransportCount() < 2 {
		return false, err
	}
	m.step, m.awaited = m.dropReplay, "the media driver"
	return true, nil
}

func (m *Merge) dropReplay(now time.Time) (bool, error) {
	done, err := m.changeDestination(now, m.subscription.RemoveDestination, m.params.ReplayDestination)
	if done {
		m.client.StopReplayOf(m.replay)
		m.merged = true
	}
	return done, err
}

func unlessPending(err error) error {
	if errors.Is(err, ErrPending) {
		return nil
	}
	return err
}
