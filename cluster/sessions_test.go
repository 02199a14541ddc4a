package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/testenv"
)

// doorman takes a name as credentials, and challenges the client to say it twice.
func doorman(a consensus.Attempt) (consensus.Verdict, error) {
	switch name := a.Credentials; {
	case len(name) == 0:
		return consensus.Verdict{}, errors.New("no name given")
	case string(name) == "bomb":
		panic("a bug")
	case string(name) == "windbag":
		return consensus.Verdict{Principal: make([]byte, consensus.MaxPrincipalLength+1)}, nil
	case a.Challenge == nil:
		return consensus.Verdict{Challenge: name}, nil
	case !bytes.Equal(a.Answer, bytes.Repeat(a.Challenge, 2)):
		return consensus.Verdict{}, errors.New("wrong answer")
	default:
		return consensus.Verdict{Principal: name}, nil
	}
}

func guarded(m *member) {
	m.cfg.Consensus.Authenticator = consensus.AuthenticatorFunc(doorman)
	m.cfg.Consensus.AuthoriseSnapshot = func(principal []byte) bool { return string(principal) == "admin" }
}

func as(name string, repeats int) func(*client.Config) {
	return func(cfg *client.Config) {
		cfg.Credentials = []byte(name)
		cfg.OnChallenge = func(challenge []byte) ([]byte, error) { return bytes.Repeat(challenge, repeats), nil }
	}
}

func TestARefusedClientLearnsNothingButTheLogHasTheCause(t *testing.T) {
	s, _ := startOne(t, guarded)
	for cause, login := range map[string]func(*client.Config){
		"no name given": as("", 2), "wrong answer": as("alice", 3), "the authenticator panicked: a bug": as("bomb", 2),
		"encoded principal max length 4096 exceeded: length=4097": as("windbag", 2),
	} {
		_, err := s.tryConnect(login)
		var refusal *client.ClusterError
		require.ErrorAs(t, err, &refusal)
		assert.EqualError(t, refusal, "AUTHENTICATION_REJECTED: session failed authentication")
		s.awaitLog(cause)
	}
	assert.Equal(t, "alice", s.connect(as("alice", 2)).call("principal"))
}

func TestAPrincipalAndItsRightsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3, guarded)
	admin, alice := s.connect(as("admin", 2)), s.connect(as("alice", 2))
	check := func() {
		assert.Equal(t, "alice", alice.call("principal"))
		assert.ErrorContains(t, alice.Snapshot(testenv.Context(t)), "UNAUTHORISED_ACCESS")
		admin.snapshot()
	}
	check()
	s.leader().stop()
	admin.awaitNewLeader()
	alice.awaitNewLeader()
	check()
}

func TestSnapshotRequestsAreDeniedByDefault(t *testing.T) {
	s, _ := startOne(t, func(m *member) { m.cfg.Consensus.AuthoriseSnapshot = nil })
	err := s.connect().Snapshot(testenv.Context(t))
	assert.ErrorContains(t, err, "UNAUTHORISED_ACCESS")
	assert.ErrorContains(t, err, "AuthoriseSnapshot")
}

func TestTheSessionLimitRefusesUntilOneCloses(t *testing.T) {
	s, m := startOne(t, property("aeron.cluster.max.sessions", "2"))
	first, second := s.connect(), s.connect()
	_, err := s.tryConnect()
	assert.ErrorContains(t, err, "ERROR: concurrent session limit")
	s.awaitLog("aeron.cluster.max.sessions")
	require.NoError(t, first.Close())
	m.diary.awaitEvent(t, "session %d closed by the client", first.SessionID())
	s.connect().add("a")
	second.add("b")
}

func TestAServiceClosesASessionAfterItsLastReply(t *testing.T) {
	s, m := startOne(t)
	u := s.connect()
	assert.Equal(t, "goodbye", u.call("close"))
	assert.Equal(t, "CLOSED: SERVICE_ACTION", u.awaitClosure())
	m.diary.awaitEvent(t, "session %d closed by the service", u.SessionID())
}

