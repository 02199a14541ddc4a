package client

import (
	"context"
	"errors"
	"sync"
)

// Client is the blocking form of the client. Any number of goroutines may use it at once. It queues up to
// 4 MiB of replies, and allocates nothing for a message. A call notices the end of its context within 10 ms.
//
// The session stays alive while the application sends or receives, waiting in Receive included. If it does
// neither for the cluster's session time-out, 10 s by default, the cluster closes the session.
type Client struct {
	// ended is closed once err is set, and stopped once the session is closed as well.
	ended, stopped chan struct{}
	closeErr       error

	mu      sync.Mutex
	session *Session
	turns
	replies replyQueue
	// direct takes a reply straight to the buffer of a Receive that is polling, while open.
	direct struct {
		Message
		open, filled bool
	}
	onReply func(Message) Action
	err     error
	// untold is the latest ErrOutcomeUnknown, until Send or Receive has returned it.
	untold error
}

// Connect connects to the cluster and returns once the session is open. The context covers only that.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	cfg.polledByProxy = true
	session, err := Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{session: session, turns: newTurns(), ended: make(chan struct{}), stopped: make(chan struct{})}
	c.onReply = c.take
	go c.standIn()
	return c, nil
}

// SessionID is the cluster's number for the session. A reconnect changes it, by way of -1.
func (c *Client) SessionID() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.ID()
}

// LeaderID is the latest known leader.
func (c *Client) LeaderID() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session.LeaderID()
}

// Send copies a message to the ingress stream, waiting through back pressure, elections and reconnects. After an
// error this message has not been sent. Send returns an ErrOutcomeUnknown once, unless Receive has already done so.
func (c *Client) Send(ctx context.Context, message []byte) error {
	_, err := c.SendNumbered(ctx, message)
	return err
}

// SendNumbered is Send that also gives the message's number. Compared with the Sent of a *LeaderChangedError or
// *SessionLostError, it tells one of several senders whether the error concerns its message.
func (c *Client) SendNumbered(ctx context.Context, message []byte) (number int64, err error) {
	err = c.write(ctx, func() error {
		if doubt := c.untold; doubt != nil {
			c.untold = nil
			return doubt
		}
		if err := c.session.Offer(message); err != nil {
			return err
		}
		number, c.busy = c.session.Sent(), c.busy || len(message) > longestInline
		return nil
	})
	return number, err
}

func (c *Client) write(ctx context.Context, offer func() error) (err error) {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.handOn()
	settled := func() bool {
		if c.err != nil {
			return false
		}
		err = offer()
		return err == nil || !errors.Is(err, ErrRetry)
	}
	if waitErr := c.await(ctx, &c.senders, settled, c.poll); waitErr != nil {
		return waitErr
	}
	c.senders.wakeOne()
	return err
}

// Receive waits for the next reply and copies it over buf, which it grows if it must. It returns each
// ErrOutcomeUnknown in its place among the replies. Once the session has closed, it returns the replies that
// had arrived, and then an error that matches ErrClosed.
func (c *Client) Receive(ctx context.Context, buf []byte) (reply Message, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.handOn()
	direct := false
	err = c.await(ctx, &c.receivers, func() bool { return direct || !c.replies.empty() }, func() int {
		c.direct.Data, c.direct.open = buf, c.replies.empty()
		work := c.poll()
		reply, direct = c.direct.Message, c.direct.filled
		c.direct.Data, c.direct.open, c.direct.filled = nil, false, false
		return work
	})
	if err != nil {
		return Message{}, err
	} else if direct {
		return reply, nil
	}
	if c.replies.full() && c.polling {
		c.session.transport.wake()
	}
	if reply, err = c.replies.pop(buf); err != nil && errors.Is(c.untold, err) {
		c.untold = nil
	}
	return reply, err
}

// Snapshot asks the cluster to take a snapshot, and returns once the leader has accepted. A refusal is a
// *ClusterError. The answer comes behind earlier replies, so it waits while their queue is full.
func (c *Client) Snapshot(ctx context.Context) error {
	answer := make(chan error, 1)
	done := func(err error) { answer <- err }
	if err := c.write(ctx, func() error { return c.session.RequestSnapshot(done) }); err != nil {
		return err
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close ends the session as Session.Close does, and with it the calls in progress.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end(ErrClosed)
	c.handOn()
	c.mu.Unlock()
	<-c.stopped
	c.mu.Lock()
	defer c.mu.Unlock()
	return errors.Join(c.untold, c.closeErr)
}

func (c *Client) end(err error) {
	if c.err == nil {
		c.err = err
		close(c.ended)
		c.session.transport.wake()
	}
}

func (c *Client) poll() (work int) {
	if c.err != nil {
		return 0
	}
	if c.used || c.receivers.count+c.senders.count > 0 {
		c.session.core.NoteUse()
	}
	c.used, c.busy = false, false
	work, err := c.session.ControlledPoll(c.onReply)
	if errors.Is(err, ErrOutcomeUnknown) {
		c.replies.pushDoubt(err)
		c.untold = err
	} else if err != nil {
		c.end(err)
	}
	if !c.replies.empty() {
		c.receivers.wakeOne()
	}
	c.senders.wakeOne()
	return work
}

func (c *Client) take(m Message) Action {
	switch d := &c.direct; {
	case d.open:
		d.Message, d.open, d.filled = Message{append(d.Data[:0], m.Data...), m.Timestamp}, false, true
	case c.replies.full():
		return Abort
	default:
		c.replies.push(m)
		c.crowded = true
	}
	return Continue
}
