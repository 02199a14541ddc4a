package clustersim

import (
	"errors"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
)

// spoil flips a bit in the payload of a frame that find lists, a share of the way through.
func (s *scene) spoil(m *member, share float64, find func(*archive, func(frame.Frame) (int, bool)) []spot) (at spot) {
	s.oracle.checkLog(m)
	s.oracle.inspect(m.Host, func(a *archive) error {
		spots := find(a, func(f frame.Frame) (int, bool) { return len(f) - 1, len(f) > frame.HeaderLength })
		at = spots[int(share*float64(len(spots)-1))]
		return nil
	})
	require.True(s.t, m.Disk.Flip(at.file, at.offset, 1))
	m.damaged = true
	return at
}

func (s *scene) spoilLog(m *member, share float64) spot {
	return s.spoil(m, share, func(a *archive, choose func(frame.Frame) (int, bool)) []spot { return inLog(m, a, choose) })
}

// spoilUncommittedTail gives the first leader alone a damaged tail, and stops the user. The log stays withheld.
func (s *scene) spoilUncommittedTail() {
	s.withholdLog(s.others(s.first)...)
	for i := range 12 {
		s.appendOnly(s.first, request{Length: uint16(500 + 70*i)})
	}
	s.spoilLog(s.first, 0.6)
	s.user.stop()
}

// restartWhole fails if the member stops, and has the end of the scenario read all of its files.
func (s *scene) restartWhole(members ...*member) {
	starts := s.starts + len(members)
	for _, m := range members {
		m.Crash()
		m.start()
	}
	s.await("every member", s.settled)
	require.Equal(s.t, starts, s.starts)
	for _, m := range members {
		m.damaged = false
	}
}

func TestADamagedLogIsMendedFromAPeer(t *testing.T) {
	for name, scenario := range map[string]func(*scene){
		"a follower's": func(s *scene) {
			m := s.others(s.first)[0]
			s.spoilLog(m, 0.7)
			s.spoilLog(m, 0)
			s.restartWhole(m)
		},
		"a lost segment": func(s *scene) {
			m := s.others(s.first)[0]
			require.NoError(s.t, m.Disk.Mount().Remove(s.spoilLog(m, 0.5).file))
			s.restartWhole(m)
		},
		"every member's, in different places": func(s *scene) {
			for i, m := range s.members {
				s.spoilLog(m, 0.2+0.3*float64(i))
			}
			s.restartWhole(s.members...)
		},
		"the leader's, where a follower needs it": func(s *scene) {
			s.spoilLog(s.first, 0.5)
			wiped := s.others(s.first)[0]
			wiped.wipe()
			s.restartWhole(wiped)
			s.first.damaged = false
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, nil, func(s *scene) {
				s.grow(400 << 10)
				s.await("every member", s.settled)
				scenario(s)
			})
		})
	}
}

func TestDamageWhereThePeersHavePurgedIsPassedWithASnapshot(t *testing.T) {
	play(t, 3, func(s *setup) { s.consensus.RetainSnapshots = 1 }, func(s *scene) {
		m := s.others(s.first)[0]
		m.snapshotFault = errors.New("out of ink")
		s.grow(300 << 10)
		require.True(t, s.first.toggle(toggleSnapshot))
		s.await("the purge", func() bool { return s.first.status.LogStart > 0 && s.others(s.first, m)[0].status.LogStart > 0 })
		m.snapshotFault = nil
		s.spoilLog(m, 0.1)
		s.restartWhole(m)
		require.Positive(t, m.restored)
		m.damaged = true
	})
}

func TestAReplayFromWithinAFrameIsNotTakenForDamage(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.snapshot()
		s.pass(3 * time.Second)
		term := s.first.status.Term
		for recordingID := range int64(3) {
			err := s.operate(s.first, func(archive *archiveclient.Client) *archiveclient.Call {
				return archive.StartReplay(recordingID, "aeron:ipc", 777, archiveclient.ReplayParams{Position: 32, Length: 64})
			})
			require.ErrorContains(t, err, "position 32")
		}
		s.pass(10 * time.Second)
		require.Equal(t, term, s.awaitLeader().status.Term)
		require.Len(t, s.recordings(s.first), 3)
	})
}

