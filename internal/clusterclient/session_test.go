package clusterclient_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/stream"
)

func TestLeaderChangeIsToldBeforeTheNewLeadersReplies(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	s.send(1)
	s.awaitSeen(1)
	s.members[0].host.Crash()
	s.send(2)

	next := s.elect(1)
	next.replyIn(0, 98)
	next.reply(100)
	s.Run(time.Second)
	next.announce()
	next.replyIn(0, 99)
	change := clusterclient.LeaderChange{LeaderID: 1, TermID: 1, Sent: 2}
	s.awaitSeen(1, change, 100)
	s.send(3)
	s.awaitSeen(1, change, 100, 3)
	require.Equal(t, []int{clustermsg.SessionKeepAliveID, clustermsg.SessionMessageHeaderID}, next.templates[len(next.templates)-2:])
}

func TestDeposedLeaderIsIgnored(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	old := s.members[0]
	timeout := old.event(0, clustermsg.EventCodeClosed, "TIMEOUT")
	s.elect(1).announce()
	change := clusterclient.LeaderChange{LeaderID: 1, TermID: 1}
	s.awaitSeen(change)

	old.reply(100)
	old.say(timeout)
	old.announce()
	s.Run(time.Second)
	s.send(1)
	s.awaitSeen(change, 1)
}

func TestSameLeaderMayBeElectedAgain(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	s.Isolate(s.home)
	s.await(func() bool { return s.client.State() == clusterclient.AwaitingLeader })
	s.Heal()
	s.elect(0).announce()
	s.send(1)
	s.awaitSeen(clusterclient.LeaderChange{TermID: 1}, 1)
}

func TestNewLeaderThatDiesAtOnceIsOutlived(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	s.elect(1).announce()
	s.await(func() bool { return s.client.LeaderID() == 1 })
	s.members[1].host.Crash()
	s.Run(12 * time.Second)
	s.elect(2).announce()
	s.send(1)
	s.awaitSeen(clusterclient.LeaderChange{LeaderID: 1, TermID: 1}, clusterclient.LeaderChange{LeaderID: 2, TermID: 2}, 1)
}

// The leader here never closes the session, and drops replies while it is not connected. Only when the
// client still hears from it, and so cannot know, does it keep them.
func TestCutLinkNeverLeavesAGap(t *testing.T) {
	for seed, cut := range []time.Duration{2 * time.Second, 7 * time.Second, 13 * time.Second} {
		for _, direction := range []string{"both", "in", "out"} {
			s := newScene(t, uint64(seed), 0)
			s.connect(clusterclient.Config{Batched: true})
			leader := s.members[0]
			sent, pushed := 0, 0
			for tick := range time.Duration(450) {
				if tick == 10 && direction != "in" {
					s.Cut(s.home, leader.host)
				}
				if tick == 10 && direction != "out" {
					s.Cut(leader.host, s.home)
				}
				if tick == 10+cut/(100*time.Millisecond) {
					s.Heal()
				}
				if s.client.Offer(number(sent+1)) == nil {
					sent++
				}
				if leader.offer(replyTo(sessionID, number(pushed-1))) == nil || direction != "out" {
					pushed--
				}
				s.Run(100 * time.Millisecond)
			}

			for i, n := range leader.numbers {
				require.Equal(t, i+1, n, "ingress, cut %v %s", cut, direction)
			}
			last := 0
			for _, seen := range s.seen {
				if n := seen.(int); n < 0 {
					require.Equal(t, last-1, n, "egress, cut %v %s", cut, direction)
					last = n
				}
			}
			if cut == 2*time.Second || (cut == 7*time.Second && direction == "out") {
				require.Len(t, leader.numbers, sent)
				require.Equal(t, pushed, last)
			} else {
				require.ErrorIs(t, s.client.Err(), clusterclient.ErrLeaderTimeout, "cut %v %s", cut, direction)
			}
		}
	}
}

func TestFullRestartClosesTheSessionInTime(t *testing.T) {
	for _, downtime := range []time.Duration{0, 8 * time.Second} {
		s := newScene(t, 1, 0)
		s.connect(clusterclient.Config{})
		for _, m := range s.members {
			m.host.Crash()
		}
		s.Run(downtime)
		for _, m := range s.members {
			m.start()
		}
		require.ErrorIs(t, s.awaitClosed(), clusterclient.ErrLeaderTimeout)
		require.Less(t, s.Elapsed(), 35*time.Second)
		require.ErrorIs(t, s.client.Offer(number(1)), clusterclient.ErrLeaderTimeout)

		s.connect(clusterclient.Config{})
		s.send(1)
		s.awaitSeen(1)
	}
}

