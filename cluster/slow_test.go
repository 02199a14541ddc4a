package cluster_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/service"
)

const briskTimeout = 1500 * time.Millisecond

func brisk(m *member) { m.cfg.Consensus.HeartbeatTimeout = briskTimeout }

func TestALeaderInASlowCallbackGoesOnCommitting(t *testing.T) {
	t.Parallel()
	slow := newGate()
	defer slow.open()
	s := startSite(t, 3, func(m *member) {
		m.cfg.Consensus.AppointedLeader, m.cfg.Consensus.HeartbeatTimeout = new(0), time.Minute
		if m.cfg.ID == 0 {
			m.hooks.apply = slow.holding("add a")
		}
	})
	first := s.connect()
	first.send("add a")
	slow.awaitReached(t)

	second := s.connect()
	second.send("add b")
	for _, m := range s.followers() {
		m.diary.await(t, "a", "b")
	}
	slow.open()
	for _, u := range []*user{first, second} {
		reply, err := u.receive()
		require.NoError(t, err)
		assert.Equal(t, "added", reply)
	}
	assert.Zero(t, s.leader().Status().Term)
}

// starves reports whether the machine kept this process from running for long during run, which may cost any leader its place.
func starves(run func()) bool {
	var done, starved atomic.Bool
	var watch sync.WaitGroup
	watch.Go(func() {
		for last := time.Now(); !done.Load(); last = time.Now() {
			if time.Sleep(10 * time.Millisecond); time.Since(last) > briskTimeout/3 {
				starved.Store(true)
			}
		}
	})
	func() {
		defer watch.Wait()
		defer done.Store(true)
		run()
	}()
	return starved.Load()
}

func TestASnapshotLongerThanTheHeartbeatTimeoutKeepsTheLeader(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3, brisk, func(m *member) {
		m.hooks.snapshot = func(*service.SnapshotWriter) error {
			time.Sleep(2 * briskTimeout)
			return nil
		}
	})
	var leader *member
	var term int64
	for starved := true; starved; {
		starved = starves(func() {
			leader = s.leader()
			term = leader.Status().Term
			taken := leader.Status().Snapshots
			leader.toggle(toggleSnapshot)
			await(t, "the snapshot", func() bool { return leader.Status().Snapshots > taken || !leader.leads() })
		})
	}
	assert.True(t, leader.leads())
	assert.Equal(t, term, leader.Status().Term)
}

func TestAHealthyLeaderStays(t *testing.T) {
	for name, more := range map[string]int{"one service": 0, "two": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, 3, brisk, func(m *member) {
				for range more {
					m.cfg.MoreServices = append(m.cfg.MoreServices, &tally{})
				}
			})
			s.connect().add("a")
			if !starves(func() { time.Sleep(2 * briskTimeout) }) {
				assert.NotContains(t, s.log.String(), "has stood at")
			}
		})
	}
}

func TestALeaderWithAStuckServiceGivesWay(t *testing.T) {
	t.Run("its only one", func(t *testing.T) {
		stuckLeaderGivesWay(t, func(m *member, stick hooks) { m.hooks = stick })
	})
	t.Run("its second", func(t *testing.T) {
		stuckLeaderGivesWay(t, func(m *member, stick hooks) {
			m.cfg.MoreServices = []service.Service{&tally{diary{hooks: stick}}}
		})
	})
}

func stuckLeaderGivesWay(t *testing.T, install func(*member, hooks)) {
	t.Parallel()
	stuck := newGate()
	defer stuck.open()
	var victim atomic.Pointer[member]
	s := startSite(t, 3, brisk, func(m *member) {
		install(m, hooks{apply: func(string) error {
			if victim.Load() == m {
				stuck.pass()
			}
			return nil
		}})
	})
	u := s.connect()
	starved := starves(func() {
		victim.Store(s.leader())
		u.send("add a")
		stuck.awaitReached(t)
		await(t, "another leader", func() bool { return s.leader() != victim.Load() })
	})
	if !starved {
		assert.Contains(t, s.log.String(), "its disk or its service has stood at")
	}
	s.connect().add("b")
	for _, m := range s.members {
		if m != victim.Load() {
			m.diary.await(t, "a", "b")
		}
	}
	stuck.open()
	s.awaitEntries("a", "b")
}
