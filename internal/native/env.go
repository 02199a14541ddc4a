// Package native gives protocol logic the real world: the C client's streams, the disk and goroutines.
package native

import (
	"cmp"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// Env is the surroundings for one agent. Its workers call wake, which may be nil, after each task.
func Env(client *aeron.Client, log *slog.Logger, wake func()) host.Env {
	if wake == nil {
		wake = func() {}
	}
	return host.Env{
		Streams:    Streams(client),
		Disk:       disk.OS,
		NewWorker:  func() host.Worker { return host.NewWorker(wake) },
		LookupHost: net.LookupHost,
		Now:        time.Now,
		Log:        cmp.Or(log, slog.Default()),
		Rand:       rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		PID:        int64(os.Getpid()),
	}
}
