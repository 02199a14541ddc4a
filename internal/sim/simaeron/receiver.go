package simaeron

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/stream"
)

// socketCounterType marks the counter that a bound receiving socket has for as long as it is open.
const socketCounterType = 14

// receiveEndpoint is the sockets of the subscriptions that share a channel.
// It stays open until its last image has gone, which is well after its last subscription.
type receiveEndpoint struct {
	driver        *Driver
	id            int64
	params        *params
	transports    []*transport
	subscriptions []*subscription
	images        []*received
	closing       bool

	// routes leads datagrams to images. For a session without one, quiet says until when to ignore it.
	routes map[session]*received
	quiet  map[session]silence
}

type session struct{ streamID, sessionID int32 }

type silence struct {
	until time.Duration
	// takeSetup says that only data is ignored, because a set-up has been asked for.
	takeSetup bool
}

type transport struct {
	*socket
	name    string
	counter *counter
}

func endpointOf(p *params) string { return p.Get(channel.Endpoint) }

func (d *Driver) openReceiveEndpoint(sub *subscription) (*receiveEndpoint, error) {
	p := sub.params
	if e := find(d.receivers, func(e *receiveEndpoint) bool { return p.sharesSocket(e.params) }); e != nil {
		return e, e.admit(sub)
	}
	e := &receiveEndpoint{driver: d, id: int64(d.lane.Rand.Uint64()), params: p, routes: map[session]*received{}, quiet: map[session]silence{}}
	if !p.manual {
		if err := e.addTransport(p, sub); err != nil {
			return nil, err
		}
	}
	d.receivers = append(d.receivers, e)
	return e, nil
}

func (e *receiveEndpoint) admit(sub *subscription) error {
	p := sub.params
	if e.closing {
		return fmt.Errorf("receive endpoint is closing: %w", stream.ErrTemporarilyUnavailable)
	}
	if (p.Has(channel.ControlMode) && p.manual != e.params.manual) || (endpointOf(p) != "" && endpointOf(p) != endpointOf(e.params)) {
		return fmt.Errorf("matching tag has mismatched endpoint or control-mode: %v <> %v", p.URI, e.params.URI)
	}
	for _, other := range e.subscriptions {
		o := other.params
		if other.streamID == sub.streamID && o.hasSession == p.hasSession && o.sessionID == p.sessionID && o.rejoin != p.rejoin {
			return fmt.Errorf("option conflicts with existing subscription: rejoin=%t existingChannel=%v", p.rejoin, o.URI)
		}
	}
	return nil
}

func (e *receiveEndpoint) add(sub *subscription) {
	e.subscriptions = append(e.subscriptions, sub)
	for _, r := range e.images {
		if sub.wants(r.session()) && len(r.images) > 0 && (r.state == active || !r.drained()) {
			r.link(sub, r.slowest(r.end), r.identity)
		}
	}
}

func (s *subscription) wants(key session) bool {
	return s.streamID == key.streamID && s.params.wants(key.sessionID)
}

func (e *receiveEndpoint) wants(key session) bool {
	return slices.ContainsFunc(e.subscriptions, func(s *subscription) bool { return s.wants(key) })
}

func (e *receiveEndpoint) remove(sub *subscription) {
	e.subscriptions = remove(e.subscriptions, sub)
	maps.DeleteFunc(e.routes, func(key session, _ *received) bool { return !e.wants(key) })
	maps.DeleteFunc(e.quiet, func(key session, _ silence) bool { return !e.wants(key) })
	e.closeIfUnused()
}

func (e *receiveEndpoint) closeIfUnused() {
	if len(e.subscriptions)+len(e.images) > 0 || e.closing {
		return
	}
	e.closing = true
	d := e.driver
	d.lane.After(d.lane.Draw(d.cfg.CommandDelay), func() {
		for _, t := range e.transports {
			e.removeTransport(t)
		}
		d.receivers = remove(d.receivers, e)
	})
}

func (e *receiveEndpoint) addTransport(p *params, sub *subscription) error {
	d := e.driver
	if p.Has(channel.Control) {
		return notSimulated("subscriptions with a control address")
	}
	addr, err := d.network.resolve(endpointOf(p))
	if err != nil {
		return fmt.Errorf("endpoint of %v: %w", p.URI, err)
	}
	t := &transport{name: endpointOf(p)}
	if t.socket, err = d.bind(addr, func(p *Packet) { e.receive(t, p) }); err != nil {
		return err
	}
	bound := t.addr.String()
	key := append(binary.LittleEndian.AppendUint32(make([]byte, 4), uint32(len(bound))), bound...)
	t.counter = d.counters.add(socketCounterType, sub.id, sub.client.id, key, "rcv-local-sockaddr: "+bound)
	t.counter.value = 1
	e.transports = append(e.transports, t)
	for _, r := range e.images {
		r.connection(t)
	}
	return nil
}

func (e *receiveEndpoint) removeTransport(t *transport) {
	delete(e.driver.sockets, t.addr.Port())
	e.driver.counters.free(t.counter)
	e.transports = remove(e.transports, t)
	for _, r := range e.images {
		r.connections = slices.DeleteFunc(r.connections, func(c *connection) bool { return c.transport == t })
	}
	e.driver.wake()
}

func (e *receiveEndpoint) receive(t *transport, p *Packet) {
	if p.Kind != Setup && p.Kind != Data && p.Kind != Heartbeat {
		return
	}
	key, d := session{p.StreamID, p.SessionID}, e.driver
	if r := e.routes[key]; r != nil {
		r.receive(t, p)
		return
	}
	quiet := e.quiet[key]
	switch ignored := d.now() < quiet.until; {
	case !e.wants(key) || p.eos:
	case p.Kind == Setup && (!ignored || quiet.takeSetup):
		e.quiet[key] = silence{until: math.MaxInt64}
		d.lane.After(d.lane.Draw(d.cfg.CommandDelay), func() { e.createImage(t, p) })
	case !ignored:
		e.quiet[key] = silence{until: d.now() + elicitInterval, takeSetup: true}
		e.send(t, p.From, key, Packet{Kind: Elicit})
	}
}

func (e *receiveEndpoint) createImage(t *transport, setup *Packet) {
	key := session{setup.StreamID, setup.SessionID}
	delete(e.quiet, key)
	if !e.wants(key) || e.routes[key] != nil || !slices.Contains(e.transports, t) {
		return
	}
	r := newReceived(e, setup)
	e.images, e.routes[key] = append(e.images, r), r
	for _, sub := range e.subscriptions {
		if sub.wants(key) {
			r.link(sub, setup.Position, r.identity)
		}
	}
	r.receive(t, setup)
	r.sendStatus()
}

// dropImage keeps a session that broke off from coming back, if its subscribers asked for that.
func (e *receiveEndpoint) dropImage(r *received) {
	if key := r.session(); e.routes[key] == r {
		delete(e.routes, key)
		if n := len(r.images); n > 0 && !r.images[n-1].sub.params.rejoin && !r.ended() {
			e.quiet[key] = silence{until: math.MaxInt64}
		}
	}
	e.images = remove(e.images, r)
	e.closeIfUnused()
}

func (e *receiveEndpoint) send(t *transport, to netip.AddrPort, key session, p Packet) {
	p.StreamID, p.SessionID, p.receiverID = key.streamID, key.sessionID, e.id
	e.driver.network.send(e.driver, t.addr.Port(), to, p)
}
