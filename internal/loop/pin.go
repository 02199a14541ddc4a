package loop

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/props"
)

const (
	cpuSetting = "skein.cpu"
	maxCPU     = 1023
	// sweepInterval bounds how long a new thread keeps the pin that it inherits from the loop's.
	sweepInterval = time.Second
)

// CPU is the processor that a loop keeps to. The zero value leaves that to the kernel.
type CPU struct {
	number int
	chosen bool
}

// ReadCPU reads the setting skein.cpu.
func ReadCPU(settings *props.Set) CPU {
	number := settings.Int(cpuSetting, -1, 0, maxCPU)
	return CPU{number: int(number), chosen: number >= 0}
}

// unpinned is where the process could run before any loop was pinned.
var unpinned = sync.OnceValue(func() (set unix.CPUSet) {
	_ = unix.SchedGetaffinity(0, &set) // If this fails, so does setting the empty result.
	return set
})

// pin keeps whichever thread runs the loop on one processor, and no other thread. The loop cannot be locked
// to a thread, because the standby must be able to resume the coroutines that it has made.
type pin struct {
	only   unix.CPUSet
	thread atomic.Int64

	stopping chan struct{}
	sweeping sync.WaitGroup
}

// newPin returns nil, which does nothing, unless a processor was chosen.
func newPin(cpu CPU) (*pin, error) {
	if !cpu.chosen {
		return nil, nil
	}
	p := new(pin)
	p.only.Set(cpu.number)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	anywhere := unpinned()
	if err := unix.SchedSetaffinity(0, &p.only); err != nil {
		return nil, fmt.Errorf("%s=%d: this process may not run on that processor: %w", cpuSetting, cpu.number, err)
	}
	return p, os.NewSyscallError("sched_setaffinity", unix.SchedSetaffinity(0, &anywhere))
}

func (p *pin) start() {
	if p == nil {
		return
	}
	p.stopping = make(chan struct{})
	p.sweeping.Go(func() {
		for tick := time.Tick(sweepInterval); ; p.sweep() {
			select {
			case <-p.stopping:
				return
			case <-tick:
			}
		}
	})
}

// follow moves the pin to the caller's thread.
func (p *pin) follow() {
	if p == nil {
		return
	}
	if thread := int64(unix.Gettid()); thread != p.thread.Load() {
		last := p.thread.Swap(thread)
		p.settle(int(thread))
		p.settle(int(last))
	}
}

// settle pins the loop's thread, and frees any other that has its pin. A thread may have ended, so errors mean nothing.
func (p *pin) settle(thread int) {
	var set unix.CPUSet
	if thread == 0 || unix.SchedGetaffinity(thread, &set) != nil {
		return
	}
	if mine := int64(thread) == p.thread.Load(); mine && set != p.only {
		_ = unix.SchedSetaffinity(thread, &p.only)
	} else if !mine && set == p.only {
		set = unpinned()
		_ = unix.SchedSetaffinity(thread, &set)
	}
}

func (p *pin) sweep() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, entry := range threads {
		thread, _ := strconv.Atoi(entry.Name())
		p.settle(thread)
	}
}

func (p *pin) stop() {
	if p == nil {
		return
	}
	close(p.stopping)
	p.sweeping.Wait()
	p.thread.Store(0)
	p.sweep()
}
