package aeron

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Pending is a request that the driver has yet to answer. It is safe for concurrent use.
type Pending[T any] struct {
	// what names the request in errors.
	what string
	// withdraw stops a request that has no answer yet, and discard undoes one that has succeeded.
	withdraw func()
	discard  func(T)

	ready atomic.Bool
	done  chan struct{}

	mu    sync.Mutex
	value T
	err   error
	// taken is set once the value has an owner.
	taken bool
}

// Poll reports done once there is a value or an error, and keeps giving that answer. It never waits.
func (p *Pending[T]) Poll() (value T, done bool, err error) {
	if !p.ready.Load() {
		return value, false, nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.taken = true
	return p.value, true, p.err
}

// Wait blocks for the answer. If the context ends first, it cancels the request.
func (p *Pending[T]) Wait(ctx context.Context) (T, error) {
	select {
	case <-p.done:
	case <-ctx.Done():
		p.cancel(context.Cause(ctx))
	}
	value, _, err := p.Poll()
	return value, err
}

// persist waits for a request, and repeats it for about five seconds while its endpoint is still closing.
func persist[T any](ctx context.Context, start func() *Pending[T]) (T, error) {
	const attempts, interval = 1000, 5 * time.Millisecond
	for attempt := 1; ; attempt++ {
		value, err := start().Wait(ctx)
		if attempt == attempts || ctx.Err() != nil || !errors.Is(err, ErrTemporarilyUnavailable) {
			return value, err
		}
		time.Sleep(interval)
	}
}

// Cancel releases whatever the request made or will make, unless Poll or Wait has handed it out.
// They then give ErrCanceled.
func (p *Pending[T]) Cancel() { p.cancel(ErrCanceled) }

func (p *Pending[T]) cancel(cause error) {
	var none T
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.taken || p.err != nil:
		return
	case p.ready.Load():
		p.discard(p.value)
	default:
		p.withdraw()
	}
	p.set(none, cause)
}

// complete gives the answer, or undoes it if the request was canceled.
func (p *Pending[T]) complete(value T, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.ready.Load() {
		p.set(value, err)
	} else if err == nil {
		p.discard(value)
	}
}

func (p *Pending[T]) set(value T, err error) {
	if p.value = value; err != nil {
		p.err = fmt.Errorf("%s: %w", p.what, err)
	}
	if !p.ready.Swap(true) {
		close(p.done)
	}
}
