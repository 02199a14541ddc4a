package clustersim

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/stream"
)

const (
	archiveDir = "/data/archive"
	clusterDir = "/data/cluster"

	logStream       = 100
	replayStream    = 103
	consensusStream = 108
	pulseStream     = 10_108
)

var wiring = clusterenv.ReadWiring(props.New(nil))

// The values of the control toggle.
const (
	toggleNeutral = 1 + iota
	toggleSuspend
	toggleResume
	toggleSnapshot
	toggleShutdown
	toggleAbort
)

// member is one machine of the cluster, over all of its restarts.
type member struct {
	*sim.Host
	cluster *cluster
	id      int

	process    *sim.Process
	env        func(agent string) clusterenv.Env
	archive    *archiveserver.Server
	consensus  *consensus.Module
	module     *sim.Agent
	containers []*sim.Agent
	services   []*journal
	holders    []*service.Container
	// used says that this process's services have been called before a reload.
	used     bool
	counters stream.Counters
	status   consensus.Status
	// checked is how much of the recording has been compared with the committed log.
	checked int64
	// mayFail says that a fault has been aimed at this process which it cannot survive.
	mayFail bool
	// These last over restarts. A damaged member has flipped bits.
	diskFull, diskBroken, damaged bool
	// heldUntil is when its last pause or stall ends.
	heldUntil time.Duration
	// killedAlone says that a driver has outlived one of the member's processes.
	killedAlone bool
	// wayward keeps the services from sending their messages, and snapshotFault fails each snapshot and restore.
	wayward                   bool
	snapshotFault             error
	snapshotTakes, applyTakes time.Duration
	// restored is how many entries the last snapshot to be loaded held.
	restored int
	// onState, when set, hears of each election state that the member enters.
	onState func(consensus.ElectionState)
}

func (m *member) up() bool      { return m.process != nil && m.process.Alive() }
func (m *member) serving() bool { return m.up() && m.status.Election == consensus.ElectionClosed }

// start assembles a member as cluster.Start does, unless it is running.
func (m *member) start() {
	if m.up() {
		return
	}
	m.cluster.Log.Info("start", "host", m.Name)
	m.process, m.status, m.mayFail = m.Start(), consensus.Status{}, m.diskFull || m.diskBroken || m.damaged
	m.cluster.starts++
	m.services, m.containers = nil, nil
	m.process.OnError, m.process.SeparateDriver = m.onError, m.cluster.setup.apart
	if err := m.assemble(); err != nil && m.up() {
		m.onError(errors.Join(err, m.process.Stop()))
	}
}

// onError restarts a member that had a reason to stop, as a supervisor would.
func (m *member) onError(err error) {
	// A service with a client of its own can attach itself to a module that has just gone, and stops when that is cleared away.
	orphan := m.cluster.setup.apart && m.killedAlone && strings.HasPrefix(err.Error(), "service") && m.status.Election == consensus.ElectionInit
	if !m.mayFail && !orphan && !errors.Is(err, consensus.ErrShutdown) {
		m.cluster.fail("%s stopped: %v", m.Name, err)
	}
	m.cluster.After(m.cluster.setup.restartDelay, m.start)
}

func (m *member) assemble() error {
	c, s := m.cluster, m.cluster.setup
	var shared stream.Client
	m.env = func(name string) clusterenv.Env {
		e := m.process.Env(name)
		if shared == nil || s.apart {
			shared = e.Streams
		}
		e.Streams, m.counters = shared, shared.Counters()
		return clusterenv.Env{Env: e, Wiring: wiring, Dir: clusterDir, OwnModule: !s.apart}
	}

	env := m.env("archive")
	archive, err := archiveserver.New(archiveserver.Config{
		Dir: archiveDir, ControlChannel: "aeron:udp?endpoint=" + c.list[m.id].Archive, AllowedHosts: append(c.list.Hosts(), s.consensus.AllowedHosts...),
		SegmentLength: int32(s.segmentTerms * s.termLength), MaxIOLength: s.maxIOLength, Unsynced: s.unsynced, CatalogUnsynced: s.unsynced,
		SealedStreams: wiring.RecordedStreams(), OnLoss: env.MarkLoss,
	}, env.Env)
	if err != nil {
		return err
	}
	m.process.Add("archive", archive)
	m.archive, m.used = archive, false
	return m.load()
}

// reload replaces the module and the services, on the same driver and archive.
func (m *member) reload() (err error) {
	m.cluster.reloads++
	m.used = m.used || slices.ContainsFunc(m.holders, (*service.Container).Used)
	for _, agent := range slices.Backward(append([]*sim.Agent{m.module}, m.containers...)) {
		err = errors.Join(err, agent.Close())
	}
	m.services, m.containers, m.status, m.checked = nil, nil, consensus.Status{}, 0
	if err != nil || !m.up() {
		return err
	}
	return m.load()
}

