// Package order is what `bench scale` says to its members' service, in Go and in Java.
package order

import "encoding/binary"

// Kind is the first byte of an order. A little-endian number follows.
type Kind byte

// The orders. Only Report is answered.
const (
	// Count adds one to Status.Counted.
	Count Kind = 'C'
	// Fill makes that many chunks of state.
	Fill Kind = 'F'
	// Timers schedules that many timers for tomorrow, and then brings each forward so that it fires.
	Timers Kind = 'T'
	// Mark makes every member print "marked counted=N." as it applies the order.
	Mark Kind = 'M'
	// Report is answered with the Status.
	Report Kind = 'R'
)

// ChunkLength is the size of one message in a snapshot.
const ChunkLength = 60_000

// With encodes an order.
func (k Kind) With(n int64) []byte {
	return binary.LittleEndian.AppendUint64([]byte{byte(k)}, uint64(n))
}

// Parse ignores whatever follows the number. A short message is no order.
func Parse(message []byte) (Kind, int64) {
	if len(message) < 9 {
		return 0, 0
	}
	return Kind(message[0]), int64(binary.LittleEndian.Uint64(message[1:]))
}

// Status counts what a service has done since its process started.
type Status struct {
	Counted, Chunks, Fired, Snapshots, Restored int64
}

// Encode writes the fields in order.
func (s Status) Encode() []byte {
	message, _ := binary.Append(nil, binary.LittleEndian, s) // fails only for other types
	return message
}

// DecodeStatus is the inverse of Encode.
func DecodeStatus(message []byte) (s Status, err error) {
	_, err = binary.Decode(message, binary.LittleEndian, &s)
	return s, err
}
