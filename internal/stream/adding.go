package stream

import (
	"errors"
	"time"
)

const retryPause = 10 * time.Millisecond

// Adding is a request to the driver that is made again while the driver answers ErrTemporarilyUnavailable.
type Adding[T any] struct {
	// Start makes the request. The first Poll calls it.
	Start func() Pending[T]
	// Patience is how long to keep asking before that answer is returned.
	Patience time.Duration

	pending         Pending[T]
	retryAt, giveUp time.Time
}

// Poll answers as Pending.Poll does.
func (a *Adding[T]) Poll(now time.Time) (value T, done bool, err error) {
	if a.giveUp.IsZero() {
		a.giveUp = now.Add(a.Patience)
	}
	if a.pending == nil {
		if now.Before(a.retryAt) {
			return value, false, nil
		}
		a.pending = a.Start()
	}
	value, done, err = a.pending.Poll()
	if errors.Is(err, ErrTemporarilyUnavailable) && now.Before(a.giveUp) {
		a.pending, a.retryAt = nil, now.Add(retryPause)
		return value, false, nil
	}
	return value, done, err
}

// Cancel releases whatever the request made or will make, unless Poll has handed it out.
func (a *Adding[T]) Cancel() {
	if a.pending != nil {
		a.pending.Cancel()
	}
}
