package cluster

import (
	"context"
	"errors"
	"time"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// ErrEndpointsDiffer refuses a start when aeron.cluster.member.endpoints is not the member's entry in the list.
var ErrEndpointsDiffer = errors.New("clusterMembers and endpoints differ")

// Member is a running member. It is safe for concurrent use.
type Member struct {
	// module is nil when it runs in another process.
	module   *consensus.Module
	aeronDir string
	runner   *loop.Runner
}

// Connect opens a session with the cluster whose ingress endpoints are given as "0=host:port,1=host:port,...".
// Package [client] has more settings, and a polled form.
func Connect(ctx context.Context, endpoints string) (*client.Client, error) {
	return client.Connect(ctx, client.Config{Endpoints: endpoints})
}

// Start runs a member until [Member.Close]. It returns once the member has bound its ports and restored its
// services from the latest snapshot, without waiting for the other members. The context bounds only that.
// A module and services in separate processes wait here for each other.
func Start(ctx context.Context, cfg Config) (*Member, error) {
	settings := props.OverEnvironment(cfg.Properties)
	p, err := newPlan(cfg, settings)
	if err != nil {
		return nil, err
	}
	settings.WarnUnknown(p.loop.Logger)
	m := new(Member)
	m.runner, err = loop.Start(ctx, p.loop, func(l *loop.Loop, r *loop.Runner) (loop.Plan, error) { return m.assemble(l, r, p) })
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (m *Member) assemble(l *loop.Loop, r *loop.Runner, p *plan) (_ loop.Plan, err error) {
	m.aeronDir, r.CleanEnd = l.Client().Dir(), consensus.ErrShutdown
	var gauge *clusterenv.Gauge
	if p.hasModule && len(p.services) > 0 {
		gauge = new(clusterenv.Gauge)
	}
	env := func() clusterenv.Env {
		return clusterenv.Env{
			Env: l.Env(), Wiring: p.wiring, Dir: p.dir, ServicesDir: p.servicesDir, AeronDir: m.aeronDir,
			OwnModule: p.hasModule, Gauge: gauge,
		}
	}
	pollArchive := func(time.Time) (int, error) { return 0, nil }
	if p.hasArchive {
		p.archive.AeronDir = m.aeronDir
		archive, err := archiveserver.New(p.archive, l.Env())
		if err != nil {
			return loop.Plan{}, err
		}
		r.AtEnd(archive.Close)
		pollArchive = archive.Poll
	}
	if p.hasModule {
		if m.module, err = consensus.New(p.consensus, p.seat, env()); err != nil {
			return loop.Plan{}, err
		}
		r.AtEnd(m.module.Close)
	}
	var services containers
	for _, s := range p.services {
		container, err := service.NewContainer(s.Service, s.seat, env())
		if err != nil {
			return loop.Plan{}, err
		}
		r.AtEnd(container.Close)
		services = append(services, container)
		if gauge != nil {
			// The module watches only the first. They share a goroutine, so it stands still when any is stuck.
			gauge = new(clusterenv.Gauge)
		}
	}
	if err := m.serveHTTP(l, r, p); err != nil {
		return loop.Plan{}, err
	}
	if !p.hasModule {
		return loop.Plan{Core: []loop.Step{services.alone(r.Ready)}}, nil
	}

	// A leader appends and sends before it writes, and a follower acknowledges in the pass in which it writes.
	record := func(now time.Time) (int, error) {
		work, err := pollArchive(now)
		if work > 0 && err == nil {
			_, err = m.module.Poll(now)
		}
		if m.module.Recovered() {
			r.Ready()
		}
		return work, err
	}
	return loop.Plan{Core: []loop.Step{m.module.Poll, record}, Guest: services.step(), Due: m.module.Due}, nil
}

// Status is the member's view of the cluster. With [Config.ExternalModule] it has none, and knows no term or leader.
func (m *Member) Status() consensus.Status {
	if m.module == nil {
		return consensus.Status{Term: clusterenv.None, LeaderID: clusterenv.None}
	}
	return m.module.Status()
}

// AeronDir is the directory of the member's media driver.
func (m *Member) AeronDir() string { return m.aeronDir }

// Done is closed once the member has stopped: by Close, by a failure, or because the cluster was shut down.
func (m *Member) Done() <-chan struct{} { return m.runner.Done() }

// Close stops the member and waits for that. If it led, the others elect a new leader at once.
// It returns the failure that stopped the member, if any, and may be called again. A service must not call it.
func (m *Member) Close() error { return m.runner.Stop() }
