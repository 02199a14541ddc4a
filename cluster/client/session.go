package client

import (
	"context"
	"errors"
	"time"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/stream"
)

// Message is a reply from the cluster's service.
type Message struct {
	// Data is what the service sent.
	Data []byte
	// Timestamp is the cluster's time when the reply was sent, in the cluster's time unit.
	Timestamp int64
}

// Action is a ControlledPoll handler's answer to a message.
type Action = stream.Action

// The answers to a message.
const (
	// Continue consumes the message.
	Continue = stream.Continue
	// Break consumes the message and ends the poll.
	Break = stream.Break
	// Abort ends the poll and leaves the message for the next one.
	Abort = stream.Abort
)

// errNestedPoll guards the reader, which is in the middle of a message while a handler runs.
var errNestedPoll = errors.New("a handler must not poll its own session")

// Session is the polled form of the client. It belongs to one goroutine at a time, starts none for
// messages, and allocates nothing for them. Only Open, Wait and Close block.
//
// Keep-alives and the private driver both run inside Poll, so a session that is not polled for the
// cluster's session time-out, 10 s by default, is closed.
type Session struct {
	core      *clusterclient.Reconnector
	transport *transport

	// One of the handlers is set while a poll runs.
	handler           func(Message)
	controlledHandler func(Message) Action
	polling           bool
	closeAsked        bool
	snapshots         map[int64]func(error)
	// doubt is the leader change or loss that the poll will return.
	doubt error
}

// Open connects to the cluster and returns once the session is open.
func Open(ctx context.Context, cfg Config) (*Session, error) {
	s, err := Start(ctx, cfg)
	if err != nil {
		return nil, err
	}
	for !s.Connected() {
		work, err := s.Poll(nil)
		if err == nil {
			err = context.Cause(ctx)
		}
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		if work == 0 {
			s.Wait(time.Millisecond)
		}
	}
	return s, nil
}

// Start resolves names and sets up the driver, within ctx, but does not wait for the cluster.
// Poll the session until it is Connected, or Poll fails. Either way it must be closed.
func Start(ctx context.Context, cfg Config) (*Session, error) {
	transport, protocol, err := dial(ctx, &cfg)
	if err != nil {
		return nil, err
	}
	s := &Session{transport: transport, snapshots: map[int64]func(error){}}
	protocol.OnMessage, protocol.OnNewLeader, protocol.OnAdminResponse = s.onMessage, s.onNewLeader, s.onAdminResponse
	if s.core, err = clusterclient.NewReconnector(transport.streams, protocol, s.recovery(cfg)); err != nil {
		return nil, errors.Join(err, transport.close())
	}
	return s, nil
}

// Connected reports whether the session is open and has a leader.
func (s *Session) Connected() bool { return s.core.Connected() }

// ID is the cluster's number for the session, or -1 before it opens. A reconnect changes it.
func (s *Session) ID() int64 { return s.core.SessionID() }

// LeaderID is the latest known leader, or -1 before the session opens.
func (s *Session) LeaderID() int { return int(s.core.LeaderID()) }

// TermID is the latest known leadership term, or -1 before the session opens.
func (s *Session) TermID() int64 { return s.core.TermID() }

// Sent is the number of the last message accepted. Numbers start at 1, and run on through reconnects.
func (s *Session) Sent() int64 { return s.core.Sent() }

// Offer copies a message to the ingress stream. The private driver sends it at the next Poll, Flush or
// Wait. After any error nothing has been sent; ErrRetry means to poll and offer again.
func (s *Session) Offer(message []byte) error {
	s.transport.unsent = true
	return s.core.Offer(message)
}

// OfferParts is Offer for a message that lies in several slices.
func (s *Session) OfferParts(parts ...[]byte) error {
	s.transport.unsent = true
	return s.core.OfferParts(parts...)
}

// Claim reserves a message to be written in place, which must fit the MTU less 64 bytes. It fails as Offer
// does. Commit or Abort must follow before any other call, and the slice must not be used after that.
func (s *Session) Claim(length int) ([]byte, error) { return s.core.Claim(length) }

// Commit sends the claimed message.
func (s *Session) Commit() {
	s.transport.unsent = true
	s.core.Commit()
}

// Abort drops the claimed message.
func (s *Session) Abort() { s.core.Abort() }

