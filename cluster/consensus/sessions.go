package consensus

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/handover"
	"github.com/skein/skein/internal/stream"
)

// client is a leader's side of a session.
type client struct {
	*link
	// session is nil until the opening is committed. Only then is the client told of it.
	session *session
	// closeReason is set once the session takes no more messages, and closeLogged once that is appended.
	closeReason clustermsg.CloseReason
	closeLogged bool
	closingFrom time.Time
	taken       handover.Taken
	// receipt answers a closing client once the log is committed up to receiptAt.
	receipt   *clustermsg.AdminResponse
	receiptAt int64
}

// sessions connects a leader to its clients for one term.
type sessions struct {
	l *leader
	m *Module
	// clients is in order of arrival.
	clients []*client
	byID    map[int64]*client
	// last saves the look-up for a run of messages from one client.
	last   *client
	nextID int64

	// nextSweep is zero when a client has something that should not wait for the next sweep.
	nextSweep time.Time
	// hadRoom is when the pace of the log last let ingress be read.
	hadRoom time.Time
	swept   time.Time
}

// openSessions tells each client of the new leader. After a start it closes them all, as Java does.
func openSessions(l *leader) *sessions {
	m := l.m
	s := &sessions{l: l, m: m, byID: map[int64]*client{}, nextID: m.state.nextSessionID, hadRoom: m.now}
	m.state.watcher = s
	for _, open := range m.state.sessions {
		c := s.add(&link{
			m: m, id: open.id, correlationID: open.correlationID, info: fmt.Sprintf("%+.100q", open.responseChannel),
			Egress: clusterenv.Egress{Channel: open.responseChannel, StreamID: open.responseStream},
		})
		c.session = open
		m.errors.Record(m.now, c.Connect(m.env.Streams))
		if l.startup {
			s.beginClosing(c, clustermsg.CloseReasonTimeout)
			continue
		}
		c.show()
		c.send(&clustermsg.NewLeaderEvent{
			LeadershipTermID: l.term, ClusterSessionID: c.id, LeaderMemberID: int32(m.cfg.ID),
			IngressEndpoints: []byte(m.cfg.Members.IngressEndpoints()),
		})
	}
	return s
}

func (s *sessions) add(k *link) *client {
	k.heard = s.m.now
	c := &client{link: k, closeReason: clustermsg.CloseReasonNull}
	s.clients, s.byID[k.id] = append(s.clients, c), c
	return c
}

func (s *sessions) allocateID() int64 {
	s.nextID++
	return s.nextID - 1
}

// open appends a session's opening, and reports false while the log takes nothing.
func (s *sessions) open(k *link, principal []byte) (bool, error) {
	log := s.l.log
	event := clustermsg.SessionOpenEvent{
		LeadershipTermID: s.l.term, CorrelationID: k.correlationID, ClusterSessionID: k.id, Timestamp: log.now,
		ResponseStreamID: k.StreamID, ResponseChannel: []byte(k.Channel), EncodedPrincipal: principal,
	}
	if length := event.EncodedLength(); length > log.maxPayload {
		return false, fmt.Errorf("the response channel and principal take %d bytes, but the log takes %d", length, log.maxPayload)
	}
	if !s.l.accepting() || !log.appendEntry(&event) {
		return false, nil
	}
	s.add(k)
	return true, nil
}

func (s *sessions) opened(open *session) {
	if c := s.byID[open.id]; c != nil {
		c.session, c.heard = open, s.m.now
		c.sendEvent(clustermsg.EventCodeOK, "")
		c.show()
	}
}

var closeReasonNames = []string{"CLIENT_ACTION", "SERVICE_ACTION", "TIMEOUT"}

func (s *sessions) closed(gone *session, reason clustermsg.CloseReason) {
	c := s.byID[gone.id]
	if c == nil {
		return
	}
	delete(s.byID, c.id)
	s.clients = slices.DeleteFunc(s.clients, func(other *client) bool { return other == c })
	s.last = nil
	if reason == clustermsg.CloseReasonTimeout {
		increment(s.m.counters.timeouts)
	}
	// A client that has not been heard in this term may be about to connect, and would otherwise wait long for a leader.
	if reason == clustermsg.CloseReasonClientAction || !c.IsConnected() && c.image != nil {
		c.disconnect()
		return
	}
	c.sendEvent(clustermsg.EventCodeClosed, name(int(reason), closeReasonNames...))
	s.m.door.lobby.seeOut(c.link)
}

// hearFrom returns the open session that image may speak for, or nil.
func (s *sessions) hearFrom(id int64, image stream.Image) *client {
	c := s.last
	if c == nil || c.id != id {
		if c = s.byID[id]; c == nil {
			return nil
		}
		s.last = c
	}
	if c.session == nil || c.closeReason != clustermsg.CloseReasonNull || c.image != image && !c.isFrom(image) {
		return nil
	}
	c.heard = s.m.now
	return c
}

