package simaeron

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

var (
	errNotExclusive = errors.New("publication is not exclusive")
	errNotManual    = errors.New("channel does not allow manual control of destinations")
)

// publication is one client's stream.Publication.
type publication struct {
	client *Client
	source *source
	info   stream.PublicationInfo
	// claimed is the position of the frame that awaits Commit or Abort, or -1.
	claimed          int64
	closed, released bool
}

func isPadding(frames []byte) bool { return frame.Frame(frames).IsPadding() }

func (p *publication) Info() *stream.PublicationInfo { return &p.info }
func (p *publication) Position() int64               { return p.source.tail() }
func (p *publication) Limit() int64                  { return p.source.limit() }
func (p *publication) IsConnected() bool             { return !p.closed && p.source.connected() }

func (p *publication) Offer(head, body []byte) (int64, error) {
	s, length := p.source, len(head)+len(body)
	if err := p.reserve(length, p.info.MaxMessageLength, frame.MessageSpan(length, s.mtu)); err != nil {
		return 0, err
	}
	for flags := frame.FlagBegin; flags&frame.FlagEnd == 0; flags &^= frame.FlagBegin {
		part := min(length, s.mtu-frame.HeaderLength)
		if length -= part; length == 0 {
			flags |= frame.FlagEnd
		}
		payload := s.appendFrame(frame.TypeData, flags, part)
		fromHead := copy(payload, head)
		head, body = head[fromHead:], body[copy(payload[fromHead:], body):]
	}
	s.publish()
	return s.tail(), nil
}

func (p *publication) Claim(length int) ([]byte, int64, error) {
	s := p.source
	if err := p.reserve(length, s.mtu-frame.HeaderLength, frame.MessageSpan(length, s.mtu)); err != nil {
		return nil, 0, err
	}
	p.claimed = s.tail()
	s.claims++
	payload := s.appendFrame(frame.TypeData, frame.Unfragmented, length)
	return payload, s.tail(), nil
}

func (p *publication) Commit() {
	if p.claimed >= 0 {
		p.claimed = -1
		p.source.claims--
		p.source.publish()
	}
}

func (p *publication) Abort() {
	if s := p.source; p.claimed >= 0 {
		f := frame.Frame(s.data[p.claimed-s.base:])
		s.header(p.claimed, frame.TypePadding, f.Flags(), f.Length()).Put(f)
		p.Commit()
	}
}

func (p *publication) OfferBlock(block []byte) (int64, error) {
	s := p.source
	if !s.exclusive {
		return 0, errNotExclusive
	}
	if err := p.writable(); err != nil {
		return 0, err
	}
	if err := s.checkBlock(block); err != nil {
		return 0, err
	}
	copy(s.extend(len(block)), block)
	s.publish()
	return s.tail(), nil
}

func (p *publication) AppendPadding(length int) (int64, error) {
	s := p.source
	if !s.exclusive {
		return 0, errNotExclusive
	}
	if err := p.reserve(length, p.info.MaxMessageLength, frame.Align(frame.HeaderLength+length)); err != nil {
		return 0, err
	}
	s.appendFrame(frame.TypePadding, frame.Unfragmented, length)
	s.publish()
	return s.tail(), nil
}

func (p *publication) writable() error {
	s := p.source
	switch {
	case p.closed:
		return stream.ErrClosed
	case p.claimed >= 0:
		panic("simaeron: a write came between Claim and Commit")
	case !s.connected():
		return stream.ErrNotConnected
	case s.tail() >= s.limit() || s.pressesBack():
		return stream.ErrBackPressured
	}
	return nil
}

// reserve makes sure that span bytes fit the current term. If not, it pads the term and asks for a retry.
func (p *publication) reserve(length, maxLength, span int) error {
	if length < 0 || length > maxLength {
		return fmt.Errorf("length %d is not from 0 to %d", length, maxLength)
	}
	if err := p.writable(); err != nil {
		return err
	}
	s := p.source
	room := s.room()
	if span <= room {
		return nil
	}
	s.appendFrame(frame.TypePadding, frame.Unfragmented, room-frame.HeaderLength)
	s.publish()
	return stream.ErrAdminAction
}

func (p *publication) AddDestination(channel string) stream.Pending[struct{}] {
	return p.changeDestination(channel, (*sendEndpoint).addDestination)
}

func (p *publication) RemoveDestination(channel string) stream.Pending[struct{}] {
	return p.changeDestination(channel, (*sendEndpoint).removeDestination)
}

func (p *publication) changeDestination(channel string, change func(*sendEndpoint, *params) error) stream.Pending[struct{}] {
	return p.client.destinationCommand(channel, func(destination *params) error {
		if p.released {
			return stream.ErrClosed
		}
		if e := p.source.endpoint(); e != nil && e.params.manual {
			return change(e, destination)
		}
		return errNotManual
	})
}

func (p *publication) Revoke() { p.close(p.source.exclusive) }
func (p *publication) Close()  { p.close(false) }

func (p *publication) close(revoke bool) {
	if !p.closed {
		p.Abort()
		p.disable()
		p.client.command(func() { p.free(revoke) })
	}
}

func (p *publication) disable() { p.closed = true }
func (p *publication) release() { p.free(false) }

func (p *publication) free(revoke bool) {
	if p.client.disown(p) {
		p.released = true
		p.source.release(revoke)
	}
}

// room is what is left of the current term.
func (s *source) room() int { return int(s.termLength) - int(s.tail()&int64(s.termLength-1)) }

func (s *source) header(position int64, kind uint16, flags uint8, length int) *frame.Header {
	termID, offset := frame.Locate(position, s.initialTermID, s.termLength)
	return &frame.Header{
		Length: length, Flags: flags, Type: kind,
		TermOffset: offset, SessionID: s.sessionID, StreamID: s.streamID, TermID: termID,
	}
}

func (s *source) appendFrame(kind uint16, flags uint8, payloadLength int) (payload []byte) {
	header := s.header(s.tail(), kind, flags, frame.HeaderLength+payloadLength)
	f := frame.Frame(s.extend(frame.Align(header.Length)))
	header.Put(f)
	return f.Payload()
}

// checkBlock is stricter than the real client, which checks only the first frame and passes on any damage.
func (s *source) checkBlock(block []byte) error {
	if len(block) == 0 || len(block) > s.room() {
		return fmt.Errorf("block of %d bytes does not fit the %d left in the term", len(block), s.room())
	}
	for at := 0; at < len(block); {
		f, want := frame.Frame(block[at:]), s.header(s.tail()+int64(at), 0, 0, 0)
		if len(f) < frame.HeaderLength || f.Length() < frame.HeaderLength || f.Span() > len(f) || (at == 0 && f.IsPadding()) ||
			f.TermOffset() != want.TermOffset || f.TermID() != want.TermID || f.SessionID() != s.sessionID || f.StreamID() != s.streamID {
			return fmt.Errorf("improperly formatted block: bad frame at byte %d", at)
		}
		at += f.Span()
	}
	return nil
}
