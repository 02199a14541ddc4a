// Package clusterclient is one session with a cluster, as a polled state machine.
//
// Between two leader changes, replies are delivered in order and with none missing, or the session ends.
// At a change, messages and replies in flight may be lost; OnNewLeader is called before the first
// reply of the new leader. The exception is a planned handover, in which nothing is lost and nothing is
// reported: the client gives the new leader exactly what the old one says that it never read.
package clusterclient

import (
	"fmt"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

// State is where a session stands.
type State int

// The states of a session.
const (
	// Connecting looks for a leader that will open the session.
	Connecting State = iota
	// Open can send.
	Open
	// AwaitingLeader has lost its leader and waits to hear from the next.
	AwaitingLeader
	// JoiningLeader has heard from a new leader and connects to its ingress.
	JoiningLeader
	// Forwarding gives a new leader the messages that the last one never read.
	Forwarding
	// Closing tells the leader that the session is over.
	Closing
	// Closed is final.
	Closed
)

const (
	// protocolVersion is 0.3.0.
	protocolVersion = 3 << 8
	// checkInterval spaces the checks of links and deadlines, which keeps them off the latency path.
	checkInterval = 10 * time.Millisecond
	pollBytes     = 256 << 10
)

// LeaderChange announces a new leadership term.
type LeaderChange struct {
	LeaderID int32
	TermID   int64
	// Sent counts the messages accepted before the change. Those without a reply may or may not be applied.
	Sent int64
}

// Client is a host.Agent. It belongs to one goroutine at a time.
type Client struct {
	cfg     settings
	streams stream.Client
	state   State
	err     error

	// A Reconnector sets replaceable, and replacement for all but its first client. Then an end that
	// a new session could mend sets lost and cause, in place of err.
	replaceable, replacement, lost bool
	cause                          error

	// now is the time of the latest Poll.
	now, openedAt, deadline, nextCheck, nextKeepAlive time.Time
	// used says that the application has shown life since the last keep-alive.
	used bool

	sessionID, termID, sent int64
	leaderID                int32

	handshake handshake
	egress    egress
	ingress   ingress
	farewell  farewell
	tenure    tenure
	carry     carry
	// snapshots holds the correlation ids of the requests that have no answer yet.
	snapshots []int64

	header  []byte
	scratch []byte
	claimed bool
}

// New starts to connect. The connect time-out runs from the first Poll.
func New(streams stream.Client, cfg Config) (*Client, error) {
	s, err := cfg.settle()
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: s, streams: streams, sessionID: -1, termID: -1, leaderID: -1}
	c.ingress = ingress{streams: streams, cfg: &c.cfg}
	c.egress.overflowed = map[int64]bool{}
	c.egress.pending = streams.AddSubscription(s.egressURI.String(), s.EgressStreamID)
	return c, nil
}

// State is where the session stands.
func (c *Client) State() State { return c.state }

// Connected reports whether the session can send now.
func (c *Client) Connected() bool { return c.state == Open && !c.farewell.postponed }

// Err is nil until the session has closed, and then matches ErrClosed and the cause.
func (c *Client) Err() error { return c.err }

// SessionID is -1 until the session opens.
func (c *Client) SessionID() int64 { return c.sessionID }

// LeaderID is the latest known leader, or -1.
func (c *Client) LeaderID() int32 { return c.leaderID }

// TermID is the latest known leadership term, or -1.
func (c *Client) TermID() int64 { return c.termID }

// Sent counts the messages accepted so far.
func (c *Client) Sent() int64 { return c.sent }

// NoteUse allows the next keep-alive of a client that is PolledByProxy.
func (c *Client) NoteUse() { c.used = true }

// Poll delivers replies and moves the session on. An error is final.
func (c *Client) Poll(now time.Time) (work int, err error) {
	c.now = now
	switch c.state {
	case Connecting:
		work = c.connect()
	case Closing:
		work = c.sayFarewell()
	case Closed:
	default:
		work = c.pollEgress()
		if c.state == JoiningLeader {
			work += c.joinLeader()
		}
		if c.state == Forwarding {
			work += c.forward()
		}
		if c.farewell.postponed {
			work += c.resumeShutdown()
		}
		if !now.Before(c.nextCheck) {
			c.nextCheck = now.Add(checkInterval)
			work += c.check()
		}
	}
	c.Flush()
	return work, c.err
}

