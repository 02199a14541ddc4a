// Package driver runs Aeron's C media driver inside a Go process.
//
// A driver runs by itself, or, when [Config.Invoked] is set, from the caller's loop:
//
//	for {
//		d.Wait(timeout) // zero after a pass that did work
//		work := d.Receive() + pollAgents() + d.Send() + d.Conduct()
//	}
//
// Either way it sleeps on its sockets when idle, and moves runs of datagrams through the kernel at once
// with UDP_SEGMENT and UDP_GRO. Every datagram on the wire is an ordinary Aeron one.
package driver

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein/skein/internal/polite"
	"github.com/skein/skein/internal/props"
)

// Config says how to run a driver. The zero value runs one by itself in Aeron's usual directory.
type Config struct {
	// Dir holds the files that the driver shares with its clients, and belongs on a memory file system.
	// It defaults to the property aeron.dir, and then to /dev/shm/aeron-USER.
	Dir string
	// Invoked leaves it to the caller to run the driver, with Wait, Receive, Send and Conduct.
	Invoked bool
	// Stock runs the driver as aeronmd does, without Skein's transport and defaults. It excludes Invoked.
	Stock bool
	// Properties are settings under the names in [PropertyNames]; other names are ignored.
	// AERON_* variables apply where no property is given, as they do for any Aeron driver.
	Properties map[string]string
	// Logger gets the driver's errors and warnings. It defaults to slog.Default().
	Logger *slog.Logger
}

// Offload counts the use of UDP_SEGMENT and UDP_GRO.
type Offload struct {
	// SegmentedSends counts sends that held a run of datagrams, and CoalescedReads such reads.
	SegmentedSends, CoalescedReads int64
	// SortedSends counts batches that were sorted by length to make longer runs.
	SortedSends int64
	// Refusals counts sockets that fell back to single datagrams because the kernel or device refused.
	Refusals int64
}

// Driver is a running media driver.
type Driver struct {
	native     native
	dir        *directory
	log        *slog.Logger
	termLength int32
	keepDir    bool
	invoked    bool

	sleep  atomic.Int32 // awake, asleep or woken
	thread polite.Thread
	// lingers says that the next wait polls before it sleeps.
	lingers bool
	// moved is the bytes that had been sent and received at the last wait.
	moved         int64
	notifiedUntil int64
	watched       watchList

	stopping   chan struct{}
	terminated chan struct{}
	background sync.WaitGroup
	errors     errorLogReader

	// alive is held to read native from any goroutine, and exclusively to free it.
	alive     sync.RWMutex
	closeOnce sync.Once
	closeErr  error
}

// Start starts a driver. It takes over the directory of a dead driver at once,
// and fails with [ErrDirInUse] or [ErrNotAeronDir] rather than touch any other.
func Start(cfg Config) (*Driver, error) {
	d, err := start(cfg)
	if err != nil {
		return nil, fmt.Errorf("start media driver: %w", err)
	}
	return d, nil
}

func start(cfg Config) (*Driver, error) {
	if cfg.Stock && cfg.Invoked {
		return nil, errors.New("a stock driver cannot be invoked")
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	set := props.OverEnvironment(cfg.Properties)
	dir, err := claimDirectory(cmp.Or(cfg.Dir, set.String(propDir, ""), DefaultDir()), driverTimeout(set))
	if err != nil {
		return nil, err
	}
	d := &Driver{
		dir: dir, log: cfg.Logger, invoked: cfg.Invoked, keepDir: !set.Bool(propDeleteOnShutdown, true),
		stopping: make(chan struct{}), terminated: make(chan struct{}),
	}
	if err := d.native.open(cfg, set, dir); err != nil {
		return nil, errors.Join(err, d.release(false))
	}
	d.termLength = int32(d.native.context.term_buffer_length)
	d.errors.buffer = d.native.errorLog()
	d.background.Go(d.watch)
	if bool(d.native.hook.has_loop) && !cfg.Invoked {
		d.background.Go(d.run)
	}
	return d, nil
}

// Dir returns the directory that clients connect to.
func (d *Driver) Dir() string { return d.dir.path }

// TermLength returns the term length of UDP channels that name none: aeron.term.buffer.length,
// or else one that suits the size of the directory's file system. It does not vary with free space.
func (d *Driver) TermLength() int32 { return d.termLength }

// Terminated is closed when a client has asked the driver to end, and aeron.driver.termination.validator
// allows that. The driver runs on until Close.
func (d *Driver) Terminated() <-chan struct{} { return d.terminated }

// Offload returns the counts so far, or zeros after Close.
func (d *Driver) Offload() Offload {
	d.alive.RLock()
	defer d.alive.RUnlock()
	if d.native.hook == nil {
		return Offload{}
	}
	return d.native.offload()
}

// Close stops the driver and removes its directory. Close its clients first.
// For an invoked driver, it must not overlap Wait, Receive, Send or Conduct. Later calls do nothing.
func (d *Driver) Close() error {
	d.closeOnce.Do(func() {
		close(d.stopping)
		d.Wake()
		d.background.Wait()
		d.closeErr = d.release(d.keepDir)
	})
	return d.closeErr
}

func (d *Driver) release(keepDir bool) error {
	stopErr := d.native.stop()
	d.errors.logNew(d.log)
	d.alive.Lock()
	d.native.free()
	d.alive.Unlock()
	return errors.Join(stopErr, d.dir.release(keepDir))
}

// watch reports, off the loop, what the C side can only leave in memory.
func (d *Driver) watch() {
	ticker := time.NewTicker(250 * time.Millisecond)
	defer ticker.Stop()
	terminate := sync.OnceFunc(func() { close(d.terminated) })
	reportRefusal := sync.OnceFunc(func() {
		d.log.Info("the kernel or a network device refused UDP offload, so those sockets move single datagrams")
	})
	for {
		select {
		case <-d.stopping:
			return
		case <-ticker.C:
		}
		d.errors.logNew(d.log)
		if d.native.terminationRequested() {
			terminate()
		}
		if d.native.offload().Refusals > 0 {
			reportRefusal()
		}
	}
}
