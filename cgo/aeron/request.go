package aeron

// #include "glue.h"
import "C"

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/skein/skein/internal/channel"
)

// request describes one exchange with the driver. Its send and adopt run on the conductor.
type request[T any] struct {
	what string
	// invalid fails the request before it is sent.
	invalid error
	send    func(*conductor) (C.skein_result, error)
	// adopt makes the value from the address of C's answer.
	adopt func(k *conductor, answer unsafe.Pointer) T
	// discard undoes a success that nobody waits for. It is nil if there is nothing to undo.
	discard func(T)
}

// flight is a request that C has sent.
type flight struct {
	native *C.aeron_client_registering_resource_t
	land   func(answer unsafe.Pointer, err error)
}

func ask[T any](c *Client, r request[T]) *Pending[T] {
	var none T
	f := &flight{}
	p := &Pending[T]{
		what:     r.what,
		done:     make(chan struct{}),
		discard:  r.discard,
		withdraw: func() { c.submit(func(k *conductor) { k.withdraw(f) }) },
	}
	if p.discard == nil {
		p.discard = func(T) {}
	}
	send := func(k *conductor) {
		f.land = func(answer unsafe.Pointer, err error) {
			k.changed = true
			if err != nil {
				p.complete(none, err)
				return
			}
			p.complete(r.adopt(k, answer), nil)
		}
		if !p.ready.Load() {
			k.launch(f, r.send)
		}
	}
	if r.invalid != nil {
		p.complete(none, r.invalid)
	} else if !c.submit(send) {
		p.complete(none, c.Err())
	}
	return p
}

func (k *conductor) launch(f *flight, send func(*conductor) (C.skein_result, error)) {
	if err := k.client.Err(); err != nil {
		f.land(nil, err)
		return
	}
	result, err := send(k)
	if err == nil {
		err = errorOf(result)
	}
	if err != nil {
		f.land(nil, err)
		return
	}
	f.native = (*C.aeron_client_registering_resource_t)(result.pointer)
	k.outstanding = append(k.outstanding, f)
}

// settle lands the requests that have an answer or have run out of time.
func (k *conductor) settle() {
	k.outstanding = slices.DeleteFunc(k.outstanding, func(f *flight) bool {
		native := f.native
		status := native.registration_status
		if status == C.AERON_CLIENT_REGISTRATION_STATUS_AWAITING {
			return false
		}
		native.registration_status = C.AERON_CLIENT_REGISTRATION_STATUS_POLL_COMPLETED
		switch status {
		case C.AERON_CLIENT_REGISTRATION_STATUS_REGISTERED:
			f.land(unsafe.Pointer(&native.resource), nil)
		case C.AERON_CLIENT_REGISTRATION_STATUS_ERRORED:
			f.land(nil, newError(ErrorCode(native.error_code), C.GoString(native.error_message)))
		default:
			// C would ignore a late answer, and the driver would keep what it had made.
			k.recall(native)
			f.land(nil, ErrDriverTimeout)
		}
		return true
	})
}

// withdraw acts at once, so the driver sees the removal before any later add that would clash with this one.
func (k *conductor) withdraw(f *flight) {
	if i := slices.Index(k.outstanding, f); i >= 0 && k.recall(f.native) {
		k.outstanding = slices.Delete(k.outstanding, i, i+1)
	}
}

// recall frees a request for a resource and has the driver remove it. Other requests run their course.
func (k *conductor) recall(native *C.aeron_client_registering_resource_t) bool {
	if native._type == kindDestination || native._type == kindSessionID {
		return false
	}
	k.report(errorOf(C.skein_remove(k.native, native._type, native.registration_id)))
	return true
}

const (
	kindPublication  = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_PUBLICATION
	kindExclusive    = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_EXCLUSIVE_PUBLICATION
	kindSubscription = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_SUBSCRIPTION
	kindCounter      = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_COUNTER
	kindDestination  = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_DESTINATION
	kindSessionID    = C.AERON_CLIENT_MANAGED_RESOURCE_TYPE_NEXT_AVAILABLE_SESSION_ID
)

func checkChannel(text string) error {
	_, err := channel.Parse(text)
	return err
}

// describe names a request on a channel, keeping the channel as bounded, quoted text.
func describe(action, channel string) string { return fmt.Sprintf("%s %.300q", action, channel) }
