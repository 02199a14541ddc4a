package consensus

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/msgqueue"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// logWriter appends a leader's entries. It keeps the few that the module must apply until they are committed,
// so the leader need not read its own log back.
type logWriter struct {
	m    *Module
	term int64
	pub  *stream.Batch
	// tagged names the publication to the recorder and the services.
	tagged       channel.URI
	destinations []*destination

	mtu int
	// maxPayload is the longest session message that the log takes.
	maxPayload int

	// entriesEnd is where the last entry ends, which padding may follow.
	entriesEnd int64
	// now is the timestamp of new entries. It never goes back.
	now int64
	// uncommitted holds a start and an end position, and then the entry if the module applies it.
	// Fragmented messages are here too, so that none is released in part.
	uncommitted msgqueue.Queue
	header, out []byte
	// full says that the last append was refused.
	full bool
	// err is final. Back pressure is no error.
	err error
}

// destination is a follower's log endpoint, which may not resolve at first.
type destination struct {
	channel    string
	adding     stream.Pending[struct{}]
	added      bool
	retryAfter time.Time
}

func openLogWriter(m *Module, r *routine.Routine, term int64) (*logWriter, error) {
	w := &logWriter{m: m, term: term, header: (&clustermsg.SessionMessageHeader{LeadershipTermID: term}).Append(nil)}
	cfg, streams := m.cfg, m.env.Streams
	channelTag := streams.NextCorrelationID()
	uri := cfg.log.With(channel.Alias, "log").With(channel.Tags, fmt.Sprintf("%d,%d", channelTag, streams.NextCorrelationID()))
	if !uri.IsIPC() {
		uri = uri.With(channel.SpiesSimulateConnect, strconv.FormatBool(len(cfg.Members) == 1))
	}
	if !uri.IsIPC() && !uri.Has(channel.Endpoint) {
		uri = uri.With(channel.ControlMode, channel.ControlModeManual).WithDefault(channel.Control, anyPort(cfg.self.Log))
		for _, p := range m.peers.all {
			w.destinations = append(w.destinations, &destination{channel: cfg.logDestination(p.Log)})
		}
	}
	if log := m.ledger; log.recordingID != none {
		uri = uri.AtPosition(log.end, log.shape.initialTermID, log.shape.termLength).WithInt(channel.MTU, int64(log.shape.mtu))
	} else if termLength, _ := uri.Size(channel.TermLength); termLength > 0 {
		uri = uri.AtPosition(log.end, 0, int32(termLength))
	} else {
		uri = uri.With(channel.InitialTermID, "0").With(channel.TermID, "0").With(channel.TermOffset, "0")
	}
	pub, err := m.env.Publish(r, uri.String(), m.env.LogStream)
	if err != nil {
		return nil, err
	}
	w.pub, w.maxPayload = stream.NewBatch(pub), pub.Info().MaxMessageLength-clusterenv.SessionHeaderLength
	w.mtu = pub.Info().MTU
	w.tagged = uri.Only().WithInt(channel.Tags, channelTag).WithInt(channel.SessionID, int64(w.pub.Info().SessionID)).With(channel.Alias, "log")
	w.maintain()
	return w, nil
}

func (w *logWriter) spyChannel() string {
	if w.tagged.IsIPC() {
		return w.tagged.String()
	}
	return w.tagged.Spy().String()
}

func (w *logWriter) maintain() {
	now := w.m.now
	for _, d := range w.destinations {
		if !d.added && d.adding == nil && !now.Before(d.retryAfter) {
			d.adding = w.pub.AddDestination(d.channel)
		}
		if d.adding == nil {
			continue
		}
		if _, done, err := d.adding.Poll(); done {
			d.adding, d.added, d.retryAfter = nil, err == nil, now.Add(retryInterval)
			if err != nil {
				w.m.errors.Warn(now, fmt.Errorf("cannot send the log to %s: %w", d.channel, err))
			}
		}
	}
}

