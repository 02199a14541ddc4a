// Package sim runs production agents on simulated machines: one thread, and everything decided by one seed.
//
// A World has hosts. A host has a disk, a media driver and processes. A process hands out host.Env values
// and polls the agents that were built on them. Time moves only between events, so idle stretches are cheap.
package sim

import (
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simtime"
)

// Config describes a world. Start from DefaultConfig.
type Config struct {
	Seed   uint64
	Driver simaeron.Config
	// PollDelay lies between a change and the next poll of the processes on its host.
	PollDelay simtime.Range
	// IdleDelay lies between the polls of a process that has nothing to do.
	IdleDelay simtime.Range
	// IdleBackoff is the most that is added to IdleDelay as a process stays idle. It saves polls, and makes deadlines late.
	IdleBackoff time.Duration
	// TaskDelay comes before a worker's task runs, and again before its result is seen.
	TaskDelay simtime.Range
	// Trace receives every log record at TraceLevel or above, stamped with simulated time. Nil discards them.
	Trace      io.Writer
	TraceLevel slog.Level
}

// DefaultConfig describes fast, healthy machines.
func DefaultConfig(seed uint64) Config {
	return Config{
		Seed: seed, Driver: simaeron.DefaultConfig(), TraceLevel: slog.LevelDebug,
		PollDelay: simtime.Range{Min: 5 * time.Microsecond, Max: 200 * time.Microsecond},
		IdleDelay: simtime.Range{Min: 4 * time.Millisecond, Max: 12 * time.Millisecond},
		TaskDelay: simtime.Range{Min: 20 * time.Microsecond, Max: 2 * time.Millisecond},
	}
}

// World is one simulation. Its lane never pauses, so After suits a test's own events.
type World struct {
	*simtime.Lane
	Network *simaeron.Network
	Log     *slog.Logger

	cfg   Config
	hosts []*Host
	// processes includes the dead ones.
	processes []*Process
}

// New returns a world without hosts.
func New(cfg Config) *World {
	clock := simtime.New(cfg.Seed)
	w := &World{Lane: clock.NewLane(), Network: simaeron.NewNetwork(clock), Log: slog.New(slog.DiscardHandler), cfg: cfg}
	if cfg.Trace != nil {
		w.Log = slog.New(slog.NewTextHandler(traceWriter{w}, &slog.HandlerOptions{Level: cfg.TraceLevel, ReplaceAttr: w.stamp}))
	}
	return w
}

// traceWriter falls silent when the world closes.
type traceWriter struct{ world *World }

func (t traceWriter) Write(line []byte) (int, error) {
	if t.world.cfg.Trace == nil {
		return len(line), nil
	}
	return t.world.cfg.Trace.Write(line)
}

func (w *World) stamp(groups []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey && len(groups) == 0 {
		return slog.Float64("t", float64(w.Elapsed().Microseconds())/1e6)
	}
	return attr
}

// Close kills every process, and then closes the agents of all that were killed, which frees their coroutines.
func (w *World) Close() {
	w.cfg.Trace = nil
	for _, h := range w.hosts {
		h.Crash()
	}
	for _, p := range w.processes {
		for _, a := range slices.Backward(p.agents) {
			_ = a.agent.Close() // Its disk is gone, so it fails.
		}
		p.agents = nil
	}
}

// Run lets simulated time pass.
func (w *World) Run(duration time.Duration) {
	w.RunUntil(duration, func() bool { return false })
}

// RunUntil checks done after every event, and reports whether it came true within timeout.
func (w *World) RunUntil(timeout time.Duration, done func() bool) bool {
	for limit := w.Elapsed() + timeout; !done(); {
		if !w.Step(limit) {
			return done()
		}
	}
	return true
}

// Cut stops the traffic from one host to another, in that direction only.
func (w *World) Cut(from, to *Host) {
	w.Log.Info("link cut", "from", from.Name, "to", to.Name)
	w.Network.SetCut(from.Addr, to.Addr, true)
}

// Partition stops all traffic between two groups of hosts.
func (w *World) Partition(group, others []*Host) {
	for _, a := range group {
		for _, b := range others {
			if a != b {
				w.Cut(a, b)
				w.Cut(b, a)
			}
		}
	}
}

// Isolate cuts a host off from every other.
func (w *World) Isolate(h *Host) { w.Partition([]*Host{h}, w.hosts) }

// Heal restores every link.
func (w *World) Heal() {
	w.Log.Info("links healed")
	w.Network.Heal()
}
