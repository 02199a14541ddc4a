// Package frame reads and writes Aeron data frames, as they lie in term buffers and archive segments.
//
//	0        4    5     6      8            12        16       20      24         32
//	| length | v  | flags | type | term offset | session | stream | term id | reserved | payload
//
// Frames start on 32-byte boundaries. Everything is little-endian.
package frame

import (
	"encoding/binary"
	"math/bits"
)

// Sizes of a frame's fixed parts.
const (
	HeaderLength = 32
	Alignment    = 32
)

// Frame types.
const (
	TypePadding uint16 = 0
	TypeData    uint16 = 1
)

// Fragment flags. A message that fits one frame has both.
const (
	FlagBegin    uint8 = 0x80
	FlagEnd      uint8 = 0x40
	Unfragmented       = FlagBegin | FlagEnd
)

// Frame is a view of bytes that start with a frame header. It must hold at least HeaderLength bytes.
type Frame []byte

// Length is the header plus the payload, before alignment.
func (f Frame) Length() int { return int(int32(binary.LittleEndian.Uint32(f))) }

// Span is the distance to the next frame.
func (f Frame) Span() int { return Align(f.Length()) }

// Flags holds FlagBegin and FlagEnd.
func (f Frame) Flags() uint8 { return f[5] }

// Type is TypeData or TypePadding.
func (f Frame) Type() uint16 { return binary.LittleEndian.Uint16(f[6:]) }

// IsPadding reports whether the frame only fills space.
func (f Frame) IsPadding() bool { return f.Type() == TypePadding }

// TermOffset is where the frame starts in its term.
func (f Frame) TermOffset() int32 { return int32(binary.LittleEndian.Uint32(f[8:])) }

// SessionID names the publication. In a checksummed segment it holds the payload's CRC.
func (f Frame) SessionID() int32 { return int32(binary.LittleEndian.Uint32(f[12:])) }

// StreamID is the stream that the frame was published on.
func (f Frame) StreamID() int32 { return int32(binary.LittleEndian.Uint32(f[16:])) }

// TermID is the term that holds the frame.
func (f Frame) TermID() int32 { return int32(binary.LittleEndian.Uint32(f[20:])) }

// Reserved is the value that the publisher may choose freely.
func (f Frame) Reserved() int64 { return int64(binary.LittleEndian.Uint64(f[24:])) }

// Payload is the part after the header. The caller has checked Length against len(f).
func (f Frame) Payload() []byte {
	length := f.Length()
	return f[HeaderLength:length:length]
}

// SetSessionID overwrites the session id.
func (f Frame) SetSessionID(id int32) { binary.LittleEndian.PutUint32(f[12:], uint32(id)) }

// SetStreamID overwrites the stream id.
func (f Frame) SetStreamID(id int32) { binary.LittleEndian.PutUint32(f[16:], uint32(id)) }

// Header holds the fields of a frame that is being written.
type Header struct {
	Length                                  int
	Flags                                   uint8
	Type                                    uint16
	TermOffset, SessionID, StreamID, TermID int32
	Reserved                                int64
}

// Put writes h at the start of dst.
func (h *Header) Put(dst []byte) {
	_ = dst[HeaderLength-1]
	binary.LittleEndian.PutUint32(dst, uint32(h.Length))
	dst[4], dst[5] = 0, h.Flags
	binary.LittleEndian.PutUint16(dst[6:], h.Type)
	binary.LittleEndian.PutUint32(dst[8:], uint32(h.TermOffset))
	binary.LittleEndian.PutUint32(dst[12:], uint32(h.SessionID))
	binary.LittleEndian.PutUint32(dst[16:], uint32(h.StreamID))
	binary.LittleEndian.PutUint32(dst[20:], uint32(h.TermID))
	binary.LittleEndian.PutUint64(dst[24:], uint64(h.Reserved))
}

// Align rounds length up to a frame boundary.
func Align(length int) int { return (length + Alignment - 1) &^ (Alignment - 1) }

// RunLength is the bytes of the whole frames at the start of block that have the first one's length, flags and
// type. The first must be whole. Streams are mostly such runs, in which finding a frame does not wait for
// reading the one before.
func RunLength(block []byte) int {
	first, span := binary.LittleEndian.Uint64(block), Frame(block).Span()
	length := span
	for length+span <= len(block) && binary.LittleEndian.Uint64(block[length:]) == first {
		length += span
	}
	return length
}

// MessageSpan is how far a message moves the position once it is cut into frames of at most mtu bytes.
func MessageSpan(length, mtu int) int {
	payload := mtu - HeaderLength
	if length <= payload {
		return Align(HeaderLength + length)
	}
	span := length / payload * mtu
	if rest := length % payload; rest > 0 {
		span += Align(HeaderLength + rest)
	}
	return span
}

// MaxMessageLength is the longest message that a stream with this term length carries.
func MaxMessageLength(termLength int32) int { return min(int(termLength)/8, 16<<20) }

// TermEnd is the end of the term that holds position.
func TermEnd(position int64, termLength int32) int64 { return position | int64(termLength-1) + 1 }

// Position is the stream position of an offset in a term. Term ids wrap.
func Position(termID, termOffset, initialTermID, termLength int32) int64 {
	return int64(termID-initialTermID)<<bits.TrailingZeros32(uint32(termLength)) + int64(termOffset)
}

// Locate is the inverse of Position.
func Locate(position int64, initialTermID, termLength int32) (termID, termOffset int32) {
	terms := position >> bits.TrailingZeros32(uint32(termLength))
	return initialTermID + int32(terms), int32(position & int64(termLength-1))
}
