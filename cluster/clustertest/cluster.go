package clustertest

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/sim"
)

// patience is simulated time. It covers the longest chain of default time-outs.
const patience = 3 * time.Minute

// T is the part of [testing.TB] that a cluster uses.
type T interface {
	// Helper keeps the cluster's own lines out of a failure's report.
	Helper()
	// Cleanup closes the cluster when the test ends.
	Cleanup(func())
	// Fatalf reports a failure, and must not return.
	Fatalf(format string, args ...any)
}

// Config describes a cluster. The zero value is three members with the default settings.
type Config struct {
	// Members is how many there are.
	Members int
	// Seed decides every delay, and so who leads and what is in flight at a fault.
	Seed uint64
	// AllowFailures keeps the test going when a member stops with an error, which [Member.Err] then holds.
	AllowFailures bool

	// Consensus, AppVersion and SkipPositions are as in [github.com/skein/skein/cluster.Config].
	Consensus     consensus.Config
	AppVersion    int
	SkipPositions []int64
}

// Cluster is a running cluster whose members each have a service of type S.
type Cluster[S service.Service] struct {
	// Config may be changed. A member reads it when it starts.
	Config Config
	// Members is in order of id.
	Members []*Member[S]

	*world
	newService func() S
	list       consensus.Members
}

// New starts three members and waits until they serve. It calls newService each time that a member starts.
func New[S service.Service](t T, newService func() S) *Cluster[S] {
	t.Helper()
	return Start(t, Config{}, newService)
}

// Start is [New] with settings.
func Start[S service.Service](t T, cfg Config, newService func() S) *Cluster[S] {
	t.Helper()
	c := &Cluster[S]{Config: cfg, world: newWorld(t, cfg.Seed), newService: newService}
	count := cmp.Or(cfg.Members, 3)
	if count < 1 || count > consensus.MaxMembers {
		t.Fatalf("clustertest: Members is %d, but must be from 1 to %d", count, consensus.MaxMembers)
	}
	for id := range count {
		name := fmt.Sprint("member", id)
		c.list = append(c.list, consensus.Member{
			ID: id, Ingress: name + ":9000", Consensus: name + ":9001", Log: name + ":9002", Catchup: name + ":0", Archive: name + ":9004",
		})
		c.Members = append(c.Members, &Member[S]{ID: id, cluster: c, host: c.sim.AddHost(name)})
	}
	c.Restart()
	return c
}

// Leader waits until a member serves as leader, with a majority that follows it.
func (c *Cluster[S]) Leader() *Member[S] {
	c.t.Helper()
	c.Await("a leader", func() bool { return c.leader() != nil })
	return c.leader()
}

func (c *Cluster[S]) leader() *Member[S] {
	for _, m := range c.Members {
		if m.Status().Role != consensus.Leader {
			continue
		}
		following := 0
		for _, other := range c.Members {
			if other.follows(m) {
				following++
			}
		}
		if m.follows(m) && following > len(c.Members)/2 {
			return m
		}
	}
	return nil
}

// Followers waits for a leader, and returns the other members, whether they run or not.
func (c *Cluster[S]) Followers() []*Member[S] {
	c.t.Helper()
	leader := c.Leader()
	return slices.Delete(slices.Clone(c.Members), leader.ID, leader.ID+1)
}

// Settle waits until every running member that can reach the leader has applied all that the leader has logged.
// Their services should then be equal.
func (c *Cluster[S]) Settle() {
	c.t.Helper()
	c.Await("the members to catch up", func() bool {
		leader := c.leader()
		return leader != nil && !slices.ContainsFunc(c.Members, func(m *Member[S]) bool {
			return m.reaches(leader) && (!m.follows(leader) || m.gauge.Position(0) != leader.Status().AppendPosition)
		})
	})
}

// Snapshot has the members that [Cluster.Settle] waits for take a snapshot, and waits until they have stored it.
func (c *Cluster[S]) Snapshot() {
	c.t.Helper()
	c.Settle()
	leader := c.leader()
	before := map[*Member[S]]int64{}
	for _, m := range c.Members {
		if m.reaches(leader) {
			before[m] = m.Status().Snapshots
		}
	}
	c.Await("the leader to accept a snapshot request", leader.requestSnapshot)
	c.Await("the snapshot", func() bool {
		for m, count := range before {
			if m.Running() && m.Status().Snapshots == count {
				return false
			}
		}
		return true
	})
}

// Restart kills the members that run, starts them all from their disks, and waits as [Cluster.Settle] does.
// Open sessions end.
func (c *Cluster[S]) Restart() {
	c.t.Helper()
	for _, m := range c.Members {
		m.Kill()
	}
	for _, m := range c.Members {
		m.Start()
	}
	c.Settle()
}

// Partition cuts some members off from the rest and from the clients, until [Cluster.Heal].
// It replaces any earlier partition.
func (c *Cluster[S]) Partition(cutOff ...*Member[S]) {
	c.sim.Heal()
	sides := map[bool][]*sim.Host{false: {c.outside}}
	for _, m := range c.Members {
		m.cutOff = slices.Contains(cutOff, m)
		sides[m.cutOff] = append(sides[m.cutOff], m.host)
	}
	c.sim.Partition(sides[true], sides[false])
}

// Heal ends a partition.
func (c *Cluster[S]) Heal() { c.Partition() }

// Now is the simulated time.
func (c *Cluster[S]) Now() time.Time { return c.sim.Now() }

// Advance lets simulated time pass, so that timers fire and time-outs expire.
func (c *Cluster[S]) Advance(d time.Duration) {
	c.t.Helper()
	c.run(d, func() bool { return false })
}

// Await lets simulated time pass until done, and fails the test after three minutes of it.
func (c *Cluster[S]) Await(what string, done func() bool) {
	c.t.Helper()
	c.await(what, done)
}

// Log is what the members have logged so far, errors that services returned included.
func (c *Cluster[S]) Log() string { return c.log.String() }

// world is what clients need of a cluster.
type world struct {
	t       T
	sim     *sim.World
	outside *sim.Host
	log     strings.Builder
	// failure comes from inside the simulation, where the test cannot be ended.
	failure error
}

func newWorld(t T, seed uint64) *world {
	w := &world{t: t}
	cfg := sim.DefaultConfig(seed)
	cfg.Trace, cfg.TraceLevel = &w.log, slog.LevelInfo
	w.sim = sim.New(cfg)
	t.Cleanup(w.sim.Close)
	w.outside = w.sim.AddHost("client")
	return w
}

func (w *world) run(limit time.Duration, done func() bool) bool {
	w.t.Helper()
	met := w.sim.RunUntil(limit, func() bool { return w.failure != nil || done() })
	if w.failure != nil {
		w.fail(w.failure)
	}
	return met
}

func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	if !w.run(patience, done) {
		w.fail(fmt.Errorf("gave up after %v waiting for %s", patience, what))
	}
}

func (w *world) fail(err error) {
	w.t.Helper()
	const shown = 40
	lines := strings.Split(w.log.String(), "\n")
	w.t.Fatalf("clustertest: %v\nThe members' log ends:\n%s", err, strings.Join(lines[max(len(lines)-shown, 0):], "\n"))
}