// RequestSnapshot asks the cluster to take a snapshot, and fails as Offer does. Otherwise a later poll
// calls done once: with nil when the leader has accepted, a *ClusterError when it has refused, or the
// ErrOutcomeUnknown or closure that left the request without an answer.
func (s *Session) RequestSnapshot(done func(error)) error {
	s.transport.unsent = true
	id, err := s.core.RequestSnapshot()
	if err == nil && done != nil {
		s.snapshots[id] = done
	}
	return err
}

// Poll sends what was offered, gives the replies that have arrived to handler, and keeps the session
// alive. A message's Data is read-only, and valid only during the call. The handler may offer;
// a nil handler drops the replies.
// Poll returns zero when it found nothing to do, which is the time to Wait.
//
// An error that matches ErrOutcomeUnknown is returned once, ahead of any send to the new leader or session and of
// its replies; keep polling. Any other error is final, and matches ErrClosed.
func (s *Session) Poll(handler func(Message)) (work int, err error) {
	return s.poll(handler, nil)
}

// ControlledPoll is Poll with a handler that can stop early, or leave a message for the next poll.
func (s *Session) ControlledPoll(handler func(Message) Action) (work int, err error) {
	return s.poll(nil, handler)
}

func (s *Session) poll(handler func(Message), controlled func(Message) Action) (work int, err error) {
	if s.polling {
		return 0, errNestedPoll
	}
	s.handler, s.controlledHandler = handler, controlled
	work = s.flush() // first, as it starts a round trip
	work += s.transport.receive()
	polled, err := s.pollCore()
	work += polled + s.transport.afterPoll(polled)
	if s.closeAsked {
		s.closeAsked = false
		return work, errors.Join(ErrClosed, s.Close())
	}
	if err == nil && s.doubt != nil {
		err, s.doubt = s.doubt, nil
	}
	if err != nil {
		s.abandonSnapshots(err)
	}
	return work, err
}

func (s *Session) pollCore() (int, error) {
	s.polling = true
	defer func() { s.polling = false }()
	return s.core.Poll(time.Now())
}

// Flush has the private driver send what was offered, as far as flow control allows.
func (s *Session) Flush() {
	// One pass of the driver sends only so much.
	for s.flush() > 0 {
		s.transport.unsent = true
	}
}

func (s *Session) flush() (work int) {
	s.core.Flush()
	return s.transport.flush()
}

// Wait sleeps until a datagram arrives, and at most for timeout; it may return sooner. On a driver that
// is not private it cannot see the sockets, so it sleeps briefly, and longer as the session stays idle.
func (s *Session) Wait(timeout time.Duration) {
	if s.flush() == 0 {
		s.transport.wait(timeout)
	}
}

// Close ends the session and stops the private driver. First it waits for the leader to confirm that it has taken
// every message, which takes a round trip, and at most three seconds. Replies that arrive meanwhile are dropped.
// The error matches ErrOutcomeUnknown if that confirmation did not come, or if such an error was yet to be returned.
// Called from a handler, it takes effect as the poll ends, and the poll returns its error.
func (s *Session) Close() error {
	s.core.Shutdown()
	if s.polling {
		s.closeAsked = true
		return nil
	}
	doubt := s.doubt
	for {
		if work, err := s.Poll(nil); errors.Is(err, ErrClosed) {
			break
		} else if work == 0 {
			s.Wait(time.Millisecond)
		}
	}
	if s.core.Unconfirmed() {
		doubt = errUnconfirmed
	}
	return errors.Join(doubt, s.transport.close())
}

func (s *Session) onMessage(payload []byte, timestamp int64) Action {
	switch {
	case s.handler != nil:
		s.handler(Message{payload, timestamp})
	case s.controlledHandler != nil:
		return s.controlledHandler(Message{payload, timestamp})
	}
	return Continue
}

func (s *Session) onNewLeader(c clusterclient.LeaderChange) {
	s.doubt = &LeaderChangedError{LeaderID: int(c.LeaderID), TermID: c.TermID, Sent: c.Sent}
}

func (s *Session) onAdminResponse(id int64, err error) {
	if done := s.snapshots[id]; done != nil {
		delete(s.snapshots, id)
		done(err)
	}
}

func (s *Session) abandonSnapshots(cause error) {
	if len(s.snapshots) == 0 {
		return
	}
	waiting := s.snapshots
	s.snapshots = map[int64]func(error){}
	for _, done := range waiting {
		done(cause)
	}
}
