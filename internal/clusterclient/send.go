package clusterclient

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// headerLength is what precedes each of the application's messages.
const headerLength = clustermsg.HeaderLength + clustermsg.SessionMessageHeaderBlockLength

// Offer sends one message. An error that matches stream.ErrRetry means that nothing was sent, and to poll and try again.
func (c *Client) Offer(message []byte) error { return c.offer(c.header, message) }

// OfferParts sends the parts as one message. All but the last are copied once more than that is.
func (c *Client) OfferParts(parts ...[]byte) error {
	if !c.Connected() || len(parts) == 0 {
		return c.Offer(nil)
	}
	last := len(parts) - 1
	c.scratch = append(c.scratch[:0], c.header...)
	for _, part := range parts[:last] {
		c.scratch = append(c.scratch, part...)
	}
	return c.offer(c.scratch, parts[last])
}

// offer sends head, which starts with the session's header, and then body.
func (c *Client) offer(head, body []byte) error {
	if !c.Connected() || c.claimed {
		return c.notReady()
	}
	if length := len(head) + len(body); length > c.ingress.maxMessage {
		return fmt.Errorf("%w: %d bytes, but the ingress channel's term-length allows %d", ErrTooLong, length-headerLength, c.ingress.maxMessage-headerLength)
	}
	if err := c.write(head, body); err != nil {
		return err
	}
	c.sent++
	return nil
}

func (c *Client) write(head, body []byte) error {
	if _, err := stream.Offer(c.ingress.publication, head, body); err != nil {
		return c.writeFailed(err)
	}
	c.tenure.written++
	return nil
}

// Claim reserves a message of one frame, to be written in place. Commit or Abort must follow before the next Poll.
func (c *Client) Claim(length int) ([]byte, error) {
	if !c.Connected() || c.claimed {
		return nil, c.notReady()
	}
	if length < 0 {
		return nil, fmt.Errorf("cannot claim %d bytes", length)
	}
	if limit := c.ingress.publication.Info().MTU - frame.HeaderLength - headerLength; length > limit {
		return nil, fmt.Errorf("%w: %d bytes, but a claim must fit the MTU, which allows %d", ErrTooLong, length, limit)
	}
	claim, _, err := c.ingress.publication.Claim(headerLength + length)
	if err != nil {
		return nil, c.writeFailed(err)
	}
	c.claimed = true
	return claim[copy(claim, c.header):], nil
}

// Commit sends the open claim, if there is one.
func (c *Client) Commit() {
	if c.claimed {
		c.claimed = false
		c.ingress.publication.Commit()
		c.sent++
		c.tenure.written++
	}
}

// Abort drops the open claim, if there is one.
func (c *Client) Abort() {
	if c.claimed {
		c.claimed = false
		c.ingress.publication.Abort()
	}
}

// Flush hands the messages that a Batched client has gathered to the driver.
func (c *Client) Flush() {
	if batch, ok := c.ingress.publication.(*stream.Batch); ok {
		if err := batch.Flush(); err != nil {
			// The caller learns of it from the state: as a lost leader, or as the session's end.
			_ = c.writeFailed(err)
		}
	}
}

// RequestSnapshot asks the leader for a snapshot. Its answer reaches OnAdminResponse, unless OnNewLeader is called first.
func (c *Client) RequestSnapshot() (correlationID int64, err error) {
	if !c.Connected() || c.claimed {
		return 0, c.notReady()
	}
	correlationID = c.streams.NextCorrelationID()
	if err = c.askAdmin(correlationID, clustermsg.AdminRequestTypeSnapshot); err == nil {
		c.snapshots = append(c.snapshots, correlationID)
	}
	return correlationID, err
}

func (c *Client) askAdmin(correlationID int64, kind clustermsg.AdminRequestType) error {
	request := clustermsg.AdminRequest{
		LeadershipTermID: c.termID,
		ClusterSessionID: c.sessionID,
		CorrelationID:    correlationID,
		RequestType:      kind,
	}
	c.scratch = request.Append(c.scratch[:0])
	return c.sendScratch()
}

func (c *Client) sendKeepAlive() bool {
	request := clustermsg.SessionKeepAlive{LeadershipTermID: c.termID, ClusterSessionID: c.sessionID}
	c.scratch = request.Append(c.scratch[:0])
	if c.claimed || c.sendScratch() != nil {
		return false
	}
	c.nextKeepAlive, c.used = c.now.Add(c.cfg.KeepAliveInterval), false
	return true
}

func (c *Client) sendScratch() error {
	if _, err := c.ingress.publication.Offer(c.scratch, nil); err != nil {
		return c.writeFailed(err)
	}
	return nil
}

func (c *Client) notReady() error {
	switch {
	case c.claimed:
		return ErrClaimOpen
	case c.err != nil:
		return c.err
	case c.state == Closing || c.farewell.postponed:
		return ErrClosed
	default:
		return ErrNoLeader
	}
}

func (c *Client) writeFailed(err error) error {
	switch {
	case errors.Is(err, stream.ErrRetry):
		return err
	case !errors.Is(err, stream.ErrNotConnected):
		c.end(cmp.Or(c.streams.Err(), err))
		return c.notReady()
	case c.hasLeader():
		c.loseLeader()
	}
	return ErrNoLeader
}