func TestALeaderThatReturnsFromAMendLeavesItsSuccessorAlone(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		s.grow(20 << 10)
		s.spoilLog(s.first, 0.5)
		s.pass(time.Second)
		term := s.first.status.Term
		s.Network.Drop = func(p *simaeron.Packet) bool {
			own := p.StreamID == logStream && p.Kind == simaeron.Data && p.From.Addr() == s.first.Addr
			mending := s.first.status.Role != consensus.Leader && p.To.Addr() == s.first.Addr && p.StreamID != consensusStream && p.StreamID != pulseStream
			return own || mending && (s.leader() == nil || s.leader() == s.first)
		}
		s.appendOnly(s.first, request{Length: 100})
		process := s.first.Start()
		streams := process.Env("reader").Streams
		archive, err := archiveclient.New(streams, archiveclient.Config{})
		require.NoError(s.t, err)
		process.Add("reader", archive)
		streams.AddSubscription("aeron:ipc", 777)
		archive.StartReplay(0, "aeron:ipc", 777, archiveclient.ReplayParams{Length: archiveclient.Follow})
		s.awaitLeader(s.first)
		s.await("every member", s.settled)
		require.Equal(s.t, term+1, s.leader().status.Term)
		s.first.damaged = false
	})
}

func TestDamageInATailThatIsCutOffIsForgotten(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.spoilUncommittedTail()
		s.Network.Drop = nil
		s.restartWhole(s.members...)
		s.user = s.addUser()
		s.grow(50 << 10)
		term := s.awaitLeader().status.Term
		s.pass(30 * time.Second)
		require.Equal(t, term, s.awaitLeader().status.Term)
	})
}

func TestALeaderWhoseUncommittedTailIsDamagedGivesWay(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		s.withholdLog(s.others(s.first)...)
		for range 3 {
			s.appendOnly(s.first, request{Length: 500})
		}
		s.spoilLog(s.first, 0.7)
		s.user.stop()
		s.Network.Drop = nil
		began := s.Elapsed()
		s.restartWhole(s.members...)
		require.Less(t, s.Elapsed()-began, 10*time.Second)
	})
}

// restartBehind brings back followers from which the log was withheld, before the leader misses them. They then need its archive.
func (s *scene) restartBehind(followers []*member) {
	for _, m := range followers {
		m.Crash()
		m.start()
	}
	s.user.stop()
	s.Network.Drop = nil
}

func TestAServingLeaderGivesWayWhenItsFollowersNeedATailThatIsDamaged(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		followers, committed := s.others(s.first), s.first.status.CommitPosition
		s.withholdLog(followers...)
		for range 3 {
			s.appendOnly(s.first, request{Length: 500})
		}
		s.spoilLog(s.first, 0.7)
		s.restartBehind(followers)
		s.probe("the followers", 10*time.Second)
		require.Greater(t, s.leader().status.CommitPosition, committed)
	})
}

func TestALeaderThatCannotReadItsLogGivesWayWhenAMajorityNeedsIt(t *testing.T) {
	play(t, 3, patientLeaders, func(s *scene) {
		followers := s.others(s.first)
		s.withholdLog(followers...)
		s.appendOnly(s.first, request{Length: 500})
		s.first.mayFail, s.first.diskBroken = true, true
		s.first.Disk.SetHook(func(op simdisk.Op, _ string) error {
			if op == simdisk.OpRead {
				return syscall.EIO
			}
			return nil
		})
		s.restartBehind(followers)
		s.probe("the followers", 20*time.Second)
		s.first.mendDisk()
	})
}

func TestAMemberWhoseLastFrameRotsNeverHelpsAShorterLogToWin(t *testing.T) {
	// Bootstrap may well be left in the settings.
	play(t, 3, func(s *setup) { s.consensus.Bootstrap = true }, func(s *scene) {
		rotten, lagging := s.others(s.first)[0], s.others(s.first)[1]
		s.split(lagging)
		s.user.exchange(request{Length: 100})
		s.first.Crash()
		s.spoilLog(rotten, 1)
		rotten.Crash()
		rotten.start()
		s.Heal()
		require.False(t, s.within(20*time.Second, func() bool { return s.leader() != nil }))
		require.True(t, rotten.status.Recovering)
		rotten.damaged = false
	})
}

