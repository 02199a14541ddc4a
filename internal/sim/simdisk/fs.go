package simdisk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/skein/skein/internal/disk"
)

// ErrDead is what a process gets from every call after it was killed or lost power.
var ErrDead = errors.New("the simulated process is dead")

// FS is one process's disk.FS.
type FS struct {
	disk *Disk
	dead bool
	// unhooked is set for an inspector.
	unhooked bool
}

// Kill ends the process as kill -9 does: its locks go, and its unsynced writes stay in the page cache.
func (f *FS) Kill() {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	f.dead = true
	maps.DeleteFunc(d.locks, func(_ string, holder *FS) bool { return holder == f })
}

// do runs one call under the disk's lock, unless the hook or the process's death prevents it.
func (f *FS) do(op Op, name string, call func(d *Disk) error) error {
	d := f.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	var err error
	if hook := d.hook; hook != nil && !f.dead && !f.unhooked {
		d.mu.Unlock()
		err = hook(op, name)
		d.mu.Lock()
	}
	if f.dead {
		err = ErrDead
	}
	if err == nil {
		err = call(d)
	}
	if err != nil {
		return &fs.PathError{Op: string(op), Path: name, Err: err}
	}
	return nil
}

func absolute(name string) string { return filepath.Join("/", name) }

func (d *Disk) checkDir(dir string) error {
	switch node := d.names[dir]; {
	case node == nil:
		return syscall.ENOENT
	case !node.isDir:
		return syscall.ENOTDIR
	}
	return nil
}

func (d *Disk) open(name string, flag int) (*inode, error) {
	if err := d.checkDir(filepath.Dir(name)); err != nil {
		return nil, err
	}
	node := d.names[name]
	switch {
	case node == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case node == nil:
		node = newFile()
		d.change(dirChange{added: name, node: node})
	case flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case node.isDir:
		return nil, syscall.EISDIR
	case flag&os.O_TRUNC != 0:
		node.truncate(d, 0)
	}
	return node, nil
}

func (d *Disk) children(dir string) []string {
	var names []string
	for name := range d.names {
		if name != dir && filepath.Dir(name) == dir {
			names = append(names, filepath.Base(name))
		}
	}
	slices.Sort(names)
	return names
}

// OpenFile implements disk.FS.
func (f *FS) OpenFile(name string, flag int) (disk.File, error) {
	opened := &file{fsys: f, name: absolute(name), flag: flag}
	if err := f.do(OpOpen, opened.name, func(d *Disk) (err error) {
		opened.node, err = d.open(opened.name, flag)
		return err
	}); err != nil {
		return nil, err
	}
	return opened, nil
}

// List implements disk.FS.
func (f *FS) List(dir string) (names []string, err error) {
	dir = absolute(dir)
	err = f.do(OpList, dir, func(d *Disk) error {
		names = d.children(dir)
		return d.checkDir(dir)
	})
	return names, err
}

// MkdirAll implements disk.FS.
func (f *FS) MkdirAll(dir string) error {
	dir = absolute(dir)
	return f.do(OpMkdir, dir, func(d *Disk) error { return d.mkdirAll(dir) })
}

func (d *Disk) mkdirAll(dir string) error {
	if d.names[dir] != nil {
		return d.checkDir(dir)
	}
	if err := d.mkdirAll(filepath.Dir(dir)); err != nil {
		return err
	}
	d.change(dirChange{added: dir, node: &inode{isDir: true}})
	return nil
}

// Remove implements disk.FS.
func (f *FS) Remove(name string) error {
	name = absolute(name)
	return f.do(OpRemove, name, func(d *Disk) error {
		node := d.names[name]
		if node == nil {
			return syscall.ENOENT
		}
		if node.isDir && len(d.children(name)) > 0 {
			return syscall.ENOTEMPTY
		}
		d.unlink(node)
		d.change(dirChange{removed: name})
		return nil
	})
}

// Rename implements disk.FS, for files only.
func (f *FS) Rename(from, to string) error {
	from, to = absolute(from), absolute(to)
	return f.do(OpRename, from, func(d *Disk) error {
		node, err := d.open(from, os.O_RDONLY)
		if err != nil || from == to {
			return err
		}
		if err := d.checkDir(filepath.Dir(to)); err != nil {
			return err
		}
		if d.checkDir(to) == nil {
			return syscall.EEXIST
		}
		d.change(dirChange{removed: from, added: to, node: node})
		return nil
	})
}

// SyncDir implements disk.FS.
func (f *FS) SyncDir(dir string) error {
	dir = absolute(dir)
	return f.do(OpSyncDir, dir, func(d *Disk) error {
		d.unsynced = slices.DeleteFunc(d.unsynced, func(c dirChange) bool {
			if c.touches(dir) {
				c.apply(d.durable)
			}
			return c.touches(dir)
		})
		return d.checkDir(dir)
	})
}

// Lock implements disk.FS.
func (f *FS) Lock(name string) (io.Closer, error) {
	held := &lock{fsys: f, name: absolute(name)}
	if err := f.do(OpLock, held.name, func(d *Disk) error {
		if _, err := d.open(held.name, os.O_CREATE); err != nil {
			return err
		}
		if d.locks[held.name] != nil {
			return disk.ErrLocked
		}
		d.locks[held.name] = f
		return nil
	}); err != nil {
		return nil, err
	}
	return held, nil
}

// Available implements disk.FS.
func (f *FS) Available(dir string) (bytes int64, err error) {
	dir = absolute(dir)
	err = f.do(OpStat, dir, func(d *Disk) error {
		bytes = max(d.capacity-d.pages*pageSize, 0)
		return d.checkDir(dir)
	})
	return bytes, err
}

type lock struct {
	fsys   *FS
	name   string
	closed bool
}

func (l *lock) Close() error {
	d := l.fsys.disk
	d.mu.Lock()
	defer d.mu.Unlock()
	if !l.closed && !l.fsys.dead {
		delete(d.locks, l.name)
	}
	l.closed = true
	return nil
}