func TestASilentClientTimesOut(t *testing.T) {
	s, m := startOne(t, func(m *member) { m.cfg.Consensus.SessionTimeout = time.Second })
	u := s.connect(func(cfg *client.Config) { cfg.KeepAliveInterval = time.Hour })
	m.diary.awaitEvent(t, "session %d timed out", u.SessionID())
	assert.Equal(t, "CLOSED: TIMEOUT", u.awaitClosure())
}

func overIPC(m *member) func(*client.Config) {
	return func(cfg *client.Config) {
		cfg.Endpoints, cfg.IngressChannel, cfg.AeronDir = "", "aeron:ipc", m.AeronDir()
	}
}

func TestIPCIngressWorksOnlyWhenAllowed(t *testing.T) {
	s, m := startOne(t)
	_, err := s.tryConnect(overIPC(m), func(cfg *client.Config) { cfg.ConnectTimeout = 200 * time.Millisecond })
	assert.ErrorIs(t, err, client.ErrConnectTimeout)

	m.cfg.Consensus.IPCIngress = true
	s.restart()
	s.connect(overIPC(m)).add("a")
}

func TestMulticastIngressReachesWhicheverMemberLeads(t *testing.T) {
	if !testenv.InOwnNetwork(t, "ip link set lo up multicast on; ip route add 224.0.0.0/4 dev lo") {
		return
	}
	const group = "aeron:udp?endpoint=224.0.1.1:20000|interface=127.0.0.1"
	s := startSite(t, 3, func(m *member) { m.cfg.Consensus.IngressChannel, m.cfg.Consensus.AnonymousClients = group, true })
	u := s.connect(func(cfg *client.Config) {
		cfg.Endpoints, cfg.IngressChannel, cfg.EgressChannel = "", group, "aeron:udp?endpoint=127.0.0.1:0"
	})
	u.add("a")
	s.leader().stop()
	u.awaitNewLeader()
	u.add("b")
	s.awaitEntries("a", "b")
}

// pretender speaks the ingress protocol by hand, from the member's own driver.
type pretender struct {
	t *testing.T
	*aeron.Client
	ingress *aeron.ExclusivePublication
}

func (m *member) pretend(ingressChannel string) *pretender {
	p := &pretender{t: m.site.t, Client: m.attach()}
	p.publish(ingressChannel)
	return p
}

func (p *pretender) publish(ingressChannel string) {
	var err error
	p.ingress, err = p.AddExclusivePublication(testenv.Context(p.t), ingressChannel, 101)
	require.NoError(p.t, err)
}

func (p *pretender) offer(message []byte) {
	await(p.t, "ingress", func() bool {
		_, err := p.ingress.Offer(message)
		return err == nil
	})
}

func (p *pretender) connect(responseChannel string) {
	p.offer((&clustermsg.SessionConnectRequest{
		CorrelationID: p.NextCorrelationID(), ResponseStreamID: 102, Version: 3 << 8, ResponseChannel: []byte(responseChannel),
	}).Append(nil))
}

func (p *pretender) receive(sub *aeron.Subscription) (message []byte) {
	await(p.t, "a message", func() bool {
		sub.Poll(func(payload []byte, _ aeron.Header) { message = slices.Clone(payload) }, 1)
		return message != nil
	})
	return message
}

func TestRepliesTravelOnAResponseChannel(t *testing.T) {
	control := testenv.Endpoint(t)
	s, m := startOne(t, func(m *member) { m.cfg.Members += ",," + control })
	c, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: testenv.EmbeddedDriver(t, "aeron.term.buffer.length=64k").Dir()})
	require.NoError(t, err)
	defer c.Close()
	responses := "aeron:udp?control-mode=response|control=" + control
	egress, err := c.AddSubscription(testenv.Context(t), responses, 102)
	require.NoError(t, err)
	p := &pretender{t: t, Client: c}
	p.publish(fmt.Sprintf("aeron:udp?endpoint=%s|response-correlation-id=%d", s.list[0].Ingress, egress.RegistrationID()))

	p.connect(responses)
	var opened clustermsg.SessionEvent
	_, err = opened.Decode(p.receive(egress))
	require.NoError(t, err)
	require.Equal(t, clustermsg.EventCodeOK, opened.Code)
	header := clustermsg.SessionMessageHeader{LeadershipTermID: opened.LeadershipTermID, ClusterSessionID: opened.ClusterSessionID}
	p.offer(append(header.Append(nil), "add a"...))
	assert.Equal(t, "added", string(p.receive(egress)[clusterenv.SessionHeaderLength:]))
	m.diary.await(t, "a")
}

