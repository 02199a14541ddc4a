package cluster

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// ErrEndpointsDiffer refuses a start when aeron.cluster.member.endpoints is not the member's entry in the list.
var ErrEndpointsDiffer = errors.New("clusterMembers and endpoints differ")

// Member is a running member. It is safe for concurrent use.
type Member struct {
	// module is nil when it runs in another process.
	module   atomic.Pointer[consensus.Module]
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
	if p.hasModule {
		if err := checkOwner(p.dir, p.seat.ID); err != nil {
			return nil, err
		}
	}
	m := new(Member)
	m.runner, err = loop.Start(ctx, p.loop, func(l *loop.Loop, r *loop.Runner) (loop.Plan, error) { return m.assemble(l, r, p) })
	if err != nil {
		return nil, err
	}
	return m, nil
}

// Status is the member's view of the cluster. With [Config.ExternalModule] it has none, and knows no term or leader.
func (m *Member) Status() consensus.Status {
	if module := m.module.Load(); module != nil {
		return module.Status()
	}
	return consensus.Status{Term: clusterenv.None, LeaderID: clusterenv.None}
}

// Transfer has this member, which must be the leader, hand over to another or to [consensus.AnyMember], and waits
// until that one serves. Every message in the log is answered first. The context bounds only the wait.
func (m *Member) Transfer(ctx context.Context, to int) error {
	module := m.module.Load()
	if module == nil {
		return consensus.ErrNotLeader
	}
	select {
	case err := <-module.Transfer(to):
		return err
	case <-m.Done():
		return consensus.ErrNotLeader
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// AeronDir is the directory of the member's media driver.
func (m *Member) AeronDir() string { return m.aeronDir }

// Done is closed once the member has stopped: by Close, by a failure, or because the cluster was shut down.
func (m *Member) Done() <-chan struct{} { return m.runner.Done() }

// Close stops the member and waits for that. If it leads, it first hands over as [Member.Transfer] does.
// It returns the failure that stopped the member, if any, and may be called again. A service must not call it.
func (m *Member) Close() error {
	if module := m.module.Load(); module != nil {
		select {
		case <-module.Leave():
		case <-m.Done():
		}
	}
	return m.runner.Stop()
}
