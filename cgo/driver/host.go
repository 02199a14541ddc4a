package driver

import (
	"errors"
	"fmt"
	"math"
	"math/bits"

	"golang.org/x/sys/unix"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	wantedSocketBuffer = 4 * mib
	aeronWindow        = 128 * kib
	minTermLength      = 64 * kib
	wantedTermLength   = 4 * mib
	javaLogTermLength  = 64 * mib

	crampedErrorLogLength = 256 * kib
)

// host holds the limits that the defaults must fit.
type host struct {
	storage              int64 // size of the directory's file system
	maxRcvbuf, maxSndbuf int64 // net.core.rmem_max and net.core.wmem_max
}

func measureHost(dir string) (host, error) {
	var fileSystem unix.Statfs_t
	if err := unix.Statfs(dir, &fileSystem); err != nil {
		return host{}, fmt.Errorf("measure %q: %w", dir, err)
	}
	storage := int64(fileSystem.Blocks) * fileSystem.Bsize
	if storage == 0 { // mounted without a limit
		storage = math.MaxInt64
	}
	rcvbuf, rcvErr := socketBufferLimit(unix.SO_RCVBUF)
	sndbuf, sndErr := socketBufferLimit(unix.SO_SNDBUF)
	return host{storage: storage, maxRcvbuf: rcvbuf, maxSndbuf: sndbuf}, errors.Join(rcvErr, sndErr)
}

// socketBufferLimit asks a socket, since a container may not show the sysctl.
func socketBufferLimit(option int) (int64, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("measure socket buffers: %w", err)
	}
	defer unix.Close(fd)
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, math.MaxInt32); err != nil {
		return 0, fmt.Errorf("measure socket buffers: %w", err)
	}
	granted, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	return int64(granted) / 2, err // Linux doubles what it grants, for its own book-keeping
}

// isCramped reports that the driver's fixed files are a large part of the storage.
func (h host) isCramped() bool { return h.storage <= 256*mib }

// termLength leaves room for some 80 log buffers, of three terms each: enough for three members and a client.
func (h host) termLength() int64 {
	length := min(max(h.storage/256, minTermLength), wantedTermLength)
	return 1 << (bits.Len64(uint64(length)) - 1)
}

// window returns the receiver window for a socket buffer. Half leaves room for the kernel's cost per datagram
// and for a second stream, but Aeron's own default is kept wherever it fits.
//
// A receiver discards what is over half a term ahead of its readers, and a group is sent to at the pace of its
// fastest member. A quarter of a term lets a follower trail by as much again and lose nothing.
func window(rcvbuf, termLength int64) int64 {
	return max(min(rcvbuf/2, termLength/4), min(rcvbuf, aeronWindow))
}
