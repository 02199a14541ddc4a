package polite

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// work makes passes of 10 µs for a second, each yield taking away, and counts the yields.
func work(thread *Thread, moved int64, away time.Duration) (yields int) {
	for end := thread.began + time.Second; thread.began < end; {
		now := thread.began + 10*time.Microsecond
		if thread.endPass(now, moved) {
			thread.yielded(now, now+away, timeSlice)
			now += away
			yields++
		}
		thread.began = now
	}
	return yields
}

func TestShortPassesYieldOnceATurn(t *testing.T) {
	var thread Thread
	assert.InDelta(t, 20_000, work(&thread, 100, 0), 1)
	assert.Zero(t, thread.lingerFrom)
}

func TestABacklogIsWorkedThroughAndThenSleptOn(t *testing.T) {
	var thread Thread
	assert.Zero(t, work(&thread, 2*backlogBytes, 0))
	assert.Equal(t, thread.began+backlogTime, thread.lingerFrom)
}

func TestAThreadThatKeepsTheCoreIsSeldomYieldedTo(t *testing.T) {
	var thread Thread
	work(&thread, 100, 3*time.Millisecond)
	assert.LessOrEqual(t, work(&thread, 100, 3*time.Millisecond), 5)
}
