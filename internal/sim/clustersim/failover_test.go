package clustersim

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
)

func defaultTimeouts(s *setup) { s.consensus.HeartbeatTimeout = 0 }

// gapAfter is how long the user goes without a reply, while it keeps sending, once the first leader has been struck.
func (s *scene) gapAfter(strike func()) (longest time.Duration) {
	s.pass(time.Duration(s.Rand.Int64N(int64(time.Second))))
	s.user.exchange(request{})
	strike()
	last, replies := s.Elapsed(), s.user.replies
	for start := last; s.Elapsed() < start+3*time.Second || s.leader() == s.first; {
		if len(s.user.queue) == 0 {
			s.user.send(request{})
		}
		s.pass(5 * time.Millisecond)
		if longest = max(longest, s.Elapsed()-last); s.user.replies > replies {
			last, replies = s.Elapsed(), s.user.replies
		}
		require.Less(s.t, s.Elapsed()-start, patience)
	}
	return longest
}

// mute makes a member and the others take each other for Java's.
func (c *cluster) mute(m *member) {
	c.Network.Drop = func(p *simaeron.Packet) bool {
		return p.StreamID == pulseStream && (p.To.Addr() == m.Addr || p.From.Addr() == m.Addr)
	}
}

func TestFailoverIsQuickByDefault(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		bound  time.Duration
		strike func(*scene)
	}{
		"killed":      {500 * ms, func(s *scene) { s.first.Crash() }},
		"unpowered":   {1300 * ms, func(s *scene) { s.first.PowerCut() }},
		"frozen":      {1300 * ms, func(s *scene) { s.first.Pause(5 * time.Second) }},
		"partitioned": {1300 * ms, func(s *scene) { s.split(s.first) }},
		"deaf": {1300 * ms, func(s *scene) {
			for _, m := range s.others(s.first) {
				s.Cut(m.Host, s.first.Host)
			}
		}},
		"stopped": {250 * ms, func(s *scene) { s.first.leave(func() {}) }},
	} {
		for _, members := range []int{3, 5} {
			t.Run(fmt.Sprint(name, ",members=", members), func(t *testing.T) {
				play(t, members, defaultTimeouts, func(s *scene) {
					session := s.user.client.SessionID()
					require.LessOrEqual(s.t, s.gapAfter(func() { c.strike(s) }), c.bound)
					require.Equal(s.t, session, s.user.client.SessionID())
				})
			})
		}
	}
}

func TestALeaderWithoutPulsesGetsTheFullTimeout(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		// Only a term that began without pulses is taken for a Java leader's.
		s.Network.Drop = func(p *simaeron.Packet) bool { return p.StreamID == pulseStream }
		s.first.stop(time.Second)
		leader := s.awaitLeader(s.first)
		s.first.start()
		s.await("every member", s.settled)
		term := leader.status.Term
		leader.Pause(8 * time.Second)
		s.pass(9 * time.Second)
		require.Equal(t, term, s.awaitLeader().status.Term)
	})
}

func TestAFlappingMemberNeverUnseatsAHealthyLeader(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		term, flapping := s.first.status.Term, s.others(s.first)[0]
		for range 12 {
			span := time.Duration(s.Rand.Int64N(int64(pick(s.Rand, 2*time.Second, 12*time.Second))))
			pick(s.Rand,
				func() { s.split(flapping) }, func() { s.Cut(s.first.Host, flapping.Host) }, func() { s.Cut(flapping.Host, s.first.Host) },
				func() { flapping.Pause(span / 2) }, flapping.Crash, flapping.wipe,
			)()
			s.user.exchange(request{})
			s.pass(span)
			s.Heal()
			flapping.start()
			s.pass(time.Duration(s.Rand.Int64N(int64(time.Second))))
		}
		require.Equal(t, s.first, s.leader())
		require.Equal(t, term, s.first.status.Term)
	})
}

func TestAMemberThatLeadsBeforeItHasFinishedRejoiningKeepsTheSessions(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		m, lagging, session := s.others(s.first)[0], s.others(s.first)[1], s.user.client.SessionID()
		s.withholdLog(lagging)
		s.user.exchange(request{})
		m.Crash()
		m.start()
		s.await("it to join the log", func() bool { return m.status.Election == consensus.FollowerReplay })
		s.first.Crash()
		s.Network.Drop = nil
		require.Equal(t, m, s.awaitLeader())
		s.pass(time.Second)
		s.user.exchange(request{})
		require.Equal(t, session, s.user.client.SessionID())
	})
}

func TestAMemberThatGaveWayStandsWhenOnlyARecoveringOneCouldHelpTheOther(t *testing.T) {
	play(t, 3, defaultTimeouts, func(s *scene) {
		s.first.mayFail = true
		s.first.Disk.SetHook(func(op simdisk.Op, name string) error {
			if op == simdisk.OpWrite && strings.HasSuffix(name, ".rec") {
				return syscall.ENOSPC
			}
			return nil
		})
		s.user.send(request{})
		second := s.awaitLeader(s.first)
		s.first.mendDisk()
		s.await("every member", s.settled)
		s.withholdLog(s.others(s.first, second)...)
		s.probe("the second leader", patience)
		second.wipe()
		second.start()
		s.Network.Drop = nil
		s.probe("the first leader", 3500*time.Millisecond)
	})
}

func TestALeaderThatComesBackAtOnceDoesNotDelayItsSuccessor(t *testing.T) {
	play(t, 3, func(s *setup) { defaultTimeouts(s); s.filterICMP = true }, func(s *scene) {
		gap := s.gapAfter(func() {
			pick(s.Rand, s.first.Crash, s.first.wipe)()
			s.After(time.Duration(s.Rand.Int64N(int64(time.Second))), s.first.start)
		})
		require.LessOrEqual(t, gap, 1500*time.Millisecond)
	})
}

func TestAReturningLeaderLeavesItsSuccessorAlone(t *testing.T) {
	for name, strike := range map[string]func(*scene){
		"partitioned": func(s *scene) { s.split(s.first) },
		"frozen":      func(s *scene) { s.first.Pause(2 * time.Second) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 3, defaultTimeouts, func(s *scene) {
				s.withholdLog(s.others(s.first)...)
				s.appendOnly(s.first, request{Length: 100})
				strike(s)
				s.After(500*time.Millisecond, func() { s.Network.Drop = nil })
				second := s.awaitLeader(s.first)
				term := second.status.Term
				s.pass(time.Duration(s.Rand.Int64N(int64(2 * time.Second))))
				s.Heal()
				s.await("every member", s.settled)
				require.Equal(t, term, s.leader().status.Term)
			})
		})
	}
}

func TestALeaderThatComesBackToALongRestoreDoesNotDelayItsSuccessor(t *testing.T) {
	play(t, 3, func(s *setup) { defaultTimeouts(s); s.filterICMP = true }, func(s *scene) {
		gap := s.gapAfter(func() {
			s.first.Crash()
			s.After(200*time.Millisecond, func() {
				s.first.start()
				s.first.containers[0].Stall(5 * time.Second)
			})
		})
		require.LessOrEqual(t, gap, 1300*time.Millisecond)
	})
}
