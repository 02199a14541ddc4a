package loop

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// dozer lets an idle loop sleep in the runtime's poller. While a goroutine sleeps in a system call instead,
// the runtime's monitor thread wakes thousands of times a second to watch it.
type dozer struct {
	file *os.File
	conn syscall.RawConn
}

// await returns once fd is readable or the timeout has passed. It is given the same fd until close.
func (z *dozer) await(fd int, timeout time.Duration) bool {
	if z.file == nil && !z.open(fd) || z.file.SetReadDeadline(time.Now().Add(timeout)) != nil {
		return false
	}
	_ = z.conn.Read(readable) // It fails only at the deadline.
	return true
}

func readable(fd uintptr) bool {
	count, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return count != 0
}

func (z *dozer) open(fd int) bool {
	own, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return false
	}
	// Neither call fails on an open file.
	_ = unix.SetNonblock(own, true)
	z.file = os.NewFile(uintptr(own), "sockets")
	z.conn, _ = z.file.SyscallConn()
	return true
}

// close takes the sockets out of the runtime's poller, where each datagram would wake another thread.
func (z *dozer) close() {
	if z.file != nil {
		_ = z.file.Close() // Nothing was written.
		z.file = nil
	}
}
