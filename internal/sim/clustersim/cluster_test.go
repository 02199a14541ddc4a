package clustersim

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim"
)

var (
	seedCount = flag.Int("seeds", 0, "run this many seeds of each test, in place of its usual few")
	firstSeed = flag.Uint64("seed", 0, "start at this seed; without -seeds, run it alone")
	trace     = flag.Bool("trace", false, "print the trace")
)

func TestMain(m *testing.M) {
	// Worlds are small and short-lived, so by default the collector would run several times for each.
	debug.SetGCPercent(1000)
	goleak.VerifyTestMain(m)
}

// forSeeds runs check for the seeds that the flags ask for, or else for the usual number from 1.
func forSeeds(t *testing.T, usual int, check func(t *testing.T, seed uint64)) {
	for i := range seedsToRun(usual) {
		seed := max(*firstSeed, 1) + i
		// Not in parallel: the testing package keeps finished parallel tests, and with them their worlds.
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { check(t, seed) })
	}
}

func seedsToRun(usual int) uint64 {
	if *firstSeed > 0 {
		usual = 1
	}
	return uint64(cmp.Or(*seedCount, usual))
}

// patience is simulated time. It covers the longest chain of time-outs that a healed cluster may have to sit out.
const patience = 2 * time.Minute

// setup is everything that differs between clusters.
type setup struct {
	sim.Config
	members, services int
	termLength, mtu   int
	consensus         consensus.Config
	unsynced          bool
	// apart gives the archive, the module and the service a client each, as when they are separate programs.
	apart       bool
	catchupPort int
	// mtuStep is added to the MTU for each member id. The log keeps the MTU of its first leader.
	mtuStep    int
	filterICMP bool
	// clientPace is the users' keep-alive interval, and restartDelay the supervisor's wait.
	clientPace, restartDelay time.Duration
	maxIOLength              int32
	segmentTerms             int
}

func plainSetup(seed uint64, members int) setup {
	s := setup{Config: sim.DefaultConfig(seed), members: members, services: 1, termLength: 64 << 10, mtu: 1408, catchupPort: 9003}
	s.clientPace, s.restartDelay, s.maxIOLength = time.Second, time.Second, 32<<10
	s.segmentTerms = 2
	s.consensus = consensus.Config{HeartbeatTimeout: 2 * time.Second, AnonymousClients: true}
	if *trace {
		s.Trace = os.Stdout
	}
	return s
}

// cluster is a simulated cluster and the record against which it is checked.
type cluster struct {
	*sim.World
	t       testing.TB
	setup   setup
	list    consensus.Members
	members []*member
	outside *sim.Host
	users   []*user
	oracle  oracle
	// starts counts the members' starts, and reloads their changes to another snapshot.
	starts, reloads int
}

func newCluster(t testing.TB, s setup) *cluster {
	c := &cluster{World: sim.New(s.Config), t: t, setup: s}
	t.Cleanup(c.Close)
	c.oracle = newOracle(c)
	c.Network.Tap, c.Network.FilterICMP = c.oracle.checkVotes, s.filterICMP
	c.outside = c.AddHost("outside")
	var list strings.Builder
	for id := range s.members {
		name := fmt.Sprint("n", id)
		fmt.Fprintf(&list, "%d,%[2]s:9000,%[2]s:9001,%[2]s:9002,%[2]s:%d,%[2]s:9004|", id, name, s.catchupPort)
		c.members = append(c.members, &member{Host: c.AddHost(name), cluster: c, id: id})
	}
	var err error
	c.list, err = consensus.ParseMembers(list.String())
	require.NoError(t, err)
	c.startAll()
	return c
}

// fail may be called from inside an agent, so it leaves stopping the test to whoever runs the world.
func (c *cluster) fail(format string, args ...any) {
	if !c.t.Failed() {
		c.Log.Error("FAILED: " + fmt.Sprintf(format, args...))
		c.t.Errorf("at %v: %s%s", c.Elapsed(), fmt.Sprintf(format, args...), c.describe())
		c.oracle.broken = true
	}
}

