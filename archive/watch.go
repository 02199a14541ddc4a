package archive

import (
	"context"
	"errors"
	"slices"
)

// maxUnread bounds the memory of a watch that no one reads.
const maxUnread = 1 << 16

// ErrWatchOverflow ends a watch that has fallen 65,536 signals behind.
var ErrWatchOverflow = errors.New("archive watch was not read, and has lost signals")

var errWatchClosed = errors.New("archive watch is closed")

// notice is a signal, or an error that answers no waiting call.
type notice struct {
	signal Signal
	err    *Error
}

func (n notice) correlationID() int64 {
	if n.err != nil {
		return n.err.CorrelationID
	}
	return n.signal.CorrelationID
}

// Watch queues a session's signals, and the failures of recordings, replays and replications that had started.
// Whatever arrives while no watch is open is dropped, so open one before making the request.
type Watch struct {
	client *Client
	// These are guarded by the client's lock. A watch with only set ignores other correlation ids.
	only   *int64
	unread []notice
	err    error
}

// Watch starts a watch. Each gets everything. It must be closed.
func (c *Client) Watch() *Watch {
	w := &Watch{client: c}
	c.locked(func() { c.watches = append(c.watches, w) })
	return w
}

// watchCall makes a request, and watches what follows from it alone.
func (c *Client) watchCall(ctx context.Context, request func(*Poller) *Call, abandon func(*Call)) (*Watch, error) {
	w := &Watch{client: c}
	_, err := c.finish(ctx, func(p *Poller) *Call {
		call := request(p)
		w.only, c.watches = new(call.CorrelationID()), append(c.watches, w)
		return call
	}, abandon)
	if err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (c *Client) broadcast(n notice) {
	for _, w := range c.watches {
		switch {
		case w.err != nil || w.only != nil && *w.only != n.correlationID():
		case len(w.unread) == maxUnread:
			w.err = ErrWatchOverflow
		default:
			w.unread = append(w.unread, n)
		}
	}
}

// Next waits for the next signal. After an *[Error] the watch goes on.
func (w *Watch) Next(ctx context.Context) (Signal, error) {
	var next notice
	var failure error
	err := w.client.wait(ctx, func() bool {
		if len(w.unread) == 0 {
			failure = w.err
			return failure != nil
		}
		next, w.unread = w.unread[0], w.unread[1:]
		if next.err != nil {
			failure = next.err
		}
		return true
	})
	if err != nil {
		return Signal{}, err
	}
	return next.signal, failure
}

// Await is Next, skipping signals of other kinds.
func (w *Watch) Await(ctx context.Context, kind SignalKind) (Signal, error) {
	for {
		if signal, err := w.Next(ctx); err != nil || signal.Kind == kind {
			return signal, err
		}
	}
}

// Close drops what is unread, and ends any wait.
func (w *Watch) Close() {
	c := w.client
	c.locked(func() {
		c.watches = slices.DeleteFunc(c.watches, func(other *Watch) bool { return other == w })
		w.unread, w.err = nil, errWatchClosed
	})
}
