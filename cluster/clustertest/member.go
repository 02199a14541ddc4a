package clustertest

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

// termLength keeps the simulation small, and lets a message have almost 128 KiB.
const (
	termLength = 1 << 20
	udpChannel = "aeron:udp?term-length=1m"
)

// Member is one machine of a cluster, over all of its restarts.
type Member[S service.Service] struct {
	// ID is the number by which the others know it.
	ID int
	// Service is the instance of the latest start.
	Service S

	cluster *Cluster[S]
	host    *sim.Host
	cutOff  bool

	process  *sim.Process
	module   *consensus.Module
	gauge    *clusterenv.Gauge
	counters stream.Counters
	err      error
}

// Running is false once the member has been killed or stopped, or has failed.
func (m *Member[S]) Running() bool { return m.process != nil && m.process.Alive() }

// Err is the failure that ended the member's latest run, if any. See [Config.AllowFailures].
func (m *Member[S]) Err() error { return m.err }

// Status is the member's view of the cluster. One that is not running knows no term or leader.
func (m *Member[S]) Status() consensus.Status {
	if !m.Running() {
		return consensus.Status{Term: clusterenv.None, LeaderID: clusterenv.None}
	}
	return m.module.Status()
}

// Kill ends the member as kill -9 does. The others notice when its heartbeat times out.
func (m *Member[S]) Kill() {
	if m.Running() {
		m.host.Crash()
	}
}

// PowerCut is [Member.Kill], and also loses or damages what the member had not synced.
func (m *Member[S]) PowerCut() { m.host.PowerCut() }

// Stop ends the member cleanly.
func (m *Member[S]) Stop() {
	if m.Running() {
		m.failed(m.process.Stop())
	}
}

// Start runs the member again from its disk, with a new service, unless it is running. It does not wait.
func (m *Member[S]) Start() {
	if m.Running() {
		return
	}
	m.host.StopDriver() // An embedded driver does not outlive its run.
	m.process, m.Service, m.err = m.host.Start(), m.cluster.newService(), nil
	m.process.OnError = m.failed
	if err := m.assemble(); err != nil {
		m.failed(errors.Join(err, m.process.Stop()))
	}
}

func (m *Member[S]) failed(err error) {
	// It has fetched a peer's snapshot.
	if errors.Is(err, consensus.ErrReload) {
		m.Start()
		return
	}
	m.err = err
	if c := m.cluster; err != nil && c.failure == nil && !c.Config.AllowFailures {
		c.failure = fmt.Errorf("member %d stopped: %w", m.ID, err)
	}
}

func (m *Member[S]) assemble() error {
	cfg, list := m.cluster.Config, m.cluster.list
	m.gauge = new(clusterenv.Gauge)
	env := clusterenv.Env{Env: m.process.Env("member"), Wiring: clusterenv.ReadWiring(props.New(nil)), Dir: "/data/cluster", OwnModule: true, Gauge: m.gauge}
	env.AppVersion |= int32(cfg.AppVersion) << 16
	env.SnapshotChannel += "|term-length=1m"
	m.counters = env.Streams.Counters()

	archive, err := archiveserver.New(archiveserver.Config{
		Dir: "/data/archive", ControlChannel: "aeron:udp?endpoint=" + list[m.ID].Archive, AllowedHosts: list.Hosts(),
		SegmentLength: termLength, MaxIOLength: 32 << 10, SealedStreams: env.RecordedStreams(),
	}, env.Env)
	if err != nil {
		return err
	}
	m.process.Add("archive", archive)

	cfg.Consensus.AnonymousClients = true
	cfg.Consensus.LogChannel = cmp.Or(cfg.Consensus.LogChannel, udpChannel)
	if m.module, err = consensus.New(cfg.Consensus, consensus.Seat{ID: m.ID, Members: list, Services: 1}, env); err != nil {
		return err
	}
	m.process.Add("module", m.module)

	container, err := service.NewContainer(m.Service, service.Seat{Alone: true, Skip: cfg.SkipPositions}, env)
	if err == nil {
		m.process.Add("service", container)
	}
	return err
}

func (m *Member[S]) reaches(other *Member[S]) bool { return m.Running() && m.cutOff == other.cutOff }

// follows also holds of a leader and itself.
func (m *Member[S]) follows(leader *Member[S]) bool {
	status := m.Status()
	return m.reaches(leader) && status.Election == consensus.ElectionClosed && status.Term == leader.Status().Term
}

// requestSnapshot flips the control toggle, as an operator's tool does.
func (m *Member[S]) requestSnapshot() bool {
	const neutral, snapshot = 1, 4
	toggle, found := clusterenv.FindCounter(m.counters, clusterenv.CounterControlToggle, 0)
	return found && m.counters.CompareAndSet(toggle.ID, toggle.RegistrationID, neutral, snapshot)
}
