package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
)

func retaining(s *setup) {
	s.consensus.RetainSnapshots, s.consensus.SnapshotBytes = 2, 100<<10
}

// grow adds at least that much to the log.
func (s *scene) grow(bytes int64) {
	for end := s.awaitLeader().status.CommitPosition + bytes; s.awaitLeader().status.CommitPosition < end; {
		s.user.exchange(slices.Repeat([]request{{Length: 3000}}, 10)...)
	}
}

// purgeBeyond loads the cluster until those members have dropped their logs up to a position.
func (s *scene) purgeBeyond(position int64, members ...*member) {
	for start := s.Elapsed(); slices.ContainsFunc(members, func(m *member) bool { return m.status.LogStart <= position }); {
		s.grow(60 << 10)
		s.pass(500 * time.Millisecond)
		require.Less(s.t, s.Elapsed()-start, patience)
	}
}

// proveQuorum checks that a member has rejoined in full: the cluster carries on with it and one other.
func (s *scene) proveQuorum(rejoined *member) {
	s.await("every member", func() bool { return s.settled() && !rejoined.status.Recovering })
	gone := s.leader()
	if gone == rejoined {
		gone = s.others(rejoined)[0]
	}
	gone.Crash()
	s.probe("the rejoined member and one other", 5*time.Second)
}

func TestAWipedMemberRejoinsAfterAPurgeAndCarriesTheQuorum(t *testing.T) {
	for name, laterTerm := range map[string]bool{"in the first term": false, "in a later term": true} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, retaining, func(s *scene) {
				s.purgeBeyond(0, s.members...)
				if laterTerm {
					require.NoError(t, s.handOver(s.first, consensus.AnyMember))
					s.await("every member", s.settled)
				}
				leader := s.leader()
				wiped, term, fetching := s.others(leader)[0], leader.status.Term, false
				wiped.wipe()
				wiped.start()
				s.await("the wiped member", func() bool {
					fetching = fetching || wiped.status.Fetched > 0 && wiped.status.Fetched <= wiped.status.ToFetch
					return wiped.serving()
				})
				require.True(t, fetching, "its status shows progress")
				require.Positive(t, wiped.restored)
				require.Equal(t, term, leader.status.Term)
				s.proveQuorum(wiped)
			})
		})
	}
}

func TestTwoWipedMembersRejoinFromTheThird(t *testing.T) {
	play(t, 3, retaining, func(s *scene) {
		s.purgeBeyond(0, s.members...)
		s.await("every member", s.settled)
		wiped := s.others(s.first)
		for _, m := range wiped {
			m.wipe()
			m.start()
		}
		s.proveQuorum(wiped[0])
	})
}

func TestARunningMemberThatFallsBehindAPurgeTakesAPeersSnapshot(t *testing.T) {
	play(t, 3, retaining, func(s *scene) {
		s.grow(150 << 10)
		behind := s.others(s.first)[0]
		s.split(behind)
		s.purgeBeyond(behind.status.AppendPosition, s.others(behind)...)
		s.Heal()
		s.proveQuorum(behind)
		require.Equal(t, 1, s.reloads)
		require.Equal(t, 3, s.starts)
		s.pass(time.Second)
		require.Len(t, s.recordings(behind), 3, "its old log and snapshots are deleted")
	})
}

func (s *scene) recordings(m *member) (valid []int64) {
	s.oracle.inspect(m.Host, func(a *archive) error {
		for id := range a.catalog.NextID() {
			if r, found := a.catalog.Get(id); found && r.State == catalog.Valid {
				valid = append(valid, id)
			}
		}
		return nil
	})
	return valid
}

// operate makes one request of a member's archive, as an operator would.
func (s *scene) operate(m *member, request func(*archiveclient.Client) *archiveclient.Call) error {
	process := m.Start()
	operator, err := archiveclient.New(process.Env("operator").Streams, archiveclient.Config{})
	require.NoError(s.t, err)
	process.Add("operator", operator)
	call := request(operator)
	s.await("the archive", call.Done)
	require.NoError(s.t, process.Stop())
	_, err = call.Result()
	return err
}

func TestAWipedMemberRejoinsFromALeaderThatSendsNoPulses(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.grow(3 * int64(s.setup.termLength))
		s.snapshot()
		require.NoError(t, s.operate(s.first, func(archive *archiveclient.Client) *archiveclient.Call {
			return archive.PurgeSegments(0, int64(2*s.setup.termLength))
		}))

		wiped := s.others(s.first)[0]
		wiped.wipe()
		s.mute(wiped)
		wiped.start()
		require.True(t, s.within(3*time.Second, wiped.serving))
		require.Positive(t, wiped.restored)
		s.proveQuorum(wiped)
	})
}

func TestAWipedMemberNeverHelpsAShorterLogToWin(t *testing.T) {
	// Bootstrap may well be left in the settings.
	for _, bootstrap := range []bool{false, true} {
		play(t, 3, func(s *setup) { s.consensus.Bootstrap = bootstrap }, func(s *scene) {
			wiped, lagging := s.others(s.first)[0], s.others(s.first)[1]
			s.split(lagging)
			s.user.exchange(request{})
			s.first.Crash()
			wiped.wipe()
			wiped.start()
			s.Heal()
			require.False(t, s.within(90*time.Second, func() bool { return s.leader() != nil }))
		})
	}
}

func TestAWipedMemberDoesNotKeepADeposedLeaderAlive(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		s.split(s.first)
		s.first.Pause(9 * time.Second)
		for _, m := range s.others(s.first) {
			m.stop(0)
			s.pass(10 * time.Millisecond)
			m.start()
		}
		second := s.awaitLeader(s.first)
		s.probe("the new leader", patience)
		wiped := s.others(s.first, second)[0]
		wiped.wipe()
		s.Heal()
		s.split(second)
		wiped.start()
		require.False(t, s.within(30*time.Second, wiped.serving))
	})
}

func TestAWipedMemberOfFiveRejoinsWhileAnotherIsDown(t *testing.T) {
	play(t, 5, nil, func(s *scene) {
		others := s.others(s.first)
		others[0].Crash()
		others[1].wipe()
		others[1].start()
		s.await("the wiped member", func() bool { return others[1].serving() && !others[1].status.Recovering })
		s.first.Crash()
		s.probe("a majority that needs it", 5*time.Second)
	})
}

func TestANewClusterNeedsAllOfItsMembersOrBootstrap(t *testing.T) {
	for _, bootstrap := range []bool{false, true} {
		forSeeds(t, 3, func(t *testing.T, seed uint64) {
			setup := plainSetup(seed, 3)
			setup.consensus.Bootstrap = bootstrap
			c := newCluster(t, setup)
			c.members[2].Crash()
			require.Equal(t, bootstrap, c.within(70*time.Second, func() bool { return c.leader() != nil }))
			c.finish()
		})
	}
}