func (m *member) load() error {
	m.holders = nil
	c, s := m.cluster, m.cluster.setup
	var gauge *clusterenv.Gauge
	if !s.apart && s.services == 1 {
		gauge = new(clusterenv.Gauge)
	}
	env := func(name string) clusterenv.Env {
		e := m.env(name)
		e.Gauge, e.Mender, e.Since = gauge, m.archive, e.Streams.NextCorrelationID()
		return e
	}
	cfg := s.consensus
	cfg.LogChannel = fmt.Sprintf("aeron:udp?term-length=%d|mtu=%d", s.termLength, s.mtu+m.id*s.mtuStep)
	seat := consensus.Seat{ID: m.id, Members: c.list, Services: s.services, UnsyncedLog: s.unsynced, UnsyncedFiles: s.unsynced, Reloaded: m.used}
	module, err := consensus.New(cfg, seat, env("module"))
	if err != nil {
		return err
	}
	m.consensus = module
	m.module = m.process.Add("module", &watchedModule{module, m, m.process})

	for id := range s.services {
		name, j := fmt.Sprint("service", id), newJournal(m, id)
		container, err := service.NewContainer(j, service.Seat{ID: id, Alone: s.services == 1, Silent: id > 0, Reloaded: m.used}, env(name))
		if err != nil {
			return err
		}
		m.holders = append(m.holders, container)
		m.services, m.containers = append(m.services, j), append(m.containers, m.process.Add(name, container))
	}
	return nil
}

// applied is how many entries every service of the member has been given.
func (m *member) applied() int {
	return slices.MinFunc(m.services, func(a, b *journal) int { return a.Applied - b.Applied }).Applied
}

// watchedModule shows the oracle the module's status after every poll.
type watchedModule struct {
	*consensus.Module
	member  *member
	process *sim.Process
}

var _ host.Agent = (*watchedModule)(nil)

func (w *watchedModule) Poll(now time.Time) (int, error) {
	work, err := w.Module.Poll(now)
	if errors.Is(err, consensus.ErrReload) && w.process.Alive() {
		return 1, w.member.reload()
	}
	if m, status := w.member, w.Status(); status != m.status && w.process.Alive() {
		before := m.status
		m.status = status
		m.cluster.oracle.checkStatus(m, before)
		if m.onState != nil && status.Election != before.Election {
			m.onState(status.Election)
		}
	}
	return work, err
}

func (m *member) counter(typeID int32) (info stream.CounterInfo, value int64) {
	info, _ = clusterenv.FindCounter(m.counters, typeID, 0)
	value, _ = m.counters.Value(info.ID, info.RegistrationID)
	return info, value
}

// toggle asks a leader for an action, as the operator's tool does.
func (m *member) toggle(action int64) bool {
	info, _ := m.counter(clusterenv.CounterControlToggle)
	m.cluster.Log.Info("toggle", "host", m.Name, "action", action)
	return m.counters.CompareAndSet(info.ID, info.RegistrationID, toggleNeutral, action)
}

// transfer asks for a hand-over, and returns a test of whether that is over, and how.
func (m *member) transfer(to int) (over func() bool, outcome *error) {
	m.cluster.Log.Info("transfer", "host", m.Name)
	result, outcome, done := m.consensus.Transfer(to), new(error), false
	return func() bool {
		select {
		case *outcome = <-result:
			done = true
		default:
		}
		return done
	}, outcome
}

// leave hands over and then stops, as cluster.Member's Close does.
func (m *member) leave(then func()) {
	m.cluster.Log.Info("leave", "host", m.Name)
	var check func()
	process, left := m.process, m.consensus.Leave()
	check = func() {
		if !process.Alive() {
			return
		}
		select {
		case <-left:
			m.stop(150 * time.Millisecond)
			then()
		default:
			m.cluster.After(10*time.Millisecond, check)
		}
	}
	check()
}

// suspended is true of a leader that is suspended and can be asked to resume.
func (m *member) suspended() bool {
	const moduleSuspended = 2
	_, state := m.counter(clusterenv.CounterModuleState)
	_, toggle := m.counter(clusterenv.CounterControlToggle)
	return state == moduleSuspended && toggle == toggleNeutral
}

// wipe replaces the member's disk.
func (m *member) wipe() {
	m.cluster.Log.Info("wipe", "host", m.Name)
	m.Crash()
	m.Disk, m.checked = simdisk.New(m.cluster.Rand.Uint64()), 0
	m.diskFull, m.diskBroken, m.damaged = false, false, false
	maps.DeleteFunc(m.cluster.oracle.votes, func(key [2]int64, _ int32) bool { return key[0] == int64(m.id) })
}

// stop is a clean stop, after which an embedded driver has a moment to say goodbye.
func (m *member) stop(driverLasts time.Duration) {
	m.cluster.Log.Info("clean stop", "host", m.Name)
	stopped := m.process
	m.killedAlone = true
	if err := stopped.Stop(); err != nil && !m.mayFail && !errors.Is(err, simdisk.ErrDead) {
		m.cluster.fail("%s did not stop cleanly: %v", m.Name, err)
	}
	m.cluster.After(driverLasts, func() {
		if m.process == stopped {
			m.Crash()
		}
	})
}
