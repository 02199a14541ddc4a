package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAClockJumpMovesTimestampsButNoDeadline(t *testing.T) {
	for _, jump := range []time.Duration{time.Hour, -time.Hour} {
		w := New(DefaultConfig(1))
		h := w.AddHost("a")
		before := h.Now()
		require.Equal(t, w.Now(), before.UTC())
		w.Run(1500 * time.Millisecond)
		h.JumpClock(jump)
		after := h.Now()
		require.Equal(t, 1500*time.Millisecond, after.Sub(before))
		require.True(t, after.After(before.Add(time.Second)) && after.Before(before.Add(2*time.Second)))
		require.Equal(t, 1500*time.Millisecond+jump, time.Duration(after.UnixNano()-before.UnixNano()))
		w.Close()
	}
}
