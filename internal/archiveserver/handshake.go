package archiveserver

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/stream"
)

const (
	// resendInterval repeats the answer to a connect request, since the response stream may have been
	// connected only through another client's subscription.
	resendInterval = 200 * time.Millisecond
	// maxStrangers bounds one host's sessions that have not been accepted, and a local host's over the limit.
	// It also bounds the refusals that are being sent to remote hosts, which so cannot use up maxRemoteStrangers.
	maxStrangers       = 32
	maxRemoteStrangers = 4 * maxStrangers
)

// handshake is a session's life until its first request.
type handshake struct {
	request
	response   channel.URI
	streamID   int32
	clientInfo string
	// veto refuses the login whatever the gate says.
	veto error

	judging, challengeSent bool
	addingPub              stream.Adding[stream.Publication]
	addingCounter          stream.Pending[stream.Counter]
	deadline, nextSend     time.Time
}

func (s *Server) connect(m *archivemsg.AuthConnectRequest, image stream.Image) error {
	response, err := parseChannel(m.ResponseChannel)
	if err != nil {
		return err
	}
	source := image.Info().SourceIdentity
	c := &session{server: s, id: s.nextID(), image: image, host: hostset.Host(source)}
	if !s.census(c.host).hasRoom(hostset.IsLocal(c.host), s.cfg.MaxSessions) {
		return errors.New("too many clients are connecting at once")
	}
	c.handshake = &handshake{
		request: request{c, m.CorrelationID}, response: response, streamID: m.ResponseStreamID,
		clientInfo: string(m.ClientInfo[:min(len(m.ClientInfo), maxLabelLength)]), deadline: s.now.Add(s.cfg.ConnectTimeout),
	}
	if m.Version>>16 != archiveclient.ProtocolVersion>>16 {
		c.handshake.veto = refusal(archiveclient.CodeGeneric, "invalid client version %s, archive is %s",
			versionText(m.Version), versionText(archiveclient.ProtocolVersion))
	}
	s.sessions = append(s.sessions, c)
	c.handshake.judge(m.EncodedCredentials)
	return nil
}

func versionText(v int32) string { return fmt.Sprintf("%d.%d.%d", v>>16&0xff, v>>8&0xff, v&0xff) }

// census counts sessions. Strangers are those not accepted, and come from one side only, so that remote ones
// cannot lock local clients out.
type census struct {
	accepted, strangers int
	// Of the strangers, sameHost are from the host in question, and refused are being told so.
	sameHost, refused int
}

func (s *Server) census(host string) (n census) {
	local := hostset.IsLocal(host)
	for _, c := range s.sessions {
		switch {
		case c.ended():
		case c.Accept:
			n.accepted++
		case hostset.IsLocal(c.host) == local:
			n.strangers++
			if c.host == host {
				n.sameHost++
			}
			if c.refusal != nil {
				n.refused++
			}
		}
	}
	return n
}

func (n census) hasRoom(local bool, maxSessions int) bool {
	if local {
		return n.strangers < maxStrangers || n.accepted+n.strangers < maxSessions
	}
	return n.sameHost < maxStrangers && n.strangers < maxRemoteStrangers
}

func (h *handshake) judge(credentials []byte) {
	s := h.server
	login := Login{
		SessionID: h.id, Source: h.image.Info().SourceIdentity, Credentials: slices.Clone(credentials), Challenge: h.Challenge,
	}
	if !s.gate.blocks(h.host) {
		h.onAdmission(s.gate.admit(login, h.response, s.now))
		return
	}
	var result admission
	worker, now := s.jobs.borrow(), s.now
	h.judging = true
	s.jobs.chore(worker, func() error {
		result = s.gate.admit(login, h.response, now)
		return nil
	}, func(error) {
		s.jobs.idle = append(s.jobs.idle, worker)
		h.judging = false
		h.onAdmission(result)
	})
}

func (h *handshake) onAdmission(a admission) {
	s := h.server
	others := s.census(h.host)
	if a.Accept && others.accepted >= s.cfg.MaxSessions {
		h.veto = refusal(archiveclient.CodeGeneric, "max control sessions reached %d (%s)", s.cfg.MaxSessions, maxSessionsProp)
	}
	if h.veto != nil && a.refusal == nil {
		a = admission{refusal: h.veto}
	}
	h.admission, h.challengeSent, h.nextSend = a, false, s.now
	if a.refusal != nil {
		s.errors.Warn(s.now, fmt.Errorf("control session from %s refused: %w", h.host, a.refusal))
	}
	if a.unanswerable || a.refusal != nil && others.refused >= maxStrangers && !hostset.IsLocal(h.host) {
		h.close(nil)
	}
}

