// Package disk is what protocol logic sees of the file system. The operating system and the simulator
// both implement it. Calls may block, so anything slower than a page-cache write belongs on a host.Worker.
package disk

import (
	"errors"
	"io"
)

// ErrLocked says that a live process holds a lock.
var ErrLocked = errors.New("locked by another process")

// FS is safe for concurrent use. Its errors match those of io/fs and syscall, such as fs.ErrNotExist and ENOSPC.
type FS interface {
	// OpenFile takes the flags of os.OpenFile, and ReadThrough.
	OpenFile(name string, flag int) (File, error)
	// List returns the sorted names in a directory.
	List(dir string) ([]string, error)
	MkdirAll(dir string) error
	Remove(name string) error
	Rename(from, to string) error
	// SyncDir makes the directory's creations, renames and removals survive a power cut.
	SyncDir(dir string) error
	// Lock creates name and holds it until Close or the death of the process. It fails with ErrLocked.
	Lock(name string) (io.Closer, error)
	// Available is the number of bytes that can still be written under dir.
	Available(dir string) (int64, error)
}

// File is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	// Truncate cuts the file, or extends it with a hole.
	Truncate(size int64) error
	// Sync makes the data and the length survive a power cut.
	Sync() error
}
