package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
)

// These scenarios reach moments that storms seldom do, at which one guard alone keeps the log safe.
// testdata/faults takes those guards away. The oracle does the judging.

// awaitState runs act at the moment when the first of some members enters a state, and returns that member.
func (s *scene) awaitState(state consensus.ElectionState, among []*member, act func(*member)) (first *member) {
	for _, m := range among {
		m.onState = func(entered consensus.ElectionState) {
			if entered == state && first == nil {
				first = m
				act(m)
			}
		}
	}
	s.await("a member to enter "+state.String(), func() bool { return first != nil })
	return first
}

func TestARestartedVoterDoesNotReturnToTheOldLeader(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		followers, term := s.others(s.first), s.first.status.Term
		s.split(s.first)
		s.first.Pause(5 * time.Second)
		for _, m := range followers {
			m.Crash()
			m.start()
		}
		winner := s.awaitState(consensus.LeaderInit, followers, func(m *member) { s.Isolate(m.Host) })
		voter := s.others(s.first, winner)[0]
		voter.PowerCut()
		s.Heal()
		s.split(winner)
		voter.start()
		s.await("the voter to serve again", voter.serving)
		require.Greater(s.t, voter.status.Term, term+1)
	})
}

func TestADeposedLeadersTailStandsInForNoAcknowledgement(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.split(s.first)
		s.appendOnly(s.first, request{Length: 4000})
		second := s.awaitLeader(s.first)
		s.probe("the new leader", patience)
		s.withholdLog(s.others(second)...)
		s.appendOnly(second, request{Length: 100})
		s.Heal()
		s.await("the old leader to meet the new", func() bool { return s.first.status.LeaderID == second.id })
		s.pass(100 * time.Millisecond)
		second.Crash()
		s.Network.Drop = nil
		s.awaitLeader()
	})
}

func TestATermWhoseFirstEntryReachesNobodyCommitsNothing(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.restartAll()
		lonely := s.awaitState(consensus.LeaderInit, s.members, func(m *member) {
			s.Network.Drop = func(p *simaeron.Packet) bool {
				return p.Kind == simaeron.Data && p.StreamID == logStream && p.From.Addr() == m.Addr
			}
		})
		s.await("the first entry", func() bool { return lonely.status.AppendPosition > s.others(lonely)[0].status.AppendPosition })
		s.pass(500 * time.Millisecond)
		lonely.Crash()
		s.awaitLeader()
	})
}

func TestATailThatOnlyAMinorityTakesIntoANewTermIsNotApplied(t *testing.T) {
	play(t, 5, patientLeaders, func(s *scene) {
		pair := []*member{s.first, s.others(s.first)[0]}
		rest := s.others(pair...)
		s.split(pair...)
		s.appendOnly(pair[1], request{Length: 100})
		s.pass(100 * time.Millisecond)
		s.restartAll()
		s.Heal()
		winner := s.awaitState(consensus.LeaderInit, s.members, func(*member) { s.split(pair...) })
		require.Contains(s.t, pair, winner)
		s.await("both to enter the term", func() bool {
			return slices.ContainsFunc(pair, func(m *member) bool { return m.status.Election >= consensus.FollowerReplay && m != winner })
		})
		s.pass(time.Second)
		require.Contains(s.t, rest, s.awaitLeader())
	})
}

// Its pulses would keep a candidate from standing on its vote.
func TestAWipedMemberThatSendsNoPulsesNeverHelpsAShorterLogToWin(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		wiped, lagging := s.others(s.first)[0], s.others(s.first)[1]
		s.split(lagging)
		s.user.exchange(request{})
		s.first.Crash()
		wiped.wipe()
		s.mute(wiped)
		wiped.start()
		s.Heal()
		require.False(s.t, s.within(20*time.Second, func() bool { return s.leader() != nil }))
	})
}

func TestADeposedLeaderStillOwesATimerWhoseExpiryWasNeverCommitted(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.user.exchange(request{TimerMillis: 200})
		s.await("every member", s.settled)
		// The next leader must not log the expiry in its stead.
		for _, m := range s.others(s.first) {
			m.JumpClock(-time.Hour)
		}
		before := s.first.status.AppendPosition
		s.split(s.first)
		s.await("the expiry to be appended", func() bool { return s.first.status.AppendPosition > before })
		second := s.awaitLeader(s.first)
		s.Heal()
		s.await("the old leader to follow", s.settled)
		s.pass(time.Second)
		require.NoError(s.t, s.handOver(second, s.first.id))
		s.await("the timer to fire", func() bool { return len(s.first.services[0].Timers) == 0 })
	})
}
