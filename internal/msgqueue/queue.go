// Package msgqueue holds messages in order, in one buffer that stops allocating once it has grown.
package msgqueue

import (
	"encoding/binary"
	"iter"
)

const (
	prefixLength = 4
	// keptCapacity is the most that an emptied queue holds on to, so that one burst is not paid for always.
	keptCapacity = 16 << 20
)

// Queue is first in, first out. Its zero value is empty. A message is valid until the next Push.
type Queue struct {
	buf   []byte
	head  int
	count int
}

// Len is the number of messages.
func (q *Queue) Len() int { return q.count }

// Size is the number of bytes in use.
func (q *Queue) Size() int { return len(q.buf) - q.head }

// Push adds head and body as one message.
func (q *Queue) Push(head, body []byte) {
	length := len(head) + len(body)
	if full := len(q.buf)+prefixLength+length > cap(q.buf); full && q.head >= q.Size() {
		q.buf = q.buf[:copy(q.buf, q.buf[q.head:])]
		q.head = 0
	}
	q.buf = binary.LittleEndian.AppendUint32(q.buf, uint32(length))
	q.buf = append(append(q.buf, head...), body...)
	q.count++
}

// Peek is the oldest message. The queue must not be empty.
func (q *Queue) Peek() []byte { return q.at(q.head) }

// Pop removes and returns the oldest message. The queue must not be empty.
func (q *Queue) Pop() []byte {
	message := q.Peek()
	Skip(q, 1, prefixLength+len(message))
	return message
}

// Packed is q's messages, each after its length as a little-endian uint32. Neither it nor Skip is a method,
// so that users who are handed a Queue cannot break its framing.
func Packed(q *Queue) []byte { return q.buf[q.head:] }

// Skip removes the first count messages, which take length bytes of Packed.
func Skip(q *Queue, count, length int) {
	q.head += length
	if q.count -= count; q.count == 0 {
		q.Clear()
	}
}

// Clear drops every message.
func (q *Queue) Clear() {
	if cap(q.buf) > keptCapacity {
		q.buf = nil
	}
	q.buf, q.head, q.count = q.buf[:0], 0, 0
}

// All yields the messages, oldest first. The queue must not change meanwhile.
func (q *Queue) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for offset := q.head; offset < len(q.buf); {
			message := q.at(offset)
			if !yield(message) {
				return
			}
			offset += prefixLength + len(message)
		}
	}
}

func (q *Queue) at(offset int) []byte {
	start := offset + prefixLength
	end := start + int(binary.LittleEndian.Uint32(q.buf[offset:]))
	return q.buf[start:end:end]
}
