package clusterclient_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
)

// Short terms make the unread messages cross terms and padding, and fill the new leader's window.
func TestHandoversLoseAndDoubleNothing(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			s := newScene(t, seed, 0)
			s.connect(clusterclient.Config{IngressChannel: shortTerms, Batched: seed%3 == 0, SharedIngress: seed%3 == 1})
			var want []any
			pump := func(rounds int) {
				for range rounds {
					for range random.IntN(4) {
						if s.client.Offer(append(number(len(want)+1), make([]byte, random.IntN(1+int(seed)*250))...)) == nil {
							want = append(want, len(want)+1)
						}
					}
					s.Run(200 * time.Microsecond)
				}
			}
			for range 6 {
				old := s.members[s.leader]
				pump(random.IntN(40))
				old.deaf = true
				pump(random.IntN(10))
				old.giveNotice()
				s.await(func() bool { return len(old.outbox) == 0 })
				s.elect(random.Int32N(3)).announce()
				s.await(func() bool { pump(1); return s.client.TermID() == s.term })
			}
			s.awaitSeen(want...)
			require.EqualValues(t, len(want), s.client.Sent())
			s.Run(time.Second)
			require.Equal(t, want, s.seen)
		})
	}
}

// leaveUnread has the leader answer message 1 and never read message 2.
func leaveUnread(t *testing.T, cfg clusterclient.Config) (*scene, *member) {
	s := newScene(t, 1, 0)
	s.connect(cfg)
	s.send(1)
	s.awaitSeen(1)
	s.members[0].deaf = true
	s.send(2)
	s.Run(time.Second)
	return s, s.members[0]
}

func TestAnnouncementThatOvertakesTheNoticeWaitsForIt(t *testing.T) {
	s, old := leaveUnread(t, clusterclient.Config{})
	next := s.members[1]
	next.connectEgress()
	s.Run(time.Second)
	old.reply(100)
	s.awaitSeen(1, 100)
	s.term, s.leader = 1, 1
	next.announce()
	s.Run(20 * time.Millisecond)
	s.term = 0
	old.reply(101)
	old.giveNotice()
	s.term = 1
	s.awaitSeen(1, 100, 101, 2)
}

func TestNoticeCountsThoughIngressBrokeFirst(t *testing.T) {
	s, old := leaveUnread(t, clusterclient.Config{})
	old.giveNotice()
	s.agent.Stall(8 * time.Second)
	s.Run(time.Second)
	s.Cut(old.host, s.home)
	s.Run(6 * time.Second)
	require.Error(t, s.client.Offer(number(3)))
	require.Equal(t, clusterclient.AwaitingLeader, s.client.State())
	s.elect(1).announce()
	s.awaitSeen(1, 2)
}

func TestNothingIsSentAgainWithoutProof(t *testing.T) {
	for name, end := range map[string]func(*scene, *member){
		"no notice":                func(*scene, *member) {},
		"a count that is too low":  func(_ *scene, old *member) { old.taken.Count--; old.giveNotice() },
		"a count that is too high": func(_ *scene, old *member) { old.taken.Count++; old.giveNotice() },
		"a position in a frame":    func(_ *scene, old *member) { old.taken.Position -= 7; old.giveNotice() },
		"a position past the end":  func(_ *scene, old *member) { old.taken.Position = 1 << 62; old.giveNotice() },
		"a term in between":        func(s *scene, old *member) { old.giveNotice(); s.term++ },
		"another member's notice": func(s *scene, old *member) {
			s.members[2].connectEgress()
			s.members[2].taken = old.taken
			s.members[2].giveNotice()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, old := leaveUnread(t, clusterclient.Config{})
			end(s, old)
			s.Run(time.Second)
			s.elect(1).announce()
			s.await(func() bool { return s.client.TermID() == s.term })
			s.send(3)
			s.awaitSeen(1, clusterclient.LeaderChange{LeaderID: 1, TermID: s.term, Sent: 2}, 3)
		})
	}
}

func TestCloseAndSnapshotRequestFollowAHandover(t *testing.T) {
	s, old := leaveUnread(t, clusterclient.Config{})
	_, err := s.client.RequestSnapshot()
	require.NoError(t, err)
	old.giveNotice()
	s.await(func() bool { return !s.client.Connected() })
	s.client.Shutdown()
	next := s.elect(1)
	next.templates = nil
	next.announce()
	require.Equal(t, clusterclient.ErrClosed, s.awaitClosed())
	s.Run(time.Second)
	require.Equal(t, []int{
		clustermsg.SessionKeepAliveID, clustermsg.SessionMessageHeaderID, clustermsg.AdminRequestID,
		clustermsg.AdminRequestID, clustermsg.SessionCloseRequestID,
	}, next.templates)
}

func TestALeaderThatFollowsItselfLosesNoReplyUntold(t *testing.T) {
	s, old := leaveUnread(t, clusterclient.Config{})
	old.giveNotice()
	s.Run(time.Second)
	s.term++
	old.reply(100)
	old.announce()
	s.awaitSeen(1, clusterclient.LeaderChange{LeaderID: 0, TermID: s.term, Sent: 2})
}