func counterValue(c *aeron.Client, typeID int32) int64 {
	info, _ := clusterenv.FindCounter(c.Counters(), typeID, 0)
	value, _ := c.Counters().Value(info.ID, info.RegistrationID)
	return value
}

func TestAResponseChannelThatTheDriverRefusesIsCountedAndHarmsNoOneElse(t *testing.T) {
	s, m := startOne(t, func(m *member) { m.cfg.Consensus.IPCIngress = true })
	p := m.pretend("aeron:ipc")
	before := counterValue(p.Client, clusterenv.CounterModuleErrors)
	p.connect("aeron:ipc?term-length=1000")
	s.awaitLog("failed to connect session response publication: ")
	assert.Contains(t, s.log.String(), "term")
	assert.Equal(t, before+1, counterValue(p.Client, clusterenv.CounterModuleErrors))
	s.connect().add("a")
}

// connections counts a member's session counters, and its driver's publications to clients.
func connections(c *aeron.Client) [2]int {
	const publisherLimit = 1
	var counts [2]int
	for info := range c.Counters().All() {
		if info.TypeID == clusterenv.CounterSession {
			counts[0]++
		} else if info.TypeID == publisherLimit && strings.Contains(info.Label, " 102 aeron:") {
			counts[1]++
		}
	}
	return counts
}

func TestANewLeaderConnectsEachSessionOnceAndADeposedOneLetsGo(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3, property("aeron.publication.linger.timeout", "10ms"), func(m *member) { m.cfg.Consensus.HeartbeatTimeout = 3 * time.Second })
	users := []*user{s.connect(), s.connect()}
	s.leader().stop()
	for _, u := range users {
		u.awaitNewLeader()
	}
	var leader *member
	var c *aeron.Client
	await(t, "two sessions and two publications", func() bool {
		if now := s.leader(); now != leader {
			leader, c = now, now.attach()
		}
		return connections(c) == [2]int{2, 2}
	})
	assert.NotContains(t, s.log.String(), clusterenv.ErrAlreadyConnected.Error())

	for _, m := range s.followers() {
		m.stop()
	}
	await(t, "the sessions and publications to go", func() bool { return connections(c) == [2]int{} })
	assert.True(t, leader.running())
	leader.diary.awaitEvent(t, "leader false")
}

func TestAClientThatDoesNotReadHarmsOnlyItself(t *testing.T) {
	s, m := startOne(t)
	slow, deaf, good := s.connect(), s.connect(), s.connect()
	// The first is more than a client and its driver hold, and the second more than the member keeps for one.
	const many, tooMany = 400, 3000
	slow.send(fmt.Sprint("flood ", many))
	deaf.send(fmt.Sprint("flood ", tooMany))
	m.diary.awaitEvent(t, "session %d closed by the service", deaf.SessionID())
	good.add("a")

	for i := range many {
		reply, err := slow.receive()
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i), strings.TrimSpace(reply))
	}
	slow.add("b")
	assert.Zero(t, m.Status().Term)
}

func TestAMessageTooLongForTheLogClosesItsSessionAndSaysWhy(t *testing.T) {
	s, _ := startOne(t, property("aeron.cluster.log.channel", "aeron:udp?term-length=64k"))
	const longest = 8<<10 - clusterenv.SessionHeaderLength
	fits := strings.Repeat("x", longest-len("add "))
	u := s.connect()
	u.add(fits)
	u.send("add x" + fits)
	assert.Contains(t, u.awaitClosure(), "SERVICE_ACTION")
	s.awaitLog(fmt.Sprintf("message of %d bytes is over the log's limit of %d", longest+1, longest))
	s.connect().add("b")
	s.awaitEntries(fits, "b")
}

func TestAReplyTooLongForItsChannelClosesTheSession(t *testing.T) {
	s, _ := startOne(t)
	u := s.connect()
	u.send("reply 100000")
	assert.Equal(t, "CLOSED: SERVICE_ACTION", u.awaitClosure())
	s.awaitLog(fmt.Sprint("closing session ", u.SessionID()))
}
