package clusterclient

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/handover"
	"github.com/skein/skein/internal/stream"
)

const (
	// maxHeldBytes bounds the replies that wait for their leader's announcement.
	maxHeldBytes = 4 << 20
	// maxOverflowed is where the record of sessions that lost replies ends, and any session may have.
	maxOverflowed = 1024
)

// egress is the subscription for replies, and the record of which images may deliver them.
type egress struct {
	pending      stream.Pending[stream.Subscription]
	retryAt      time.Time
	subscription stream.Subscription
	inbox        *stream.Inbox
	// channel is what the cluster is told, once the port is known.
	channel string
	// aborted says that the handler left a reply for the next poll.
	aborted bool
	// heard is when a poll last found anything.
	heard time.Time
	// complaint is the leader's latest error, which explains the closure that follows it.
	complaint string

	// trusted holds the current leader's images, first the one that announced it. Its service may use another.
	trusted []stream.Image
	// retired holds the previous leader's, whose late replies would come out of order.
	retired []stream.Image

	// A service can reply before its module announces the session or the term. Such replies are
	// held, and become due with the announcement.
	held, due []heldReply
	heldBytes int
	// dropped says that some did not fit since the last announcement.
	dropped bool
	// overflowed has the sessions whose replies did not fit while this one was opening.
	overflowed map[int64]bool
}

type heldReply struct {
	image   stream.Image
	header  clustermsg.SessionMessageHeader
	payload []byte
}

func (c *Client) subscribe() error {
	e := &c.egress
	if e.subscription == nil {
		if c.now.Before(e.retryAt) {
			return nil
		}
		if e.pending == nil {
			e.pending = c.streams.AddSubscription(c.cfg.egressURI.String(), c.cfg.EgressStreamID)
		}
		subscription, done, err := e.pending.Poll()
		switch {
		case errors.Is(err, stream.ErrTemporarilyUnavailable):
			e.pending, e.retryAt = nil, c.now.Add(addRetryDelay)
			return nil
		case err != nil:
			return fmt.Errorf("cannot subscribe to egress %q: %w", c.cfg.EgressChannel, err)
		case !done:
			return nil
		}
		e.pending, e.subscription, e.inbox = nil, subscription, stream.NewInbox(subscription, c.onEgress)
	}
	if e.channel != "" {
		return nil
	}
	if uri := c.cfg.egressURI; uri.IsIPC() {
		e.channel = uri.String()
	} else if bound := e.subscription.ResolvedEndpoint(); bound != "" {
		e.channel = uri.WithResolvedPort(bound).String()
	}
	return nil
}

func (c *Client) pollEgress() int {
	e := &c.egress
	if len(e.due) > 0 {
		return c.deliverDue()
	}
	var read int
	before := c.tenure.successor
	if before == heldBack {
		read = c.hearOut()
	} else {
		read = e.inbox.Poll(pollBytes)
	}
	switch {
	case read > 0 || e.aborted:
		e.heard = c.now
	case c.tenure.successor != before:
		// The announcement has just been held back or let through, so the next poll has work.
		read = 1
	case c.state == AwaitingLeader:
		// What had arrived is delivered. Anything later could follow replies that the leader dropped.
		e.retire()
	}
	e.aborted = false
	return read
}

func (c *Client) deliverDue() int {
	e := &c.egress
	reply := e.due[0]
	if c.deliver(reply.payload, reply.header.Timestamp) == stream.Abort {
		return 0
	}
	e.due = e.due[1:]
	return 1
}

func (c *Client) deliver(payload []byte, timestamp int64) stream.Action {
	if c.cfg.OnMessage == nil {
		return stream.Continue
	}
	closing := c.farewell.postponed
	action := c.cfg.OnMessage(payload, timestamp)
	if action == stream.Abort {
		c.egress.aborted = true
	} else if c.state >= Closing || c.farewell.postponed && !closing {
		return stream.Break
	}
	return action
}

func (c *Client) onEgress(message []byte, from *stream.Reader) stream.Action {
	if c.state == Connecting {
		return c.onHandshakeMessage(message, from)
	}
	var header clustermsg.SessionMessageHeader
	n, err := header.Decode(message)
	switch {
	case err != nil:
		return c.onEvent(message, from.Image())
	case header.ClusterSessionID != c.sessionID:
	case header.LeadershipTermID < c.termID:
		// A stalled service may answer an old term's backlog after its member is elected again.
	case header.LeadershipTermID == c.termID && c.egress.admits(from.Image()):
		return c.deliver(message[n:], header.Timestamp)
	default:
		c.holdIfEarly(message, from.Image())
	}
	return stream.Continue
}

