package stream_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/stream"
)

type answered struct {
	attempt int
	err     error
}

func (a answered) Poll() (int, bool, error) { return a.attempt, true, a.err }
func (answered) Cancel()                    {}

func TestAddingAsksAgainUntilItsPatienceEnds(t *testing.T) {
	add := func(refusals int) (int, error) {
		attempts := 0
		adding := stream.Adding[int]{Patience: time.Second, Start: func() stream.Pending[int] {
			if attempts++; attempts <= refusals {
				return answered{attempts, stream.ErrTemporarilyUnavailable}
			}
			return answered{attempt: attempts}
		}}
		for now := time.Unix(1, 0); ; now = now.Add(time.Millisecond) {
			if value, done, err := adding.Poll(now); done {
				return value, err
			}
		}
	}
	attempt, err := add(3)
	require.NoError(t, err)
	require.Equal(t, 4, attempt)
	attempt, err = add(1000)
	require.ErrorIs(t, err, stream.ErrTemporarilyUnavailable)
	require.Equal(t, 101, attempt, "attempts are spaced out")
}
