package aeron

/*
#cgo noescape skein_offer
#cgo nocallback skein_offer
#include "glue.h"
*/
import "C"

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/skein/skein/internal/stream"
)

// PublicationInfo holds the facts that are fixed for a publication's life: Channel, RegistrationID,
// SessionID, StreamID, InitialTermID, TermLength, MTU and MaxMessageLength.
type PublicationInfo = stream.PublicationInfo

// Publication writes to a stream, and is safe for concurrent use. No write waits: each returns the position
// after it, or an error such as ErrBackPressured.
type Publication struct {
	destinations
	// state counts the calls that are inside C and the open claims, and has a bit for closed.
	state atomic.Int64
	log   logBuffer
	limit *atomic.Int64
	info  PublicationInfo
	kind  C.aeron_client_managed_resource_type_t

	atMaxPosition error
	closing       sync.Once
	finalPosition int64
}

const (
	oneCall           = 1
	oneClaim          = 1 << 32
	publicationClosed = math.MinInt64
)

// AddPublication adds a publication that shares its log and session with all others of that channel and stream.
func (c *Client) AddPublication(ctx context.Context, channel string, streamID int32) (*Publication, error) {
	return persist(ctx, func() *Pending[*Publication] { return c.AddPublicationAsync(channel, streamID) })
}

// AddPublicationAsync is AddPublication without the wait.
func (c *Client) AddPublicationAsync(channel string, streamID int32) *Pending[*Publication] {
	r := publicationRequest[*Publication](false, channel, streamID)
	r.adopt = func(k *conductor, answer unsafe.Pointer) *Publication {
		native := *(**C.aeron_publication_t)(answer)
		var constants C.aeron_publication_constants_t
		C.aeron_publication_constants(native, &constants)
		p := &Publication{kind: kindPublication}
		p.attach(k, unsafe.Pointer(native), &constants, native.position_limit)
		return p
	}
	return ask(c, r)
}

func publicationRequest[T interface{ Close() }](exclusive bool, channel string, streamID int32) request[T] {
	return request[T]{
		what:    describe("add publication", channel),
		invalid: checkChannel(channel),
		send: func(k *conductor) (C.skein_result, error) {
			return C.skein_add_publication(k.native, C.bool(exclusive), cString(channel), C.int32_t(streamID)), nil
		},
		discard: T.Close,
	}
}

func (p *Publication) attach(k *conductor, native unsafe.Pointer, constants *C.aeron_publication_constants_t, limit *C.int64_t) {
	id := int64(constants.registration_id)
	p.destinations = destinations{client: k.client, native: native, registrationID: id, errClosed: ErrClosed}
	p.log = k.logBuffer(int64(constants.original_registration_id))
	p.limit = word(limit)
	p.atMaxPosition = &MaxPositionError{TermLength: p.log.termLength}
	p.info = PublicationInfo{
		Channel:          C.GoString(constants.channel),
		RegistrationID:   id,
		SessionID:        int32(constants.session_id),
		StreamID:         int32(constants.stream_id),
		InitialTermID:    p.log.initialTermID,
		TermLength:       p.log.termLength,
		MTU:              p.log.mtu,
		MaxMessageLength: int(constants.max_message_length),
	}
	k.resources[id] = p
}

// Info is read-only.
func (p *Publication) Info() *PublicationInfo { return &p.info }

// Offer sends a message, in several frames if it is longer than the MTU allows.
func (p *Publication) Offer(message []byte) (int64, error) { return p.OfferPair(nil, message) }

// OfferPair sends head and body, either of which may be empty, as one message.
func (p *Publication) OfferPair(head, body []byte) (int64, error) {
	if length := len(head) + len(body); length > p.info.MaxMessageLength {
		return 0, checkLength("message", length, p.info.MaxMessageLength)
	}
	if p.kind == kindExclusive {
		if end := p.appendFrame(head, body); end > 0 {
			return end, nil
		}
	}
	if !p.enter() {
		return 0, p.closedError()
	}
	if p.kind != kindExclusive {
		if end := p.appendFrame(head, body); end > 0 {
			p.state.Add(-oneCall)
			return end, nil
		}
	}
	return p.leave(C.skein_offer(p.handle(), cBytes(head), C.size_t(len(head)), cBytes(body), C.size_t(len(body))))
}

