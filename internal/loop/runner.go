package loop

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// Runner is a loop and its agents on a goroutine of their own. Done and Stop are safe for concurrent use.
type Runner struct {
	// CleanEnd, if set, is a step's error that ends the run without being a failure.
	CleanEnd error
	// Ready lets Start return. A step may call it any number of times.
	Ready func()
	// Resume, if set, is given a step's error, and may answer with a plan to carry on with.
	Resume func(cause error) (Plan, error)

	closers []func() error
	cancel  context.CancelFunc
	done    chan struct{}
	err     error
}

// Start opens a loop, has assemble make its agents, and runs them. It returns once a step has called Ready,
// or the run has ended. The context bounds only that.
func Start(ctx context.Context, cfg Config, assemble func(*Loop, *Runner) (Plan, error)) (*Runner, error) {
	l, err := Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	ready := make(chan struct{})
	r := &Runner{Ready: sync.OnceFunc(func() { close(ready) }), closers: []func() error{l.Close}, done: make(chan struct{})}
	plan, err := assemble(l, r)
	if err != nil {
		return nil, errors.Join(err, r.release())
	}
	var running context.Context
	running, r.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(r.done)
		err := l.Run(running, plan)
		for err != nil && r.Resume != nil {
			if plan, err = r.Resume(err); err != nil {
				break
			}
			err = l.Run(running, plan)
		}
		if errors.Is(err, r.CleanEnd) {
			err = nil
		}
		r.err = errors.Join(err, r.release())
	}()
	select {
	case <-ready:
	case <-r.done:
		err = r.err
	case <-ctx.Done():
		err = errors.Join(context.Cause(ctx), r.Stop())
	}
	if err != nil {
		return nil, err
	}
	return r, nil
}

// AtEnd adds a closer. They run in reverse order, before the loop's own.
func (r *Runner) AtEnd(closer func() error) { r.closers = append(r.closers, closer) }

func (r *Runner) release() (err error) {
	for _, closer := range slices.Backward(r.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

// Done is closed once the run has ended and everything is closed.
func (r *Runner) Done() <-chan struct{} { return r.done }

// Stop ends the run and waits for that. It returns the failure, if any, and may be called again.
func (r *Runner) Stop() error {
	r.cancel()
	<-r.done
	return r.err
}
