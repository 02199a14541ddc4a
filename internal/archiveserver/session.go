package archiveserver

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

// maxBacklog bounds the answers that wait for a client which does not read.
const maxBacklog = 4 << 20

// session is one client's control session.
type session struct {
	server *Server
	id     int64
	// image is the stream that the connect request came on. Only that one may make requests.
	image stream.Image
	host  string
	admission
	// handshake is nil once the client has shown that it knows the session's id.
	handshake *handshake
	closed    bool

	pub     stream.Publication
	counter stream.Counter
	// backlog holds answers that met back pressure, which has lasted since stalled.
	backlog      [][]byte
	backlogBytes int
	stalled      time.Time
	nextPing     time.Time

	// listing sends the next part of a long answer, and reports whether that was the last.
	listing func() (done bool)
	tokens  []replayToken
}

type message interface{ Append(dst []byte) []byte }

// ended waits for the gate, so that slow judgements count against the limit on strangers and cannot pile up.
func (c *session) ended() bool { return c.closed && (c.handshake == nil || !c.handshake.judging) }

func (c *session) poll() (work int) {
	s := c.server
	if c.closed {
		return 0
	}
	if c.handshake != nil {
		work = c.handshake.poll()
	}
	if len(c.backlog) > 0 {
		work += c.flush()
	}
	if c.listing != nil && len(c.backlog) == 0 {
		work++
		if c.listing() {
			c.listing = nil
		}
	}
	if s.ticking && !c.closed {
		c.checkAlive()
	}
	return work
}

func (c *session) checkAlive() {
	s := c.server
	switch {
	case c.image.IsClosed() || c.handshake == nil && !c.pub.IsConnected():
		c.close(nil)
	case len(c.backlog) > 0:
		if s.now.Sub(c.stalled) > s.cfg.ConnectTimeout {
			c.close(fmt.Errorf("the client has read no response for %v", s.cfg.ConnectTimeout))
		}
	case c.handshake == nil && !s.now.Before(c.nextPing):
		c.nextPing = s.now.Add(s.cfg.PingInterval)
		ping := archivemsg.Ping{ControlSessionID: c.id}
		s.scratch = ping.Append(s.scratch[:0])
		c.sendEncoded(s.scratch)
	}
}

// send keeps answers in order, whatever the back pressure.
func (c *session) send(m message) {
	c.server.scratch = m.Append(c.server.scratch[:0])
	c.sendEncoded(c.server.scratch)
}

func (c *session) sendEncoded(msg []byte) {
	if c.closed || len(c.backlog) == 0 && c.offer(msg) {
		return
	}
	if len(c.backlog) == 0 {
		c.stalled = c.server.now
	}
	c.backlog = append(c.backlog, slices.Clone(msg))
	if c.backlogBytes += len(msg); c.backlogBytes > maxBacklog {
		c.close(fmt.Errorf("the client has left more than %d bytes of responses unread", maxBacklog))
	}
}

// offer reports false if the message should be offered again.
func (c *session) offer(msg []byte) bool {
	_, err := stream.Offer(c.pub, msg, nil)
	switch {
	case errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected):
		return false
	case err != nil:
		c.close(fmt.Errorf("a response cannot be sent: %w", err))
	}
	return true
}

func (c *session) flush() (sent int) {
	for len(c.backlog) > 0 && c.offer(c.backlog[0]) && !c.closed {
		c.backlogBytes -= len(c.backlog[0])
		c.backlog[0] = nil
		c.backlog, c.stalled = c.backlog[1:], c.server.now
		sent++
	}
	return sent
}

// close ends the session. A cause is given when the client did not bring the end about itself.
func (c *session) close(cause error) {
	if c.closed {
		return
	}
	if cause != nil {
		c.server.errors.Warn(c.server.now, fmt.Errorf("control session from %s terminated: %w", c.host, cause))
	}
	if c.handshake != nil {
		c.handshake.cancel()
	}
	if c.pub != nil {
		c.pub.Revoke()
	}
	if c.counter != nil {
		c.counter.Close()
	}
	c.closed, c.backlog, c.listing, c.tokens = true, nil, nil, nil
}

func (s *Server) sessionByID(id int64) *session {
	return find(s.sessions, func(c *session) bool { return c.id == id && !c.closed })
}
