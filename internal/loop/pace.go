package loop

import "time"

const (
	// A loop is busy from the moment that busyPasses passes in one window have had work, which heartbeats
	// alone do not bring about, until a window has had fewer.
	window     = 100 * time.Millisecond
	busyPasses = 50
	// steadyGap is the longest gap that is worth polling through, and diskPatience the longest such write.
	steadyGap    = 1500 * time.Microsecond
	diskPatience = 500 * time.Microsecond
)

// pace judges a loop's traffic from the passes that had work.
type pace struct {
	busy bool
	// steady says that a busy loop spent most of the last window in gaps no longer than steadyGap.
	steady bool

	windowStart, lastWork, latest time.Time
	passes                        int
	longGaps                      time.Duration
}

func (p *pace) notePass(now time.Time, work int) {
	if length := now.Sub(p.windowStart); length > window {
		p.busy = p.passes >= busyPasses
		p.steady = p.busy && p.longGaps+p.quiet() < length/2
		p.windowStart, p.passes, p.longGaps = now, 0, 0
	}
	if p.latest = now; work == 0 {
		return
	}
	if gap := p.quiet(); gap > steadyGap {
		p.longGaps += gap
	}
	p.passes++
	p.lastWork, p.busy = now, p.busy || p.passes >= busyPasses
}

// quiet is the time from the last pass that had work to the latest.
func (p *pace) quiet() time.Duration { return p.latest.Sub(p.lastWork) }

// expectsWork reports that more is likely to come so soon that sleeping would only delay it.
func (p *pace) expectsWork(writing bool) bool {
	return p.steady && p.quiet() < steadyGap || p.busy && writing && p.quiet() < diskPatience
}