func (h *handshake) onChallengeResponse(m *archivemsg.ChallengeResponse) {
	if h.challengeSent && !h.judging {
		h.correlationID = m.CorrelationID
		h.judge(m.EncodedCredentials)
	}
}

func (h *handshake) poll() (work int) {
	s := h.server
	connected := h.pub != nil && h.pub.IsConnected()
	switch {
	case s.now.After(h.deadline) && (!h.Accept || !connected):
		var cause error
		if h.refusal == nil {
			cause = fmt.Errorf("not established within %v, with response channel %q", s.cfg.ConnectTimeout, h.response)
		}
		h.close(cause)
		return 1
	case h.judging:
		return 0
	case h.pub == nil:
		return h.addPublication()
	case h.Accept && h.counter == nil:
		return h.addCounter()
	case !connected || len(h.backlog) > 0 || h.challengeSent || s.now.Before(h.nextSend):
		return 0
	}
	h.nextSend = s.now.Add(resendInterval)
	switch {
	case h.refusal != nil:
		h.refuse(h.refusal)
	case h.Accept:
		h.ok(h.id)
	default:
		h.challengeSent = true
		h.send(&archivemsg.Challenge{
			ControlSessionID: h.id, CorrelationID: h.correlationID, Version: archiveclient.ProtocolVersion, EncodedChallenge: h.Challenge,
		})
	}
	return 1
}

func (h *handshake) addPublication() (work int) {
	s := h.server
	if h.addingPub.Start == nil {
		uri := h.responseChannel().String()
		h.addingPub = stream.Adding[stream.Publication]{Patience: s.cfg.ConnectTimeout, Start: func() stream.Pending[stream.Publication] {
			return s.env.Streams.AddExclusivePublication(uri, h.streamID)
		}}
	}
	pub, done, err := h.addingPub.Poll(s.now)
	switch {
	case err != nil:
		h.close(fmt.Errorf("response channel %q: %w", h.response, err))
	case !done:
		return 0
	}
	h.pub = pub
	return 1
}

func (h *handshake) responseChannel() channel.URI {
	cfg := &h.server.cfg
	uri := strip(h.response).WithInt(channel.TermLength, int64(cfg.ControlTermLength)).With(channel.Sparse, "true").
		WithInt(channel.MTU, int64(cfg.ControlMTU))
	uri = copyParams(uri, h.response, channel.MTU)
	if h.mayChange || hostset.IsLocal(h.host) {
		uri = copyParams(uri, h.response, channel.TermLength, channel.Sparse)
	} else {
		uri = restrict(uri)
	}
	return routeBack(uri, h.image)
}

// restrict drops what could tie a publication to another client's, and so send somewhere unchecked.
func restrict(uri channel.URI) channel.URI {
	if strings.HasPrefix(uri.Get(channel.SessionID), "tag:") {
		uri = uri.Without(channel.SessionID)
	}
	return uri.Without(channel.Tags, channel.SocketSendBuffer, channel.SocketReceiveBuffer)
}

// routeBack points a response channel at the publisher of the image that carried the request.
func routeBack(uri channel.URI, image stream.Image) channel.URI {
	if !archiveclient.IsResponseChannel(uri) {
		return uri
	}
	return uri.WithInt(channel.ResponseCorrelationID, image.Info().CorrelationID)
}

func (h *handshake) addCounter() (work int) {
	s := h.server
	if h.addingCounter == nil {
		info := h.image.Info()
		label := fmt.Sprintf("%s sourceIdentity=%s sessionId=%d", h.clientInfo, info.SourceIdentity, info.SessionID)
		h.addingCounter = s.env.Streams.AddCounter(sessionCounterType, binary.LittleEndian.AppendUint64(s.counterKey(), uint64(h.id)),
			s.counterLabel("control-session: "+strings.TrimSpace(label)))
	}
	counter, done, err := h.addingCounter.Poll()
	switch {
	case err != nil:
		h.onAdmission(admission{refusal: fmt.Errorf("add the session's counter: %w", err)})
	case !done:
		return 0
	default:
		counter.SetReferenceID(h.pub.Info().RegistrationID)
		counter.Set(h.id)
		h.counter = counter
	}
	return 1
}

func (h *handshake) cancel() {
	h.addingPub.Cancel()
	if h.addingCounter != nil {
		h.addingCounter.Cancel()
	}
}

// activate reports whether the session may make requests. The first one ends the handshake.
func (c *session) activate() bool {
	if c.handshake != nil && c.Accept && c.counter != nil {
		c.handshake = nil
	}
	return c.handshake == nil
}
