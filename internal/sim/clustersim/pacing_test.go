package clustersim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func shortSessions(s *setup) {
	patientLeaders(s)
	s.consensus.SessionTimeout, s.clientPace = 2*time.Second, 200*time.Millisecond
}

// floodWithheld holds up the log for a while, with more waiting at ingress than the leader will append.
func (s *scene) floodWithheld(duration time.Duration) {
	s.withholdLog(s.others(s.first)...)
	s.user.send(slices.Repeat([]request{{Length: 3000}}, 15)...)
	s.pass(duration)
	s.Network.Drop = nil
	s.user.exchange(request{})
}

func TestAClientIsNotTimedOutWhileItsIngressIsHeldBack(t *testing.T) {
	play(t, 3, shortSessions, func(s *scene) {
		quiet := s.addUser()
		quiet.exchange(request{})
		id := quiet.client.SessionID()
		s.floodWithheld(3 * time.Second)
		quiet.exchange(request{})
		require.Equal(t, id, quiet.client.SessionID())
	})
}

func TestASilentClientTimesOutThoughIngressIsHeldBackAgainAndAgain(t *testing.T) {
	play(t, 3, shortSessions, func(s *scene) {
		hung := s.addUser()
		hung.exchange(request{})
		hung.process.Pause(8 * time.Second)
		for start := s.Elapsed(); s.Elapsed()-start < 7*time.Second; {
			s.floodWithheld(130 * time.Millisecond)
			s.pass(200 * time.Millisecond)
		}
		require.Len(t, s.first.services[0].Sessions, 1)
	})
}
