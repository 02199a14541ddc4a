package clustersim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDiskUseStaysBoundedUnderEndlessLoad(t *testing.T) {
	play(t, 3, retaining, func(s *scene) {
		// Three periods of log, the segments at its ends, a spare one, and the small files.
		for range 60 {
			s.grow(60 << 10)
			s.pass(300 * time.Millisecond)
			for _, m := range s.members {
				require.Less(t, m.Disk.Used(), int64(1<<20))
			}
		}
		for _, m := range s.members {
			s.pass(time.Second)
			require.Len(t, s.recordings(m), 1+2*2, "the log and two sets")
		}
	})
}

func TestSnapshotsFollowTheClockOnlyWhileTheLogGrows(t *testing.T) {
	play(t, 1, func(s *setup) { s.consensus.SnapshotInterval = 2 * time.Second }, func(s *scene) {
		for range 70 {
			s.user.exchange(request{})
			s.pass(100 * time.Millisecond)
		}
		require.EqualValues(t, 3, s.first.status.Snapshots)
		s.pass(10 * time.Second)
		require.EqualValues(t, 4, s.first.status.Snapshots)
	})
}

func TestNoMemberPurgesWhatAJavaMemberMayNeedUntilItHasBeenSilentTooLong(t *testing.T) {
	play(t, 3, func(s *setup) { retaining(s); s.consensus.AbsentReaderTimeout = 20 * time.Second }, func(s *scene) {
		java := s.others(s.first)[0]
		s.mute(java)
		s.pass(25 * time.Second)
		s.grow(600 << 10)
		java.Crash()
		s.pass(15 * time.Second)
		for _, m := range s.members {
			require.Zero(t, m.status.LogStart)
		}
		s.purgeBeyond(0, s.others(java)...)
	})
}

func TestASickFollowerDoesNotFillTheOthersDisks(t *testing.T) {
	for name, sicken := range map[string]func(*scene, *member){
		"stuck service": func(_ *scene, m *member) { m.containers[0].Stall(40 * time.Second) },
		"no log":        func(s *scene, m *member) { s.withholdLog(m) },
		"full disk": func(s *scene, m *member) {
			m.mayFail, m.diskFull = true, true
			m.Disk.SetCapacity(m.Disk.Used() - 200<<10)
			s.After(40*time.Second, m.mendDisk)
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, retaining, func(s *scene) {
				s.purgeBeyond(0, s.members...)
				sicken(s, s.others(s.first)[0])
				for range 40 {
					s.grow(100 << 10)
					s.pass(500 * time.Millisecond)
					require.Less(t, s.first.status.AppendPosition-s.first.status.LogStart, int64(1500<<10), "of 4,800 KiB")
				}
			})
		})
	}
}

func TestTheLogIsPurgedOnlyOnceItsSnapshotIsListedOnDisk(t *testing.T) {
	forSeeds(t, 30, func(t *testing.T, seed uint64) {
		setup := plainSetup(seed, 1)
		setup.consensus.RetainSnapshots, setup.TaskDelay.Max = 1, 250*time.Millisecond
		s := &scene{cluster: newCluster(t, setup)}
		s.user = s.addUser()
		s.grow(150 << 10)
		m := s.leader()
		require.True(t, m.toggle(toggleSnapshot))
		s.await("the purge", func() bool { return m.status.LogStart > 0 })
		m.PowerCut()
		s.finish()
	})
}
