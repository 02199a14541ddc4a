package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"
)

// ReadFile returns a file's contents.
func ReadFile(fsys FS, name string) ([]byte, error) {
	return ReadPrefix(fsys, name, -1)
}

// ReadPrefix returns at most limit bytes from the start of a file, or all of it when limit is negative.
func ReadPrefix(fsys FS, name string, limit int64) (data []byte, err error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	if limit >= 0 {
		size = min(size, limit)
	}
	data = make([]byte, size)
	n, err := f.ReadAt(data, 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// WriteAtomic durably replaces a file. A power cut leaves either the old contents or the new.
func WriteAtomic(fsys FS, name string, data []byte) error {
	return replace(fsys, name, data, int64(len(data)))
}

// CreateAtomic is WriteAtomic for a file that continues with a hole up to size. It leaves the file open.
func CreateAtomic(fsys FS, name string, data []byte, size int64) (File, error) {
	if err := replace(fsys, name, data, size); err != nil {
		return nil, err
	}
	return fsys.OpenFile(name, os.O_RDWR)
}

func replace(fsys FS, name string, data []byte, size int64) error {
	draft := name + ".tmp"
	f, err := fsys.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = errors.Join(f.Truncate(size), f.Sync())
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = fsys.Rename(draft, name)
	}
	if err != nil {
		return errors.Join(err, fsys.Remove(draft))
	}
	return fsys.SyncDir(filepath.Dir(name))
}

// MakeDir creates a directory and its parents so that they survive a power cut.
func MakeDir(fsys FS, dir string) error {
	if _, err := fsys.List(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(filepath.Clean(dir))
	if parent != dir {
		if err := MakeDir(fsys, parent); err != nil {
			return err
		}
	}
	if err := fsys.MkdirAll(dir); err != nil {
		return err
	}
	return fsys.SyncDir(parent)
}