func (c *cluster) describe() (text string) {
	for _, m := range c.members {
		text += fmt.Sprintf("\n  %s up=%t %+v", m.Name, m.up(), m.status)
	}
	return text
}

// within reports whether done came true in time.
func (c *cluster) within(timeout time.Duration, done func() bool) bool {
	met := c.RunUntil(timeout, func() bool { return c.oracle.broken || done() })
	if c.oracle.broken {
		c.t.FailNow()
	}
	return met
}

func (c *cluster) pass(duration time.Duration) { c.within(duration, func() bool { return false }) }

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	if !c.within(patience, done) {
		c.fail("gave up waiting for %s", what)
		c.t.FailNow()
	}
}

func (c *cluster) startAll() {
	for _, m := range c.members {
		m.start()
	}
}

// leader returns the serving leader of the highest term, or nil.
func (c *cluster) leader() (leader *member) {
	for _, m := range c.members {
		if m.serving() && m.status.Role == consensus.Leader && (leader == nil || m.status.Term > leader.status.Term) {
			leader = m
		}
	}
	return leader
}

// awaitLeader waits for a leader other than the given ones.
func (c *cluster) awaitLeader(not ...*member) *member {
	c.t.Helper()
	c.await("a leader", func() bool { return c.leader() != nil && !slices.Contains(not, c.leader()) })
	return c.leader()
}

func (c *cluster) others(not ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return slices.Contains(not, m) })
}

// split cuts a group off from the other members. Clients still reach everyone.
func (c *cluster) split(group ...*member) {
	for _, a := range group {
		for _, b := range c.others(group...) {
			c.Partition([]*sim.Host{a.Host}, []*sim.Host{b.Host})
		}
	}
}

// settled reports that every member serves in one term, and has applied all that anyone ever has.
func (c *cluster) settled() bool { return c.settledAmong(c.members) }

func (c *cluster) settledAmong(members []*member) bool {
	leader := c.leader()
	return leader != nil && !slices.ContainsFunc(members, func(m *member) bool {
		return !m.serving() || m.status.Term != leader.status.Term || m.status.CommitPosition != leader.status.AppendPosition ||
			m.applied() != len(c.oracle.history)
	})
}

// probe checks that a new client gets a reply in time. It resumes a cluster that was left suspended.
func (c *cluster) probe(what string, bound time.Duration) {
	c.t.Helper()
	u := c.addUser()
	u.send(request{})
	for end := c.Elapsed() + bound; !c.within(50*time.Millisecond, func() bool { return u.replies > 0 }); {
		if c.Elapsed() > end {
			c.fail("no reply from %s within %v", what, bound)
		}
		for _, m := range c.members {
			if m.serving() && m.status.Role == consensus.Leader && m.suspended() {
				m.toggle(toggleResume)
			}
		}
		if len(u.queue) == 0 && u.idleFor() > c.setup.clientPace {
			u.send(request{})
		}
	}
	u.stop()
}

// finish heals everything and checks that the cluster serves, owes nothing, and holds one history on every disk.
func (c *cluster) finish() {
	c.t.Helper()
	c.Heal()
	c.Network.Drop = nil
	for _, u := range c.users {
		u.stop()
	}
	c.startAll()
	c.probe("the healed cluster", patience)
	c.await("every member to settle, with no timer, message or session left", func() bool {
		return c.settled() && c.members[0].services[0].owesNothing()
	})
	c.pass(3 * c.setup.Driver.TimerInterval) // The last snapshots' recordings stop a little after they are listed.
	for _, m := range c.members {
		m.checked = 0
		c.oracle.checkLog(m)
		c.oracle.checkSnapshots(m)
	}
	c.oracle.checkTerms()
	c.pass(0)
}
