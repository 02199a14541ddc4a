// Package host holds everything that a polled state machine takes from the outside, so that the same
// machine runs in a process and in the simulator.
package host

import (
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/stream"
)

// Agent is a state machine that never waits and reads no clock.
type Agent interface {
	// Poll returns zero when it found nothing to do. An error is final: the agent can only be closed.
	Poll(now time.Time) (work int, err error)
	// Close may block until the agent's files are safe.
	Close() error
}

// Env is one agent's surroundings.
type Env struct {
	Streams stream.Client
	Disk    disk.FS
	// NewWorker starts a queue for work that may block.
	NewWorker func() Worker
	// LookupHost resolves a name to addresses. It may block.
	LookupHost func(name string) ([]string, error)
	// Refusals counts the datagrams to an address that its host has answered with "port unreachable".
	// It is nil when the driver cannot tell, as when it runs in another process.
	Refusals func(to netip.AddrPort) int64
	Log      *slog.Logger
	// Rand belongs to this agent alone.
	Rand *rand.Rand
	PID  int64
	// Now is for constructors and Close, which are not handed the time. Poll uses its argument.
	Now func() time.Time
}
