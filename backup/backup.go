package backup

import (
	"context"
	"errors"
	"slices"
	"sync"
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
	// closers are in the order in which their parts were opened.
	closers []func() error

	stop context.CancelFunc
	done chan struct{}
	err  error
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
	l, err := loop.Open(ctx, p.loop)
	if err != nil {
		return nil, err
	}
	b := &Backup{aeronDir: l.Client().Dir(), closers: []func() error{l.Close}, done: make(chan struct{})}
	steps, err := b.assemble(l, p)
	if err != nil {
		return nil, errors.Join(err, b.release())
	}
	ready := make(chan struct{})
	announce := sync.OnceFunc(func() {
		p.loop.Logger.Info("backup is running", "dir", p.dir, "listen", p.agent.Answers.Get(channel.Endpoint))
		close(ready)
	})
	steps = append(steps, func(time.Time) (int, error) {
		if b.agent.Ready() {
			announce()
		}
		return 0, nil
	})

	var running context.Context
	running, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer close(b.done)
		b.err = errors.Join(l.Run(running, loop.Plan{Core: steps}), b.release())
	}()
	select {
	case <-ready:
		return b, nil
	case <-b.done:
		return nil, b.Close()
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), b.Close())
	}
}

func (b *Backup) assemble(l *loop.Loop, p *plan) (steps []loop.Step, err error) {
	env := clusterenv.Env{Env: l.Env(), Wiring: p.wiring, Dir: p.dir, AeronDir: b.aeronDir}
	mark, err := backupagent.Claim(env)
	if err != nil {
		return nil, err
	}
	var archive *archiveserver.Server
	if p.hasArchive {
		p.archive.AeronDir = b.aeronDir
		if archive, err = archiveserver.New(p.archive, l.Env()); err != nil {
			return nil, errors.Join(err, mark.Close())
		}
		b.closers = append(b.closers, archive.Close)
	}
	if b.agent, err = backupagent.New(p.agent, env, mark); err != nil {
		return nil, err
	}
	b.closers = append(b.closers, b.agent.Close)
	if archive == nil {
		return []loop.Step{b.agent.Poll}, nil
	}
	return []loop.Step{b.agent.Poll, func(now time.Time) (int, error) {
		work, err := archive.Poll(now)
		if err != nil {
			err = b.agent.LoseArchive(err)
		}
		return work, err
	}}, nil
}

func (b *Backup) release() error {
	var errs []error
	for _, closer := range slices.Backward(b.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// Status is the backup's state, position and lag.
func (b *Backup) Status() Status { return b.agent.Status() }

// AeronDir is the directory of the backup's media driver.
func (b *Backup) AeronDir() string { return b.aeronDir }

// Done is closed once the backup has stopped: by Close, or by an error that trying again cannot mend.
func (b *Backup) Done() <-chan struct{} { return b.done }

// Close stops the backup and waits for that. It returns the error that stopped it, if any, and may be called again.
func (b *Backup) Close() error {
	b.stop()
	<-b.done
	return b.err
}
