package aeron

// #include "glue.h"
import "C"

import (
	"unsafe"

	"github.com/mattn/go-pointer"
)

// C calls these only from within calls that the conductor makes, so they run on its goroutine.

func conductorOf(token unsafe.Pointer) *conductor {
	k, _ := pointer.Restore(token).(*conductor)
	return k
}

//export skeinOnError
func skeinOnError(token unsafe.Pointer, code C.int, message *C.char) {
	k, err := conductorOf(token), newError(ErrorCode(code), C.GoString(message))
	if k.native.conductor.is_closed {
		k.fail(err)
	} else {
		k.report(err)
	}
}

//export skeinOnErrorFrame
func skeinOnErrorFrame(token unsafe.Pointer, registrationID C.int64_t, code C.int32_t, reason *C.char, length C.int32_t) {
	conductorOf(token).report(&RejectionError{
		RegistrationID: int64(registrationID),
		Code:           ErrorCode(code),
		Reason:         C.GoStringN(reason, min(max(length, 0), C.AERON_ERROR_MAX_TEXT_LENGTH)),
	})
}

//export skeinOnImage
func skeinOnImage(token unsafe.Pointer, native *C.aeron_image_t) {
	k := conductorOf(token)
	log := k.logBuffer(int64(native.key.correlation_id))
	if sub, ok := k.resources[int64(native.key.subscription_registration_id)].(*Subscription); ok {
		sub.addImage(k, newImage(sub, native, log))
	}
}

//export skeinOnImageGone
func skeinOnImageGone(token unsafe.Pointer, native *C.aeron_image_t) {
	k := conductorOf(token)
	if sub, ok := k.resources[int64(native.key.subscription_registration_id)].(*Subscription); ok {
		sub.removeImage(k, int64(native.key.correlation_id))
	}
}
