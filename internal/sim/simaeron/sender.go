package simaeron

import (
	"errors"
	"maps"
	"net/netip"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/sim/simtime"
)

// sendEndpoint is the socket of the publications that share a channel.
type sendEndpoint struct {
	driver       *Driver
	params       *params
	socket       *socket
	destinations []netip.AddrPort
	senders      []*sender
}

func (d *Driver) openSendEndpoint(p *params) (*sendEndpoint, error) {
	if e := find(d.senders, func(e *sendEndpoint) bool { return p.sharesSocket(e.params) }); e != nil {
		return e, nil
	}
	e := &sendEndpoint{driver: d, params: p}
	if !p.manual {
		if err := e.addDestination(p); err != nil {
			return nil, err
		}
	}
	local, err := d.network.resolve(p.WithDefault(channel.Control, "0.0.0.0:0").Get(channel.Control))
	if err != nil {
		return nil, err
	}
	if e.socket, err = d.bind(local, e.receive); err != nil {
		return nil, err
	}
	d.senders = append(d.senders, e)
	return e, nil
}

func (d *Driver) remote(p *params) (netip.AddrPort, error) {
	if !p.Has(channel.Endpoint) {
		return netip.AddrPort{}, errors.New("channel must have an endpoint or control-mode=manual")
	}
	addr, err := d.network.resolve(p.Get(channel.Endpoint))
	if err == nil && addr.Port() == 0 {
		err = errors.New("endpoint has port=0 for publication")
	}
	return addr, err
}

func (e *sendEndpoint) addDestination(p *params) error {
	addr, err := e.driver.remote(p)
	if err == nil {
		e.destinations = append(e.destinations, addr)
	}
	return err
}

func (e *sendEndpoint) removeDestination(p *params) error {
	addr, err := e.driver.remote(p)
	e.destinations = remove(e.destinations, addr)
	return err
}

func (e *sendEndpoint) receive(p *Packet) {
	if s := find(e.senders, func(s *sender) bool { return s.streamID == p.StreamID && s.sessionID == p.SessionID }); s != nil {
		s.receive(p)
	}
}

// senderPositionType marks the counter of how far a publication has been sent.
const senderPositionType = 2

// never is a time so long ago that every timer has run out.
const never = -time.Hour

// sender puts one publication on the network, as fast as its fastest receiver allows.
type sender struct {
	*source
	endpoint *sendEndpoint
	lane     *simtime.Lane
	soon     *simtime.Alarm
	timer    *simtime.Alarm
	counter  *counter

	position, windowEnd int64
	// heard holds the time of each live receiver's last status message.
	heard map[int64]time.Duration

	lastSetup, lastSend time.Duration
	answered, elicited  bool
	ended, receiverDone bool
}

func newSender(src *source, endpoint *sendEndpoint) *sender {
	s := &sender{
		source: src, endpoint: endpoint, lane: src.driver.lane.Child(), position: src.end, windowEnd: src.end,
		heard: map[int64]time.Duration{}, lastSetup: never, lastSend: never,
	}
	s.soon, s.timer = s.lane.NewAlarm(s.work), s.lane.NewAlarm(s.work)
	s.counter = src.driver.counters.add(senderPositionType, src.id, 0, nil, "snd-pos")
	endpoint.senders = append(endpoint.senders, s)
	s.kick()
	return s
}

func (s *sender) close() {
	s.lane.Stop()
	e, d := s.endpoint, s.driver
	d.counters.free(s.counter)
	if e.senders = remove(e.senders, s); len(e.senders) == 0 {
		delete(d.sockets, e.socket.addr.Port())
		d.senders = remove(d.senders, e)
	}
}

func (s *sender) kick()              { s.soon.Within(s.lane.Draw(s.driver.cfg.SendDelay)) }
func (s *sender) hasReceivers() bool { return len(s.heard) > 0 }

// skipTo lets spies stand in for receivers.
func (s *sender) skipTo(position int64) {
	s.position = max(s.position, position)
	s.windowEnd, s.counter.value = s.position, s.position
}

func (s *sender) work() {
	now := s.driver.now()
	maps.DeleteFunc(s.heard, func(_ int64, at time.Duration) bool { return now > at+s.driver.cfg.ConnectionTimeout })
	if (!s.answered || s.elicited) && now >= s.lastSetup+heartbeatInterval {
		s.send(Packet{Kind: Setup, Position: s.position, shape: s.shape})
		s.lastSetup, s.elicited = now, s.elicited && !s.hasReceivers()
	}
	if sent := s.sendRange(s.position, s.windowEnd); sent > s.position {
		s.position, s.lastSend = sent, now
		s.driver.wake()
	} else if s.answered && now >= s.lastSend+heartbeatInterval {
		s.send(Packet{Kind: Heartbeat, Position: s.position, eos: s.revoked || (s.ended && s.params.eos), revoked: s.revoked})
		s.lastSend = now
	}
	s.counter.value = s.position
	s.forget(s.slowest(s.position - s.resendWindow()))

	next := s.lastSend
	if !s.answered || (s.elicited && s.lastSetup < next) {
		next = s.lastSetup
	}
	s.timer.Within(next + heartbeatInterval - now)
}

// sendRange sends the frames that end by limit, and returns how far it got.
func (s *sender) sendRange(from, limit int64) int64 {
	for {
		frames := s.frames(from, limit, int(min(limit-from, int64(s.mtu))))
		// Only a padding frame's header travels, so it needs no room in the window.
		if len(frames) == 0 || (from+int64(len(frames)) > limit && !isPadding(frames)) {
			return from
		}
		s.send(Packet{Kind: Data, Position: from, Frames: frames})
		from += int64(len(frames))
	}
}

func (s *sender) send(p Packet) {
	p.StreamID, p.SessionID = s.streamID, s.sessionID
	for _, to := range s.endpoint.destinations {
		s.driver.network.send(s.driver, s.endpoint.socket.addr.Port(), to, p)
	}
}

func (s *sender) receive(p *Packet) {
	switch p.Kind {
	case Elicit:
		s.elicited = true
		s.kick()
	case Status:
		s.onStatus(p)
	case NAK:
		if p.Position >= s.position-s.resendWindow() {
			s.sendRange(p.Position, min(p.Position+p.length, s.position))
		}
	case Rejection:
		delete(s.heard, p.receiverID)
	default:
	}
}

func (s *sender) onStatus(p *Packet) {
	term := int64(s.termLength)
	if p.Position < s.position-term/2 || p.Position > s.position+term+term/2 {
		return
	}
	had := s.hasReceivers()
	if s.heard[p.receiverID] = s.driver.now(); p.eos {
		delete(s.heard, p.receiverID)
		s.receiverDone = !s.endpoint.params.manual
	}
	if had != s.hasReceivers() {
		s.driver.wake()
	}
	s.answered, s.windowEnd = true, max(s.windowEnd, p.Position+p.length)
	if s.position < s.end {
		s.kick()
	}
}
