package aeron

/*
#cgo CFLAGS: -O2 -D_GNU_SOURCE -I${SRCDIR}/../../third_party/aeron/build/include/aeron
#cgo LDFLAGS: -L${SRCDIR}/../../third_party/aeron/build/lib -laeron_static -laeron_system
#include "glue.h"
*/
import "C"

import (
	"fmt"
	"unsafe"
)

// LibraryVersion is the release of the Aeron C library that this package is written for.
const LibraryVersion = "1.54.0"

func linkedVersion() string {
	return fmt.Sprintf("%d.%d.%d", C.aeron_version_major(), C.aeron_version_minor(), C.aeron_version_patch())
}

func checkVersion(linked string) error {
	if linked == LibraryVersion {
		return nil
	}
	return fmt.Errorf("this program is linked with Aeron C %s but needs %s: unset AERON_HOME or point it at %[2]s, "+
		"run ./build.sh, then rebuild with go build -a", linked, LibraryVersion)
}

// cString gives C a terminated copy of text for the length of one call.
func cString(text string) *C.char {
	return (*C.char)(unsafe.Pointer(&append([]byte(text), 0)[0]))
}

func cBytes(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }

// errorOf takes the error out of a glue call's result. It is nil when the call succeeded.
func errorOf(result C.skein_result) error {
	if result.value >= 0 {
		return nil
	}
	defer C.free(unsafe.Pointer(result.message))
	// Aeron's own codes are negated, to set them apart from errno values.
	if result.code >= 0 {
		return newError(CodeGeneric, C.GoString(result.message))
	}
	return newError(ErrorCode(-result.code), C.GoString(result.message))
}
