package aeron

// #include "glue.h"
import "C"

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Client is a connection to one media driver. It is safe for concurrent use, and lives until it is closed.
type Client struct {
	id       int64
	dir      string
	counters Counters

	// correlation and news lie in the driver's control file, which counters keeps reachable.
	correlation, news *atomic.Int64
	// newsRead is how far the conductor has read the driver's broadcasts.
	newsRead atomic.Int64

	end  atomic.Pointer[ending]
	wake chan struct{}
	done chan struct{}

	// mu orders each submit against the end of the client, so that no accepted command is dropped.
	mu       sync.Mutex
	commands []command
}

// ending holds the errors that a closed client gives, made once so that failing writes allocate nothing.
type ending struct {
	client, write error
}

// command runs on the conductor's goroutine, the only one that touches the C client's bookkeeping.
type command func(*conductor)

// ID is the driver's number for this client.
func (c *Client) ID() int64 { return c.id }

// Dir is the driver's directory.
func (c *Client) Dir() string { return c.dir }

// Counters reads the counters of the driver and of all its clients.
func (c *Client) Counters() *Counters { return &c.counters }

// NextCorrelationID is unique among all clients of the driver. It is -1 once the client has ended.
func (c *Client) NextCorrelationID() int64 {
	id := c.correlation.Add(1) - 1
	if c.ended() {
		return -1
	}
	return id
}

// NextSessionID asks the driver for a session id that is free on that stream.
func (c *Client) NextSessionID(ctx context.Context, streamID int32) (int32, error) {
	return c.NextSessionIDAsync(streamID).Wait(ctx)
}

// NextSessionIDAsync is NextSessionID without the wait.
func (c *Client) NextSessionIDAsync(streamID int32) *Pending[int32] {
	return ask(c, request[int32]{
		what: "get a session id",
		send: func(k *conductor) (C.skein_result, error) {
			return C.skein_next_session_id(k.native, C.int32_t(streamID)), nil
		},
		adopt: func(_ *conductor, answer unsafe.Pointer) int32 { return *(*int32)(answer) },
	})
}

// Wake makes the conductor read the driver's answers now, in place of at its next look. It does nothing
// when there are none, so a driver in this process can call it after every duty cycle.
func (c *Client) Wake() {
	if c.news.Load() != c.newsRead.Load() && !c.ended() {
		c.signal()
	}
}

// Err is nil until the client is closed, has timed out or has lost its driver. Then it matches ErrClientClosed.
func (c *Client) Err() error {
	if end := c.end.Load(); end != nil {
		return end.client
	}
	return nil
}

// Done is closed once the client has ended, for whatever reason, and has released its resources.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close closes everything that the client added and waits for its conductor to stop. It does not wait for
// the driver or for running handlers. The result is always nil.
func (c *Client) Close() error {
	c.finish(ErrClientClosed)
	<-c.done
	return nil
}

func (c *Client) ended() bool { return c.end.Load() != nil }

// finish reports whether cause was the first reason to end.
func (c *Client) finish(cause error) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer c.signal()
	return c.end.CompareAndSwap(nil, &ending{client: cause, write: fmt.Errorf("%w: %w", ErrClosed, cause)})
}

// submit reports false when the client has ended. Otherwise cmd will run, after those before it.
func (c *Client) submit(cmd command) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended() {
		return false
	}
	c.commands = append(c.commands, cmd)
	c.signal()
	return true
}

func (c *Client) takeCommands() []command {
	c.mu.Lock()
	defer c.mu.Unlock()
	commands := c.commands
	c.commands = nil
	return commands
}

func (c *Client) signal() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}
