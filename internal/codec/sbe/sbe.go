// Package sbe is the part of Simple Binary Encoding that the generated codecs
// share: the message header, variable-length data, groups and errors.
package sbe

import (
	"encoding/binary"
	"errors"
	"math"
)

// Lengths of the encoding's fixed parts.
const (
	HeaderLength      = 8
	DataHeaderLength  = 4
	GroupHeaderLength = 4
)

// The values of absent fields, unless a schema names another.
const (
	NullInt8  = math.MinInt8
	NullUint8 = math.MaxUint8
	NullInt32 = math.MinInt32
	NullInt64 = math.MinInt64
)

// Decoding returns these errors unwrapped, so that bad input costs no allocation.
var (
	ErrTruncated    = errors.New("message is truncated")
	ErrShortBlock   = errors.New("message's block is too short for its required fields")
	ErrWrongMessage = errors.New("message has an unexpected schema or template")
)

// Header starts every message.
type Header struct {
	BlockLength int
	TemplateID  int
	SchemaID    int
	Version     int
}

// ReadHeader returns the header at the start of msg.
func ReadHeader(msg []byte) (Header, error) {
	if len(msg) < HeaderLength {
		return Header{}, ErrTruncated
	}
	word := binary.LittleEndian.Uint64(msg)
	return Header{
		BlockLength: int(uint16(word)),
		TemplateID:  int(uint16(word >> 16)),
		SchemaID:    int(uint16(word >> 32)),
		Version:     int(word >> 48),
	}, nil
}

// Append appends the encoded header to dst.
func (h Header) Append(dst []byte) []byte {
	return binary.LittleEndian.AppendUint64(dst,
		uint64(uint16(h.BlockLength))|uint64(uint16(h.TemplateID))<<16|uint64(uint16(h.SchemaID))<<32|uint64(h.Version)<<48)
}

// AppendBool appends v as the schemas' 32-bit boolean.
func AppendBool(dst []byte, v bool) []byte {
	if v {
		return append(dst, 1, 0, 0, 0)
	}
	return append(dst, 0, 0, 0, 0)
}

// AppendPadding appends n zero bytes.
func AppendPadding(dst []byte, n int) []byte {
	for range n {
		dst = append(dst, 0)
	}
	return dst
}

// AppendData appends data behind its length.
func AppendData(dst, data []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(data))), data...)
}

// ReadData returns the variable-length data at offset, and the offset past it.
// Empty data is nil.
func ReadData(body []byte, offset int) (data []byte, next int, err error) {
	if len(body)-offset < DataHeaderLength {
		return nil, 0, ErrTruncated
	}
	length := binary.LittleEndian.Uint32(body[offset:])
	start := offset + DataHeaderLength
	if uint64(length) > uint64(len(body)-start) {
		return nil, 0, ErrTruncated
	}
	if length == 0 {
		return nil, start, nil
	}
	next = start + int(length)
	return body[start:next:next], next, nil
}

// MaxGroupCount is the most entries that a group can hold. Callers keep within it.
const MaxGroupCount = math.MaxUint16 - 1

// AppendGroupHeader appends the start of a group of count entries.
func AppendGroupHeader(dst []byte, blockLength, count int) []byte {
	dst = binary.LittleEndian.AppendUint16(dst, uint16(blockLength))
	return binary.LittleEndian.AppendUint16(dst, uint16(count))
}

// ReadGroupHeader returns the dimensions of the group at offset, and the offset of its first entry.
func ReadGroupHeader(body []byte, offset int) (blockLength, count, next int, err error) {
	if len(body)-offset < GroupHeaderLength {
		return 0, 0, 0, ErrTruncated
	}
	blockLength = int(binary.LittleEndian.Uint16(body[offset:]))
	count = int(binary.LittleEndian.Uint16(body[offset+2:]))
	return blockLength, count, offset + GroupHeaderLength, nil
}
