package aeron

// #include "glue.h"
import "C"

import (
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// region is a file mapping that Go has taken over from C. It ends in two steps, which is what makes a
// late or racing call safe without a lock:
//
//  1. When the last hold is released, blank pages replace the file, so its memory is returned at once.
//  2. The addresses are unmapped only when the garbage collector finds the region unreachable.
//
// Code that merely peeks at a word therefore needs no hold. It reads, then checks that its owner is still
// open, which both rules out a blank value and keeps the region reachable during the read.
type region struct {
	span
	holds atomic.Int32
	unmap runtime.Cleanup
}

type span struct {
	base   unsafe.Pointer
	length uintptr
}

// takeRegion stops C from unmapping file. The caller has the first hold.
func takeRegion(file *C.aeron_mapped_file_t) *region {
	r := &region{span: span{file.addr, uintptr(file.length)}}
	file.addr = nil
	r.holds.Store(1)
	r.unmap = runtime.AddCleanup(r, span.free, r.span)
	return r
}

// free cannot fail for a range that is mapped.
func (s span) free() { _ = unix.MunmapPtr(s.base, s.length) }

func (r *region) hold() { r.holds.Add(1) }

// release makes the blank pages elsewhere and moves them into place, so that a refusal by the kernel
// leaves the file mapped until step 2 and never leaves a hole.
func (r *region) release() {
	if r.holds.Add(-1) > 0 {
		return
	}
	const blankPages = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	blank, err := unix.MmapPtr(-1, 0, nil, r.length, unix.PROT_READ|unix.PROT_WRITE, blankPages)
	if err != nil {
		return
	}
	if _, err := unix.MremapPtr(blank, r.length, r.base, r.length, unix.MREMAP_MAYMOVE|unix.MREMAP_FIXED); err != nil {
		span{blank, r.length}.free()
	}
}

// keepAddresses cancels step 2, for a slice that the garbage collector cannot see.
func (r *region) keepAddresses() { r.unmap.Stop() }

func word(p *C.int64_t) *atomic.Int64 { return (*atomic.Int64)(unsafe.Pointer(p)) }

func halfWord(p *C.int32_t) *atomic.Int32 { return (*atomic.Int32)(unsafe.Pointer(p)) }
