package disk

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ReadThrough is a flag for OpenFile: the file is read in order by one goroutine, and what it has read does not
// change. Long reads of what the page cache does not hold then go around it, since filling fresh pages costs more than a fast disk's read.
const ReadThrough = 1 << 30

// PageLength is the alignment of direct reads and writes.
const PageLength = 4096

const (
	longRead    = 256 << 10
	aheadLength = 2 << 20
)

// AlignedBuffer starts on a page of memory, as direct I/O requires.
func AlignedBuffer(length int) []byte {
	buffer := make([]byte, length+PageLength)
	skip := -uintptr(unsafe.Pointer(&buffer[0])) & (PageLength - 1)
	return buffer[skip:][:length]
}

// ReadAheader is a file that was opened with ReadThrough, where the file system has direct I/O.
type ReadAheader interface {
	// ReadAhead may fetch in the background what follows the last read, up to limit. Those bytes must not change.
	ReadAhead(limit int64)
}

type throughFile struct {
	File
	direct *os.File
	// current has served the last read, unless that came from the page cache. While fetched is set, next belongs to fetching.
	current, next *window
	fetching      sync.WaitGroup
	fetched       bool
}

// window is a stretch of a file, read around the page cache.
type window struct {
	pages, data []byte
	offset      int64
}

func (w *window) end() int64 { return w.offset + int64(len(w.data)) }

// from returns what the window holds from offset on.
func (w *window) from(offset int64) []byte {
	if offset < w.offset || offset >= w.end() {
		return nil
	}
	return w.data[offset-w.offset:]
}

// load leaves the window short if the file is, or if the read fails.
func (w *window) load(file *os.File, offset int64, length int) error {
	lead := int(offset % PageLength)
	whole := (lead + length + PageLength - 1) &^ (PageLength - 1)
	if len(w.pages) < whole {
		w.pages = AlignedBuffer(max(whole, aheadLength) + PageLength)
	}
	n, err := file.ReadAt(w.pages[:whole], offset-int64(lead))
	w.offset, w.data = offset, w.pages[lead:max(min(n, lead+length), lead)]
	return err
}

// readThrough leaves file as it is on a file system without direct I/O.
func readThrough(file File, name string) File {
	direct, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECT, 0)
	if err != nil {
		return file
	}
	return &throughFile{File: file, direct: direct, current: new(window), next: new(window)}
}

func (f *throughFile) ReadAt(p []byte, offset int64) (int, error) {
	n := copy(p, f.current.from(offset))
	if n < len(p) {
		f.fetching.Wait()
		f.current, f.next = f.next, f.current
		f.next.data, f.fetched = nil, false
		n += copy(p[n:], f.current.from(offset+int64(n)))
	}
	if n == len(p) {
		return n, nil
	}
	rest, err := f.readNow(p[n:], offset+int64(n))
	return n + rest, err
}

func (f *throughFile) readNow(p []byte, offset int64) (int, error) {
	if f.current.data = nil; len(p) < longRead || f.mayBeCached(offset, len(p)) {
		return f.File.ReadAt(p, offset)
	}
	err := f.current.load(f.direct, offset, len(p))
	if len(f.current.data) == len(p) {
		return copy(p, f.current.data), nil
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.EINVAL) {
		// The file ends within the range, or its device has blocks longer than a page.
		return f.File.ReadAt(p, offset)
	}
	return 0, err
}

func (f *throughFile) ReadAhead(limit int64) {
	offset := f.current.end()
	length := int(min(limit-offset, aheadLength))
	if len(f.current.data) == 0 || f.fetched || length < longRead || f.mayBeCached(offset, length) {
		return
	}
	f.fetched = true
	// A read that needs what is missing tries again, and reports the error.
	f.fetching.Go(func() { _ = f.next.load(f.direct, offset, length) })
}

// mayBeCached is also true before Linux 6.5, which cannot tell.
func (f *throughFile) mayBeCached(offset int64, length int) bool {
	var found unix.Cachestat_t
	err := unix.Cachestat(uint(f.direct.Fd()), &unix.CachestatRange{Off: uint64(offset), Len: uint64(length)}, &found, 0)
	return err != nil || found.Cache*uint64(os.Getpagesize()) >= uint64(length/2)
}

func (f *throughFile) Close() error {
	f.fetching.Wait()
	return errors.Join(f.direct.Close(), f.File.Close())
}
