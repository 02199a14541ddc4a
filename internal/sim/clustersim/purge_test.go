package clustersim

import (
	"log/slog"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
)

// purge drops the first segment of a member's log, as an operator would through its archive.
func (s *scene) purge(m *member) {
	process := m.Start()
	archive, err := archiveclient.New(process.Env("operator").Streams, archiveclient.Config{})
	require.NoError(s.t, err)
	process.Add("operator", archive)
	call := archive.PurgeSegments(0, int64(2*s.setup.termLength))
	s.await("the purge", call.Done)
	_, err = call.Result()
	require.NoError(s.t, err)
	require.NoError(s.t, process.Stop())
}

func TestAWipedMemberBehindAPurgeSaysWhyAndHarmsNobody(t *testing.T) {
	for name, laterTerm := range map[string]bool{"in the first term": false, "in a later term": true} {
		t.Run(name, func(t *testing.T) {
			forSeeds(t, 2, func(t *testing.T, seed uint64) {
				var warnings strings.Builder
				setup := plainSetup(seed, 3)
				setup.Trace, setup.TraceLevel = &warnings, slog.LevelWarn
				s := &scene{cluster: newCluster(t, setup)}
				s.user = s.addUser()
				for s.awaitLeader().status.CommitPosition < int64(3*setup.termLength) {
					s.user.exchange(slices.Repeat([]request{{Length: 3000}}, 10)...)
				}
				if old := s.leader(); laterTerm {
					old.Crash()
					s.awaitLeader(old)
					old.start()
				}
				s.await("every member", s.settled)
				s.snapshot()
				leader := s.leader()
				s.purge(leader)

				wiped, term := s.others(leader)[0], leader.status.Term
				wiped.wipe()
				wiped.start()
				// What the member copies of a purged log has no start, so the oracle has nothing to compare it with.
				replies := s.user.replies
				for range 30 {
					s.user.send(request{})
					s.within(time.Second, func() bool {
						wiped.mayFail, wiped.checked = true, math.MaxInt64
						return false
					})
				}
				require.Equal(t, replies+30, s.user.replies)
				require.Equal(t, term, leader.status.Term)
				require.False(t, wiped.serving())
				require.Contains(t, warnings.String(), "seed this member with skein backup restore --join")
			})
		})
	}
}
