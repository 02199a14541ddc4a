package consensus

import (
	"fmt"
	"iter"
	"math"

	"github.com/skein/skein/internal/msgqueue"
)

// maxOutboxSize is the most that one service may have waiting to be logged.
const maxOutboxSize = 1 << 30

// outbox holds the messages that one service has sent to the log. Every member's service sends the same ones
// and numbers them alike, so a new leader knows which are still owed. The number is the entry's session id.
type outbox struct {
	// lastLogged is the number of the last one committed, and next that of the next one from the service.
	lastLogged, next int64
	// The payloads after lastLogged: first those that this leader has appended, then the rest.
	appended, waiting msgqueue.Queue
}

const serviceIDShift = 56

func newOutbox(serviceID int) outbox {
	first := math.MinInt64 | int64(serviceID)<<serviceIDShift
	return outbox{lastLogged: first, next: first + 1}
}

func serviceOfMessage(number int64) int64 { return number >> serviceIDShift & 0x7f }

func (o *outbox) add(payload []byte) error {
	// A service that lags the log offers messages that are already in it.
	if o.next++; o.next-1 <= o.lastLogged {
		return nil
	}
	if o.waiting.Size()+len(payload) > maxOutboxSize {
		return fmt.Errorf("pending service message buffer at capacity=%d for serviceId=%d", maxOutboxSize, serviceOfMessage(o.next))
	}
	o.waiting.Push(payload, nil)
	return nil
}

func (o *outbox) logged(number int64) {
	for ; o.lastLogged < number && o.appended.Len()+o.waiting.Len() > 0; o.lastLogged++ {
		if o.appended.Len() > 0 {
			o.appended.Pop()
		} else {
			o.waiting.Pop()
		}
	}
	o.lastLogged = max(o.lastLogged, number)
}

// send offers up to limit waiting messages to log, for as long as it takes them.
func (o *outbox) send(limit int, log func(number int64, payload []byte) bool) (count int) {
	for ; count < limit && o.waiting.Len() > 0 && log(o.lastLogged+int64(o.appended.Len())+1, o.waiting.Peek()); count++ {
		o.appended.Push(o.waiting.Pop(), nil)
	}
	return count
}

// rewind makes what a deposed leader appended wait again.
func (o *outbox) rewind() {
	if o.appended.Len() == 0 {
		return
	}
	for payload := range o.waiting.All() {
		o.appended.Push(payload, nil)
	}
	o.waiting, o.appended = o.appended, msgqueue.Queue{}
}

// pending yields each number and payload. Nothing may be appended and uncommitted.
func (o *outbox) pending() iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		number := o.lastLogged
		for payload := range o.waiting.All() {
			if number++; !yield(number, payload) {
				return
			}
		}
	}
}
