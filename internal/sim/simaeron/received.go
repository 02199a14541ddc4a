package simaeron

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/skein/skein/internal/sim/simtime"
)

const (
	firstNAKDelay = 200 * time.Microsecond
	nakInterval   = 20 * time.Millisecond
)

// received is the driver's copy of a remote publication. Datagrams of its session merge into it
// from every socket of the endpoint, whoever sent them.
type received struct {
	termLog
	endpoint    *receiveEndpoint
	identity    string
	connections []*connection
	lane        *simtime.Lane
	status, nak *simtime.Alarm

	// early holds the datagrams beyond a gap, in order. highest is the furthest that a sender is known to have got.
	early             []*Packet
	highest, reported int64
	window            int64

	lastPacket, since time.Duration
	revoked, rejected bool
}

// connection is what one socket has seen of the session.
type connection struct {
	transport *transport
	sender    netip.AddrPort
	heard     time.Duration
	ended     bool
	endedAt   int64
}

func newReceived(e *receiveEndpoint, setup *Packet) *received {
	d := e.driver
	r := &received{
		endpoint: e, identity: setup.From.String(), lane: d.lane.Child(), lastPacket: d.now(),
		highest: setup.Position, reported: setup.Position, window: min(e.params.window, int64(setup.shape.termLength/2)),
	}
	r.termLog = termLog{
		shape: setup.shape, driver: d, id: d.newID(), streamID: setup.StreamID, sessionID: setup.SessionID,
		consumed: r.onConsumed, reject: func() { r.rejected = true }, transports: r.liveConnections,
	}
	r.startAt(setup.Position)
	r.status, r.nak = r.lane.NewAlarm(r.sendStatus), r.lane.NewAlarm(r.sendNAK)
	return r
}

func (r *received) session() session { return session{r.streamID, r.sessionID} }
func (r *received) ended() bool      { return r.eos != math.MaxInt64 }

func (r *received) connection(t *transport) *connection {
	c := find(r.connections, func(c *connection) bool { return c.transport == t })
	if c == nil {
		c = &connection{transport: t, heard: never}
		r.connections = append(r.connections, c)
	}
	return c
}

// track notes a sign of life. Replies go to the first sender that the socket heard.
func (r *received) track(t *transport, p *Packet) *connection {
	c := r.connection(t)
	c.sender, c.heard = cmp.Or(c.sender, p.From), r.driver.now()
	return c
}

func (r *received) isLive(c *connection) bool {
	return r.driver.now() < c.heard+r.driver.cfg.ImageTimeout
}

func (r *received) liveConnections() (count int) {
	for _, c := range r.connections {
		if r.isLive(c) {
			count++
		}
	}
	return count
}

func (r *received) receive(t *transport, p *Packet) {
	end, term := p.Position+int64(len(p.Frames)), int64(r.termLength)
	if p.Kind == Data && isPadding(p.Frames) {
		end = min(end, max(p.Position, r.reported+term/2))
	}
	switch {
	case p.Kind == Setup:
		r.track(t, p)
		return
	case r.rejected || end > r.reported+term/2:
		return
	case p.Kind == Heartbeat && p.Position >= r.reported-term:
		r.onHeartbeat(r.track(t, p), p)
	case p.Kind == Data && p.Position >= r.reported:
		r.track(t, p)
		r.insert(p)
	default:
		if end >= r.reported-r.window {
			r.track(t, p)
		}
		return
	}
	r.lastPacket, r.highest = r.driver.now(), max(r.highest, end)
	if r.highest > r.end {
		r.nak.Within(firstNAKDelay)
	}
}

// onHeartbeat ends the stream only once every socket has been told so.
func (r *received) onHeartbeat(c *connection, p *Packet) {
	if !p.eos || r.ended() {
		return
	}
	c.ended, c.endedAt = true, p.Position
	position := p.Position
	for _, c := range r.connections {
		if !c.ended {
			return
		}
		position = max(position, c.endedAt)
	}
	r.eos, r.revoked = position, p.revoked
	r.driver.wake()
}

func (r *received) insert(p *Packet) {
	at, known := slices.BinarySearchFunc(r.early, p.Position, func(e *Packet, position int64) int {
		return cmp.Compare(e.Position, position)
	})
	if !known {
		r.early = slices.Insert(r.early, at, p)
	}
	joined := 0
	for ; joined < len(r.early) && r.early[joined].Position <= r.end; joined++ {
		next := r.early[joined]
		if overlap := r.end - next.Position; overlap < int64(len(next.Frames)) {
			if fresh := next.Frames[overlap:]; len(r.data) == 0 {
				r.data = slices.Clip(fresh)
			} else {
				copy(r.extend(len(fresh)), fresh)
			}
			r.end += int64(len(next.Frames)) - overlap
			r.driver.wake()
		}
	}
	r.early = slices.Delete(r.early, 0, joined)
}

func (r *received) onConsumed() {
	if len(r.images) == 0 {
		return
	}
	slowest := r.slowest(r.end)
	r.forget(slowest)
	if slowest > r.reported+r.window/4 {
		r.reported = slowest
		r.status.Within(r.lane.Draw(r.driver.cfg.SendDelay))
	}
}

func (r *received) sendStatus() {
	status := Packet{Kind: Status, Position: r.reported, length: r.window, eos: r.state != active}
	if r.rejected {
		status.Kind = Rejection
	}
	r.reply(status)
	r.status.Within(statusInterval)
}

func (r *received) sendNAK() {
	if r.highest <= r.end || r.rejected || len(r.images) == 0 {
		return
	}
	gapEnd := r.highest
	if len(r.early) > 0 {
		gapEnd = r.early[0].Position
	}
	r.reply(Packet{Kind: NAK, Position: r.end, length: min(gapEnd-r.end, r.window)})
	r.nak.Within(nakInterval)
}

func (r *received) reply(p Packet) {
	for _, c := range r.connections {
		if r.isLive(c) {
			r.endpoint.send(c.transport, c.sender, r.session(), p)
		}
	}
}

func (r *received) tick() {
	now := r.driver.now()
	if r.state == active {
		if r.revoked || len(r.images) == 0 || now > r.lastPacket+r.driver.cfg.ImageTimeout || (r.ended() && r.end >= r.highest) {
			r.state, r.since = draining, now
		}
		return
	}
	if r.revoked || (r.drained() && now >= r.since+drainTime) {
		r.lane.Stop()
		r.endpoint.dropImage(r)
		r.unlinkAll()
	}
}
