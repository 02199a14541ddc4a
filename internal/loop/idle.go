package loop

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/props"
)

// Idle is what a loop does when a pass finds no work.
type Idle string

const (
	// Sleep is the default, and blocks on the sockets. On an external driver it yields briefly and then naps.
	Sleep Idle = "sleep"
	// Yield keeps a core busy, but lets other threads have it.
	Yield Idle = "yield"
	// Spin keeps a core to itself.
	Spin Idle = "spin"
)

// ReadIdle reads the setting skein.idle.
func ReadIdle(settings *props.Set) Idle {
	return Idle(settings.Choice("skein.idle", string(Sleep), string(Sleep), string(Yield), string(Spin)))
}

const (
	// longestSleep bounds how late an agent sees a deadline.
	longestSleep = 10 * time.Millisecond
	// blindSleep is the longest sleep when work can arrive unannounced.
	blindSleep = time.Millisecond
	// blindYield outlasts a synced round trip, so that steady traffic never meets a nap.
	blindYield = 1500 * time.Microsecond
	firstNap   = 20 * time.Microsecond

	// A loop is busy from the moment that busyPasses passes in one busyWindow have had work, which heartbeats
	// alone do not bring about, until a window has had fewer.
	busyWindow = 100 * time.Millisecond
	busyPasses = 50
)

type idler struct {
	mode Idle
	nap  time.Duration

	busy             bool
	windowStart      time.Time
	passes           int
	lastWork, latest time.Time
}

func (i *idler) notePass(now time.Time, work int) {
	if now.Sub(i.windowStart) > busyWindow {
		i.windowStart, i.passes, i.busy = now, 0, i.passes >= busyPasses
	}
	if i.latest = now; work > 0 {
		i.passes++
		i.lastWork, i.nap, i.busy = now, 0, i.busy || i.passes >= busyPasses
	}
}

func (i *idler) shouldSleep(work int, blind bool) bool {
	if work > 0 || i.mode == Spin {
		return false
	}
	if i.mode == Yield || blind && i.busy && i.latest.Sub(i.lastWork) < blindYield {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return false
	}
	return true
}

// sleepBlind naps for longer each time. The runtime's timers are too coarse for the first naps.
func (i *idler) sleepBlind(limit time.Duration) {
	if limit <= 0 {
		return
	}
	i.nap = min(max(i.nap+i.nap/4, firstNap), blindSleep)
	nap := unix.NsecToTimespec(int64(min(i.nap, limit)))
	_ = unix.Nanosleep(&nap, nil) // A signal only makes the nap shorter.
}
