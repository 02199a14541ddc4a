package clustersim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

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
