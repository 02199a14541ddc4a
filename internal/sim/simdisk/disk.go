// Package simdisk is a file system in memory that loses power, fills up and fails on demand.
//
// It promises no more than POSIX does. At a power cut each unsynced 512-byte sector is old or new,
// an unsynced length is anywhere between the two, and each unsynced directory change is kept or dropped.
package simdisk

import (
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
)

// Op names a kind of call, for fault hooks.
type Op string

// The calls that reach a hook.
const (
	OpOpen     Op = "open"
	OpRead     Op = "read"
	OpWrite    Op = "write"
	OpTruncate Op = "truncate"
	OpSync     Op = "sync"
	OpList     Op = "list"
	OpMkdir    Op = "mkdir"
	OpRemove   Op = "remove"
	OpRename   Op = "rename"
	OpSyncDir  Op = "syncdir"
	OpLock     Op = "lock"
	OpStat     Op = "stat"
)

// Hook runs before each call, and fails it by returning an error. It may cut the power.
type Hook func(op Op, name string) error

// Disk is one machine's storage. It is safe for concurrent use.
type Disk struct {
	mu       sync.Mutex
	rand     *rand.Rand
	hook     Hook
	capacity int64
	pages    int64

	// names is what processes see, and durable is what is sure to survive. unsynced leads from one to the other.
	names, durable map[string]*inode
	unsynced       []dirChange
	locks          map[string]*FS
	mounts         []*FS
}

// dirChange removes one name and adds another, as one step. Either may be empty.
type dirChange struct {
	removed, added string
	node           *inode
}

func (c dirChange) apply(names map[string]*inode) {
	delete(names, c.removed)
	if c.added != "" {
		names[c.added] = c.node
	}
}

func (c dirChange) touches(dir string) bool {
	return filepath.Dir(c.removed) == dir || filepath.Dir(c.added) == dir
}

// New returns an empty disk of one terabyte. The seed decides what power cuts destroy.
func New(seed uint64) *Disk {
	root := map[string]*inode{"/": {isDir: true}}
	return &Disk{
		rand: rand.New(rand.NewPCG(seed, 0)), capacity: 1 << 40,
		names: root, durable: maps.Clone(root), locks: map[string]*FS{},
	}
}

// Mount gives one process its view of the disk. Relative names start at the root.
func (d *Disk) Mount() *FS {
	d.mu.Lock()
	defer d.mu.Unlock()
	fsys := &FS{disk: d}
	d.mounts = append(d.mounts, fsys)
	return fsys
}

// Inspect gives a test's own checks a view that no hook sees and no power cut ends.
func (d *Disk) Inspect() *FS { return &FS{disk: d, unhooked: true} }

// Flip inverts the bits of mask in one byte of a file, both as it is read and as it is synced.
// It reports whether the file stores that byte.
func (d *Disk) Flip(name string, offset int64, mask byte) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.names[absolute(name)]
	if node == nil || offset >= node.size || node.pages[offset/pageSize] == nil {
		return false
	}
	node.pages[offset/pageSize][offset%pageSize] ^= mask
	if synced := node.before[offset/pageSize]; synced != nil && offset < node.syncedSize {
		synced[offset%pageSize] ^= mask
	}
	return true
}

// SetHook replaces the hook. Nil removes it.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// SetCapacity makes writes that need more space than this fail with ENOSPC. Holes take no space.
func (d *Disk) SetCapacity(bytes int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.capacity = bytes
}

// Used is the space that files take, in whole pages.
func (d *Disk) Used() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pages * pageSize
}

// Synced returns the first bytes of a file as they are sure to survive a power cut, or nil if the file may not.
func (d *Disk) Synced(name string, length int) []byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.durable[absolute(name)]
	if node == nil {
		return nil
	}
	synced := inode{pages: maps.Clone(node.pages)}
	maps.Copy(synced.pages, node.before)
	data := make([]byte, min(int64(length), node.syncedSize))
	synced.read(data, 0)
	return data
}

// PowerCut kills every mount and destroys a seeded part of what was not synced.
func (d *Disk) PowerCut() { d.cut(func() fate { return fate(d.rand.IntN(int(fates))) }) }

// DropUnsynced is the power cut that keeps only what was synced.
func (d *Disk) DropUnsynced() { d.cut(func() fate { return lost }) }

// fate is what a power cut does to the unsynced changes of one file, or of all directories.
type fate int

const (
	lost fate = iota
	kept
	torn
	fates
)

func (d *Disk) survives(f fate) bool { return f == kept || (f == torn && d.rand.IntN(2) == 0) }

func (d *Disk) cut(choose func() fate) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, fsys := range d.mounts {
		fsys.dead = true
	}
	d.mounts = nil
	clear(d.locks)

	dirFate := choose()
	for _, change := range d.unsynced {
		if d.survives(dirFate) {
			change.apply(d.durable)
		}
	}
	d.unsynced, d.pages = nil, 0
	seen := map[*inode]bool{}
	for _, name := range slices.Sorted(maps.Keys(d.durable)) {
		node := d.durable[name]
		if parent := d.durable[filepath.Dir(name)]; parent == nil || !parent.isDir || seen[node] {
			delete(d.durable, name)
			continue
		}
		node.tear(d, choose())
		seen[node], node.unlinked = true, false
		d.pages += int64(len(node.pages))
	}
	d.names = maps.Clone(d.durable)
}

func (d *Disk) change(c dirChange) {
	if old := d.names[c.added]; old != nil {
		d.unlink(old)
	}
	c.apply(d.names)
	d.unsynced = append(d.unsynced, c)
}

func (d *Disk) unlink(node *inode) {
	node.unlinked = true
	d.pages -= int64(len(node.pages))
}
