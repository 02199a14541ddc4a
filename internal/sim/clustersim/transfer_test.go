package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
)

func (s *scene) handOver(from *member, to int) error {
	over, outcome := from.transfer(to)
	s.await("the transfer", over)
	return *outcome
}

func TestATransferReachesTheMemberAskedForAndAnswersEveryMessage(t *testing.T) {
	for _, members := range []int{3, 5} {
		play(t, members, defaultTimeouts, func(s *scene) {
			for range 4 {
				from := s.leader()
				to, term, want := pick(s.Rand, s.others(from)...), from.status.Term, s.user.replies+200
				for range 200 {
					s.user.send(request{Length: 900})
				}
				s.pass(time.Duration(s.Rand.Int64N(int64(10 * time.Millisecond))))
				require.NoError(t, s.handOver(from, to.id))
				require.Equal(t, to, s.leader())
				require.Equal(t, term+1, to.status.Term)
				s.await("a reply to every message", func() bool { return s.user.replies == want })
				s.await("every member", s.settled)
				s.pass(50 * time.Millisecond)
			}
		})
	}
}

func TestATransferThatCannotWorkLeavesTheLeaderServing(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		term, down, slow := s.first.status.Term, s.others(s.first)[0], s.others(s.first)[1]
		require.ErrorIs(t, s.handOver(down, slow.id), consensus.ErrNotLeader)
		require.ErrorIs(t, s.handOver(s.first, 7), consensus.ErrNoSuccessor)
		require.ErrorIs(t, s.handOver(s.first, s.first.id), consensus.ErrNoSuccessor)

		s.withholdLog(slow)
		s.user.exchange(request{})
		require.ErrorContains(t, s.handOver(s.first, slow.id), "still leads")
		s.Network.Drop = nil
		s.await("every member", s.settled)

		down.Crash()
		s.pass(time.Second)
		require.ErrorIs(t, s.handOver(s.first, down.id), consensus.ErrNoSuccessor)
		s.user.exchange(request{})
		require.Equal(t, term, s.leader().status.Term)
	})
}

// unnoticed keeps the user sending while leave stops the first leader, and requires that it is told of no failure.
func (s *scene) unnoticed(leave func(stopped func())) {
	stopped, want := false, s.user.replies
	leave(func() { stopped = true })
	for start := s.Elapsed(); !stopped; s.pass(5 * time.Millisecond) {
		if len(s.user.queue) == 0 {
			s.user.send(request{})
			want++
		}
		require.Less(s.t, s.Elapsed()-start, patience)
	}
	s.awaitLeader(s.first)
	s.pass(time.Second)
	require.Zero(s.t, s.user.excused)
	s.await("a reply to every message", func() bool { return s.user.replies == want })
}

func TestAHandoverWaitsForEveryServiceWhereverItRuns(t *testing.T) {
	for name, adjust := range map[string]func(*setup){
		"one":   func(*setup) {},
		"apart": func(s *setup) { s.apart = true },
		"two":   func(s *setup) { s.services = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, func(s *setup) { defaultTimeouts(s); adjust(s) }, func(s *scene) {
				s.first.containers[0].Stall(500 * time.Millisecond)
				s.unnoticed(func(stopped func()) { s.After(50*time.Millisecond, func() { s.first.leave(stopped) }) })
			})
		})
	}
}

func TestALeaderThatIsStoppedDuringATransferFinishesIt(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		s.first.containers[0].Stall(500 * time.Millisecond)
		s.unnoticed(func(stopped func()) {
			s.After(50*time.Millisecond, func() { s.first.transfer(consensus.AnyMember) })
			s.After(100*time.Millisecond, func() { s.first.leave(stopped) })
		})
	})
}

func TestALeaderThatIsStoppedDuringASnapshotHandsOverAfterIt(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		for _, m := range s.members {
			m.snapshotTakes = 5 * time.Second
		}
		require.True(t, s.first.toggle(toggleSnapshot))
		s.pass(100 * time.Millisecond)
		s.unnoticed(s.first.leave)
	})
}

func TestALeaderWhoseServiceMissesARollCallGivesWay(t *testing.T) {
	play(t, 3, func(s *setup) { s.apart = true }, func(s *scene) {
		s.first.containers[0].Stall(8 * time.Second)
		require.Error(t, s.handOver(s.first, consensus.AnyMember))
		s.probe("another leader", 4*time.Second)
	})
}

func TestALeaderWhoseServiceIsOnlyTooSlowForATransferStays(t *testing.T) {
	play(t, 3, func(s *setup) { s.apart, s.termLength = true, 4<<20 }, func(s *scene) {
		term := s.first.status.Term
		s.first.applyTakes = 20 * time.Millisecond
		s.user.send(slices.Repeat([]request{{Length: 8000}}, 200)...)
		s.pass(200 * time.Millisecond)
		require.ErrorContains(s.t, s.handOver(s.first, consensus.AnyMember), "still leads")
		s.await("every reply", func() bool { return s.user.replies == 201 })
		require.Equal(s.t, term, s.leader().status.Term)
	})
}
