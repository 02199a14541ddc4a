package aeron

/*
#cgo noescape skein_offer_batch
#cgo nocallback skein_offer_batch
#include "glue.h"
*/
import "C"

import "github.com/skein/skein/internal/msgqueue"

// Batch holds messages for OfferBatch. Its zero value is empty, and it stops allocating once it has grown.
// Push(head, body) copies in one message, Len counts the messages, Size their bytes, and Clear drops them.
type Batch = msgqueue.Queue

// OfferBatch offers each message of a batch in turn, with one crossing into C, which makes short messages
// cheaper on a shared publication. It removes those that were sent and returns their number. With an error, such as
// ErrBackPressured, the batch starts with the message that met it.
func (p *Publication) OfferBatch(batch *Batch) (int, error) {
	packed := msgqueue.Packed(batch)
	if len(packed) == 0 {
		return 0, nil
	}
	if !p.enter() {
		return 0, p.closedError()
	}
	var count, length C.size_t
	_, err := p.leave(C.skein_offer_batch(p.handle(), cBytes(packed), C.size_t(len(packed)), C.size_t(p.info.MaxMessageLength), &count, &length))
	msgqueue.Skip(batch, int(count), int(length))
	if err == nil && batch.Len() > 0 {
		err = checkLength("message", len(batch.Peek()), p.info.MaxMessageLength)
	}
	return int(count), err
}
