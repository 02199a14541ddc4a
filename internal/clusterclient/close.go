package clusterclient

import (
	"errors"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

const (
	// receiptTimeout outlasts the two seconds for which a leader may try to hand over.
	receiptTimeout = 3 * time.Second
	// receiptInterval spaces the requests for a receipt. A Java leader drops an answer that finds no room.
	receiptInterval = 100 * time.Millisecond
	farewellTimeout = time.Second
	// senderPositionType is the driver's counter of how far a network publication has been sent.
	senderPositionType = 2
)

// farewell is the progress of a close.
type farewell struct {
	// postponed keeps the session going, with no new messages, until none is in doubt or until postponedUntil.
	postponed      bool
	postponedUntil time.Time
	nextRequest    time.Time
	unconfirmed    bool

	offered bool
	sender  *stream.CounterInfo
}

// Shutdown starts an orderly close. It waits up to three seconds for a leader to confirm that it has taken every
// message, through a handover if need be, and up to one for the close request to leave. Then Poll returns ErrClosed.
func (c *Client) Shutdown() {
	if c.Abort(); c.state < Closing && c.inDoubt() {
		c.farewell.postponed = true
	} else {
		c.leave()
	}
}

// Unconfirmed reports that the session has ended with messages that may not have reached the log.
// Those of a leader change or loss that was announced before Shutdown do not count.
func (c *Client) Unconfirmed() bool { return c.farewell.unconfirmed }

func (c *Client) inDoubt() bool { return !c.carry.empty() || c.tenure.inDoubt() }

func (c *Client) resumeShutdown() int {
	f := &c.farewell
	if f.postponedUntil.IsZero() {
		f.postponedUntil = c.now.Add(receiptTimeout)
	}
	// Once its images are retired, the leader can send neither a receipt nor a notice.
	hopeless := c.tenure.inDoubt() && len(c.egress.trusted) == 0
	switch {
	case !c.inDoubt() || hopeless || !c.now.Before(f.postponedUntil):
		c.leave()
	case c.state == Open && !c.now.Before(f.nextRequest) && c.askForReceipt():
		f.nextRequest = c.now.Add(receiptInterval)
	default:
		return 0
	}
	return 1
}

// askForReceipt sends an admin request of no type. Every leader refuses it, but only once it has appended all
// that came before. The end of the egress stream would prove nothing, as a leader that steps down ends it too.
func (c *Client) askForReceipt() bool {
	t := &c.tenure
	if t.receiptID == 0 {
		t.receiptID = c.streams.NextCorrelationID()
	}
	return c.askAdmin(t.receiptID, clustermsg.AdminRequestTypeNull) == nil
}

func (c *Client) leave() {
	switch c.farewell.postponed = false; c.state {
	case Open:
		c.state, c.deadline = Closing, time.Time{}
	case Closing:
	default:
		c.end(nil)
	}
}

// Close ends the session at once. If the close request does not get through, the leader times the session out.
func (c *Client) Close() error {
	c.Abort()
	if c.leave(); c.state == Closing {
		c.offerFarewell()
	}
	c.end(nil)
	return nil
}

func (c *Client) sayFarewell() int {
	if c.deadline.IsZero() {
		c.deadline = c.now.Add(farewellTimeout)
		c.farewell.sender = c.findSenderPosition()
	}
	if c.offerFarewell(); c.state == Closing && !c.farewellSent() && c.now.Before(c.deadline) {
		return 0
	}
	c.end(nil)
	return 1
}

func (c *Client) offerFarewell() {
	request := clustermsg.SessionCloseRequest{LeadershipTermID: c.termID, ClusterSessionID: c.sessionID}
	c.scratch = request.Append(c.scratch[:0])
	for !c.farewell.offered {
		_, err := c.ingress.publication.Offer(c.scratch, nil)
		switch {
		case err == nil:
			c.farewell.offered = true
		case errors.Is(err, stream.ErrAdminAction) && !c.cfg.SharedIngress:
			// The term has just turned, and there is room in the next.
		case errors.Is(err, stream.ErrRetry):
			return
		default:
			c.end(nil)
			return
		}
	}
}

func (c *Client) findSenderPosition() *stream.CounterInfo {
	for counter := range c.streams.Counters().OfType(senderPositionType) {
		if counter.RegistrationID == c.ingress.publication.Info().RegistrationID {
			return &counter
		}
	}
	return nil
}

func (c *Client) farewellSent() bool {
	f := &c.farewell
	if !f.offered || f.sender == nil {
		return f.offered
	}
	sent, live := c.streams.Counters().Value(f.sender.ID, f.sender.RegistrationID)
	return !live || sent >= c.ingress.publication.Position()
}
