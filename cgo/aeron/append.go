package aeron

import (
	"encoding/binary"
	"runtime"
	"sync/atomic"
	"unsafe"

	"github.com/skein/skein/internal/frame"
)

// The usual write is one frame that fits the term and the limit. Go does that itself, since crossing into C
// costs several times as much. Every other case is C's: fragments, a term's end, and each kind of refusal.

// reserve takes the space for a frame and writes its header, with the negative length that marks it unfinished.
// It returns nil for a write that is C's. A shared publication must have been entered, since others would wait
// for a frame that went to blank pages. For an exclusive one that is harmless; see region.
func (p *Publication) reserve(length int) (f []byte, end int64) {
	log, span := &p.log, int64(frame.Align(length))
	terms := halfWord(&log.meta.active_term_count).Load()
	partition := uint32(terms) % partitions
	tail := word(&log.meta.term_tail_counters[partition])
	before := tail.Load()
	termID, offset := int32(before>>32), int64(uint32(before))
	position := int64(terms)<<(log.termShift&63) + offset
	if length > log.mtu || offset+span > int64(log.termLength) || termID-log.initialTermID != terms || position >= p.limit.Load() || p.IsClosed() {
		return nil, 0
	}
	if p.kind == kindExclusive {
		storeRelease(tail, before+span)
	} else if !tail.CompareAndSwap(before, before+span) {
		return nil, 0
	}
	f = unsafe.Slice((*byte)(unsafe.Add(log.region.base, int64(partition)*int64(log.termLength)+offset)), length)
	storeRelease(firstWord(f), dataFrame|int64(uint32(-length)))
	binary.LittleEndian.PutUint64(f[8:], uint64(offset)|uint64(p.info.SessionID)<<32)
	binary.LittleEndian.PutUint64(f[16:], uint64(uint32(p.info.StreamID))|uint64(termID)<<32)
	return f, position + span
}

// dataFrame is a header's first word without the length: version 0, the flags and the type.
const dataFrame = int64(frame.Unfragmented)<<40 | int64(frame.TypeData)<<48

func firstWord(f []byte) *atomic.Int64 { return (*atomic.Int64)(unsafe.Pointer(&f[0])) }

// appendFrame returns the position after the message, or zero for a write that is C's.
func (p *Publication) appendFrame(head, body []byte) int64 {
	f, end := p.reserve(frame.HeaderLength + len(head) + len(body))
	if f != nil {
		if len(head) > 0 {
			copy(f[frame.HeaderLength:], head)
		}
		copy(f[frame.HeaderLength+len(head):], body)
		storeRelease(firstWord(f), dataFrame|int64(len(f)))
		runtime.KeepAlive(p)
	}
	return end
}

// storeRelease makes a store visible after all earlier ones. On amd64 every store is so, and the compiler keeps
// stores in order, whereas an atomic one there waits for each cache line that a reader holds.
func storeRelease(to *atomic.Int64, value int64) {
	if runtime.GOARCH == "amd64" {
		*(*int64)(unsafe.Pointer(to)) = value
	} else {
		to.Store(value)
	}
}
