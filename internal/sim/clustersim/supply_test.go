package clustersim

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/sim/simdisk"
)

// leaveBehind stops a follower, and lets the log grow by some segments.
func (s *scene) leaveBehind() (behind *member) {
	behind = s.others(s.first)[0]
	behind.Crash()
	s.grow(400 << 10)
	return behind
}

// failReads makes a segment in the middle of a member's log unreadable, and counts the attempts.
func (s *scene) failReads(m *member) (attempts *int) {
	at, attempts := s.spoilLog(m, 0.5), new(int)
	m.Disk.Flip(at.file, at.offset, 1)
	m.damaged = false
	m.Disk.SetHook(func(op simdisk.Op, name string) error {
		if op != simdisk.OpRead || name != at.file {
			return nil
		}
		*attempts++
		return syscall.EIO
	})
	return attempts
}

func TestALeaderWithABadSectorDoesNotKeepAFollowerOut(t *testing.T) {
	for name, prepare := range map[string]func(s *scene, behind *member){
		"in the current term": func(*scene, *member) {},
		"wiped":               func(_ *scene, behind *member) { behind.wipe() },
		"in an older term": func(s *scene, behind *member) {
			other := s.others(s.first, behind)[0]
			require.NoError(s.t, s.handOver(s.first, other.id))
			require.NoError(s.t, s.handOver(other, s.first.id))
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, nil, func(s *scene) {
				behind := s.leaveBehind()
				prepare(s, behind)
				s.failReads(s.first)
				behind.start()
				for began := s.Elapsed(); !s.settled(); s.pass(300 * time.Millisecond) {
					require.Less(s.t, s.Elapsed()-began, 15*time.Second)
					s.probe("the majority", time.Second)
				}
				require.NotSame(s.t, s.first, s.leader())
			})
		})
	}
}

func TestALeaderThatCannotSupplyAFollowerGivesWayToAMemberWithoutPulses(t *testing.T) {
	for name, hinder := range map[string]func(*scene){
		"a bad sector":             func(s *scene) { s.failReads(s.first) },
		"damage that nobody mends": func(s *scene) { s.spoilLog(s.first, 0.5) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, nil, func(s *scene) {
				s.mute(s.first)
				s.restartAll()
				s.await("every member", s.settled)
				s.first, s.user = s.leader(), s.addUser()
				behind := s.leaveBehind()
				hinder(s)
				behind.start()
				require.True(s.t, s.within(20*time.Second, s.settled))
			})
		})
	}
}

func TestALeaderKeepsItsPlaceThroughReadErrorsThatAnotherWouldNotCure(t *testing.T) {
	stays := func(name string, adjust func(*setup), scenario func(s *scene, behind *member)) {
		t.Run(name, func(t *testing.T) {
			play(t, 3, adjust, func(s *scene) {
				behind, term := s.leaveBehind(), s.first.status.Term
				attempts := s.failReads(s.first)
				scenario(s, behind)
				require.Greater(s.t, *attempts, 1)
				s.first.mendDisk()
				s.startAll()
				s.await("every member", s.settled)
				require.Equal(s.t, term, s.leader().status.Term)
			})
		})
	}
	stays("they pass", nil, func(s *scene, behind *member) {
		behind.start()
		s.pass(4 * time.Second)
	})
	stays("no other may lead", func(s *setup) { s.consensus.AppointedLeader = new(0) }, func(s *scene, behind *member) {
		behind.start()
		s.pass(20 * time.Second)
		s.probe("the majority", time.Second)
	})
	stays("no follower meets them", nil, func(s *scene, _ *member) {
		for range 4 {
			require.ErrorContains(s.t, s.operate(s.first, func(archive *archiveclient.Client) *archiveclient.Call {
				return archive.StartReplay(0, "aeron:ipc", 777, archiveclient.ReplayParams{Position: 128 << 10, Length: 64})
			}), "input/output error")
			s.pass(3 * time.Second)
		}
	})
}
