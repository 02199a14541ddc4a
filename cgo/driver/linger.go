package driver

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lingerTime outlasts a round trip between nearby hosts. Waking a sleeping thread costs more than such
	// a trip does on loopback, and most of all on a virtual machine whose idle core has halted.
	lingerTime = 150 * time.Microsecond
	// A yield that takes longer than crowded has given the core to a thread that keeps it. Such a thread makes
	// way for a sleeper that is woken, but not for a yielder, so the driver sleeps at once for a while.
	crowded      = 500 * time.Microsecond
	shortestRest = time.Millisecond
	longestRest  = 200 * time.Millisecond
)

// linger is a wait's first part: for a moment after work it polls, and yields the core between polls.
type linger struct {
	// due says that the last pass did work.
	due    bool
	resume time.Time
	rest   time.Duration
}

// poll reports whether found became true, and otherwise how much of timeout is left.
func (l *linger) poll(timeout time.Duration, found func() bool) (left time.Duration, ok bool) {
	if !l.due {
		return timeout, false
	}
	l.due = false
	start := time.Now()
	if start.Before(l.resume) {
		return timeout, false
	}
	var spent time.Duration
	for !ok && spent < min(timeout, lingerTime) {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		ok, spent = found(), time.Since(start)
	}
	if spent > lingerTime+crowded {
		l.rest = min(max(2*l.rest, shortestRest), longestRest)
		l.resume = start.Add(spent + l.rest)
	} else {
		l.rest -= l.rest / 64
	}
	return timeout - spent, ok
}