// gathered holds buffers for OfferVector, because C may not be given an array of Go pointers.
var gathered = sync.Pool{New: func() any { return new([]byte) }}

// OfferVector sends parts as one message. With more than two, all but the last are copied once more.
func (p *Publication) OfferVector(parts ...[]byte) (int64, error) {
	switch len(parts) {
	case 0:
		return p.Offer(nil)
	case 1:
		return p.Offer(parts[0])
	case 2:
		return p.OfferPair(parts[0], parts[1])
	}
	length := 0
	for _, part := range parts {
		length += len(part)
	}
	if err := checkLength("message", length, p.info.MaxMessageLength); err != nil {
		return 0, err
	}
	head, _ := gathered.Get().(*[]byte)
	defer gathered.Put(head)
	*head = (*head)[:0]
	for _, part := range parts[:len(parts)-1] {
		*head = append(*head, part...)
	}
	return p.OfferPair(*head, parts[len(parts)-1])
}

// Position is how far the stream has been written. It keeps its last value once the publication has closed.
func (p *Publication) Position() int64 {
	if position := p.log.tail(); !p.IsClosed() {
		return position
	}
	return p.finalPosition
}

// Limit is the position from which writes are back pressured. Once closed, it equals Position.
func (p *Publication) Limit() int64 {
	if limit := p.limit.Load(); !p.IsClosed() {
		return limit
	}
	return p.finalPosition
}

// IsConnected reports whether the stream has a subscriber.
func (p *Publication) IsConnected() bool {
	connected := halfWord(&p.log.meta.is_connected).Load() == 1
	return !p.IsClosed() && connected
}

// IsClosed reports that the publication, or its client, has been closed.
func (p *Publication) IsClosed() bool { return p.state.Load() < 0 }

// Close does not wait for the driver, which goes on sending what was written.
func (p *Publication) Close() {
	p.shut()
	p.client.close(p.kind, p.registrationID)
}

func (p *Publication) shut() {
	p.closing.Do(func() {
		p.finalPosition = p.log.tail()
		p.state.Or(publicationClosed)
	})
}

func (p *Publication) detach(*conductor) {
	p.shut()
	// A call inside C only copies bytes, so this is brief.
	for uint32(p.state.Load()) != 0 {
		time.Sleep(shortestPause)
	}
	if p.state.Load()&^publicationClosed >= oneClaim {
		p.log.region.keepAddresses()
	}
}

// enter keeps the C publication alive until leave. It reports false, and needs no leave, once closed.
func (p *Publication) enter() bool {
	if p.IsClosed() {
		return false
	}
	if p.state.Add(oneCall) < 0 {
		p.state.Add(-oneCall)
		return false
	}
	return true
}

func (p *Publication) handle() C.uintptr_t { return C.uintptr_t(uintptr(p.native)) }

func (p *Publication) leave(result C.skein_result) (int64, error) {
	p.state.Add(-oneCall)
	if result.value >= 0 {
		return int64(result.value), nil
	}
	return 0, p.writeError(result)
}

func (p *Publication) writeError(result C.skein_result) error {
	switch result.value {
	case C.AERON_PUBLICATION_BACK_PRESSURED:
		return ErrBackPressured
	case C.AERON_PUBLICATION_ADMIN_ACTION:
		return ErrAdminAction
	case C.AERON_PUBLICATION_NOT_CONNECTED:
		return ErrNotConnected
	case C.AERON_PUBLICATION_CLOSED:
		return p.closedError()
	case C.AERON_PUBLICATION_MAX_POSITION_EXCEEDED:
		return p.atMaxPosition
	}
	return errorOf(result)
}

func (p *Publication) closedError() error {
	if end := p.client.end.Load(); end != nil {
		return end.write
	}
	return ErrClosed
}
