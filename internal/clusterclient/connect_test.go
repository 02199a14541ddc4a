package clusterclient_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

func TestConnectFindsTheLeaderAndLeavesNothingBehind(t *testing.T) {
	for seed := range uint64(12) {
		s := newScene(t, seed, int32(seed%3))
		s.Network.Loss = 0.05
		idle := s.home.Driver().Resources()
		s.dial(clusterclient.Config{SharedIngress: seed%2 == 0, Batched: seed >= 6})
		require.ErrorIs(t, s.client.Offer(number(0)), stream.ErrRetry)
		s.send(1)
		s.awaitSeen(1)
		require.Equal(t, s.leader, s.client.LeaderID())

		s.client.Shutdown()
		require.Equal(t, clusterclient.ErrClosed, s.awaitClosed())
		s.await(func() bool { return s.members[s.leader].count(clustermsg.SessionCloseRequestID) == 1 })
		s.await(func() bool { return s.home.Driver().Resources() == idle })
	}
}

func TestConnectPassesOverMembersThatAreDeadOrMute(t *testing.T) {
	for seed := range uint64(20) {
		s := newScene(t, seed, 2)
		s.members[0].mute = true
		s.members[1].host.Crash()
		s.connect(clusterclient.Config{})
		require.EqualValues(t, 2, s.client.LeaderID())
	}
}

func TestConnectLearnsToWaitForASlowLeader(t *testing.T) {
	s := newScene(t, 1, 0)
	s.members[1].host.Crash()
	s.members[2].host.Crash()
	leader := s.members[0]
	leader.onConnect = func(r *clustermsg.SessionConnectRequest) encodable {
		answer := leader.event(r.CorrelationID, clustermsg.EventCodeOK, "")
		s.After(5*time.Second, func() { leader.say(answer) })
		return &clustermsg.HeartbeatResponse{}
	}
	s.connect(clusterclient.Config{})
	require.Equal(t, 3, leader.count(clustermsg.SessionConnectRequestID))
}

func TestConnectOutlastsRedirectsToADeadLeader(t *testing.T) {
	s := newScene(t, 1, 0)
	s.members[0].host.Crash()
	s.dial(clusterclient.Config{})
	s.Run(11 * time.Second)
	s.leader = 1
	s.await(s.client.Connected)
}

func TestOneMembersChannelIsEnoughToFollowTheCluster(t *testing.T) {
	s := newScene(t, 1, 1)
	s.connect(clusterclient.Config{IngressChannel: "aeron:udp?endpoint=n0:9000"})
	s.elect(2).announce()
	s.await(func() bool { return s.client.LeaderID() == 2 })
	s.send(1)
	s.awaitSeen(clusterclient.LeaderChange{LeaderID: 2, TermID: 1}, 1)
}

func TestConnectTimeoutSaysWhatEachMemberDid(t *testing.T) {
	s := newScene(t, 1, 0)
	s.members[0].mute = true
	s.members[1].host.Crash()
	s.members[2].host.Crash()
	s.dial(clusterclient.Config{ConnectTimeout: 5 * time.Second})
	err := s.awaitClosed()
	require.ErrorIs(t, err, clusterclient.ErrConnectTimeout)
	require.ErrorContains(t, err, `member 0 at "n0:9000" was asked but did not answer, member 1 at "n1:9000" is not listening`)
	require.InDelta(t, 5, s.Elapsed().Seconds(), 0.2)
}

func TestChannelThatTheDriverRefusesFailsAtOnce(t *testing.T) {
	s := newScene(t, 1, 0)
	s.dial(clusterclient.Config{IngressChannel: "aeron:udp?endpoint=nowhere:9000"})
	require.ErrorContains(t, s.awaitClosed(), "cannot publish to aeron:udp?endpoint=nowhere:9000")
	require.Less(t, s.Elapsed(), time.Second)
}

func TestRefusalIsFinalAndStaysOnOneLine(t *testing.T) {
	s := newScene(t, 1, 0)
	leader := s.members[0]
	leader.onConnect = func(r *clustermsg.SessionConnectRequest) encodable {
		leader.say(leader.event(r.CorrelationID+1, clustermsg.EventCodeOK, "for another client"))
		return leader.event(r.CorrelationID, clustermsg.EventCodeError, "concurrent session limit\n")
	}
	s.dial(clusterclient.Config{})
	refusal, ok := errors.AsType[*clusterclient.ClusterError](s.awaitClosed())
	require.True(t, ok)
	require.EqualError(t, refusal, `ERROR: concurrent session limit\n`)
}

func TestChallenge(t *testing.T) {
	dial := func(onChallenge func([]byte) ([]byte, error)) *scene {
		s := newScene(t, 1, 1)
		leader := s.members[1]
		leader.onConnect = func(r *clustermsg.SessionConnectRequest) encodable {
			return &clustermsg.Challenge{CorrelationID: r.CorrelationID, ClusterSessionID: sessionID, EncodedChallenge: r.EncodedCredentials}
		}
		leader.onResponse = func(r *clustermsg.ChallengeResponse) encodable {
			require.Equal(t, "who?!", string(r.EncodedCredentials))
			require.EqualValues(t, sessionID, r.ClusterSessionID)
			return leader.event(r.CorrelationID, clustermsg.EventCodeOK, "")
		}
		s.dial(clusterclient.Config{Credentials: []byte("who?"), OnChallenge: onChallenge})
		return s
	}
	s := dial(func(challenge []byte) ([]byte, error) { return append(challenge, '!'), nil })
	s.await(s.client.Connected)

	noKey := errors.New("no key")
	require.ErrorIs(t, dial(func([]byte) ([]byte, error) { return nil, noKey }).awaitClosed(), noKey)
	require.ErrorContains(t, dial(nil).awaitClosed(), "OnChallenge is not set")
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]clusterclient.Config{
		"no cluster address":         {},
		`entry "a:1" must be ID=`:    {Endpoints: "a:1"},
		`entry "0=a:0" must be ID=`:  {Endpoints: "0=a:0"},
		`entry "-1=a:1" must be ID=`: {Endpoints: "-1=a:1"},
		"member 0 is listed twice":   {Endpoints: "0=a:1,0=b:1"},
		"must be empty when":         {Endpoints: endpoints, IngressChannel: "aeron:ipc"},
		"IngressChannel: invalid":    {IngressChannel: "udp"},
		"must be reliable":           {EgressChannel: "aeron:udp?endpoint=a:0|reliable=false"},
		"no response channels":       {EgressChannel: "aeron:udp?control=a:1|control-mode=response"},
		"Name is 101 bytes":          {Name: strings.Repeat("n", 101)},
		"ConnectTimeout is -1s":      {ConnectTimeout: -time.Second},
	} {
		require.ErrorContains(t, cfg.Validate(), want)
	}
}
