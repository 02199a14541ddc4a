package clustersim

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAMessageThatOnlySomeMembersOfferIsReportedAndTheirSnapshotsStillLoad(t *testing.T) {
	for name, leaderOffers := range map[string]bool{"only the leader": true, "only the followers": false} {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, 2, func(t *testing.T, seed uint64) {
				var faults strings.Builder
				setup := plainSetup(seed, 3)
				setup.Trace, setup.TraceLevel = &faults, slog.LevelError
				s := &scene{cluster: newCluster(t, setup)}
				first := s.awaitLeader()
				s.await("every member", s.settled)
				for _, m := range s.members {
					m.wayward = (m == first) != leaderOffers
				}
				s.addUser().exchange(request{Offer: 100})
				if !leaderOffers {
					// The next leader still owes the message.
					s.split(first)
					s.awaitLeader(first)
					s.Heal()
				}
				s.pass(time.Second)
				s.await("every member", s.settled)
				s.snapshot()
				require.Contains(t, faults.String(), "service 0 has sent 1 fewer messages than the log holds: it is not deterministic")

				entries := len(s.oracle.history)
				s.restartAll()
				s.await("every member", s.settled)
				for _, m := range s.members {
					require.Equal(t, entries, m.restored)
					require.EqualValues(t, 1, m.services[0].Arrived[0])
				}
			})
		})
	}
}
