package disk

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// Others on the host may not read the log, which holds the application's messages.
const (
	fileMode = 0o660
	dirMode  = 0o770
)

// OS is the operating system's file system.
var OS FS = osFS{}

type osFS struct{}

func (osFS) OpenFile(name string, flag int) (File, error) {
	f, err := os.OpenFile(name, flag&^ReadThrough, fileMode)
	if err != nil {
		return nil, err
	}
	file, err := newOSFile(f)
	if err == nil && flag&ReadThrough != 0 {
		file = readThrough(file, name)
	}
	return file, err
}

func (osFS) List(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = entry.Name()
	}
	return names, err
}

func (osFS) MkdirAll(dir string) error    { return os.MkdirAll(dir, dirMode) }
func (osFS) Remove(name string) error     { return os.Remove(name) }
func (osFS) Rename(from, to string) error { return os.Rename(from, to) }

func (osFS) SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Lock uses flock, which belongs to the open file and so also keeps out a second user in this process.
func (osFS) Lock(name string) (io.Closer, error) {
	f, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return nil, err
	}
	err = pathError("lock", name, unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB))
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("%s: %w", name, ErrLocked)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return osLock{f}, nil
}

func (osFS) Available(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, pathError("statfs", dir, err)
	}
	return int64(stat.Bavail) * stat.Frsize, nil
}

type osLock struct{ file *os.File }

// Close unlocks first, since a child that is between fork and exec shares the open file.
func (l osLock) Close() error {
	err := pathError("unlock", l.file.Name(), unix.Flock(int(l.file.Fd()), unix.LOCK_UN))
	return errors.Join(err, l.file.Close())
}

// osFile keeps os.File's ReadAt and WriteAt: one pread or pwrite, and a reference count that makes Close safe.
type osFile struct {
	*os.File
	conn syscall.RawConn

	// The sync callback is bound once, so that group commit allocates nothing.
	syncing  sync.Mutex
	dataSync func(fd uintptr)
	syncErr  error
}

func newOSFile(file *os.File) (File, error) {
	conn, err := file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	f := &osFile{File: file, conn: conn}
	f.dataSync = func(fd uintptr) {
		for f.syncErr = unix.EINTR; errors.Is(f.syncErr, unix.EINTR); {
			f.syncErr = unix.Fdatasync(int(fd))
		}
	}
	return f, nil
}

func (f *osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Sync uses fdatasync, which covers the length but spares a journal commit for the modification time.
func (f *osFile) Sync() error {
	f.syncing.Lock()
	defer f.syncing.Unlock()
	if f.conn.Control(f.dataSync) != nil {
		return pathError("sync", f.Name(), fs.ErrClosed)
	}
	return pathError("sync", f.Name(), f.syncErr)
}

func pathError(op, path string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}
