package mixed

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/interop/mixed/tally"
)

// pairings are the two ways to have one member differ from the rest.
var pairings = map[string]struct{ odd, rest kind }{
	"one Skein": {skein, java},
	"one Java":  {java, skein},
}

func eachPairing(t *testing.T, test func(t *testing.T, s *site, odd *member, rest []*member)) {
	t.Parallel()
	for name, pairing := range pairings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, pairing.odd, pairing.rest, pairing.rest)
			test(t, s, s.members[0], s.members[1:])
		})
	}
}

// depose kills the leader at a time when heir alone has the whole log, and brings it back. The third member
// misses the end of one term, so heir must bring it up to date to make a majority.
func (s *site) depose(heir *member) {
	s.t.Helper()
	leader := s.leader()
	third := s.others(leader, heir)[0]
	third.kill()
	s.agree()
	leader.kill()
	third.start()
	s.agree()
	require.Equal(s.t, heir.id, s.leader().id)
	leader.start()
	s.agree()
}

// rotate has every member lead and be killed.
func (s *site) rotate() {
	s.t.Helper()
	for range s.members {
		s.depose(s.members[(s.leader().id+1)%len(s.members)])
	}
}

func TestEachLeaderInTurnIsKilledWhileAFollowerIsBehind(t *testing.T) {
	eachPairing(t, func(_ *testing.T, s *site, _ *member, _ []*member) {
		s.start(s.members)
		s.rotate()
	})
}

func TestAMemberCatchesUpAcrossTermsAndThenFromNothing(t *testing.T) {
	eachPairing(t, func(t *testing.T, s *site, odd *member, _ []*member) {
		s.start(s.members)
		left := odd.awaitValue("its term", clusterenv.CounterTermID, atLeast(0))
		odd.kill()
		s.agree()
		for range 3 {
			leader := s.leader()
			leader.kill()
			leader.start()
			s.reconnect()
			s.agree()
		}
		s.snapshot()

		odd.start()
		s.agree()
		odd.awaitValue("a later term", clusterenv.CounterTermID, atLeast(left+3))

		odd.kill()
		odd.dir = t.TempDir()
		odd.start()
		s.agree()
		require.Zero(t, odd.origin().position)

		// What it copied must serve as a leader's log, and as the source of another's catch-up.
		s.depose(odd)
	})
}

// A frozen leader wakes up believing that it still leads, and a frozen follower further behind than the log can be resent.
func TestAFrozenMemberRejoins(t *testing.T) {
	eachPairing(t, func(t *testing.T, s *site, odd *member, rest []*member) {
		freeze := func(until func()) {
			odd.service().Signal(syscall.SIGSTOP)
			until()
			odd.service().Signal(syscall.SIGCONT)
			s.agree()
		}
		s.start(s.members)
		if s.leader() != odd {
			s.depose(odd)
		}
		freeze(func() {
			s.advance()
			require.Contains(t, rest, s.leader())
		})
		freeze(func() {
			const twoTerms = 2 * 256 << 10 / (maxPadding / 2)
			added := s.progress().state.Added
			s.await("two terms of log", func(now tally.State) bool { return now.Added > added+twoTerms })
		})
	})
}

// strand leaves a member, with entries that no other has, and kills it.
func (s *site) strand(leader *member) {
	s.t.Helper()
	for _, m := range s.others(leader) {
		m.kill()
	}
	// The client keeps sending one burst, so this much more than is committed cannot have reached a follower.
	committed := leader.awaitValue("its commit", clusterenv.CounterCommitPosition, atLeast(0))
	leader.awaitValue("a tail", archiveclient.RecordingPositionType, atLeast(committed+2*burst*maxPadding))
	leader.kill()
}

// One implementation writes the tail, the other cuts it off and writes over it, and the first reads the result.
func TestAnUncommittedTailIsCutOff(t *testing.T) {
	eachPairing(t, func(t *testing.T, s *site, odd *member, rest []*member) {
		cutter := odd.kind
		odd.kind = rest[0].kind
		s.start(s.members, appoint(odd.id), patient)
		s.strand(odd)
		s.start(rest)

		odd.kind = cutter
		odd.start()
		s.agree()
		require.True(t, odd.printed("cutting off") || odd.printed("Truncating Cluster Log"))

		odd.stop()
		odd.kind = rest[0].kind
		odd.start()
		s.agree()
	})
}
