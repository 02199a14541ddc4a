package client

// maxQueuedBytes is where a Client stops taking replies from the network, which then holds back the cluster.
const maxQueuedBytes = 4 << 20

// replyQueue holds copies of replies, and the leader changes and losses between them. It fills one buffer while
// it empties the other, so nothing is moved.
type replyQueue struct {
	front, back shelf
	// The front's entries before next, and their data before start, have been taken.
	next, start int
	size        int
}

type shelf struct {
	entries []queued
	data    []byte
}

type queued struct {
	length    int
	timestamp int64
	doubt     error
}

const entrySize = 32

func (q *replyQueue) empty() bool { return q.size == 0 }

func (q *replyQueue) full() bool { return q.size >= maxQueuedBytes }

func (q *replyQueue) push(m Message) {
	q.back.data = append(q.back.data, m.Data...)
	q.add(queued{length: len(m.Data), timestamp: m.Timestamp})
}

func (q *replyQueue) pushDoubt(doubt error) { q.add(queued{doubt: doubt}) }

func (q *replyQueue) add(e queued) {
	q.back.entries = append(q.back.entries, e)
	q.size += entrySize + e.length
}

// pop copies the oldest reply over buf, or returns the oldest doubt.
func (q *replyQueue) pop(buf []byte) (Message, error) {
	if q.next == len(q.front.entries) {
		q.front, q.back, q.next, q.start = q.back, shelf{q.front.entries[:0], q.front.data[:0]}, 0, 0
	}
	e := q.front.entries[q.next]
	m := Message{append(buf[:0], q.front.data[q.start:q.start+e.length]...), e.timestamp}
	q.next++
	q.start += e.length
	q.size -= entrySize + e.length
	return m, e.doubt
}
