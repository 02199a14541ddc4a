package mixed

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// The values of the control toggle.
const (
	toggleNeutral  = 1
	toggleSuspend  = 2
	toggleResume   = 3
	toggleSnapshot = 4
	toggleShutdown = 5
	toggleAbort    = 6
)

// member is one seat in a cluster, which processes of any kind can fill in turn.
type member struct {
	t                                *testing.T
	id                               int
	kind                             kind
	dir                              string
	ingress, consensus, log, archive string // endpoints
	// settings go to every start, and properties are those of the latest.
	settings, properties harness.Properties
	// running is empty while the member is down, and history has every process that it ever had.
	running, history []*testenv.Process
	killed           bool
	// driver, if any, outlives the processes.
	driver *testenv.Driver
}

func (m *member) aeronDir() string   { return m.properties["aeron.dir"] }
func (m *member) clusterDir() string { return filepath.Join(m.dir, "cluster") }

func (m *member) service() *testenv.Process { return m.running[len(m.running)-1] }

func (m *member) start(settings ...harness.Properties) {
	m.t.Helper()
	m.t.Logf("start member %d", m.id)
	driver := harness.Properties{"aeron.dir": filepath.Join(testenv.ShmDir(m.t), "driver")}
	m.properties = harness.Merge(m.settings, driver, harness.Merge(settings...))
	m.running, m.killed = m.kind(m), false
	m.history = append(m.history, m.running...)
}

func (m *member) kill() {
	m.t.Helper()
	m.t.Logf("kill member %d", m.id)
	for _, process := range m.running {
		process.Kill()
	}
	m.running, m.killed = nil, true
}

// stop asks each process to end, and leaves every file in place.
func (m *member) stop() {
	m.t.Helper()
	m.t.Logf("stop member %d", m.id)
	for _, process := range slices.Backward(m.running) {
		_ = process.Stop() // A JVM's exit status is that of the signal.
	}
	m.running = nil
}

// awaitExit waits for a member that has been shut down.
func (m *member) awaitExit() {
	m.t.Helper()
	for _, process := range m.running {
		require.NoError(m.t, process.Wait(), "member %d", m.id)
	}
	m.running = nil
}

// printed reports whether a running process has printed text.
func (m *member) printed(text string) bool {
	return slices.ContainsFunc(m.running, func(p *testenv.Process) bool { return strings.Contains(p.Output(), text) })
}

func (m *member) await(what string, condition func() bool) {
	m.t.Helper()
	require.NoError(m.t, m.service().Await(testenv.Context(m.t), what, condition), "member %d", m.id)
}

// attach connects to the member's driver.
func (m *member) attach() *aeron.Client {
	m.t.Helper()
	client, err := aeron.Connect(testenv.Context(m.t), aeron.Config{Dir: m.aeronDir(), DriverTimeout: testenv.Patience})
	require.NoError(m.t, err)
	return client
}

// awaitCounter waits until one of the member's counters of that type passes the test.
func (m *member) awaitCounter(what string, typeID int32, test func(*aeron.Counters, aeron.CounterInfo) bool) {
	m.t.Helper()
	client := m.attach()
	defer client.Close()
	m.await(what, func() bool {
		for counter := range client.Counters().OfType(typeID) {
			if test(client.Counters(), counter) {
				return true
			}
		}
		return false
	})
}

// awaitValue waits for a counter's value to pass the test, and returns it.
func (m *member) awaitValue(what string, typeID int32, test func(int64) bool) (value int64) {
	m.t.Helper()
	m.awaitCounter(what, typeID, func(counters *aeron.Counters, c aeron.CounterInfo) (alive bool) {
		value, alive = counters.Value(c.ID, c.RegistrationID)
		return alive && test(value)
	})
	return value
}

func (m *member) awaitServing() {
	m.t.Helper()
	m.awaitValue("the election to end", clusterenv.CounterElectionState, atLeast(int64(consensus.ElectionClosed)))
}

// toggle asks a leader for something, as Java's ClusterTool does.
func (m *member) toggle(request int64) {
	m.t.Helper()
	m.awaitCounter("a neutral toggle", clusterenv.CounterControlToggle, func(counters *aeron.Counters, c aeron.CounterInfo) bool {
		// A suspended Java leader leaves the request in the toggle.
		return counters.CompareAndSet(c.ID, c.RegistrationID, toggleNeutral, request) ||
			request == toggleResume && counters.CompareAndSet(c.ID, c.RegistrationID, toggleSuspend, request)
	})
}

func atLeast(least int64) func(int64) bool { return func(value int64) bool { return value >= least } }
