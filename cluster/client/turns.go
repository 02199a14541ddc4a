package client

import (
	"context"
	"runtime"
	"time"
)

const (
	// longestSleep bounds each wait on the driver, and spaces the polls of a Client that nobody is calling.
	longestSleep = 10 * time.Millisecond
	// longestInline is the longest message that leaves without waiting for the leader's flow control.
	longestInline = 64 << 10
)

// turns decides which goroutine runs a Client's session. Waking a goroutine costs about as much as a round trip
// to a nearby cluster, so a call that has to wait polls the session itself, unless another already does. The
// client's own goroutine only stands in when no call will. All of it is guarded by the Client's mutex.
type turns struct {
	// polling says that some goroutine has the turn. It alone may run the driver, and lets go of the mutex to sleep.
	polling bool
	// standingIn says that this is the client's own goroutine, which kick summons.
	standingIn bool
	kick       chan struct{}

	receivers, senders waiters
	// used says that the application has called since the last poll.
	used bool
	// busy says that a sender has flushed since the last poll. Later messages are left to gather.
	busy bool
	// crowded says that replies have been queued, so the goroutines that wanted them may be about to send.
	crowded bool
}

func newTurns() turns {
	signal := func() chan struct{} { return make(chan struct{}, 1) }
	return turns{kick: signal(), receivers: waiters{wake: signal()}, senders: waiters{wake: signal()}}
}

// waiters are the calls that sleep while another has the turn. They are woken one at a time, and each wakes the next.
type waiters struct {
	count int
	wake  chan struct{}
	woken bool
}

func (w *waiters) wakeOne() {
	if w.count > 0 && !w.woken {
		w.woken = true
		w.wake <- struct{}{}
	}
}

// await returns nil as soon as done reports true. The caller must then call handOn.
func (c *Client) await(ctx context.Context, among *waiters, done func() bool, poll func() int) error {
	mine, work := false, 1
	defer func() { c.polling = c.polling && !mine }()
	for c.used = true; !done(); c.used = true {
		switch {
		case c.err != nil:
			return c.err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case c.polling && !mine:
			c.sleep(ctx, among)
		default:
			if c.polling = true; mine || c.crowded {
				c.pause(work)
			}
			mine, work = true, poll()
		}
	}
	return nil
}

func (c *Client) sleep(ctx context.Context, among *waiters) {
	if among.count++; c.standingIn {
		c.session.transport.wake()
	}
	c.mu.Unlock()
	woken := false
	select {
	case <-among.wake:
		woken = true
	case <-c.ended:
	case <-ctx.Done():
	}
	c.mu.Lock()
	among.count--
	among.woken = among.woken && !woken
}

// pause lets other calls in between two polls.
func (c *Client) pause(work int) {
	crowded, transport := c.crowded, c.session.transport
	c.crowded = false
	c.mu.Unlock()
	if crowded {
		runtime.Gosched()
	} else if work == 0 {
		transport.wait(longestSleep)
	}
	c.mu.Lock()
}

// handOn ends each call. It makes sure that whatever the call leaves behind has a goroutine to see to it.
func (c *Client) handOn() {
	unsent := c.session.transport.unsent
	if !c.polling || !c.replies.empty() {
		c.receivers.wakeOne()
	}
	switch {
	case c.polling:
		if unsent {
			c.session.transport.wake()
		}
	case c.err != nil:
		c.summon()
	case c.receivers.count > 0:
	case c.senders.count > 0:
		c.senders.wakeOne()
	case unsent && (c.busy || !c.replies.empty()):
		c.summon()
	case unsent:
		c.busy = true
		c.session.Flush()
	}
}

func (c *Client) summon() {
	select {
	case c.kick <- struct{}{}:
	default:
	}
}

// standIn polls when no call does, and closes the session in the end.
func (c *Client) standIn() {
	defer close(c.stopped)
	ticker := time.NewTicker(longestSleep)
	defer ticker.Stop()
	for open := true; open; {
		select {
		case <-ticker.C:
			open = c.takeTurn(0)
		case <-c.kick:
			open = c.takeTurn(longestSleep)
		}
	}
}

// takeTurn polls until a call wants the turn, or there has been no work for patience.
func (c *Client) takeTurn(patience time.Duration) (open bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.polling {
		return true
	} else if c.err != nil {
		c.closeErr = c.session.Close()
		return false
	}
	c.polling, c.standingIn = true, true
	for worked := time.Now(); ; {
		work := c.poll()
		if work > 0 {
			worked = time.Now()
		}
		if c.err != nil || c.receivers.count+c.senders.count > 0 || work == 0 && time.Since(worked) >= patience {
			break
		}
		c.pause(work)
	}
	c.polling, c.standingIn = false, false
	c.handOn()
	return true
}
