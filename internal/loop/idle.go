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
	// blindYields is about the number of passes in one round trip, so that steady traffic never meets a nap.
	blindYields = 200
	firstNap    = 20 * time.Microsecond
)

type idler struct {
	mode Idle
	// empty counts the passes since there was work.
	empty int
	nap   time.Duration
}

func (i *idler) shouldSleep(work int, blind bool) bool {
	if work > 0 {
		i.empty, i.nap = 0, 0
		return false
	}
	i.empty++
	if i.mode == Yield || i.mode != Spin && blind && i.empty <= blindYields {
		_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		return false
	}
	return i.mode != Spin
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
