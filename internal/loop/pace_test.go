package loop

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlySteadyTrafficIsPolledFor(t *testing.T) {
	var p pace
	now := time.Unix(1, 0)
	for _, c := range []struct {
		every        time.Duration
		busy, steady bool
	}{
		{50 * time.Millisecond, false, false}, {5 * time.Millisecond, true, false},
		{time.Millisecond, true, true}, {50 * time.Millisecond, false, false},
	} {
		for range time.Second / c.every {
			now = now.Add(c.every)
			for range 4 {
				p.notePass(now, 1)
			}
		}
		assert.Equal(t, c.steady, p.expectsWork(false), "a message every %v", c.every)
		assert.Equal(t, c.busy, p.expectsWork(true), "a write every %v", c.every)
		p.notePass(now.Add(steadyGap), 0)
		assert.False(t, p.expectsWork(true), "after a message every %v", c.every)
	}
}
