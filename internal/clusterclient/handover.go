package clusterclient

import (
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/handover"
	"github.com/skein/skein/internal/msgqueue"
	"github.com/skein/skein/internal/stream"
)

// The next leader's announcement comes by another image than the last one's notice, and can overtake it.
// It waits until the old image has been quiet for lastWordsGap, which after a crash it already has.
const (
	lastWordsGap   = 100 * time.Millisecond
	lastWordsLimit = 2 * time.Second
)

// tenure is what the client has given to the leader of one term.
type tenure struct {
	// written counts the messages, which lie beyond start in the ingress publication.
	written, start int64
	// kept is the end of that publication, once it has closed.
	kept stream.Recollection
	// handedOver says that each of the messages is either applied or in the carry.
	handedOver bool
	successor  successor
	heldSince  time.Time
	// receiptID names the request that a close sends behind the last message, and confirmed says that it was answered.
	receiptID int64
	confirmed bool
}

func (t *tenure) inDoubt() bool { return t.written > 0 && !t.handedOver && !t.confirmed }

// successor is how far the next leader's announcement has come.
type successor int

const (
	unseen successor = iota
	heldBack
	letThrough
)

// carry is what a leader that handed over never read. It goes to the next ahead of anything new.
type carry struct {
	messages  msgqueue.Queue
	snapshots []int64
}

func (c *carry) empty() bool { return c.messages.Len() == 0 && len(c.snapshots) == 0 }

// onNotice takes a leader's last word. If the unread messages cannot all be found, the change will be reported as any other.
func (c *Client) onNotice(notice *handover.Notice, from stream.Image) {
	t := &c.tenure
	noReplyLost := len(c.egress.trusted) == 1 && c.egress.trusted[0] == from
	if notice.TermID != c.termID || !noReplyLost || t.handedOver {
		return
	}
	if t.start = max(t.start, notice.Position); c.state != AwaitingLeader {
		c.loseLeader()
	}
	var unread msgqueue.Queue
	t.kept.Messages(t.start, func(message []byte) {
		var header clustermsg.SessionMessageHeader
		if n, err := header.Decode(message); err == nil && header.ClusterSessionID == c.sessionID && header.LeadershipTermID == c.termID {
			unread.Push(message[n:], nil)
		}
	})
	if t.kept = (stream.Recollection{}); notice.Count+int64(unread.Len()) != t.written {
		return
	}
	for message := range c.carry.messages.All() {
		unread.Push(message, nil)
	}
	// An answer would have come ahead of the notice.
	t.handedOver, c.carry = true, carry{unread, slices.Clone(c.snapshots)}
}

// holdsBack reports whether a new leader's announcement must wait for a notice that may be on its way.
func (c *Client) holdsBack(termID int64, from stream.Image) bool {
	t, trusted := &c.tenure, c.egress.trusted
	if t.handedOver || t.successor == letThrough || termID != c.termID+1 || len(trusted) != 1 || trusted[0] == from {
		return false
	}
	t.successor, t.heldSince = heldBack, c.now
	return true
}

// hearOut reads the old leader alone, until it has no more to say.
func (c *Client) hearOut() (read int) {
	t, e, more := &c.tenure, &c.egress, false
	for _, reader := range e.inbox.Readers() {
		if slices.Contains(e.trusted, reader.Image()) {
			read += reader.Poll(stream.NoLimit, pollBytes)
			more = !reader.Image().IsEndOfStream() && (read > 0 || e.aborted || c.now.Sub(e.heard) < lastWordsGap)
		}
	}
	// What was read may have ended the tenure.
	if t.successor == heldBack && (!more || t.handedOver || c.now.Sub(t.heldSince) > lastWordsLimit) {
		t.successor = letThrough
	}
	return read
}

// forward gives the carry to the new leader, and opens the session to new messages once it is empty.
func (c *Client) forward() (work int) {
	for queue := &c.carry.messages; queue.Len() > 0; work++ {
		if c.write(c.header, queue.Peek()) != nil {
			return work
		}
		queue.Pop()
	}
	for ; len(c.carry.snapshots) > 0; work++ {
		if c.askAdmin(c.carry.snapshots[0], clustermsg.AdminRequestTypeSnapshot) != nil {
			return work
		}
		c.carry.snapshots = c.carry.snapshots[1:]
	}
	c.state, c.carry = Open, carry{}
	return work + 1
}
