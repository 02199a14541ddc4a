package clusterclient

import (
	"errors"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

const (
	farewellTimeout = time.Second
	// senderPositionType is the driver's counter of how far a network publication has been sent.
	senderPositionType = 2
)

// farewell is the progress of the close request.
type farewell struct {
	// postponed waits for a handover to deliver the carry, until postponedUntil.
	postponed      bool
	postponedUntil time.Time

	offered bool
	sender  *stream.CounterInfo
}

// Shutdown starts an orderly close: Poll returns ErrClosed once the driver has sent every message
// and the close request, or after a second. A handover that is under way gets a second more.
func (c *Client) Shutdown() {
	switch {
	case c.state == Open:
		c.Abort()
		c.state, c.deadline = Closing, time.Time{}
	case c.state == Closing:
	case !c.carry.empty():
		c.farewell.postponed = true
	default:
		c.end(nil)
	}
}

func (c *Client) resumeShutdown() int {
	f := &c.farewell
	if f.postponedUntil.IsZero() {
		f.postponedUntil = c.now.Add(farewellTimeout)
	}
	switch {
	case c.carry.empty():
		f.postponed = false
		c.Shutdown()
	case c.now.Before(f.postponedUntil):
		return 0
	default:
		c.end(nil)
	}
	return 1
}

// Close ends the session at once. If the close request does not get through, the leader times the session out.
func (c *Client) Close() error {
	if c.Shutdown(); c.state == Closing {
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