// onEvent skips what it cannot decode: other clients may share the stream, and newer peers may add messages.
func (c *Client) onEvent(message []byte, from stream.Image) stream.Action {
	var (
		event  clustermsg.SessionEvent
		leader clustermsg.NewLeaderEvent
		admin  clustermsg.AdminResponse
		notice handover.Notice
	)
	if _, err := leader.Decode(message); err == nil && leader.ClusterSessionID == c.sessionID && leader.LeadershipTermID > c.termID {
		if c.holdsBack(leader.LeadershipTermID, from) {
			return stream.Abort
		}
		c.egress.trust(from, c.sessionID, leader.LeadershipTermID)
		c.followLeader(&leader)
		return stream.Break
	}
	if notice.Decode(message) && notice.SessionID == c.sessionID {
		c.onNotice(&notice, from)
		return stream.Break
	}
	if _, err := event.Decode(message); err == nil && event.ClusterSessionID == c.sessionID {
		c.onSessionEvent(&event)
		return stream.Break
	}
	if _, err := admin.Decode(message); err == nil && admin.ClusterSessionID == c.sessionID {
		if t := &c.tenure; t.receiptID != 0 && admin.CorrelationID == t.receiptID {
			t.confirmed = true
			return stream.Break
		}
		c.snapshots = slices.DeleteFunc(c.snapshots, func(id int64) bool { return id == admin.CorrelationID })
		if admin.ResponseCode != clustermsg.AdminResponseCodeOK {
			err = &ClusterError{Code: admin.ResponseCode.String(), Detail: string(admin.Message)}
		}
		if c.cfg.OnAdminResponse != nil {
			c.cfg.OnAdminResponse(admin.CorrelationID, err)
		}
		return stream.Break
	}
	if h, err := sbe.ReadHeader(message); err == nil && h.SchemaID != clustermsg.SchemaID && c.cfg.OnOtherSchema != nil {
		c.cfg.OnOtherSchema(message)
		return stream.Break
	}
	return stream.Continue
}

func (c *Client) onSessionEvent(event *clustermsg.SessionEvent) {
	switch {
	case event.LeadershipTermID < c.termID:
		// A deposed leader times out the sessions that have left it.
	case event.Code == clustermsg.EventCodeError:
		c.egress.complaint = ": " + string(event.Detail)
	case event.Code == clustermsg.EventCodeClosed:
		c.end(&ClusterError{Code: event.Code.String(), Detail: string(event.Detail) + c.egress.complaint})
	}
}

func (c *Client) holdIfEarly(message []byte, from stream.Image) {
	e := &c.egress
	var header clustermsg.SessionMessageHeader
	n, err := header.Decode(message)
	if err != nil {
		return
	}
	if slices.Contains(e.retired, from) {
		e.dropped = e.dropped || header.LeadershipTermID > c.termID
		return
	}
	if e.heldBytes > maxHeldBytes && c.state == Connecting {
		if len(e.overflowed) < maxOverflowed {
			e.overflowed[header.ClusterSessionID] = true
		}
		return
	} else if e.heldBytes > maxHeldBytes {
		// Dropping the oldest puts the loss before the announcement, where the caller expects it.
		e.held, e.heldBytes, e.dropped = nil, 0, true
	}
	e.hold(heldReply{from, header, bytes.Clone(message[n:])})
}

func (e *egress) hold(reply heldReply) {
	e.held, e.heldBytes = append(e.held, reply), e.heldBytes+headerLength+len(reply.payload)
}

// trust makes image's sender the leader.
func (e *egress) trust(image stream.Image, sessionID, termID int64) {
	if !slices.Contains(e.trusted, image) {
		e.retire()
		e.trusted = []stream.Image{image}
		// A member that is elected again may carry on with the publications that it had.
		e.retired = slices.DeleteFunc(e.retired, func(old stream.Image) bool {
			return sameSender(old, image) && old.EndOfStreamPosition() == math.MaxInt64
		})
	}
	held := e.held
	e.held, e.heldBytes = nil, 0
	for _, reply := range held {
		switch {
		case reply.header.ClusterSessionID != sessionID:
		case reply.header.LeadershipTermID > termID:
			e.hold(reply)
		case reply.header.LeadershipTermID == termID && e.admits(reply.image):
			e.due = append(e.due, reply)
		}
	}
}

func (e *egress) retire() {
	if len(e.trusted) > 0 {
		e.retired, e.trusted = e.trusted, nil
	}
}

// admits reports whether a reply on image follows the last one with none lost between.
func (e *egress) admits(image stream.Image) bool {
	if slices.Contains(e.trusted, image) {
		return true
	}
	if len(e.trusted) == 0 || e.broken() || slices.Contains(e.retired, image) || !sameSender(image, e.trusted[0]) {
		return false
	}
	e.trusted = append(e.trusted, image)
	return true
}

func sameSender(a, b stream.Image) bool { return a.Info().SourceIdentity == b.Info().SourceIdentity }

func (e *egress) broken() bool {
	return slices.ContainsFunc(e.trusted, stream.Image.IsClosed)
}

func (e *egress) close() {
	if e.pending != nil {
		e.pending.Cancel()
	}
	if e.subscription != nil {
		e.subscription.Close()
	}
}
