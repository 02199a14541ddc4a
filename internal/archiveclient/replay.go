package archiveclient

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

// Special values of a replay's position and length.
const (
	// FromStart is the position at which the recording starts.
	FromStart = -1
	// Follow is the length that replays everything and then follows an active recording until it stops.
	Follow = -1
	// ToEnd is the length that replays what has been recorded so far.
	ToEnd = -2
)

// ReplayParams says what part of a recording to replay.
type ReplayParams struct {
	// Position is a frame boundary, or FromStart.
	Position int64
	// Length is a number of bytes, Follow or ToEnd. It is required.
	Length int64
	// LimitCounterID, when positive, is a counter on the archive's driver whose value the replay never passes.
	// (Counter 0 is always the driver's own.)
	LimitCounterID int32
	// MaxIOLength, when positive, caps each read of the archive's disk.
	MaxIOLength int32
	// SubscriptionID is the registration id of the subscription that will receive the replay.
	// Only a channel with control-mode=response needs it.
	SubscriptionID int64
}

// ReplaySessionID is the session id of the image that carries a replay.
func ReplaySessionID(replayID int64) int32 { return int32(replayID) }

// StartReplay publishes a recording on a channel and stream. Its result is the replay id.
// A later failure of the replay reaches OnError under this call's correlation id.
func (c *Client) StartReplay(recordingID int64, replayChannel string, streamID int32, p ReplayParams) *Call {
	uri, err := channel.Parse(replayChannel)
	switch {
	case c.err != nil:
		return refused(c.err)
	case err != nil:
		return refused(fmt.Errorf("replay channel: %w", err))
	case p.Length == 0 || p.Length < ToEnd:
		return refused(fmt.Errorf("replay Length=%d: must be positive, Follow or ToEnd", p.Length))
	case IsResponseChannel(uri) && p.SubscriptionID <= 0:
		return refused(errors.New("a replay over a response channel needs the SubscriptionID of its subscription"))
	}
	id := c.nextID()
	name, request := "replay", func(token int64) message {
		return &archivemsg.ReplayRequest{
			CorrelationID: id, RecordingID: recordingID, Position: p.Position, Length: p.Length, ReplayStreamID: streamID,
			FileIOMaxLength: positiveOrNull(p.MaxIOLength), ReplayToken: token, ReplayChannel: []byte(replayChannel),
		}
	}
	if p.LimitCounterID > 0 {
		name, request = "bounded replay", func(token int64) message {
			return &archivemsg.BoundedReplayRequest{
				CorrelationID: id, RecordingID: recordingID, Position: p.Position, Length: p.Length, ReplayStreamID: streamID,
				FileIOMaxLength: positiveOrNull(p.MaxIOLength), ReplayToken: token, ReplayChannel: []byte(replayChannel),
				LimitCounterID: p.LimitCounterID,
			}
		}
	}
	if !IsResponseChannel(uri) {
		return c.submit(name, id, request(Null))
	}
	r := &routedReplay{
		call: &Call{name: name, correlationID: id}, request: request,
		token: c.ReplayToken(recordingID), subscriptionID: p.SubscriptionID,
	}
	c.routed = append(c.routed, r)
	return r.call
}

// ReplayToken asks for a token that lets one replay request arrive from outside this session. StartReplay gets its own.
func (c *Client) ReplayToken(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("replay token", id, &archivemsg.ReplayTokenRequest{CorrelationID: id, RecordingID: recordingID})
}

// StopReplay ends a replay. It succeeds when the replay has already ended.
func (c *Client) StopReplay(replayID int64) *Call {
	id := c.nextID()
	return c.submit("stop replay", id, &archivemsg.StopReplayRequest{CorrelationID: id, ReplaySessionID: replayID})
}

// StopReplayOf ends whatever a call of StartReplay has begun or is about to begin, so that a caller who gives
// up need not wait for the replay id.
func (c *Client) StopReplayOf(start *Call) {
	start.Cancel()
	if start.done && start.err == nil {
		c.StopReplay(start.value)
	} else {
		start.undo = c.StopReplay
	}
}

// StopAllReplays ends every replay of a recording, or of all recordings when given Null.
func (c *Client) StopAllReplays(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("stop all replays", id, &archivemsg.StopAllReplaysRequest{CorrelationID: id, RecordingID: recordingID})
}

// routedReplay is a replay over a response channel. The driver routes such a replay back along the publication
// that carried its request, so the request needs a publication of its own, and a token in place of the session.
type routedReplay struct {
	call, token    *Call
	request        func(token int64) message
	subscriptionID int64

	adding      adding[stream.Publication]
	publication stream.Publication
	sent        bool
	// deadline first bounds the sending. Then it keeps the publication open while the drivers set up the route.
	deadline time.Time
}

func (c *Client) pollRouted() (work int) {
	c.routed = slices.DeleteFunc(c.routed, func(r *routedReplay) bool {
		wasSent := r.sent
		finished := r.poll(c)
		if finished || r.sent != wasSent {
			work++
		}
		return finished
	})
	return work
}

func (r *routedReplay) poll(c *Client) (finished bool) {
	switch {
	case r.sent:
		if finished = r.call.err != nil || r.call.done && c.now.After(r.deadline); finished {
			r.publication.Close()
		}
		return finished
	case r.call.cancelled:
		r.abandon(ErrCanceled)
		return true
	case !r.token.Done():
		return false
	}
	if err := r.send(c); err != nil {
		r.abandon(err)
		return true
	}
	return false
}

func (r *routedReplay) send(c *Client) error {
	token, err := r.token.Result()
	if err != nil {
		return err
	}
	if r.deadline.IsZero() {
		r.deadline, r.call.request = c.now.Add(c.cfg.MessageTimeout), r.request(token).Append(nil)
	}
	if r.publication == nil {
		r.publication, _, err = r.adding.poll(c.now, func() stream.Pending[stream.Publication] {
			uri := c.requestChannel.Without(channel.SessionID, channel.InitialTermID, channel.TermID, channel.TermOffset).
				WithInt(channel.ResponseCorrelationID, r.subscriptionID)
			return c.streams.AddExclusivePublication(uri.String(), c.cfg.RequestStreamID)
		})
	}
	switch {
	case err != nil:
		return fmt.Errorf("failed to send %s request: %w", r.call.name, err)
	case r.publication != nil && c.send(r.publication, r.call):
		r.sent, r.deadline = true, r.call.deadline
	case c.now.After(r.deadline):
		return c.timeout(r.call)
	}
	return nil
}

func (r *routedReplay) abandon(cause error) {
	if !r.call.done {
		r.call.fail(cause)
	}
	r.adding.Cancel()
	if r.publication != nil {
		r.publication.Close()
	}
}
