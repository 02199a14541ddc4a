package driver

/*
#cgo CFLAGS: -D_GNU_SOURCE -DHAVE_STRUCT_MMSGHDR -std=gnu11 -Wall
#cgo CFLAGS: -I${SRCDIR}/../../third_party/aeron/build/include/aeron
#cgo CFLAGS: -I${SRCDIR}/../../third_party/aeron/build/include/aeronmd
#cgo LDFLAGS: -L${SRCDIR}/../../third_party/aeron/build/lib -laeron_driver_static -laeron_system
#include <stdlib.h>
#include "aeron_driver_version.h"
#include "hook.h"
*/
import "C"

import (
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"unsafe"

	"github.com/skein/skein/internal/props"
)

// nativeVersion is the one release of Aeron whose internal structures the hook knows.
const nativeVersion = "1.54.0"

// native owns a driver's C memory.
type native struct {
	hook    *C.skein_hook_t
	context *C.aeron_driver_context_t
	strings []*C.char
}

// open runs the whole start-up. After a failure, stop and free release what it got.
func (n *native) open(cfg Config, set *props.Set, dir *directory) error {
	runtime.LockOSThread() // Aeron keeps its last error per thread
	defer runtime.UnlockOSThread()

	if linked := C.GoString(C.aeron_driver_version_text()); linked != nativeVersion {
		return fmt.Errorf("linked with Aeron %s, but needs %s: unset AERON_HOME or point it at that release, then run ./build.sh",
			linked, nativeVersion)
	}
	n.hook = (*C.skein_hook_t)(C.calloc(1, C.sizeof_skein_hook_t))
	var context *C.aeron_driver_context_t
	if C.aeron_driver_context_init(&context) < 0 {
		return lastError()
	}
	n.context = context
	// The directory is emptied in Go, under its lock.
	context.dirs_delete_on_start, context.dirs_delete_on_shutdown, context.warn_if_dirs_exist = false, false, false

	machine, err := measureHost(dir.path)
	if err != nil {
		return err
	}
	if err := n.configure(cfg, set, machine); err != nil {
		return err
	}
	if err := n.create(dir); err != nil {
		return err
	}
	if !cfg.Stock && machine.isCramped() {
		C.skein_shrink_error_log(context, crampedErrorLogLength)
	}
	if n.hook.has_loop {
		return check(C.skein_start_loop(n.hook))
	}
	return check(C.aeron_driver_start(n.hook.driver, false))
}

// create has Aeron make its files in a folder of their own, which it deletes and recreates, and then moves them
// up. So the driver's directory keeps its lock, owner and mode, and may be a mount point.
func (n *native) create(dir *directory) error {
	if err := check(C.aeron_driver_context_set_dir(n.context, n.cString(dir.staging()))); err != nil {
		return err
	}
	var created *C.aeron_driver_t
	if C.aeron_driver_init(&created, n.context) < 0 {
		return lastError()
	}
	n.hook.driver = created
	if err := check(C.aeron_driver_context_set_dir(n.context, n.cString(dir.path))); err != nil {
		return err
	}
	return dir.publish()
}

// stop ends the driver's threads and closes its sockets. The error log stays mapped until free.
func (n *native) stop() error {
	if n.hook == nil || n.hook.driver == nil {
		return nil
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if n.hook.has_loop {
		C.skein_stop_loop(n.hook)
	}
	return check(C.aeron_driver_close(n.hook.driver))
}

func (n *native) free() {
	if n.context != nil {
		C.aeron_driver_context_close(n.context) // fails only in deleting the directory, which is turned off
	}
	if n.hook != nil {
		C.skein_close_poller(n.hook)
		C.free(unsafe.Pointer(n.hook))
	}
	for _, s := range n.strings {
		C.free(unsafe.Pointer(s))
	}
	*n = native{}
}

// cString returns a copy that lives as long as the driver, since the context keeps some strings by pointer.
func (n *native) cString(s string) *C.char {
	n.strings = append(n.strings, C.CString(s))
	return n.strings[len(n.strings)-1]
}

func (n *native) errorLog() []byte {
	return unsafe.Slice((*byte)(n.context.error_buffer), n.context.error_buffer_length)
}

func (n *native) terminationRequested() bool {
	return atomic.LoadInt32((*int32)(&n.hook.termination_requested)) != 0
}

func (n *native) offload() Offload {
	return Offload{
		SegmentedSends: atomic.LoadInt64((*int64)(&n.hook.segmented_sends)),
		SortedSends:    atomic.LoadInt64((*int64)(&n.hook.sorted_sends)),
		CoalescedReads: atomic.LoadInt64((*int64)(&n.hook.coalesced_reads)),
		Refusals:       atomic.LoadInt64((*int64)(&n.hook.refusals)),
	}
}

func check(result C.int) error {
	if result < 0 {
		return lastError()
	}
	return nil
}

// lastError must run on the thread of the call that failed.
func lastError() error {
	defer C.aeron_err_clear()
	return errors.New(oneLine(C.GoString(C.aeron_errmsg())))
}

var sourceLocation = regexp.MustCompile(`^\[\w+, [\w.]+:\d+\]`)

// oneLine turns Aeron's error trace, a line for each C function, into one message.
func oneLine(trace string) string {
	var parts []string
	for line := range strings.Lines(trace) {
		if part := strings.TrimSpace(sourceLocation.ReplaceAllString(line, "")); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ": ")
}
