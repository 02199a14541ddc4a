package disk

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReadThrough is a flag for OpenFile: the file is read once, in order, by one goroutine. Long reads of what the
// page cache does not hold then go around it, since filling fresh pages costs more than a fast disk's read.
const ReadThrough = 1 << 30

// PageLength is the alignment of direct reads and writes.
const PageLength = 4096

const longRead = 256 << 10

// AlignedBuffer starts on a page of memory, as direct I/O requires.
func AlignedBuffer(length int) []byte {
	buffer := make([]byte, length+PageLength)
	skip := -uintptr(unsafe.Pointer(&buffer[0])) & (PageLength - 1)
	return buffer[skip:][:length]
}

type throughFile struct {
	File
	direct *os.File
	pages  []byte
}

// readThrough leaves file as it is on a file system without direct I/O.
func readThrough(file File, name string) File {
	direct, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return file
	}
	return &throughFile{File: file, direct: direct}
}

func (f *throughFile) ReadAt(p []byte, offset int64) (int, error) {
	if len(p) < longRead || f.mayBeCached(offset, len(p)) {
		return f.File.ReadAt(p, offset)
	}
	lead := int(offset % PageLength)
	length := (lead + len(p) + PageLength - 1) &^ (PageLength - 1)
	if len(f.pages) < length {
		f.pages = AlignedBuffer(length + PageLength)
	}
	n, err := f.direct.ReadAt(f.pages[:length], offset-int64(lead))
	if n >= lead+len(p) {
		return copy(p, f.pages[lead:]), nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EINVAL) {
		// The file ends within the range, or its device has blocks longer than a page.
		return f.File.ReadAt(p, offset)
	}
	return 0, err
}

// mayBeCached is also true before Linux 6.5, which cannot tell.
func (f *throughFile) mayBeCached(offset int64, length int) bool {
	var found unix.Cachestat_t
	err := unix.Cachestat(uint(f.direct.Fd()), &unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}, &found, 0)
	return err != nil || found.Cache*uint64(os.Getpagesize()) >= uint64(length/2)
}

func (f *throughFile) Close() error { return errors.Join(f.direct.Close(), f.File.Close()) }
