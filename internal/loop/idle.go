package loop

import (
	"runtime"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/polite"
	"github.com/skein/skein/internal/props"
)

// Idle is what a loop does when a pass finds no work.
type Idle string

const (
	// Sleep is the default. It polls between messages that come steadily, and otherwise blocks on the sockets
	// or, on an external driver, naps.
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
	// longestSleep bounds how late an agent sees a deadline, and the time between turns in the Go scheduler.
	longestSleep = 9 * time.Millisecond
	// earlyTurn lets a loop take its turn at a moment when it has no work.
	earlyTurn = 2 * time.Millisecond
	// busyWorkerTurns is for how many turns in a row workers must have had tasks to count as busy.
	busyWorkerTurns = 2
	// lingerStep is how long one wait of the driver polls.
	lingerStep = 150 * time.Microsecond
	// blindSleep is the longest sleep when work can arrive unannounced.
	blindSleep = time.Millisecond
	// blindYield outlasts a synced round trip, so that steady traffic never meets a nap.
	blindYield = 1500 * time.Microsecond
	firstNap   = 20 * time.Microsecond
)

type idler struct {
	pace
	mode Idle
	// thread is for a loop on an external driver. An embedded one has its own.
	thread   polite.Thread
	nap      time.Duration
	lastTurn time.Time
	// handOffs is the workers' count of tasks at lastTurn, and handOffRuns the number of turns in a row before which it grew.
	handOffs    int64
	handOffRuns int
}

// takeTurn passes through the Go scheduler when that is due, and returns how long the loop may then sleep.
// The runtime takes the processor from a goroutine that has stayed out of the scheduler for 10 ms, after
// which its monitor thread wakes some sixty times in quick succession, each time pushing a thread off its core.
//
// It is that monitor which finds other goroutines a processor when all are held. So a loop takes no turns
// while it keeps its workers busy, or unless the process has a processor to spare.
func (i *idler) takeTurn(work int, handOffs int64) time.Duration {
	since := i.latest.Sub(i.lastTurn)
	if since <= longestSleep && (work > 0 || since <= longestSleep-earlyTurn) {
		return longestSleep - since
	}
	if i.handOffRuns++; handOffs == i.handOffs {
		i.handOffRuns = 0
	}
	if i.lastTurn, i.handOffs = i.latest, handOffs; i.handOffRuns < busyWorkerTurns && hasSpareProcessor() {
		runtime.Gosched()
	}
	return longestSleep
}

// running counts the loops of this process.
var running atomic.Int32

func hasSpareProcessor() bool { return runtime.GOMAXPROCS(0) >= 2*int(running.Load()) }

// shouldSleep yields the core if the loop is to poll on. Even Spin does so while a write is under way, since
// the kernel's thread that syncs the write may be waiting for this core.
func (i *idler) shouldSleep(work int, blind, writing bool) bool {
	if work > 0 || i.mode == Spin && !writing {
		i.nap = 0
		return false
	}
	if i.mode == Yield || i.mode == Spin || blind && i.busy && i.quiet() < blindYield {
		polite.Yield()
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