func TestADamagedSnapshotGivesWayToAnOlderOneOrAPeers(t *testing.T) {
	// The only snapshot's service part, which leaves the service half loaded, or the module's part of the second.
	for i, share := range []float64{0.1, 0.9} {
		play(t, 3, nil, func(s *scene) {
			for range i + 1 {
				s.grow(10 << 10)
				s.snapshot()
			}
			s.pass(3 * time.Second)
			m := s.others(s.first)[0]
			s.spoil(m, share, inSnapshots)
			m.Crash()
			m.start()
			// Agents are polled in any order here, so the service can stop the process before the module has acted.
			s.await("every member", s.settled)
			require.True(t, m.restored > 0 || s.starts > 4, "only a new process may replay from the start")
			m.damaged = false
		})
	}
}

func TestAMemberThatLosesTheOnlySnapshotItsLogReachesIsGivenANewOne(t *testing.T) {
	play(t, 3, func(s *setup) { s.consensus.RetainSnapshots = 1 }, func(s *scene) {
		s.grow(300 << 10)
		m := s.others(s.first)[0]
		for _, other := range s.others(m) {
			other.mayFail, other.diskFull = true, true
			other.Disk.SetCapacity(other.Disk.Used() + 16<<10)
		}
		s.snapshot()
		s.await("the purge", func() bool { return m.status.LogStart > 0 })
		for _, other := range s.others(m) {
			require.Zero(t, other.status.Snapshots)
			other.mendDisk()
		}
		s.spoil(m, 0.9, inSnapshots)
		m.Crash()
		m.start()
		s.await("every member", s.settled)
		m.damaged = false
	})
}

func TestDamageThatNobodyCanMendStopsTheMemberWithOneError(t *testing.T) {
	for _, members := range []int{1, 3} {
		forSeeds(t, 2, func(t *testing.T, seed uint64) {
			s := &scene{cluster: newCluster(t, plainSetup(seed, members))}
			s.user = s.addUser()
			s.grow(100 << 10)
			s.await("every member", s.settled)
			for _, m := range s.members {
				s.spoilLog(m, 0.5)
			}
			m := s.members[0]
			m.Crash()
			m.start()
			s.await("it to stop", func() bool { return !m.up() })
			require.ErrorContains(t, m.process.Err(), "checksum mismatch")
		})
	}
}

func TestEveryMemberNamesTheOneWhoseSnapshotDiffers(t *testing.T) {
	forSeeds(t, 3, func(t *testing.T, seed uint64) {
		var logged strings.Builder
		setup := plainSetup(seed, 3)
		setup.Trace, setup.TraceLevel = &logged, slog.LevelError
		s := &scene{cluster: newCluster(t, setup)}
		s.user = s.addUser()
		s.user.exchange(request{})
		s.await("every member", s.settled)
		s.snapshot()
		s.pass(time.Second)
		require.Empty(t, logged.String())

		odd := s.members[1]
		odd.wayward, odd.services[0].Timers[99] = true, true
		s.snapshot()
		s.pass(10 * time.Second)
		position := s.leader().status.CommitPosition
		for _, m := range s.members {
			require.Equal(t, position, m.status.DivergedAt)
		}
		require.Equal(t, 3, strings.Count(logged.String(), "\n"), logged.String())
		require.Equal(t, 3, strings.Count(logged.String(), "member 1 is the odd one: its snapshot of service 0 is not that of members [0 2]"))
	})
}

func TestALongerLogThatCannotBeServedDoesNotKeepAMajorityWaiting(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.spoilUncommittedTail()
		for _, m := range s.members {
			m.Crash()
		}
		s.Partition([]*sim.Host{s.first.Host}, []*sim.Host{s.others(s.first)[1].Host})
		s.Network.Drop = nil
		s.startAll()
		s.probe("the two sound members", 25*time.Second)
	})
}
