package client

// maxQueuedBytes is where a Client stops taking replies from the network, which then holds back the cluster.
const maxQueuedBytes = 4 << 20

// replyQueue holds copies of replies, and the leader changes and losses between them, in buffers that are reused.
type replyQueue struct {
	entries []queued
	data    []byte
	// The entries before next, and their data before start, have been taken.
	next, start int
}

type queued struct {
	length    int
	timestamp int64
	doubt     error
}

func (q *replyQueue) empty() bool { return q.next == len(q.entries) }

func (q *replyQueue) full() bool {
	const entrySize = 32
	return len(q.data)-q.start+(len(q.entries)-q.next)*entrySize >= maxQueuedBytes
}

func (q *replyQueue) push(m Message) {
	q.entries = append(q.entries, queued{length: len(m.Data), timestamp: m.Timestamp})
	q.data = append(q.data, m.Data...)
}

func (q *replyQueue) pushDoubt(doubt error) {
	q.entries = append(q.entries, queued{doubt: doubt})
}

// pop copies the oldest reply over buf, or returns the oldest doubt.
func (q *replyQueue) pop(buf []byte) (Message, error) {
	e := q.entries[q.next]
	m := Message{append(buf[:0], q.data[q.start:q.start+e.length]...), e.timestamp}
	q.next++
	q.start += e.length
	// Moving no more than was taken keeps the cost of each reply constant.
	if 2*q.next >= len(q.entries) {
		q.entries, q.next = append(q.entries[:0], q.entries[q.next:]...), 0
	}
	if 2*q.start >= len(q.data) {
		q.data, q.start = append(q.data[:0], q.data[q.start:]...), 0
	}
	return m, e.doubt
}
