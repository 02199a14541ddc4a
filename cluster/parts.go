package cluster

import (
	"errors"
	"slices"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
)

// parts is what runs on a member's loop. The module and the containers are replaced when the member
// takes another snapshot to start from, while the driver and the archive stay.
type parts struct {
	member *Member
	plan   *plan
	loop   *loop.Loop
	runner *loop.Runner

	archive  *archiveserver.Server
	services containers
	closers  []func() error
}

func (m *Member) assemble(l *loop.Loop, r *loop.Runner, p *plan) (_ loop.Plan, err error) {
	ps := &parts{member: m, plan: p, loop: l, runner: r}
	m.aeronDir, r.CleanEnd, r.Resume = l.Client().Dir(), consensus.ErrShutdown, ps.reload
	if p.hasArchive {
		env := ps.env(nil)
		p.archive.AeronDir, p.archive.OnLoss = m.aeronDir, env.MarkLoss
		if ps.archive, err = archiveserver.New(p.archive, env.Env); err != nil {
			return loop.Plan{}, err
		}
		r.AtEnd(ps.archive.Close)
	}
	r.AtEnd(ps.unload)
	steps, err := ps.load()
	if err != nil {
		return steps, err
	}
	return steps, m.serveHTTP(l, r, p)
}

func (ps *parts) reload(cause error) (loop.Plan, error) {
	if !errors.Is(cause, consensus.ErrReload) {
		return loop.Plan{}, cause
	}
	ps.plan.loop.Logger.Info(cause.Error())
	// Services in other processes stop with the module, and come back new.
	ps.plan.seat.Reloaded = ps.plan.seat.Reloaded || slices.ContainsFunc(ps.services, (*service.Container).Used)
	if err := ps.unload(); err != nil {
		return loop.Plan{}, err
	}
	return ps.load()
}

func (ps *parts) unload() (err error) {
	for _, closer := range slices.Backward(ps.closers) {
		err = errors.Join(err, closer())
	}
	ps.closers, ps.services = nil, nil
	return err
}

func (ps *parts) env(gauge *clusterenv.Gauge) clusterenv.Env {
	p := ps.plan
	env := clusterenv.Env{
		Env: ps.loop.Env(), Wiring: p.wiring, Dir: p.dir, ServicesDir: p.servicesDir, AeronDir: ps.member.aeronDir,
		OwnModule: p.hasModule, Gauge: gauge,
	}
	env.Since = env.Streams.NextCorrelationID()
	if ps.archive != nil {
		env.Mender = ps.archive
	}
	return env
}

func (ps *parts) load() (_ loop.Plan, err error) {
	p := ps.plan
	var (
		gauge  *clusterenv.Gauge
		module *consensus.Module
	)
	if p.hasModule {
		if len(p.services) > 0 {
			gauge = new(clusterenv.Gauge)
		}
		if module, err = consensus.New(p.consensus, p.seat, ps.env(gauge)); err != nil {
			return loop.Plan{}, err
		}
		ps.closers = append(ps.closers, module.Close)
		ps.member.module.Store(module)
	}
	for i, s := range p.services {
		if i > 0 {
			gauge = gauge.Another()
		}
		s.seat.Reloaded = p.seat.Reloaded
		container, err := service.NewContainer(s.Service, s.seat, ps.env(gauge))
		if err != nil {
			return loop.Plan{}, err
		}
		ps.closers, ps.services = append(ps.closers, container.Close), append(ps.services, container)
	}
	if p.hasModule && len(p.services) < p.seat.Services {
		p.loop.Logger.Info("waiting for services to join", "count", p.seat.Services-len(p.services), "aeron.dir", ps.member.aeronDir)
	}
	if !p.hasModule {
		p.loop.Logger.Info("waiting for the consensus module", "aeron.dir", ps.member.aeronDir)
		return loop.Plan{Core: []loop.Step{ps.services.alone(func() { ps.runner.Ready() })}}, nil
	}
	return loop.Plan{Core: []loop.Step{module.Poll, ps.record(module)}, Guest: ps.services.step(), Due: module.Due}, nil
}

// record follows the module's step, so a leader appends and sends before it writes,
// and a follower acknowledges in the pass in which it writes.
func (ps *parts) record(module *consensus.Module) loop.Step {
	return func(now time.Time) (work int, err error) {
		if ps.archive != nil {
			work, err = ps.archive.Poll(now)
		}
		if work > 0 && err == nil {
			_, err = module.Poll(now)
		}
		if module.Recovered() {
			ps.runner.Ready()
		}
		return work, err
	}
}
