package clustersim

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
)

// snapshot has the leader take one, and waits until every member is past it.
func (s *scene) snapshot() {
	leader := s.awaitLeader()
	before := leader.status.AppendPosition
	s.await("the toggle", func() bool { return leader.toggle(toggleSnapshot) })
	s.await("the snapshot", func() bool {
		_, toggle := leader.counter(clusterenv.CounterControlToggle)
		return leader.status.AppendPosition > before && toggle == toggleNeutral && s.settled()
	})
	s.pass(200 * time.Millisecond)
}

func (s *scene) restartAll() {
	for _, m := range s.members {
		m.PowerCut()
	}
	s.startAll()
}

func TestSnapshotsAgreeAboutASessionThatOpensBesideThem(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		for range 5 {
			s.addUser()
			s.pass(time.Duration(s.Rand.Int64N(int64(20 * time.Millisecond))))
			s.snapshot()
		}
		require.Len(s.t, s.oracle.leaders, 1)
	})
}

func TestSnapshotsAgreeAboutASessionThatWasNeverCommitted(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.split(s.first)
		before := s.first.status.AppendPosition
		late := s.addUser()
		s.await("the opening to be appended", func() bool { return s.first.status.AppendPosition > before })
		late.stop()
		s.awaitLeader(s.first)
		s.Heal()
		s.await("every member", s.settled)
		s.snapshot()
		require.Len(s.t, s.first.services[0].Sessions, 1)
	})
}

func TestTheMessagesOfUnevenServicesAreLoggedOnceAcrossFailoverAndRestart(t *testing.T) {
	play(t, 3, func(s *setup) { s.services = 2 }, func(s *scene) {
		for _, upset := range []func(){func() { s.awaitLeader().Crash() }, func() { s.snapshot(); s.restartAll() }} {
			s.await("a session", s.user.connected)
			for _, m := range s.members {
				pick(s.Rand, m.containers...).Stall(time.Duration(s.Rand.Int64N(int64(time.Second))))
			}
			s.user.send(slices.Repeat([]request{{Offer: 200, TimerMillis: 5}}, 100)...)
			s.pass(time.Duration(s.Rand.Int64N(int64(time.Second))))
			upset()
			s.awaitLeader()
			s.startAll()
			s.await("every member", s.settled)
		}
		require.NotZero(s.t, s.first.services[0].Offered)
	})
}

func TestAServiceThatSkipsAMessageIsReported(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, seed uint64) {
		s := &scene{cluster: newCluster(t, plainSetup(seed, 3))}
		follower := s.others(s.awaitLeader())[0]
		follower.wayward = true
		s.addUser().exchange(request{Offer: 100})
		s.pass(time.Second)
		s.snapshot()
		for _, m := range s.members {
			_, count := m.counter(clusterenv.CounterModuleErrors)
			require.Equal(t, m == follower, count > 0)
		}
	})
}

func TestAFailedSnapshotIsNeverLoadedAndAFailedLoadStopsTheMember(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		m, fault := s.others(s.first)[0], errors.New("the service's own fault")
		s.snapshot()
		good := len(s.oracle.history)
		s.user.exchange(request{})
		m.snapshotFault = fault
		s.snapshot()
		require.EqualValues(s.t, 1, m.status.Snapshots)

		m.PowerCut()
		m.start()
		m.mayFail = true
		s.await("the member to stop", func() bool { return !m.up() })
		require.ErrorIs(s.t, m.process.Err(), fault)
		m.snapshotFault = nil
		s.await("every member", s.settled)
		require.Equal(s.t, good, m.restored)
	})
}

func TestAnOlderSnapshotAndTheLogStandInForAnInvalidatedOne(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.user.exchange(request{TimerMillis: 20000})
		s.snapshot()
		older := len(s.oracle.history)
		s.user.exchange(request{Offer: 100, TimerMillis: 20000})
		s.pass(time.Second)
		s.snapshot()
		for _, m := range s.members {
			m.PowerCut()
			log, err := recordinglog.Open(m.Start().Env("tool"), clusterDir, true)
			require.NoError(s.t, err)
			newest, _ := log.LatestSnapshots(1)
			require.True(s.t, log.InvalidateSnapshots(newest.TermID, newest.LogPosition))
			require.NoError(s.t, log.Close())
		}
		s.startAll()
		s.await("every member", s.settled)
		require.Equal(s.t, older, s.first.restored)
		require.Len(s.t, s.first.services[0].Timers, 2)
	})
}

func TestASessionOutlastsAnElectionAndAFollowersRestart(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		late := s.addUser()
		s.await("the opening", late.connected)
		id := late.client.SessionID()
		s.first.Crash()
		s.awaitLeader()
		s.first.start()
		s.await("every member", s.settled)
		late.exchange(request{TimerMillis: 10})
		require.Equal(s.t, id, late.client.SessionID())
		for _, m := range s.members {
			require.Contains(s.t, m.services[0].Sessions, id)
		}
	})
}

// The service and the user each fail the test at a gap.
func TestACutClientSeesNoGap(t *testing.T) {
	play(t, 3, func(s *setup) { s.consensus.SessionTimeout = time.Minute }, func(s *scene) {
		pick(s.Rand, func() { s.Isolate(s.outside) }, func() { s.Cut(s.outside, s.first.Host) }, func() { s.Cut(s.first.Host, s.outside) })()
		for range 150 {
			s.user.send(request{Length: 1000})
			s.pass(100 * time.Millisecond)
		}
		s.Heal()
		replies := s.user.replies
		s.await("more replies", func() bool {
			if len(s.user.queue) == 0 && s.user.idleFor() > time.Second {
				s.user.send(request{})
			}
			return s.user.replies > replies+3
		})
	})
}

func TestAClientLearnsThatAFullRestartHasClosedItsSession(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		old, restarted := s.user.client, s.Elapsed()
		s.restartAll()
		s.await("the session to end", func() bool { return old.Err() != nil })
		require.Less(s.t, s.Elapsed()-restarted, 40*time.Second)
		s.user.exchange(request{})
	})
}

func TestTimersNeitherStallCatchupNorFireTwiceAfterASnapshot(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		absent := s.others(s.first)[0]
		absent.Crash()
		s.user.exchange(request{TimerMillis: 100}, request{TimerMillis: 60000})
		s.pass(time.Second)
		absent.start()
		s.await("the catch-up", s.settled)
		require.Len(s.t, absent.services[0].Timers, 1)

		s.snapshot()
		s.restartAll()
		s.await("every member", s.settled)
		require.Len(s.t, absent.services[0].Timers, 1)
		s.await("the pending timer", func() bool { return s.settled() && len(absent.services[0].Timers) == 0 })
	})
}
