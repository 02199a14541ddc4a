package aeron

/*
#cgo noescape skein_claim
#cgo nocallback skein_claim
#include "glue.h"
*/
import "C"

import (
	"encoding/binary"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/skein/skein/internal/frame"
)

// Claim is the space for one frame, to be filled in place. Subscribers see nothing past it until Commit or Abort.
type Claim struct {
	// Payload is the space to fill. It may be used until Commit or Abort, even if the publication closes.
	Payload []byte
	// Position is the end of the frame.
	Position int64

	publication *Publication
	header      *[frame.HeaderLength]byte
}

// Claim reserves a payload of length bytes, at most the MTU less 32.
func (p *Publication) Claim(length int) (Claim, error) {
	if err := checkLength("claim", length, p.info.MTU-frame.HeaderLength); err != nil {
		return Claim{}, err
	}
	if !p.enter() {
		return Claim{}, p.closedError()
	}
	f, end := p.reserve(frame.HeaderLength + length)
	if f == nil {
		result := C.skein_claim(p.handle(), C.size_t(length))
		if result.value < 0 {
			_, err := p.leave(result)
			return Claim{}, err
		}
		f, end = unsafe.Slice((*byte)(result.pointer), frame.HeaderLength+length), int64(result.value)
	}
	p.state.Add(oneClaim - oneCall)
	return Claim{Payload: f[frame.HeaderLength:], Position: end, publication: p, header: (*[frame.HeaderLength]byte)(f)}, nil
}

// SetReserved sets the value that subscribers get from Header.Reserved.
func (c *Claim) SetReserved(value int64) {
	if c.header != nil {
		binary.LittleEndian.PutUint64(c.header[frame.HeaderLength-8:], uint64(value))
		runtime.KeepAlive(c.publication)
	}
}

// Commit publishes the frame. After an error, subscribers may never see it.
func (c *Claim) Commit() error { return c.finish(frame.TypeData) }

// Abort turns the frame into padding. It does nothing after Commit, so it can be deferred.
func (c *Claim) Abort() { _ = c.finish(frame.TypePadding) }

// finish rewrites the header's first word: the length, negative while claimed, then version, flags and type.
// It swaps and does not store, because the driver pads a claim that blocks the stream for too long.
func (c *Claim) finish(frameType uint16) error {
	if c.header == nil {
		return ErrClaimLost
	}
	const versionAndFlags = 0xffff << 32
	p, first := c.publication, (*atomic.Uint64)(unsafe.Pointer(c.header))
	c.header = nil
	claimed := first.Load()
	length := -int32(claimed)
	open := length > 0 && first.CompareAndSwap(claimed, uint64(frameType)<<48|claimed&versionAndFlags|uint64(length))
	if open {
		p.state.Add(-oneClaim)
	}
	switch {
	case p.IsClosed():
		return p.closedError()
	case !open:
		return ErrClaimLost
	}
	return nil
}
