package clusterclient_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/handover"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

const (
	endpoints  = "0=n0:9000,1=n1:9000,2=n2:9000"
	shortTerms = "aeron:udp?term-length=64k"
	sessionID  = 7
	patience   = time.Minute
)

// scene is a client and three members whose elections the test decides.
type scene struct {
	*sim.World
	t       *testing.T
	members []*member
	leader  int32
	term    int64
	// responseChannel is all that members know of the session.
	responseChannel string

	home   *sim.Host
	agent  *sim.Agent
	client *clusterclient.Client
	// seen lists replies as their numbers, and leader changes as themselves.
	seen []any
}

func newScene(t *testing.T, seed uint64, leader int32) *scene {
	s := &scene{World: sim.New(sim.DefaultConfig(seed)), t: t, leader: leader}
	for id := range int32(3) {
		s.members = append(s.members, &member{scene: s, id: id, host: s.AddHost(fmt.Sprint("n", id))})
		s.members[id].start()
	}
	s.home = s.AddHost("home")
	return s
}

func (s *scene) dial(cfg clusterclient.Config) {
	if cfg.IngressChannel == "" || cfg.IngressChannel == shortTerms {
		cfg.Endpoints = endpoints
	}
	cfg.EgressChannel = "aeron:udp?endpoint=home:0"
	cfg.OnNewLeader = func(change clusterclient.LeaderChange) { s.seen = append(s.seen, change) }
	if cfg.OnMessage == nil {
		cfg.OnMessage = func(payload []byte, _ int64) stream.Action {
			s.seen = append(s.seen, int(binary.LittleEndian.Uint64(payload)))
			return stream.Continue
		}
	}
	process := s.home.Start()
	var err error
	s.client, err = clusterclient.New(process.Env("client").Streams, cfg)
	require.NoError(s.t, err)
	s.agent = process.Add("client", s.client)
}

func (s *scene) connect(cfg clusterclient.Config) {
	s.dial(cfg)
	s.await(s.client.Connected)
}

func (s *scene) await(condition func() bool) {
	s.t.Helper()
	require.True(s.t, s.RunUntil(patience, condition), "state %d, error %v, seen %v", s.client.State(), s.client.Err(), s.seen)
}

func (s *scene) awaitSeen(want ...any) {
	s.t.Helper()
	s.await(func() bool { return len(s.seen) >= len(want) })
	require.Equal(s.t, want, s.seen)
}

func (s *scene) awaitClosed() error {
	s.t.Helper()
	s.await(func() bool { return s.client.Err() != nil })
	require.ErrorIs(s.t, s.client.Err(), clusterclient.ErrClosed)
	return s.client.Err()
}

func (s *scene) send(n int) {
	s.t.Helper()
	s.await(func() bool { return s.client.Offer(number(n)) == nil })
}

// elect starts a term; the test makes the leader announce it.
func (s *scene) elect(id int32) *member {
	s.leader = id
	s.term++
	s.members[id].deaf, s.members[id].taken = false, handover.Taken{}
	s.members[id].connectEgress()
	return s.members[id]
}

func number(n int) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(n)) }

type encodable interface{ Append([]byte) []byte }

// member speaks the cluster's side of the session protocol and echoes, with no consensus behind it.
type member struct {
	*scene
	id      int32
	host    *sim.Host
	streams stream.Client
	ingress stream.Pending[stream.Subscription]
	inbox   *stream.Inbox
	egress  stream.Pending[stream.Publication]
	outbox  [][]byte

	mute bool
	// deaf leaves ingress unread, and taken is what has been read in this term.
	deaf       bool
	taken      handover.Taken
	onConnect  func(*clustermsg.SessionConnectRequest) encodable
	onResponse func(*clustermsg.ChallengeResponse) encodable
	// templates lists what has arrived, and numbers the application's messages among that.
	templates, numbers []int
}

func (m *member) start() {
	process := m.host.Start()
	m.streams, m.inbox, m.egress, m.outbox = process.Env("member").Streams, nil, nil, nil
	m.ingress = m.streams.AddSubscription(fmt.Sprintf("aeron:udp?endpoint=n%d:9000|rejoin=false", m.id), clusterclient.DefaultIngressStreamID)
	process.Add("member", m)
}

