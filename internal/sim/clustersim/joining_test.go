package clustersim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
)

func TestAFollowerThatLosesTheLogBeforeRecordingItJoinsAgainAtOnce(t *testing.T) {
	slowCommands := func(s *setup) {
		s.Driver.TimerInterval, s.Driver.CommandDelay.Min, s.Driver.CommandDelay.Max = 5*time.Millisecond, 10*time.Millisecond, 11*time.Millisecond
	}
	play(t, 3, slowCommands, func(s *scene) {
		m, joined := s.others(s.first)[0], false
		m.Crash()
		m.start()
		s.Network.Drop = func(p *simaeron.Packet) bool {
			joined = joined || p.Kind == simaeron.Status && p.StreamID == logStream && p.From.Addr() == m.Addr
			return false
		}
		s.await("the log's image", func() bool { return joined })
		s.pass(15 * time.Millisecond)
		for m.Driver().LoseImage() {
			continue
		}
		lost := s.Elapsed()
		s.await("the follower", m.serving)
		require.Less(s.t, s.Elapsed()-lost, 10*time.Second)
		s.pass(time.Second)
	})
}

func TestATermThatOnlyItsLeaderEnteredTakesNoEntriesOfTheOneBefore(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.split(s.first)
		s.appendOnly(s.first, request{Length: 100})
		var second *member
		for _, m := range s.others(s.first) {
			m.onState = func(state consensus.ElectionState) {
				if state == consensus.LeaderInit && second == nil {
					second = m
					s.Heal()
					s.split(m)
				}
			}
		}
		s.await("the first leader to lead again", func() bool { return second != nil && s.leader() == s.first && s.first.status.Term > 1 })
	})
}

func TestAFollowerThatIsToldToStopWhileCatchingUpDoesNotWaitForItsLeader(t *testing.T) {
	play(t, 3, func(s *setup) { s.consensus.TerminationTimeout = 5 * time.Second }, func(s *scene) {
		late := s.others(s.first)[0]
		late.Crash()
		s.user.exchange(request{Length: 100})
		s.user.stop()
		require.True(t, s.first.toggle(toggleShutdown))
		// The leader never hears how far it has come, so never ends the catch-up.
		late.onState = func(state consensus.ElectionState) {
			if state == consensus.FollowerReplay {
				late.onState = nil
				s.Network.Drop = func(p *simaeron.Packet) bool {
					return p.Kind == simaeron.Data && p.StreamID == consensusStream && p.From.Addr() == late.Addr
				}
			}
		}
		late.start()
		process := late.process
		s.await("it to stop", func() bool { return !process.Alive() })
		require.ErrorIs(t, process.Err(), consensus.ErrShutdown)
	})
}

func TestAFollowerThatIsSlowToReplayItsOwnLogJoinsAtTheFirstAttempt(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		m := s.others(s.first)[0]
		m.Crash()
		s.user.exchange(request{})
		attempts := 0
		m.onState = func(state consensus.ElectionState) {
			if state == consensus.FollowerReplay {
				attempts++
				m.containers[0].Stall(time.Second)
			}
		}
		m.start()
		s.await("it to serve", m.serving)
		m.onState = nil
		require.Equal(s.t, 1, attempts)
	})
}
