package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAClientThatClosesDuringATransferLosesNothing(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		const count, length = 20, 777
		to, session := s.others(s.first)[0], s.user.client
		s.withholdLog(to)
		s.user.exchange(request{})
		s.first.transfer(to.id)
		s.pass(100 * time.Millisecond)

		before := s.first.status.AppendPosition
		s.user.send(slices.Repeat([]request{{Length: length}}, count)...)
		s.await("the messages to be accepted", func() bool { return len(s.user.queue) == 0 })
		session.Shutdown()
		s.pass(time.Duration(s.Rand.Int64N(int64(time.Second))))
		require.Equal(t, before, s.first.status.AppendPosition, "the leader has stopped reading")
		s.Network.Drop = nil
		s.await("the session to close", func() bool { return session.Err() != nil })
		require.False(t, session.Unconfirmed())
		s.await("the messages to be committed", func() bool { return to.status.CommitPosition > before+count*length })
		require.Equal(t, to, s.leader())
	})
}

func TestALeaderThatCannotCommitConfirmsNothing(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		session := s.user.client
		s.withholdLog(s.others(s.first)...)
		s.appendOnly(s.first, request{Length: 100})
		session.Shutdown()
		s.await("the session to close", func() bool { return session.Err() != nil })
		require.True(t, session.Unconfirmed())
	})
}