func TestKeepAlivesNeedALiveApplication(t *testing.T) {
	s := newScene(t, 1, 0)
	keepAlivesIn := func(d time.Duration) int {
		before := s.members[0].count(clustermsg.SessionKeepAliveID)
		s.Run(d)
		return s.members[0].count(clustermsg.SessionKeepAliveID) - before
	}
	s.connect(clusterclient.Config{})
	require.Equal(t, 5, keepAlivesIn(5500*time.Millisecond))
	s.agent.Stall(4 * time.Second)
	require.Zero(t, keepAlivesIn(3*time.Second))

	s = newScene(t, 1, 0)
	s.connect(clusterclient.Config{PolledByProxy: true})
	require.Zero(t, keepAlivesIn(3*time.Second))
	s.client.NoteUse()
	require.Equal(t, 1, keepAlivesIn(3*time.Second))
}

func TestOtherTrafficOnEgressIsSkippedOrHandedOver(t *testing.T) {
	s := newScene(t, 1, 0)
	var foreign int
	s.connect(clusterclient.Config{OnOtherSchema: func([]byte) { foreign++ }})
	leader := s.members[0]
	leader.outbox = append(leader.outbox, []byte{1}, replyTo(sessionID, nil)[:20], replyTo(sessionID+1, number(9)), sbe.Header{SchemaID: 5}.Append(nil))
	leader.say(&clustermsg.SessionEvent{ClusterSessionID: sessionID + 1, Code: clustermsg.EventCodeClosed})
	leader.say(&clustermsg.NewLeaderEvent{ClusterSessionID: sessionID + 1, LeadershipTermID: 3})
	leader.reply(1)
	leader.say(leader.event(0, clustermsg.EventCodeError, "too long"))
	leader.say(leader.event(0, clustermsg.EventCodeClosed, "SERVICE_ACTION"))
	require.EqualError(t, s.awaitClosed(), "cluster session is closed: CLOSED: SERVICE_ACTION: too long")
	require.Equal(t, []any{1}, s.seen)
	require.Equal(t, 1, foreign)
}

func TestAbortedReplyComesAgainWhole(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{OnMessage: func(payload []byte, _ int64) stream.Action {
		if s.seen = append(s.seen, len(payload)); len(s.seen) == 1 {
			return stream.Abort
		}
		return stream.Continue
	}})
	require.NoError(t, s.client.OfferParts(number(1), make([]byte, 5000)))
	s.awaitSeen(5008, 5008)
}

func TestMisuseOfSendsLeavesTheSessionOpen(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	require.ErrorIs(t, s.client.Offer(make([]byte, 17<<20)), clusterclient.ErrTooLong)
	_, err := s.client.Claim(1408 - 63)
	require.ErrorIs(t, err, clusterclient.ErrTooLong)
	_, err = s.client.Claim(-1)
	require.Error(t, err)
	s.client.Commit()

	for n, finish := range []func(){s.client.Abort, s.client.Commit} {
		claim, err := s.client.Claim(1408 - 64)
		require.NoError(t, err)
		copy(claim, number(n))
		require.ErrorIs(t, s.client.Offer(number(9)), clusterclient.ErrClaimOpen)
		s.Run(2 * time.Second)
		finish()
	}
	s.awaitSeen(1)
}

func TestLeaderThatIsElectedAgainIsAnnouncedBeforeItsReplies(t *testing.T) {
	s := newScene(t, 1, 0)
	s.connect(clusterclient.Config{})
	s.send(1)
	s.awaitSeen(1)
	leader := s.elect(0)
	leader.reply(100)
	leader.announce()
	leader.reply(101)
	s.awaitSeen(1, clusterclient.LeaderChange{TermID: 1, Sent: 1}, 100, 101)
}

func TestEarlyRepliesAreNeverDroppedUntold(t *testing.T) {
	for _, session := range []int64{sessionID, sessionID + 1} {
		s := newScene(t, 1, 0)
		leader := s.members[0]
		leader.onConnect = func(request *clustermsg.SessionConnectRequest) encodable {
			leader.reply(1)
			for range 700 {
				leader.outbox = append(leader.outbox, replyTo(session, make([]byte, 8000)))
			}
			return leader.event(request.CorrelationID, clustermsg.EventCodeOK, "")
		}
		s.dial(clusterclient.Config{AttemptTimeout: patience, ConnectTimeout: patience})
		if session == sessionID {
			require.ErrorContains(t, s.awaitClosed(), "replies were lost")
			require.Empty(t, s.seen)
		} else {
			s.awaitSeen(1)
		}
	}
}
