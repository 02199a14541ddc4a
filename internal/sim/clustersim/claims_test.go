package clustersim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/backupagent"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simaeron"
)

const claimLasts = time.Minute

// playWithBackup runs a scenario once a backup has caught up with a cluster that purges. source is the member that it asks.
func playWithBackup(t *testing.T, scenario func(s *scene, v *vault, source *member)) {
	forSeeds(t, 2, func(t *testing.T, seed uint64) {
		p := plan{setup: plainSetup(seed, 3), beat: time.Second}
		retaining(&p.setup)
		p.consensus.AllowedHosts, p.consensus.AbsentReaderTimeout, p.IdleBackoff = []string{vaultName}, claimLasts, 40*time.Millisecond
		storm := newStorm(t, p)
		s, v := &scene{cluster: storm.cluster}, newVault(storm)
		var source *member
		v.PowerCut()
		v.cfg.Source, v.cfg.FromSnapshot = backupagent.Follower, false
		v.cfg.Listener = func(e backupagent.Event) {
			if v.onEvent(e); e.Status.Source >= 0 {
				source = s.members[e.Status.Source]
			}
		}
		v.start()
		s.user = s.addUser()
		s.purgeBeyond(0, s.members...)
		s.await("the backup", func() bool { return v.claimed == s.awaitLeader().status.CommitPosition })
		scenario(s, v, source)
	})
}

// loadFor would have the log purged several times over.
func (s *scene) loadFor(duration time.Duration) {
	for range 10 {
		s.grow(60 << 10)
		s.pass(duration / 10)
	}
}

func (s *scene) requireHeld(v *vault) {
	for _, m := range s.members {
		require.Less(s.t, m.status.LogStart, v.claimed, m.Name)
	}
}

func TestABackupsClaimOutlastsARestartOfEveryMemberAndThenLapses(t *testing.T) {
	playWithBackup(t, func(s *scene, v *vault, _ *member) {
		v.PowerCut()
		s.user.stop()
		s.restartWhole(s.members...)
		s.user = s.addUser()
		s.loadFor(10 * time.Second)
		s.requireHeld(v)
		s.purgeBeyond(v.claimed, s.members...)
	})
}

func TestABackupThatAsksButGetsNoLogHoldsItUntilItsClaimLapses(t *testing.T) {
	playWithBackup(t, func(s *scene, v *vault, _ *member) {
		s.Network.Drop = func(p *simaeron.Packet) bool { return p.StreamID == logStream && p.To.Addr() == v.Addr }
		s.loadFor(claimLasts / 2)
		s.requireHeld(v)
		s.pass(claimLasts * 2 / 3)
		for _, m := range s.members {
			require.Greater(t, m.status.LogStart, v.claimed, m.Name)
		}
	})
}

func TestABackupsClaimHoldsWhileTheMemberThatItAskedIsDownOrReplaced(t *testing.T) {
	playWithBackup(t, func(s *scene, v *vault, source *member) {
		s.pass(3 * time.Second)
		v.PowerCut()
		source.wipe()
		s.loadFor(10 * time.Second)
		source.start()
		s.await("every member", s.settled)
		for _, m := range s.others(source) {
			require.Less(t, m.status.LogStart, v.claimed, m.Name)
		}
		v.start()
		s.await("the backup", func() bool { return v.claimed == s.awaitLeader().status.CommitPosition })
	})
}

func TestABackupThatMovesToAnotherMemberLeavesNoClaimBehind(t *testing.T) {
	playWithBackup(t, func(s *scene, v *vault, source *member) {
		s.Partition([]*sim.Host{v.Host}, []*sim.Host{source.Host})
		began := s.Elapsed()
		s.purgeBeyond(v.claimed, s.members...)
		require.Less(t, s.Elapsed()-began, claimLasts/2)
	})
}
