package mixed

import (
	"testing"

	"github.com/skein/skein/internal/clusterenv"
)

func TestAMixedClusterSuspendsResumesAndAborts(t *testing.T) {
	const active, suspended = 1, 2
	eachPairing(t, func(_ *testing.T, s *site, leader *member, rest []*member) {
		awaitState := func(want int64) {
			for _, m := range s.members {
				m.awaitValue("the module's state", clusterenv.CounterModuleState, func(state int64) bool { return state == want })
			}
		}
		s.start(s.members, appoint(leader.id), patient)
		// One follower catches up while the log stands still.
		rest[0].kill()
		s.agree()
		leader.toggle(toggleSuspend)
		rest[0].start(patient)
		rest[0].awaitServing()
		awaitState(suspended)
		leader.toggle(toggleResume)
		awaitState(active)
		s.agree()

		leader.toggle(toggleAbort)
		for _, m := range s.members {
			m.awaitExit()
		}
	})
}
