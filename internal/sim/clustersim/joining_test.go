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
