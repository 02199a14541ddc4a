// Package polite lets a polling thread share its core with the threads that it waits for.
package polite

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// lingerTime outlasts a round trip between nearby hosts. Waking a sleeping thread costs more than such
	// a trip does on loopback, and most of all on a virtual machine whose idle core has halted.
	lingerTime = 150 * time.Microsecond
	// turn is how long short passes may follow one another. Messages that come as fast as passes end leave
	// no gap, and the others on the core would wait for the kernel's time slice, which is milliseconds.
	turn = 40 * time.Microsecond

	// A longer pass is a turn in itself, and the kernel's own choices suit such passes better.
	longPass = 80 * time.Microsecond

	// A pass that moves backlogBytes is working through a backlog. For backlogTime after one, an idle
	// thread sleeps at once: its core then looks free, and the kernel moves a thread there that has work.
	backlogBytes = 32 << 10
	backlogTime  = 3 * time.Millisecond

	// A yield that takes long has given the core to a thread that keeps it. Such a thread makes way for
	// a sleeper that is woken, but not for a yielder, so this one rests from lingering. It rests from taking
	// turns only after a whole time slice, or else neighbours would drive each other to stop.
	slowYield    = 650 * time.Microsecond
	timeSlice    = 2 * time.Millisecond
	shortestRest = time.Millisecond
	longestRest  = 200 * time.Millisecond
)

var epoch = time.Now()

// Thread is the state of one loop. Its times are offsets from epoch, which cost one reading of the clock.
type Thread struct {
	began, turnEnd, lingerFrom, rest time.Duration
}

// Yield lets other threads have the core.
func Yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// BeginPass is told whether the last pass was idle. If the thread has then waited, a new turn starts.
func (t *Thread) BeginPass(wasIdle bool) {
	now := time.Since(epoch)
	if wasIdle && now-t.began > turn {
		t.turnEnd = max(t.turnEnd, now+turn)
	}
	t.began = now
}

// Worked comes between passes that have no wait between them, and may yield. It is told the bytes that the pass sent and received.
func (t *Thread) Worked(moved int64) {
	if now := time.Since(epoch); t.endPass(now, moved) {
		Yield()
		t.yielded(now, time.Since(epoch), timeSlice)
	}
}

// endPass reports whether to yield.
func (t *Thread) endPass(now time.Duration, moved int64) bool {
	if moved > backlogBytes {
		t.lingerFrom = max(t.lingerFrom, now+backlogTime)
		return false
	}
	return now > t.turnEnd && now-t.began <= longPass
}

// Linger is a wait's first part: for a moment it polls, and yields between polls. It reports whether found
// became true, and otherwise how much of timeout is left.
func (t *Thread) Linger(timeout time.Duration, found func() bool) (left time.Duration, ok bool) {
	start := time.Since(epoch)
	if start < t.lingerFrom {
		return timeout, false
	}
	now := start
	for !ok && now-start < min(timeout, lingerTime) {
		Yield()
		ok, now = found(), time.Since(epoch)
	}
	t.yielded(start, now, slowYield)
	return timeout - (now - start), ok
}

func (t *Thread) yielded(start, end, slow time.Duration) {
	t.turnEnd = max(t.turnEnd, end+turn)
	if end-start <= slow {
		t.rest -= t.rest / 64
		return
	}
	t.rest = min(max(2*t.rest, shortestRest), longestRest)
	if t.lingerFrom = max(t.lingerFrom, end+t.rest); end-start > timeSlice {
		t.turnEnd = end + t.rest
	}
}
