// Package routine lets a long procedure be written in order and still be polled. Each wait hands control
// back to the poller, so a routine never blocks a thread, reads no clock and runs the same way every time.
package routine

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/stream"
)

// Forever is the time-out of a wait that something else bounds.
const Forever time.Duration = 0

var (
	// ErrInterrupted ends every wait of a routine that has been stopped.
	ErrInterrupted = errors.New("interrupted")
	// ErrTimeout matches a wait that ran out of time.
	ErrTimeout = errors.New("timed out")
)

// Routine is a coroutine. Poll, Interrupt and Stop belong to its owner, and the waits to its body.
type Routine struct {
	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool

	now  time.Time
	work int
	// check is the current wait's condition. Poll runs it, which saves switching stacks while it is false.
	check    func() (bool, error)
	timeout  time.Duration
	deadline time.Time
	outcome  error
	upset    error

	done bool
	err  error
}

// Start prepares body, which begins at the first Poll.
func Start(body func(*Routine) error) *Routine {
	r := &Routine{}
	r.resume, r.stop = iter.Pull(func(yield func(struct{}) bool) {
		r.yield = yield
		r.err = body(r)
		r.done = true
	})
	return r
}

// Poll runs the body up to its next wait. Once the body has returned, err is what it returned.
func (r *Routine) Poll(now time.Time) (work int, done bool, err error) {
	r.now, r.work = now, 0
	// The body may have run for long before it began to wait, so the time counts from the next Poll.
	if r.deadline.IsZero() {
		r.deadline = now.Add(r.timeout)
	}
	if !r.done && r.waitIsOver() {
		r.resume()
	}
	return r.work, r.done, r.err
}

func (r *Routine) waitIsOver() bool {
	if r.check == nil {
		return true
	}
	if r.upset != nil {
		r.outcome, r.upset = r.upset, nil
		return true
	}
	met, err := r.check()
	if !met && err == nil {
		if r.timeout == Forever || r.deadline.IsZero() || r.now.Before(r.deadline) {
			return false
		}
		err = ErrTimeout
	}
	r.outcome = err
	return true
}

// Interrupt makes the current wait end with err at the next Poll.
func (r *Routine) Interrupt(err error) { r.upset = err }

// Stop makes every wait fail with ErrInterrupted, and returns when the body has.
func (r *Routine) Stop() {
	r.stop()
	r.done = true
}

// Now is the time of the current Poll.
func (r *Routine) Now() time.Time { return r.now }

// Worked adds to what the current Poll reports.
func (r *Routine) Worked(n int) { r.work += n }

// Yield waits for the next Poll.
func (r *Routine) Yield() error {
	if !r.yield(struct{}{}) {
		return ErrInterrupted
	}
	return nil
}

// Await calls check now and at each Poll, until it reports true or an error. check must not wait.
// A time-out is reported as "timed out waiting for" what.
func (r *Routine) Await(what string, timeout time.Duration, check func() (bool, error)) error {
	r.check, r.timeout, r.deadline = check, timeout, time.Time{}
	if !r.waitIsOver() && !r.yield(struct{}{}) {
		r.outcome = ErrInterrupted
	}
	r.check = nil
	r.work++
	if r.outcome == ErrTimeout { //nolint:errorlint // A wrapped one already names its own wait.
		return fmt.Errorf("%w after %v waiting for %s", ErrTimeout, timeout, what)
	}
	return r.outcome
}

// Until is Await for a condition that cannot fail.
func (r *Routine) Until(what string, timeout time.Duration, met func() bool) error {
	return r.Await(what, timeout, func() (bool, error) { return met(), nil })
}

// Sleep waits for d to pass.
func (r *Routine) Sleep(d time.Duration) error {
	end := r.now.Add(d)
	return r.Until("", Forever, func() bool { return !r.now.Before(end) })
}

// Delegate waits for a worker to run what may block.
func (r *Routine) Delegate(w host.Worker, run func() error) error {
	task := host.Go(w, run)
	if err := r.Until("the disk", Forever, func() bool { return !task.Busy() }); err != nil {
		return err
	}
	return task.Err()
}

// driverTimeout only backs up the client, which fails its own requests when the driver is dead.
const driverTimeout = time.Minute

// Add waits for the driver to make something.
func Add[T any](r *Routine, what string, add func() stream.Pending[T]) (value T, err error) {
	adding := stream.Adding[T]{Start: add, Patience: driverTimeout / 2}
	err = r.Await("the media driver", driverTimeout, func() (done bool, err error) {
		value, done, err = adding.Poll(r.now)
		return done, err
	})
	if err != nil {
		adding.Cancel()
		err = fmt.Errorf("add %s: %w", what, err)
	}
	return value, err
}
