package simdisk

import (
	"maps"
	"slices"
	"sync"
	"syscall"
)

const (
	pageSize   = 4096
	sectorSize = 512
)

type page [pageSize]byte

// sparePages saves allocating a copy of a page between each write and its sync.
var sparePages = sync.Pool{New: func() any { return new(page) }}

// inode is a directory or a sparse file. Bytes beyond size are always zero.
type inode struct {
	isDir, unlinked  bool
	size, syncedSize int64
	pages            map[int64]*page
	// before holds the synced contents of each page that has changed since, or nil where there was a hole.
	before map[int64]*page
}

func newFile() *inode { return &inode{pages: map[int64]*page{}, before: map[int64]*page{}} }

func (n *inode) read(dst []byte, offset int64) {
	for len(dst) > 0 {
		part := dst[:min(int64(len(dst)), pageSize-offset%pageSize)]
		if p := n.pages[offset/pageSize]; p != nil {
			copy(part, p[offset%pageSize:])
		} else {
			clear(part)
		}
		dst, offset = dst[len(part):], offset+int64(len(part))
	}
}

func (n *inode) write(d *Disk, src []byte, offset int64) (written int, err error) {
	for written < len(src) {
		index := offset / pageSize
		if n.pages[index] == nil && (d.pages+1)*pageSize > d.capacity {
			return written, syscall.ENOSPC
		}
		n.remember(index)
		if n.pages[index] == nil {
			n.pages[index] = new(page)
			n.charge(d, 1)
		}
		copied := copy(n.pages[index][offset%pageSize:], src[written:])
		written, offset = written+copied, offset+int64(copied)
		n.size = max(n.size, offset)
	}
	return written, nil
}

func (n *inode) truncate(d *Disk, size int64) {
	n.size = size
	for index, p := range n.pages {
		if keep := size - index*pageSize; keep <= 0 {
			n.remember(index)
			delete(n.pages, index)
			n.charge(d, -1)
		} else if keep < pageSize {
			n.remember(index)
			clear(p[keep:])
		}
	}
}

func (n *inode) charge(d *Disk, pages int64) {
	if !n.unlinked {
		d.pages += pages
	}
}

func (n *inode) remember(index int64) {
	if _, known := n.before[index]; known {
		return
	}
	n.before[index] = nil
	if p := n.pages[index]; p != nil {
		old := sparePages.Get().(*page) //nolint:forcetypeassert // The pool holds nothing else.
		*old, n.before[index] = *p, old
	}
}

func (n *inode) sync() {
	for _, old := range n.before {
		if old != nil {
			sparePages.Put(old)
		}
	}
	clear(n.before)
	n.syncedSize = n.size
}

func (n *inode) tear(d *Disk, f fate) {
	for _, index := range slices.Sorted(maps.Keys(n.before)) {
		var old, current page
		if p := n.before[index]; p != nil {
			old = *p
		}
		if p := n.pages[index]; p != nil {
			current = *p
		}
		for at := 0; at < pageSize; at += sectorSize {
			if !d.survives(f) {
				copy(current[at:at+sectorSize], old[at:])
			}
		}
		if n.pages[index] = &current; current == (page{}) {
			delete(n.pages, index)
		}
	}
	size := n.size
	if !d.survives(f) {
		size = n.syncedSize
		if f == torn && n.size > size {
			size = max(size, (size+d.rand.Int64N(n.size-size))&^(sectorSize-1))
		}
	}
	n.unlinked = true // The disk counts its pages afresh after a cut.
	n.truncate(d, size)
	n.sync()
}