func (m *member) Close() error { return nil }

func (m *member) Poll(time.Time) (work int, err error) {
	subscription, done, err := m.ingress.Poll()
	if !done || err != nil {
		return 0, err
	}
	if m.inbox == nil {
		m.inbox = stream.NewInbox(subscription, m.onIngress)
	}
	if !m.deaf {
		work = m.inbox.Poll(1 << 20)
	}
	for len(m.outbox) > 0 && m.offer(m.outbox[0]) == nil {
		m.outbox, work = m.outbox[1:], work+1
	}
	return work, nil
}

func (m *member) offer(message []byte) error {
	publication, done, err := m.egress.Poll()
	if done && err == nil {
		_, err = publication.Offer(message, nil)
		return err
	}
	return errors.Join(err, stream.ErrRetry)
}

func (m *member) connectEgress() {
	m.egress = m.streams.AddPublication(m.responseChannel, clusterclient.DefaultEgressStreamID)
}

func (m *member) say(message encodable) { m.outbox = append(m.outbox, message.Append(nil)) }

func (m *member) reply(n int) { m.replyIn(m.term, n) }

func (m *member) replyIn(term int64, n int) {
	header := clustermsg.SessionMessageHeader{LeadershipTermID: term, ClusterSessionID: sessionID}
	m.outbox = append(m.outbox, append(header.Append(nil), number(n)...))
}

func replyTo(session int64, payload []byte) []byte {
	return append((&clustermsg.SessionMessageHeader{ClusterSessionID: session}).Append(nil), payload...)
}

func (m *member) announce() {
	m.say(&clustermsg.NewLeaderEvent{LeadershipTermID: m.term, ClusterSessionID: sessionID, LeaderMemberID: m.id, IngressEndpoints: []byte(endpoints)})
}

func (m *member) giveNotice() {
	m.deaf = true
	m.say(&handover.Notice{TermID: m.term, SessionID: sessionID, Taken: m.taken})
}

func (m *member) event(correlationID int64, code clustermsg.EventCode, detail string) *clustermsg.SessionEvent {
	return &clustermsg.SessionEvent{
		ClusterSessionID: sessionID, CorrelationID: correlationID, LeadershipTermID: m.term, LeaderMemberID: m.leader,
		Code: code, LeaderHeartbeatTimeoutNs: int64(10 * time.Second), Detail: []byte(detail),
	}
}

func (m *member) onIngress(message []byte, from *stream.Reader) stream.Action {
	m.templates = append(m.templates, int(binary.LittleEndian.Uint16(message[2:])))
	var (
		header   clustermsg.SessionMessageHeader
		connect  clustermsg.SessionConnectRequest
		response clustermsg.ChallengeResponse
		admin    clustermsg.AdminRequest
	)
	if n, err := header.Decode(message); err == nil && header.LeadershipTermID == m.term && m.id == m.leader {
		m.numbers = append(m.numbers, int(binary.LittleEndian.Uint64(message[n:])))
		m.outbox = append(m.outbox, bytes.Clone(message))
		m.taken.Add(from.Position())
	}
	if _, err := connect.Decode(message); err == nil && !m.mute {
		m.responseChannel = string(connect.ResponseChannel)
		m.connectEgress()
		m.say(m.answer(&connect))
	}
	if _, err := response.Decode(message); err == nil {
		m.say(m.onResponse(&response))
	}
	if _, err := admin.Decode(message); err == nil && admin.LeadershipTermID == m.term && !m.mute {
		m.say(&clustermsg.AdminResponse{ClusterSessionID: sessionID, CorrelationID: admin.CorrelationID, ResponseCode: clustermsg.AdminResponseCodeError})
	}
	return stream.Continue
}

func (m *member) answer(request *clustermsg.SessionConnectRequest) encodable {
	switch {
	case m.id != m.leader:
		return m.event(request.CorrelationID, clustermsg.EventCodeRedirect, endpoints)
	case m.onConnect != nil:
		return m.onConnect(request)
	default:
		return m.event(request.CorrelationID, clustermsg.EventCodeOK, "")
	}
}

func (m *member) count(template int) (n int) {
	for _, got := range m.templates {
		if got == template {
			n++
		}
	}
	return n
}
