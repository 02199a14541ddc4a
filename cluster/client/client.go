package client

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Client is the blocking form of the client. Any number of goroutines may use it at once. A goroutine of
// its own polls the session and queues up to 4 MiB of replies. Nothing is allocated for a message.
//
// The session stays alive while the application sends or receives, waiting in Receive included. If it does
// neither for the cluster's session time-out, 10 s by default, the cluster closes the session.
type Client struct {
	// Each signal wakes one waiter, who passes it on.
	readable, writable chan struct{}
	// ended is closed once err is set, and stopped once the session is closed as well.
	ended, stopped chan struct{}
	closeErr       error

	mu      sync.Mutex
	session *Session
	replies replyQueue
	err     error
	// untold is the latest leader change, until Send or Receive has returned it.
	untold error
	// waiting counts the calls in progress that keep the session alive, and used notes that one has ended.
	waiting int
	used    bool
}

// Connect connects to the cluster and returns once the session is open. The context covers only that.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	cfg.polledByProxy = true
	session, err := Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{
		session:  session,
		readable: make(chan struct{}, 1),
		writable: make(chan struct{}, 1),
		ended:    make(chan struct{}),
		stopped:  make(chan struct{}),
	}
	go c.run()
	return c, nil
}

// SessionID is the cluster's number for the session.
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

// Send copies a message to the ingress stream, waiting through back pressure and elections. After an error
// this message has not been sent. Send returns a *LeaderChangedError once, unless Receive has already done so.
func (c *Client) Send(ctx context.Context, message []byte) error {
	return c.write(ctx, func() error {
		if change := c.untold; change != nil {
			c.untold = nil
			return change
		}
		return c.session.Offer(message)
	})
}

// Receive waits for the next reply and copies it over buf, which it grows if it must. It returns each
// *LeaderChangedError in its place among the replies. Once the session has closed, it returns the replies that
// had arrived, and then an error that matches ErrClosed.
func (c *Client) Receive(ctx context.Context, buf []byte) (Message, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.used = true; c.replies.empty(); {
		if err := c.await(ctx, c.readable); err != nil {
			return Message{}, err
		}
	}
	wasFull := c.replies.full()
	reply, change := c.replies.pop(buf)
	if wasFull && c.err == nil {
		c.session.transport.wake()
	}
	if !c.replies.empty() {
		signal(c.readable)
	}
	if change == nil {
		return reply, nil
	}
	if c.untold == change {
		c.untold = nil
	}
	return reply, change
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
	c.mu.Unlock()
	<-c.stopped
	return c.closeErr
}

func (c *Client) write(ctx context.Context, offer func() error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.used = true; c.err == nil; {
		if err := offer(); !errors.Is(err, ErrRetry) {
			c.session.transport.wake()
			if c.waiting > 0 {
				signal(c.writable)
			}
			return err
		}
		if err := c.await(ctx, c.writable); err != nil {
			return err
		}
	}
	return c.err
}

// await lets go of the lock until something may have changed.
func (c *Client) await(ctx context.Context, changed chan struct{}) (err error) {
	if c.err != nil {
		return c.err
	}
	c.waiting++
	c.mu.Unlock()
	select {
	case <-changed:
	case <-c.ended:
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	c.mu.Lock()
	c.waiting--
	c.used = true
	return err
}

func signal(changed chan struct{}) {
	select {
	case changed <- struct{}{}:
	default:
	}
}

func (c *Client) end(err error) {
	if c.err == nil {
		c.err = err
		close(c.ended)
		c.session.transport.wake()
	}
}

func (c *Client) run() {
	const longestSleep = 10 * time.Millisecond
	enqueue := c.enqueue
	for work, open := 0, true; open; work, open = c.poll(enqueue) {
		if work == 0 {
			c.session.transport.wait(longestSleep)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeErr = c.session.Close()
	close(c.stopped)
}

func (c *Client) poll(enqueue func(Message) Action) (work int, open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return 0, false
	}
	if c.used || c.waiting > 0 {
		c.session.core.NoteUse()
	}
	c.used = false
	work, err := c.session.ControlledPoll(enqueue)
	if errors.Is(err, ErrOutcomeUnknown) {
		c.replies.pushDoubt(err)
		c.untold = err
	} else if err != nil {
		c.end(err)
	}
	if !c.replies.empty() {
		signal(c.readable)
	}
	signal(c.writable)
	return work, c.err == nil
}

func (c *Client) enqueue(m Message) Action {
	if c.replies.full() {
		return Abort
	}
	c.replies.push(m)
	return Continue
}
