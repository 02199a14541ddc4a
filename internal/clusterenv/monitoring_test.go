package clusterenv

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/stream"
)

type memoryCounter struct {
	stream.Counter
	value int64
}

func (c *memoryCounter) Get() int64      { return c.value }
func (c *memoryCounter) Set(value int64) { c.value = value }

func newTimings(now time.Time) *Timings {
	limited := func(threshold time.Duration) timing {
		return timing{threshold: threshold, max: new(memoryCounter), overruns: new(memoryCounter)}
	}
	return &Timings{cycle: limited(10 * time.Millisecond), snapshot: limited(40 * time.Millisecond), last: now}
}

func TestTimingsKeepTheLongestAndCountOverruns(t *testing.T) {
	now := time.Unix(1, 0)
	timings := newTimings(now)
	for _, cycle := range []struct {
		millis       int
		snapshotting bool
	}{{1, false}, {10, false}, {2, true}, {30, true}, {9, false}, {11, false}, {-500, false}, {1, true}, {1, false}} {
		now = now.Add(time.Duration(cycle.millis) * time.Millisecond)
		timings.Tick(now, cycle.snapshotting)
	}
	assert.EqualValues(t, 30*time.Millisecond, timings.cycle.max.Get())
	assert.EqualValues(t, 2, timings.cycle.overruns.Get())
	assert.EqualValues(t, 41*time.Millisecond, timings.snapshot.max.Get())
	assert.EqualValues(t, 1, timings.snapshot.overruns.Get())
	assert.Zero(t, testing.AllocsPerRun(10, func() { timings.Tick(now, false) }))
}

func BenchmarkTick(b *testing.B) {
	now := time.Now()
	timings := newTimings(now)
	for b.Loop() {
		timings.Tick(now, false)
	}
}
