package clusterclient_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
)

func TestCloseFollowsAHandoverThatItHadNotHeardOf(t *testing.T) {
	s, old := leaveUnread(t, clusterclient.Config{})
	s.client.Shutdown()
	require.ErrorIs(t, s.client.Offer(number(3)), clusterclient.ErrClosed)
	s.Run(2 * time.Second)
	old.giveNotice()
	s.Run(10 * time.Millisecond)
	next := s.elect(1)
	next.announce()
	require.Equal(t, clusterclient.ErrClosed, s.awaitClosed())
	require.Equal(t, []int{2}, next.numbers)
	require.False(t, s.client.Unconfirmed())
}

func TestCloseAsksAgainWhenTheLeaderDropsItsAnswer(t *testing.T) {
	s, leader := leaveUnread(t, clusterclient.Config{})
	leader.deaf, leader.mute = false, true
	s.client.Shutdown()
	s.Run(time.Second)
	require.NoError(t, s.client.Err())
	leader.mute = false
	_ = s.awaitClosed()
	require.False(t, s.client.Unconfirmed())
}

func TestCloseTakesOneRoundTripAndNoneIfNothingWasSent(t *testing.T) {
	for messages := range 2 {
		s := newScene(t, 1, 0)
		s.connect(clusterclient.Config{})
		for n := range messages {
			s.send(n)
		}
		began := s.Elapsed()
		s.client.Shutdown()
		_ = s.awaitClosed()
		require.Less(t, s.Elapsed()-began, 50*time.Millisecond)
		require.False(t, s.client.Unconfirmed())
		s.await(func() bool { return s.members[0].count(clustermsg.SessionCloseRequestID) == 1 })
		require.Equal(t, messages, s.members[0].count(clustermsg.AdminRequestID))
	}
}

func TestCloseAdmitsThatAMessageMayNotBeInTheLog(t *testing.T) {
	loseLeader := func(s *scene) { s.await(func() bool { return !s.client.Connected() }) }
	for name, before := range map[string]func(*scene, *member){
		"the leader reads nothing": func(*scene, *member) {},
		"the leader has just died": func(_ *scene, old *member) { old.host.Crash() },
		"the leader is known lost": func(s *scene, old *member) { old.host.Crash(); loseLeader(s) },
		"no leader follows":        func(s *scene, old *member) { old.giveNotice(); loseLeader(s) },
		"a term comes in between": func(s *scene, old *member) {
			old.giveNotice()
			loseLeader(s)
			s.term++
			s.elect(1).announce()
		},
		"the next leader reads nothing": func(s *scene, old *member) {
			old.giveNotice()
			s.elect(1).announce()
			s.members[1].deaf = true
		},
		"the session is closed first": func(s *scene, old *member) {
			old.say(old.event(0, clustermsg.EventCodeClosed, "TIMEOUT"))
			_ = s.awaitClosed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, old := leaveUnread(t, clusterclient.Config{})
			before(s, old)
			began := s.Elapsed()
			s.client.Shutdown()
			_ = s.awaitClosed()
			require.True(t, s.client.Unconfirmed())
			require.Less(t, s.Elapsed()-began, 4*time.Second)
		})
	}
}