func (s *sessions) onMessage(id int64, payload []byte, from *stream.Reader) stream.Action {
	// A client that is not reading its replies gets no new ones, and times out if it never does.
	if s.m.env.Gauge.Congested(id) {
		if c := s.byID[id]; c != nil && c.closeReason == clustermsg.CloseReasonNull {
			return stream.Abort
		}
	}
	c, log := s.hearFrom(id, from.Image()), s.l.log
	switch {
	case c == nil:
	case len(payload) > log.maxPayload:
		// Skipping it would leave a silent gap.
		detail := fmt.Sprintf("message of %d bytes is over the log's limit of %d: "+
			"the limit is an eighth of aeron.cluster.log.channel's term length", len(payload), log.maxPayload)
		s.m.errors.Warn(s.m.now, fmt.Errorf("closed session %d: %s", id, detail))
		c.sendEvent(clustermsg.EventCodeError, detail)
		s.beginClosing(c, clustermsg.CloseReasonServiceAction)
	case !log.appendMessage(id, payload):
		return stream.Abort
	default:
		c.taken.Add(from.Position())
	}
	return stream.Continue
}

func (s *sessions) onAdminRequest(c *client, request *clustermsg.AdminRequest) {
	code, text := clustermsg.AdminResponseCodeOK, ""
	switch authorise := s.m.cfg.AuthoriseSnapshot; {
	case request.RequestType != clustermsg.AdminRequestTypeSnapshot:
		code, text = clustermsg.AdminResponseCodeError, fmt.Sprintf("Unknown request type: %d", request.RequestType)
	case authorise == nil || !authorise(c.session.principal):
		code = clustermsg.AdminResponseCodeUnauthorisedAccess
		text = "Execution of the SNAPSHOT request was not authorised: the members' AuthoriseSnapshot setting allows it"
	case !s.m.requestSnapshot():
		code, text = clustermsg.AdminResponseCodeError, "Another cluster action is under way"
	}
	response := &clustermsg.AdminResponse{
		ClusterSessionID: c.id, CorrelationID: request.CorrelationID, RequestType: request.RequestType, ResponseCode: code, Message: []byte(text),
	}
	if request.RequestType != clustermsg.AdminRequestTypeNull {
		c.send(response)
	} else if c.receipt == nil {
		c.receipt, c.receiptAt = response, s.l.log.position()
	}
}

func (s *sessions) beginClosing(c *client, reason clustermsg.CloseReason) {
	c.closeReason, c.closingFrom, s.nextSweep = reason, s.m.now, time.Time{}
}

// poll looks at every client, so it does that only now and then.
func (s *sessions) poll() (work int) {
	m := s.m
	if m.now.Before(s.nextSweep) {
		return 0
	}
	s.nextSweep = m.now.Add(time.Millisecond)
	var held time.Duration
	if m.now.Sub(s.hadRoom) > paceStall {
		held = m.now.Sub(s.swept)
	}
	s.swept = m.now
	for _, c := range s.clients {
		if c.receipt != nil && s.l.commit >= c.receiptAt {
			c.send(c.receipt)
			c.receipt, work = nil, work+1
		}
		work += c.poll()
		// While a client's ingress is not being read, its silence means nothing.
		if c.heard = c.heard.Add(held); c.heard.After(m.now) || !s.l.accepting() || m.env.Gauge.Reading(c.id) {
			c.heard = m.now
		}
		if s.l.accepting() && c.session != nil && !c.closeLogged {
			work += s.closeIfDue(c)
		}
	}
	return work
}

func (s *sessions) closeIfDue(c *client) int {
	m := s.m
	switch {
	case c.closeReason != clustermsg.CloseReasonNull:
	case c.session.closeReason != clustermsg.CloseReasonNull:
		s.beginClosing(c, c.session.closeReason)
	case m.now.Sub(c.heard) > m.cfg.SessionTimeout, c.image != nil && c.image.IsClosed():
		s.beginClosing(c, clustermsg.CloseReasonTimeout)
	default:
		return 0
	}
	// What the service said before it closed the session should reach the client first.
	lastWords := c.closeReason == clustermsg.CloseReasonServiceAction && m.env.Gauge.Congested(c.id)
	if lastWords && m.now.Sub(c.closingFrom) < m.cfg.SessionTimeout {
		return 0
	}
	c.closeLogged = s.l.log.appendEntry(&clustermsg.SessionCloseEvent{
		LeadershipTermID: s.l.term, ClusterSessionID: c.id, Timestamp: s.l.log.now, CloseReason: c.closeReason,
	})
	if c.closeLogged {
		return 1
	}
	return 0
}

// bidFarewell tells each client how much of its ingress is in the log. That also promises that it has been sent every reply.
func (s *sessions) bidFarewell(roll *rollCall) {
	for _, c := range s.clients {
		open := c.session != nil && c.closeReason == clustermsg.CloseReasonNull && c.session.closeReason == clustermsg.CloseReasonNull
		if open && roll.hasAnswered(c.id) {
			c.send(&handover.Notice{TermID: s.l.term, SessionID: c.id, Taken: c.taken})
		}
	}
}

func (s *sessions) flushed() bool {
	return !slices.ContainsFunc(s.clients, func(c *client) bool { return c.Backlog() > 0 })
}

// close disconnects every client. Their sessions stay open for the next leader.
func (s *sessions) close() {
	s.m.state.watcher = nil
	for _, c := range s.clients {
		if c.session == nil {
			c.sendEvent(clustermsg.EventCodeClosed, "election")
		}
		c.disconnect()
	}
}
