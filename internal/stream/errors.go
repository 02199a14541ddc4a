package stream

import (
	"errors"
	"fmt"
)

// Results of a write. The texts are documented, and operators search for them.
var (
	// ErrRetry matches both ErrBackPressured and ErrAdminAction.
	ErrRetry         = errors.New("retry")
	ErrBackPressured = fmt.Errorf("publication is back pressured: %w", ErrRetry)
	ErrAdminAction   = fmt.Errorf("publication is rotating its term: %w", ErrRetry)
	ErrNotConnected  = errors.New("publication is not connected")
	ErrClosed        = errors.New("publication is closed")
)

// ErrClientClosed matches every way in which a client can end.
var ErrClientClosed = errors.New("client is closed")

// ErrTemporarilyUnavailable matches a refused add that may succeed later, as when an endpoint is still closing.
var ErrTemporarilyUnavailable = errors.New("resource temporarily unavailable")

// MaxPositionError says that a publication has used all of its terms.
type MaxPositionError struct {
	TermLength int32
}

func (e *MaxPositionError) Error() string {
	return fmt.Sprintf("publication at max position: term-length=%d", e.TermLength)
}
