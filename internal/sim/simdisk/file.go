package simdisk

import (
	"io"
	"io/fs"
	"os"
	"syscall"
)

type file struct {
	fsys   *FS
	node   *inode
	name   string
	flag   int
	closed bool
}

func (f *file) do(op Op, call func(d *Disk) error) error {
	return f.fsys.do(op, f.name, func(d *Disk) error {
		mode := f.flag & syscall.O_ACCMODE
		switch {
		case f.closed:
			return fs.ErrClosed
		case op == OpRead && mode == os.O_WRONLY, (op == OpWrite || op == OpTruncate) && mode == os.O_RDONLY:
			return syscall.EBADF
		}
		return call(d)
	})
}

func (f *file) ReadAt(dst []byte, offset int64) (n int, err error) {
	err = f.do(OpRead, func(*Disk) error {
		if offset < 0 {
			return syscall.EINVAL
		}
		n = int(max(min(int64(len(dst)), f.node.size-offset), 0))
		f.node.read(dst[:n], offset)
		return nil
	})
	if err == nil && n < len(dst) {
		err = io.EOF
	}
	return n, err
}

func (f *file) WriteAt(src []byte, offset int64) (n int, err error) {
	err = f.do(OpWrite, func(d *Disk) (err error) {
		if offset < 0 {
			return syscall.EINVAL
		}
		n, err = f.node.write(d, src, offset)
		return err
	})
	return n, err
}

func (f *file) Size() (size int64, err error) {
	err = f.do(OpStat, func(*Disk) error {
		size = f.node.size
		return nil
	})
	return size, err
}

func (f *file) Truncate(size int64) error {
	return f.do(OpTruncate, func(d *Disk) error {
		if size < 0 {
			return syscall.EINVAL
		}
		f.node.truncate(d, size)
		return nil
	})
}

func (f *file) Sync() error {
	return f.do(OpSync, func(*Disk) error {
		f.node.sync()
		return nil
	})
}

func (f *file) Close() error {
	f.fsys.disk.mu.Lock()
	defer f.fsys.disk.mu.Unlock()
	if f.closed {
		return &fs.PathError{Op: "close", Path: f.name, Err: fs.ErrClosed}
	}
	f.closed = true
	return nil
}
