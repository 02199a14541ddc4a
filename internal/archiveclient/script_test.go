package archiveclient

import (
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

const (
	scriptChannel = "aeron:udp?endpoint=server:8010"
	scriptSession = 41
	scriptArchive = 7
)

// script plays an archive in the simulator. It opens one session by itself and leaves the rest to the test.
type script struct {
	t       *testing.T
	world   *sim.World
	host    *sim.Host
	agent   *sim.Agent
	streams stream.Client

	subscription stream.Pending[stream.Subscription]
	publication  stream.Pending[stream.Publication]
	inbox        *stream.Inbox
	outbox       [][]byte

	connect  archivemsg.AuthConnectRequest
	requests []request
}

type request struct {
	template                 int
	sessionID, correlationID int64
}

func newScript(t *testing.T) *script {
	s := &script{t: t, world: sim.New(sim.DefaultConfig(1))}
	s.host = s.world.AddHost("server")
	process := s.host.Start()
	s.streams = process.Env("archive").Streams
	s.subscription = s.streams.AddSubscription(scriptChannel, DefaultRequestStreamID)
	s.agent = process.Add("archive", s)
	return s
}

// client starts a client on a host of its own. Its process survives the client's end.
func (s *script) client(cfg Config) *Client {
	if cfg.RequestChannel == "" {
		cfg.RequestChannel = scriptChannel
	}
	cfg.ResponseChannel = "aeron:udp?endpoint=client:0"
	process := s.world.AddHost("client").Start()
	process.OnError = func(error) {}
	c, err := New(process.Env("client").Streams, cfg)
	require.NoError(s.t, err)
	process.Add("client", c)
	return c
}

func (s *script) connected(cfg Config) *Client {
	c := s.client(cfg)
	s.until(c.Connected)
	return c
}

func (s *script) until(done func() bool) {
	s.t.Helper()
	require.True(s.t, s.world.RunUntil(time.Minute, done))
}

func (s *script) send(m message) { s.outbox = append(s.outbox, m.Append(nil)) }

func (s *script) respond(correlationID, value int64, code archivemsg.ControlResponseCode, text string) {
	s.send(&archivemsg.ControlResponse{
		ControlSessionID: scriptSession, CorrelationID: correlationID, RelevantID: value,
		Code: code, Version: ProtocolVersion, ErrorMessage: []byte(text),
	})
}

func (s *script) ok(correlationID, value int64) {
	s.respond(correlationID, value, archivemsg.ControlResponseCodeOK, "")
}

func (s *script) Poll(time.Time) (work int, err error) {
	if sub, done, _ := s.subscription.Poll(); done && s.inbox == nil {
		s.inbox = stream.NewInbox(sub, s.onRequest)
	}
	if s.inbox != nil {
		work += s.inbox.Poll(pollBytes)
	}
	for len(s.outbox) > 0 {
		publication, done, err := s.publication.Poll()
		if !done || err != nil {
			return work, err
		}
		if sent, err := offer(publication, s.outbox[0]); !sent {
			return work, err
		}
		s.outbox = s.outbox[1:]
		work++
	}
	return work, nil
}

func (s *script) Close() error { return nil }

func (s *script) onRequest(msg []byte, _ *stream.Reader) stream.Action {
	header, err := sbe.ReadHeader(msg)
	require.NoError(s.t, err)
	r := request{template: header.TemplateID, sessionID: int64(binary.LittleEndian.Uint64(msg[8:]))}
	if len(msg) >= 24 {
		r.correlationID = int64(binary.LittleEndian.Uint64(msg[16:]))
	}
	switch header.TemplateID {
	case archivemsg.AuthConnectRequestID:
		_, err := s.connect.Decode(append([]byte(nil), msg...))
		require.NoError(s.t, err)
		s.publication = s.streams.AddExclusivePublication(string(s.connect.ResponseChannel), s.connect.ResponseStreamID)
		s.ok(s.connect.CorrelationID, scriptSession)
	case archivemsg.ArchiveIDRequestID:
		s.ok(r.correlationID, scriptArchive)
	default:
		s.requests = append(s.requests, r)
	}
	return stream.Continue
}
