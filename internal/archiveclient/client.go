// Package archiveclient is a polled client of the Aeron Archive control protocol.
//
// Each request is a method that queues it and returns a Call; Poll sends the queue in order and hands out
// the answers. Nothing waits or reads a clock. A client and its calls belong to one goroutine at a time.
package archiveclient

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

const (
	// checkInterval spaces out the checks of deadlines and liveness, which an idle poll should not pay for.
	checkInterval = 10 * time.Millisecond
	pollBytes     = 16 << 10
	// sessionIDOffset is where every request but the connect request has its control session id.
	sessionIDOffset = 8
)

// Client is one control session.
type Client struct {
	streams                         stream.Client
	cfg                             Config
	requestChannel, responseChannel channel.URI

	// connecting is nil once the session is open.
	connecting *handshake
	requests   stream.Publication
	responses  stream.Subscription
	// replies reads the image that the archive answered the connect request on.
	replies              *stream.Reader
	sessionID, archiveID int64

	queued, waiting []*Call
	routed          []*routedReplay

	now, nextCheck, lastAnswer time.Time
	err                        error
}

// New starts connecting. Requests may be made at once.
func New(streams stream.Client, cfg Config) (*Client, error) {
	request, response, err := cfg.settle()
	if err != nil {
		return nil, fmt.Errorf("archive client: %w", err)
	}
	c := &Client{
		streams: streams, cfg: cfg, requestChannel: request, responseChannel: response,
		sessionID: Null, archiveID: Null,
	}
	c.connecting = newHandshake(c)
	return c, nil
}

// Connected reports whether the session is open.
func (c *Client) Connected() bool { return c.connecting == nil && c.err == nil }

// ArchiveID is Null until the client is connected.
func (c *Client) ArchiveID() int64 { return c.archiveID }

// ControlSessionID is the archive's id for this session, or Null until it has answered.
func (c *Client) ControlSessionID() int64 { return c.sessionID }

// Err is the reason why the client has ended, or nil.
func (c *Client) Err() error { return c.err }

// Poll moves requests and answers along. It must be called at least every few seconds even when no call
// waits, or the archive ends the session. An error is final, and every call has failed with it.
func (c *Client) Poll(now time.Time) (work int, err error) {
	if c.err != nil {
		return 0, c.err
	}
	c.now = now
	if c.connecting != nil {
		work = c.connecting.poll()
		return work, c.err
	}
	// After a pause the answers may all be there, so nothing is judged late until they have been read.
	reading := c.replies.Poll(stream.NoLimit, pollBytes) > 0
	if reading {
		work++
	}
	if len(c.queued) > 0 {
		work += c.sendQueued()
	}
	if len(c.routed) > 0 {
		work += c.pollRouted()
	}
	if c.err == nil && !now.Before(c.nextCheck) && !reading {
		c.nextCheck = now.Add(checkInterval)
		c.checkAlive()
		work += c.expire()
	}
	return work, c.err
}

// Close sends what it can of the queue, ends the session, and fails the calls that still wait.
func (c *Client) Close() error {
	if c.Connected() {
		c.sendQueued()
	}
	c.end(stream.ErrClientClosed)
	return nil
}

func (c *Client) end(cause error) {
	if c.err != nil {
		return
	}
	c.err = cause
	for _, call := range slices.Concat(c.waiting, c.queued) {
		call.fail(cause)
	}
	for _, r := range c.routed {
		r.abandon(cause)
	}
	c.waiting, c.queued, c.routed = nil, nil, nil
	if c.connecting != nil {
		c.connecting.cancel()
	}
	if c.requests != nil {
		if c.sessionID != Null {
			// If this is lost, the archive ends the session when it sees the publication close.
			_, _ = stream.Offer(c.requests, (&archivemsg.CloseSessionRequest{ControlSessionID: c.sessionID}).Append(nil), nil)
		}
		c.requests.Close()
	}
	if c.responses != nil {
		c.responses.Close()
	}
}

type message interface{ Append(dst []byte) []byte }

func (c *Client) nextID() int64 { return c.streams.NextCorrelationID() }

// newCall encodes m, whose control session id is filled in when it is sent.
func newCall(name string, correlationID int64, m message) *Call {
	return &Call{name: name, correlationID: correlationID, request: m.Append(nil)}
}

func refused(err error) *Call {
	call := &Call{correlationID: Null}
	call.fail(err)
	return call
}

func (c *Client) submit(name string, correlationID int64, m message) *Call {
	if c.err != nil {
		return refused(c.err)
	}
	call := newCall(name, correlationID, m)
	c.queued = append(c.queued, call)
	return call
}

func (c *Client) sendQueued() (sent int) {
	for _, call := range c.queued {
		if call.takesTurn() && slices.ContainsFunc(c.waiting, (*Call).takesTurn) {
			break
		}
		if !call.cancelled && !c.send(c.requests, call) {
			break
		}
		sent++
	}
	// Slicing keeps a long queue from being copied for every batch.
	clear(c.queued[:sent])
	c.queued = c.queued[sent:]
	return sent
}

// send reports false when the call should be offered again.
func (c *Client) send(to stream.Publication, call *Call) bool {
	binary.LittleEndian.PutUint64(call.request[sessionIDOffset:], uint64(c.sessionID))
	sent, err := offer(to, call.request)
	if err != nil {
		call.fail(fmt.Errorf("failed to send %s request: %w", call.name, err))
		return true
	}
	if sent && call.kind == unanswered {
		call.succeed(0)
	} else if sent {
		call.deadline = c.now.Add(c.cfg.MessageTimeout)
		c.waiting = append(c.waiting, call)
	}
	return sent
}

// offer returns an error only when trying again cannot help.
func offer(to stream.Publication, request []byte) (sent bool, err error) {
	if limit := to.Info().MaxMessageLength; len(request) > limit {
		return false, fmt.Errorf("it has %d bytes, and the request channel's term length allows %d", len(request), limit)
	}
	_, err = stream.Offer(to, request, nil)
	if errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected) {
		return false, nil
	}
	return err == nil, err
}

func (c *Client) checkAlive() {
	if err := c.streams.Err(); err != nil {
		c.end(fmt.Errorf("%w: %w", ErrNotConnected, err))
	} else if image := c.replies.Image(); image.IsClosed() || image.IsEndOfStream() {
		c.end(fmt.Errorf("%w: the archive at %s has stopped or ended the session", ErrNotConnected, c.cfg.RequestChannel))
	}
}

// expire fails overdue calls. One in the queue is not overdue while the archive is still answering those before it.
func (c *Client) expire() (expired int) {
	silent := c.now.Sub(c.lastAnswer) > c.cfg.MessageTimeout
	overdue := func(call *Call, mayExpire bool) bool {
		if call.deadline.IsZero() {
			call.deadline = c.now.Add(c.cfg.MessageTimeout)
		}
		if !mayExpire || !c.now.After(call.deadline) {
			return false
		}
		call.fail(c.timeout(call))
		expired++
		return true
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(call *Call) bool { return overdue(call, true) })
	c.queued = slices.DeleteFunc(c.queued, func(call *Call) bool { return overdue(call, silent) })
	return expired
}

func (c *Client) timeout(call *Call) error {
	return fmt.Errorf("%w: %s request, after %v", ErrTimeout, call.name, c.cfg.MessageTimeout)
}
