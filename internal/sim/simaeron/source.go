package simaeron

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
)

const ipcIdentity = "aeron:ipc"

// source is the driver's side of a publication. Its images are IPC subscribers, or spies.
type source struct {
	termLog
	params    *params
	exclusive bool
	// sender is nil for IPC.
	sender *sender

	writers, claims int
	// taken is the furthest that any local subscriber has read.
	taken          int64
	revoked        bool
	since, refused time.Duration
}

// openSource finds the shared publication that p names, or makes a new one.
func (d *Driver) openSource(id int64, p *params, streamID int32, exclusive bool) (*source, error) {
	if p.IsSpy() {
		return nil, errors.New("a publication cannot be a spy")
	}
	var endpoint *sendEndpoint
	if !p.IsIPC() {
		var err error
		if endpoint, err = d.openSendEndpoint(p); err != nil {
			return nil, err
		}
	}
	for _, s := range d.sources {
		if s.streamID != streamID || s.endpoint() != endpoint {
			continue
		}
		if !exclusive && !s.exclusive && s.state == active {
			return s, s.admit(p)
		}
		if p.hasSession && p.sessionID == s.sessionID && (endpoint != nil || s.state != lingering) {
			return nil, fmt.Errorf("existing publication has clashing sessionId=%d for streamId=%d", s.sessionID, streamID)
		}
	}
	s := &source{params: p, exclusive: exclusive, writers: 1, taken: p.start}
	s.termLog = termLog{shape: p.shape, driver: d, id: id, streamID: streamID, sessionID: p.sessionID, consumed: s.onConsumed, reject: s.onReject}
	s.startAt(p.start)
	if !p.hasSession {
		s.sessionID = d.freeSessionID(streamID)
	}
	if !p.Has(channel.InitialTermID) {
		s.initialTermID = int32(d.lane.Rand.Uint32())
	}
	if endpoint != nil {
		s.sender = newSender(s, endpoint)
	}
	d.sources = append(d.sources, s)
	d.log.Debug("publication added", "stream", streamID, "session", s.sessionID, "position", p.start, "channel", p.URI)
	s.offerToAll()
	return s, nil
}

func (s *source) admit(p *params) error {
	if (p.Has(channel.TermLength) && p.termLength != s.termLength) || (p.Has(channel.MTU) && p.mtu != s.mtu) || !p.wants(s.sessionID) {
		return fmt.Errorf("existing publication has a different term-length, mtu or session-id: %v", s.params.URI)
	}
	s.writers++
	return nil
}

func (s *source) endpoint() *sendEndpoint {
	if s.sender == nil {
		return nil
	}
	return s.sender.endpoint
}

func (s *source) offerToAll() {
	for _, sub := range s.driver.subscriptions {
		s.offerTo(sub)
	}
}

// offerTo links an IPC subscription or a spy that matches.
func (s *source) offerTo(sub *subscription) {
	p := sub.params
	if sub.streamID != s.streamID || s.state == lingering || s.refused != 0 {
		return
	}
	if s.sender == nil {
		if p.IsIPC() && p.wants(s.sessionID) && (s.state == active || !s.drained()) {
			s.link(sub, s.slowest(s.taken), ipcIdentity)
		}
		return
	}
	spied := s.sender.endpoint.params
	matches := p.IsSpy() && (p.sameTag(spied) || (p.sameAddress(spied) && p.wants(s.sessionID)))
	if matches && (s.state == active || (len(s.images) > 0 && s.end > s.sender.position)) {
		s.link(sub, s.sender.position, ipcIdentity)
	}
}

func (s *source) connected() bool {
	if s.sender == nil {
		return len(s.images) > 0
	}
	return s.sender.hasReceivers() || (s.params.spiesConnect && len(s.images) > 0)
}

// floor is the lowest position that a subscriber or the sender has yet to pass.
func (s *source) floor() int64 {
	if s.sender == nil {
		return s.slowest(s.taken)
	}
	return s.slowest(s.sender.position)
}

func (s *source) limit() int64 {
	if !s.connected() {
		return s.floor()
	}
	return s.floor() + int64(s.termLength/2)
}

// resendWindow is how far back a receiver can ask for lost data.
func (s *source) resendWindow() int64 {
	return int64(s.termLength/2) + int64(frame.MaxMessageLength(s.termLength))
}

func (s *source) onConsumed() {
	s.taken = s.fastest(s.taken)
	if s.sender == nil {
		s.forget(s.floor())
	} else if s.params.spiesConnect && !s.sender.hasReceivers() && s.state == active {
		s.sender.skipTo(s.taken)
	}
	s.driver.wake()
}

func (s *source) onReject() {
	if s.sender == nil {
		s.refused = s.driver.now() + s.driver.cfg.ImageTimeout
		s.unlinkAll()
	}
}

// publish shows readers what has been written, unless a claim is still open.
func (s *source) publish() {
	if s.claims > 0 {
		return
	}
	s.end = s.tail()
	s.driver.wake()
	if s.sender != nil {
		s.sender.kick()
	}
}

func (s *source) tail() int64 { return s.base + int64(len(s.data)) }

func (s *source) release(revoke bool) {
	if s.writers--; s.writers > 0 {
		return
	}
	s.driver.log.Debug("publication closed", "stream", s.streamID, "session", s.sessionID, "position", s.end, "revoked", revoke)
	s.eos, s.state, s.revoked = s.end, draining, revoke
	if s.sender != nil {
		s.sender.ended = s.sender.position >= s.end
	}
	s.driver.wake()
}

func (s *source) tick() {
	now := s.driver.now()
	switch s.state {
	case active:
		if s.refused != 0 && now > s.refused {
			s.refused = 0
			s.offerToAll()
		}
	case draining:
		if s.sender != nil {
			s.sender.ended = s.revoked || s.sender.position >= s.end
		}
		if s.revoked || (s.drained() && (s.sender == nil || s.sender.ended || !s.sender.hasReceivers())) {
			s.state, s.since = lingering, now
			s.unlinkAll()
		}
	case lingering:
		if s.sender == nil || s.sender.receiverDone || now > s.since+s.params.linger {
			s.driver.sources = remove(s.driver.sources, s)
			if s.sender != nil {
				s.sender.close()
			}
		}
	}
}
