package disk

import (
	"errors"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ErrDeclined says that a Ring could not make a write without waiting. Any part of it may have reached the file.
var ErrDeclined = errors.New("the kernel declined an asynchronous write")

// Overwrite is a synced write of whole pages from an AlignedBuffer, over blocks that have been written
// before. Its file is open with O_DIRECT.
type Overwrite struct {
	File   File
	Data   []byte
	Offset int64
}

// Ring has the kernel carry out Overwrites, with no thread to wait for each.
//
// It uses Linux AIO. Unlike io_uring, that is allowed in containers by default, and a killed process keeps
// its locks until its writes are over.
type Ring struct {
	context uintptr
	eventFD int
	events  []aioEvent
}

// The layouts and constants of linux/aio_abi.h, on a little-endian machine.
type (
	aioRequest struct {
		tag            uint64
		_, writeFlags  uint32
		opcode, _      uint16
		fd             uint32
		data, length   uint64
		offset, _      int64
		flags, eventFD uint32
	}
	aioEvent struct {
		tag, _    uint64
		result, _ int64
	}
)

const (
	aioWrite      = 1
	aioHasEventFD = 1
)

// OpenRing has room for capacity writes at a time. Each signals eventFD as it ends, unless that is negative.
func OpenRing(capacity, eventFD int) (*Ring, error) {
	r := &Ring{eventFD: eventFD, events: make([]aioEvent, capacity)}
	if _, _, errno := unix.Syscall(unix.SYS_IO_SETUP, uintptr(capacity), uintptr(unsafe.Pointer(&r.context)), 0); errno != 0 {
		return nil, os.NewSyscallError("io_setup", errno)
	}
	return r, nil
}

// Submit starts a write, unless it reports false. The caller keeps w and its file as they are until Reap gives
// the tag. Submit may overlap Reap. It does not wait for the write, but can for a frozen file system or a stalled journal.
func (r *Ring) Submit(w *Overwrite, tag int) bool {
	file, ok := w.File.(*osFile)
	if !ok {
		return false
	}
	request := &aioRequest{
		tag: uint64(tag), writeFlags: unix.RWF_DSYNC | unix.RWF_NOWAIT, opcode: aioWrite, fd: uint32(file.Fd()),
		data: uint64(uintptr(unsafe.Pointer(unsafe.SliceData(w.Data)))), length: uint64(len(w.Data)), offset: w.Offset,
	}
	if r.eventFD >= 0 {
		request.flags, request.eventFD = aioHasEventFD, uint32(r.eventFD)
	}
	_, _, errno := unix.Syscall(unix.SYS_IO_SUBMIT, r.context, 1, uintptr(unsafe.Pointer(&request)))
	runtime.KeepAlive(file)
	return errno == 0
}

// Outcome is how a write ended: the number of bytes, or an error number made negative.
type Outcome int64

// Reap gives ended the writes that have ended. With wait set it blocks until there is one, or a signal comes.
func (r *Ring) Reap(wait bool, ended func(tag int, outcome Outcome)) {
	var least uintptr
	if wait {
		least = 1
	}
	count, _, errno := unix.Syscall6(unix.SYS_IO_GETEVENTS, r.context, least, uintptr(len(r.events)), uintptr(unsafe.Pointer(&r.events[0])), 0, 0)
	if errno != 0 {
		return
	}
	for _, event := range r.events[:count] {
		ended(int(event.tag), Outcome(event.result))
	}
}

// Err is nil once all of w is durable. It is ErrDeclined if a blocking write should be tried instead.
func (o Outcome) Err(w *Overwrite) error {
	switch errno := unix.Errno(-o); {
	case int(o) == len(w.Data):
		return nil
	case o >= 0, errno == unix.EAGAIN, errno == unix.EINVAL, errno == unix.EOPNOTSUPP, errno == unix.EINTR:
		return ErrDeclined
	default:
		return pathError("write", w.File.(*osFile).Name(), errno)
	}
}

// Close waits for the writes that are under way.
func (r *Ring) Close() error {
	if _, _, errno := unix.Syscall(unix.SYS_IO_DESTROY, r.context, 0, 0); errno != 0 {
		return os.NewSyscallError("io_destroy", errno)
	}
	return nil
}
