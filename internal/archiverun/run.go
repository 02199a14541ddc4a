// Package archiverun runs an archive by itself, on a loop of its own.
package archiverun

import (
	"context"
	"time"

	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/loop"
)

// Archive is a running archive. It is safe for concurrent use.
type Archive struct {
	id       int64
	aeronDir string
	runner   *loop.Runner
}

// Start returns once the archive takes requests. The context bounds only that.
func Start(ctx context.Context, cfg archiveserver.Config, loopCfg loop.Config) (*Archive, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	a := new(Archive)
	runner, err := loop.Start(ctx, loopCfg, func(l *loop.Loop, r *loop.Runner) (loop.Plan, error) {
		cfg.AeronDir, cfg.Stopwatch = l.Client().Dir(), time.Now
		server, err := archiveserver.New(cfg, l.Env())
		if err != nil {
			return loop.Plan{}, err
		}
		r.AtEnd(server.Close)
		a.id, a.aeronDir = server.ArchiveID(), cfg.AeronDir
		return planFor(server, r.Ready), nil
	})
	if err != nil {
		return nil, err
	}
	a.runner = runner
	return a, nil
}

// Nothing wakes the loop when another client offers over IPC or makes room for a replay. So a nap lasts a
// fraction of the time since there was work: short amid traffic, and soon as long as the loop allows.
const (
	shortestNap = 20 * time.Microsecond
	napFraction = 4
)

func planFor(server *archiveserver.Server, onReady func()) loop.Plan {
	var lastWork time.Time
	poll := func(now time.Time) (int, error) {
		work, err := server.Poll(now)
		if work > 0 {
			if lastWork = now; server.Ready() {
				onReady()
			}
		}
		return work, err
	}
	due := func(now time.Time) time.Duration { return max(now.Sub(lastWork)/napFraction, shortestNap) }
	return loop.Plan{Core: []loop.Step{poll}, Due: due}
}

// ArchiveID is the id in the keys of the archive's counters.
func (a *Archive) ArchiveID() int64 { return a.id }

// AeronDir is the directory of the archive's driver.
func (a *Archive) AeronDir() string { return a.aeronDir }

// Done is closed once the archive has stopped, whether by Close or by a failure.
func (a *Archive) Done() <-chan struct{} { return a.runner.Done() }

// Close stops the archive and waits for that. It returns the failure, if any, and may be called again.
func (a *Archive) Close() error { return a.runner.Stop() }