func (w *logWriter) close() { w.pub.Close() }

func (w *logWriter) tick(timestamp int64) { w.now = max(w.now, timestamp) }

func (w *logWriter) position() int64 { return w.pub.Position() }

// positionAfter is where an entry of one frame will end, for the entries that hold their own position.
func (w *logWriter) positionAfter(length int) int64 {
	position, span, termLength := w.position(), int64(frame.Align(frame.HeaderLength+length)), int64(w.pub.Info().TermLength)
	if room := termLength - position%termLength; span > room {
		position += room
	}
	return position + span
}

func (w *logWriter) offer(head, body []byte) (end int64, ok bool) {
	end, err := stream.Offer(w.pub, head, body)
	if w.full = err != nil; w.full {
		w.note(err)
		return 0, false
	}
	w.entriesEnd = end
	return end, true
}

// flush ends a poll's appends.
func (w *logWriter) flush() {
	if err := w.pub.Flush(); err != nil {
		w.note(err)
	}
}

func (w *logWriter) note(err error) {
	if w.err != nil || errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected) {
		return
	}
	w.err = fmt.Errorf("log %w", err)
	if errors.As(err, new(*stream.MaxPositionError)) {
		w.err = fatal(w.err)
	}
}

func (w *logWriter) hold(end int64, length int, entry []byte) {
	var span [16]byte
	binary.LittleEndian.PutUint64(span[:], uint64(end-int64(frame.MessageSpan(length, w.mtu))))
	binary.LittleEndian.PutUint64(span[8:], uint64(end))
	w.uncommitted.Push(span[:], entry)
}

// appendMessage, like every append, reports false when the log has no room for now.
func (w *logWriter) appendMessage(sessionID int64, payload []byte) bool {
	const fields = clustermsg.HeaderLength
	binary.LittleEndian.PutUint64(w.header[fields+clustermsg.SessionMessageHeaderClusterSessionIDOffset:], uint64(sessionID))
	binary.LittleEndian.PutUint64(w.header[fields+clustermsg.SessionMessageHeaderTimestampOffset:], uint64(w.now))
	end, ok := w.offer(w.header, payload)
	switch length := len(w.header) + len(payload); {
	case !ok:
	case sessionID < 0:
		w.hold(end, length, w.header)
	case frame.HeaderLength+length > w.mtu:
		w.hold(end, length, nil)
	}
	return ok
}

func (w *logWriter) appendServiceMessage(number int64, payload []byte) bool {
	if len(payload) > w.maxPayload {
		w.err = fatal(fmt.Errorf("service %d sent a message of %d bytes, but the log takes %d", serviceOfMessage(number), len(payload), w.maxPayload))
		return false
	}
	return w.appendMessage(number, payload)
}

func (w *logWriter) appendTimer(id int64) bool {
	event := clustermsg.TimerEvent{LeadershipTermID: w.term, CorrelationID: id, Timestamp: w.now}
	w.out = event.Append(w.out[:0])
	return w.appendOut()
}

func (w *logWriter) appendEntry(entry interface{ Append([]byte) []byte }) bool {
	w.out = entry.Append(w.out[:0])
	return w.appendOut()
}

func (w *logWriter) appendOut() bool {
	end, ok := w.offer(w.out, nil)
	if ok {
		w.hold(end, len(w.out), w.out)
	}
	return ok
}

// release applies the kept entries that end within limit, and returns how far the log may go to the services.
func (w *logWriter) release(limit int64) int64 {
	for w.uncommitted.Len() > 0 {
		held := w.uncommitted.Peek()
		start, end := int64(binary.LittleEndian.Uint64(held)), int64(binary.LittleEndian.Uint64(held[8:]))
		if end > limit {
			return min(limit, start)
		}
		w.uncommitted.Pop()
		if entry := held[16:]; len(entry) > 0 && !w.m.applier.apply(entry, end) {
			return end
		}
	}
	return limit
}