func (c *Client) check() int {
	switch err := c.streams.Err(); {
	case c.state >= Closing:
		return 0
	case err != nil:
		c.end(err)
	case !c.hasLeader():
		return c.checkLeaderDeadline()
	case c.egress.broken() || !c.ingress.publication.IsConnected():
		c.loseLeader()
	case (c.cfg.PolledByProxy && !c.used) || c.now.Before(c.nextKeepAlive) || !c.sendKeepAlive():
		return 0
	}
	return 1
}

func (c *Client) hasLeader() bool { return c.state == Open || c.state == Forwarding }

func (c *Client) checkLeaderDeadline() int {
	if c.deadline.IsZero() {
		c.deadline = c.now.Add(c.cfg.NewLeaderTimeout)
	}
	if c.now.Before(c.deadline) {
		return 0
	}
	c.end(fmt.Errorf("%w could be reached within %v; the last was member %d", ErrLeaderTimeout, c.cfg.NewLeaderTimeout, c.leaderID))
	return 1
}

// loseLeader closes ingress for good: were it to reconnect, the leader could miss some messages and take later ones.
// A notice may still be among the unread replies, so the end of what was sent is kept.
func (c *Client) loseLeader() {
	if c.Abort(); c.hasLeader() && c.tenure.written > 0 {
		c.tenure.kept = stream.Recollect(c.ingress.publication, c.tenure.start)
	}
	c.state, c.deadline = AwaitingLeader, time.Time{}
	c.closeIngress()
}

func (c *Client) followLeader(event *clustermsg.NewLeaderEvent) {
	// The leader of a term in between may have sent replies.
	seamless := c.tenure.handedOver && event.LeadershipTermID == c.termID+1 && !c.egress.dropped
	if !seamless {
		c.carry, c.snapshots, c.farewell.unconfirmed = carry{}, nil, c.farewell.postponed
	}
	c.state, c.deadline, c.tenure, c.egress.dropped = JoiningLeader, time.Time{}, tenure{}, false
	c.setTerm(event.LeadershipTermID, event.LeaderMemberID)
	c.closeIngress()
	if err := c.ingress.dialLeader(c.leaderID, string(event.IngressEndpoints)); err != nil {
		c.end(err)
	}
	if !seamless && c.cfg.OnNewLeader != nil {
		c.cfg.OnNewLeader(LeaderChange{LeaderID: c.leaderID, TermID: c.termID, Sent: c.sent})
	}
}

func (c *Client) joinLeader() int {
	if c.ingress.publication == nil && !c.ingress.choose(c.now) {
		return 0
	}
	// A leader ties the session to its ingress image at the first keep-alive, and from then on
	// closes the session if that image breaks. So the keep-alive goes before any message.
	if !c.sendKeepAlive() {
		return 0
	}
	c.state, c.tenure.start = Forwarding, c.ingress.publication.Position()
	return 1
}

func (c *Client) setTerm(termID int64, leaderID int32) {
	c.termID, c.leaderID = termID, leaderID
	header := clustermsg.SessionMessageHeader{LeadershipTermID: termID, ClusterSessionID: c.sessionID}
	c.header = header.Append(c.header[:0])
}

func (c *Client) closeIngress() {
	c.Abort()
	c.ingress.close()
}

// end closes the session for cause, which is nil when the application asked.
func (c *Client) end(cause error) {
	if c.state == Closed {
		return
	}
	c.farewell.unconfirmed = c.farewell.unconfirmed || c.inDoubt()
	switch c.state = Closed; {
	case cause == nil:
		c.err = ErrClosed
	case c.replaceable && (c.replacement || c.sessionID >= 0) && !turnedAway(cause):
		c.lost, c.cause = true, cause
	default:
		c.err = fmt.Errorf("%w: %w", ErrClosed, cause)
	}
	c.closeIngress()
	c.egress.close()
	c.tenure, c.carry = tenure{}, carry{}
}
