package backup

import (
	"context"
	"errors"
	"time"

	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/backupagent"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// Backup is a running backup. It is safe for concurrent use.
type Backup struct {
	agent    *backupagent.Agent
	aeronDir string
	runner   *loop.Runner
}

// Start runs a backup until [Backup.Close], and carries on from whatever Dir already holds. It returns once the
// backup has read its files and bound its port, without waiting for the cluster. The context bounds only that.
func Start(ctx context.Context, cfg Config) (*Backup, error) {
	settings := props.OverEnvironment(cfg.Properties)
	p, err := newPlan(cfg, settings)
	if err != nil {
		return nil, err
	}
	settings.WarnUnknown(p.loop.Logger)
	b := new(Backup)
	b.runner, err = loop.Start(ctx, p.loop, func(l *loop.Loop, r *loop.Runner) (loop.Plan, error) { return b.assemble(l, r, p) })
	if err != nil {
		return nil, err
	}
	p.loop.Logger.Info("backup is running", "dir", p.dir, "listen", p.agent.Answers.Get(channel.Endpoint))
	return b, nil
}

func (b *Backup) assemble(l *loop.Loop, r *loop.Runner, p *plan) (steps loop.Plan, err error) {
	b.aeronDir = l.Client().Dir()
	env := clusterenv.Env{Env: l.Env(), Wiring: p.wiring, Dir: p.dir, AeronDir: b.aeronDir}
	mark, err := backupagent.Claim(env)
	if err != nil {
		return steps, err
	}
	pollArchive := func(time.Time) (int, error) { return 0, nil }
	if p.hasArchive {
		p.archive.AeronDir = b.aeronDir
		archive, err := archiveserver.New(p.archive, l.Env())
		if err != nil {
			return steps, errors.Join(err, mark.Close())
		}
		r.AtEnd(archive.Close)
		pollArchive = archive.Poll
	}
	if b.agent, err = backupagent.New(p.agent, env, mark); err != nil {
		return steps, err
	}
	r.AtEnd(b.agent.Close)
	record := func(now time.Time) (int, error) {
		work, err := pollArchive(now)
		if err != nil {
			return work, b.agent.LoseArchive(err)
		}
		if b.agent.Ready() {
			r.Ready()
		}
		return work, nil
	}
	return loop.Plan{Core: []loop.Step{b.agent.Poll, record}}, nil
}

// Status is the backup's state, position and lag.
func (b *Backup) Status() Status { return b.agent.Status() }

// AeronDir is the directory of the backup's media driver.
func (b *Backup) AeronDir() string { return b.aeronDir }

// Done is closed once the backup has stopped: by Close, or by an error that trying again cannot mend.
func (b *Backup) Done() <-chan struct{} { return b.runner.Done() }

// Close stops the backup and waits for that. It returns the error that stopped it, if any, and may be called again.
func (b *Backup) Close() error { return b.runner.Stop() }
