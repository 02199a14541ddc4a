package consensus

import (
	"fmt"
	"strings"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// The values of the module state counter.
const (
	moduleActive = 1 + iota
	moduleSuspended
	moduleSnapshot
	_
	moduleTerminating
)

// counters are what tools and services read from the driver's shared memory.
type counters struct {
	state, role, toggle, commit, snapshots, election, elections, errors, timeouts, term stream.Counter

	nodeToggle stream.Counter
	timings    *clusterenv.Timings
}

func (m *Module) addCounters(r *routine.Routine) error {
	c := &m.counters
	for _, wanted := range []struct {
		counter *stream.Counter
		typeID  int32
		name    string
	}{
		{&c.state, clusterenv.CounterModuleState, "Consensus Module state" + m.signature(m.env.PID)},
		{&c.role, clusterenv.CounterRole, "Cluster node role"},
		{&c.toggle, clusterenv.CounterControlToggle, "Cluster control toggle"},
		{&c.nodeToggle, clusterenv.CounterNodeToggle, "Node control toggle"},
		{&c.commit, clusterenv.CounterCommitPosition, "Cluster commit-pos:"},
		{&c.snapshots, clusterenv.CounterSnapshots, "Cluster snapshot count"},
		{&c.election, clusterenv.CounterElectionState, "Cluster election state"},
		{&c.elections, clusterenv.CounterElections, "Cluster election count"},
		{&c.errors, clusterenv.CounterModuleErrors, "Cluster Errors"},
		{&c.timeouts, clusterenv.CounterClientTimeouts, "Cluster timed out client count"},
		{&c.term, clusterenv.CounterTermID, "Cluster leadership term id"},
	} {
		counter, err := m.env.AddCounter(r, wanted.typeID, m.env.CounterKey(), m.env.CounterLabel(wanted.name))
		if err != nil {
			return err
		}
		*wanted.counter = counter
		m.atClose(counter.Close)
	}
	m.errors.SetCounter(c.errors)
	timings, err := m.env.AddTimings(r, none, m.env.Monitoring.Module)
	if err != nil {
		return err
	}
	c.timings = timings
	m.atClose(timings.Close)
	return nil
}

// authenticatorName is for the mark file.
func (s *settings) authenticatorName() []byte {
	if s.Authenticator == nil {
		return nil
	}
	return fmt.Appendf(nil, "%T", s.Authenticator)
}

func increment(counter stream.Counter) { counter.Set(counter.Get() + 1) }

// signature lets the next process in this directory recognise this one's leavings on a separate driver.
func (m *Module) signature(pid int64) string { return fmt.Sprintf(" pid=%d member=%d;", pid, m.cfg.ID) }

// clientLivenessTimeout is a little over the driver's default for giving up on a client.
const clientLivenessTimeout = 15 * time.Second

// awaitVacancy waits until no other module of this cluster is on the driver. A killed predecessor's ports
// and recordings stay there until the driver times its client out, so its heartbeat is wound back.
func (m *Module) awaitVacancy(r *routine.Routine) error {
	counters := m.env.Streams.Counters()
	if _, found := clusterenv.FindCounter(counters, clusterenv.CounterModuleState, m.env.ClusterID); found {
		m.log.Info("waiting for an earlier consensus module to leave the media driver")
	}
	err := r.Until("it to stop", clientLivenessTimeout, func() bool {
		other, found := clusterenv.FindCounter(counters, clusterenv.CounterModuleState, m.env.ClusterID)
		if !found {
			return true
		}
		previous := m.mark.Previous()
		if previous == nil || other.OwnerID == m.env.Streams.ClientID() || !strings.Contains(other.Label, m.signature(previous.PID)) {
			return false
		}
		if beat, ok := clusterenv.FindHeartbeat(counters, other.OwnerID); ok {
			last, _ := counters.Value(beat.ID, beat.RegistrationID)
			counters.CompareAndSet(beat.ID, beat.RegistrationID, last, 0)
		}
		return false
	})
	if err != nil {
		return fmt.Errorf("existing consensus module detected for clusterId=%d on this media driver: %w", m.env.ClusterID, err)
	}
	return nil
}
