package archive

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
)

// upkeepInterval is how often a client that no one calls reads the archive's pings and signals.
const upkeepInterval = 50 * time.Millisecond

// Client is a control session whose calls block. Any number of goroutines may use it at once.
//
// A call whose context ends returns the context's cause; if the request had been sent, it still takes effect.
// A refusal is an *[Error]. Once the archive has gone, every call fails with [ErrNotConnected].
type Client struct {
	aeron   *aeron.Client
	timeout time.Duration
	ended   chan struct{}

	mu      sync.Mutex
	poller  *Poller
	watches []*Watch
}

// Connect opens a session. The context bounds only that. The caller closes the session, and then client.
func Connect(ctx context.Context, client *aeron.Client, cfg ClientConfig) (_ *Client, err error) {
	c := &Client{aeron: client, timeout: cmp.Or(cfg.MessageTimeout, archiveclient.DefaultMessageTimeout), ended: make(chan struct{})}
	c.poller, err = NewPoller(client, cfg, PollerHandlers{
		OnSignal: func(s Signal) { c.broadcast(notice{signal: s}) },
		OnError:  func(e *Error) { c.broadcast(notice{err: e}) },
	})
	if err != nil {
		return nil, err
	}
	if err := c.wait(ctx, c.poller.Connected); err != nil {
		return nil, errors.Join(err, c.poller.Close())
	}
	go c.upkeep()
	return c, nil
}

// ArchiveID tells apart the archives on one driver.
func (c *Client) ArchiveID() int64 { return c.poller.ArchiveID() }

// ControlSessionID is the archive's id for this session.
func (c *Client) ControlSessionID() int64 { return c.poller.ControlSessionID() }

// Done is closed once the session has ended, whether by Close or because the archive has gone.
func (c *Client) Done() <-chan struct{} { return c.ended }

// Err is the reason why the session has ended, or nil.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.poller.Err()
}

// Close ends the session and fails the calls that wait. Recordings, replays and replications go on.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	err := c.poller.Close()
	c.noteEnd()
	return err
}

func (c *Client) noteEnd() {
	select {
	case <-c.ended:
	default:
		close(c.ended)
	}
}

func (c *Client) upkeep() {
	ticker := time.NewTicker(upkeepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-c.ended:
			return
		case <-ticker.C:
			for busy := true; busy; {
				c.locked(func() { busy = c.poll() > 0 })
			}
		}
	}
}

func (c *Client) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// poll needs the lock.
func (c *Client) poll() int {
	work, err := c.poller.Poll(time.Now())
	if err != nil {
		c.noteEnd()
	}
	return work
}

// wait polls until done, which is called with the lock held, or until the session or ctx ends.
func (c *Client) wait(ctx context.Context, done func() bool) error {
	var idle backoff
	for {
		c.mu.Lock()
		work := c.poll()
		finished, err := done(), c.poller.Err()
		c.mu.Unlock()
		if finished {
			return nil
		}
		if err = cmp.Or(err, idle.after(ctx, work)); err != nil {
			return err
		}
	}
}

// finish makes a request and waits for its answer. If the wait fails, abandon is called with the lock held.
func (c *Client) finish(ctx context.Context, request func(*Poller) *Call, abandon func(*Call)) (*Call, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	var call *Call
	c.locked(func() { call = request(c.poller) })
	if err := c.wait(ctx, call.Done); err != nil {
		c.locked(func() { abandon(call) })
		return nil, err
	}
	_, err := call.Result()
	return call, err
}

func (c *Client) value(ctx context.Context, request func(*Poller) *Call) (int64, error) {
	call, err := c.finish(ctx, request, (*Call).Cancel)
	if err != nil {
		return Null, err
	}
	return call.Result()
}

func (c *Client) do(ctx context.Context, request func(*Poller) *Call) error {
	_, err := c.value(ctx, request)
	return err
}

// backoff paces a poller: it yields at first, and then sleeps for longer each time, up to a millisecond.
type backoff struct{ idlePolls int }

// after pauses if the last poll did no work, and returns the cause of a context that has ended.
func (b *backoff) after(ctx context.Context, work int) error {
	const yields, step, longest = 50, 20 * time.Microsecond, time.Millisecond
	switch b.idlePolls++; {
	case work > 0:
		b.idlePolls = 0
	case b.idlePolls <= yields:
		runtime.Gosched()
	default:
		time.Sleep(min(time.Duration(b.idlePolls-yields)*step, longest))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return nil
}
