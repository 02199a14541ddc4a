// Package catalog keeps archive.catalog, the list of an archive's recordings, in Java Aeron's format.
//
//	| 32-byte header | record | record | ... | zeros
//	record: | length, state, checksum (32 bytes) | RecordingDescriptor without SBE header | zeros to 64 bytes |
//
// Changes block on the disk, must come from one goroutine at a time, and survive a power cut whole or not
// at all. Look-ups never wait for the disk, may come from any goroutine, and show only what is stored.
// The package needs no driver, so tools can use it on a stopped archive.
package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
)

// The catalog's files in an archive's directory. Java ignores the second.
const (
	FileName       = "archive.catalog"
	RangesFileName = "archive.checksums"
)

// Options says how to open a catalog.
type Options struct {
	// ReadOnly writes nothing, and is safe beside a running archive. Otherwise the caller must hold the directory.
	ReadOnly bool
	// Create makes an empty catalog where there is none.
	Create bool
	// Checksum is the algorithm for records, which Java's verify expects to be that of the frames.
	Checksum segment.Checksum
	// OnLoss is told before Recover cuts a recording at damage, rather than at a torn write.
	// Its error stops the recovery with nothing cut.
	OnLoss func(r *Recording, end int64) error
}

// Catalog is an open catalog.
type Catalog struct {
	dir      segment.Dir
	checksum segment.Checksum
	faults   []error
	onLoss   func(*Recording, int64) error
	// hasUnreadable says that a whole record in the file has no entry.
	hasUnreadable bool

	// The files are nil in a read-only catalog.
	file, ranges              disk.File
	alignment, end, rangesEnd int64

	// mu is held to change these, and by look-ups. Changes read them without it.
	mu      sync.Mutex
	entries []entry
	nextID  int64
	broken  error
}

// Open reads a catalog. Its error matches fs.ErrNotExist when there is none and Create is not set.
func Open(dir segment.Dir, options Options) (*Catalog, error) {
	c := &Catalog{dir: dir, checksum: options.Checksum, onLoss: options.OnLoss, alignment: defaultAlignment}
	if err := c.open(options); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", c.path(FileName), err), c.Close())
	}
	return c, nil
}

func (c *Catalog) path(name string) string { return filepath.Join(c.dir.Path, name) }

func (c *Catalog) open(options Options) error {
	data, err := disk.ReadFile(c.dir.FS, c.path(FileName))
	if errors.Is(err, fs.ErrNotExist) && options.Create {
		data = c.fileHeader(0)
		err = disk.WriteAtomic(c.dir.FS, c.path(FileName), data)
	}
	if err != nil {
		return err
	}
	if err := c.parse(data); err != nil {
		return err
	}
	if data, err = disk.ReadFile(c.dir.FS, c.path(RangesFileName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	c.parseRanges(data)
	if !options.ReadOnly {
		if err := c.openForWriting(); err != nil {
			return err
		}
	}
	return c.reviewForeign()
}

// openForWriting syncs what it finds, since a killed process may have left it in the page cache only.
func (c *Catalog) openForWriting() (err error) {
	if c.file, err = c.dir.FS.OpenFile(c.path(FileName), os.O_RDWR); err != nil {
		return err
	}
	if c.ranges, err = c.dir.FS.OpenFile(c.path(RangesFileName), os.O_RDWR|os.O_CREATE); err != nil {
		return err
	}
	return errors.Join(c.write(c.file, 0, c.fileHeader(c.nextID)), c.dir.SyncFile(c.ranges), c.dir.Sync())
}

// reviewForeign drops the claim to checksums wherever another program may have rewritten frames.
func (c *Catalog) reviewForeign() error {
	for i := range c.entries {
		e := &c.entries[i]
		if !e.foreign || len(e.Checksummed) == 0 || e.State == Deleted {
			continue
		}
		stop := e.StopPosition
		if !e.Stopped() {
			stop = e.MaxPosition()
		}
		kept, err := c.dir.StillChecksummed(e.Layout, stop)
		if err == nil && c.file != nil {
			err = c.Update(e.RecordingID, func(r *Recording) { r.Checksummed = kept })
		}
		if err != nil {
			return err
		}
		e.Checksummed = kept
	}
	return nil
}

// Faults describes the records that Open could not use. Their recordings are not in the catalog.
func (c *Catalog) Faults() []error { return c.faults }

func (c *Catalog) search(recordingID int64) (int, bool) {
	return slices.BinarySearchFunc(c.entries, recordingID, func(e entry, id int64) int { return cmp.Compare(e.RecordingID, id) })
}

// NextID is the id that the next recording will get.
func (c *Catalog) NextID() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.nextID
}

// Get finds a valid recording.
func (c *Catalog) Get(recordingID int64) (Recording, bool) {
	r, found := c.Entry(recordingID)
	return r, found && r.State == Valid
}

// Entry finds a recording in any state.
func (c *Catalog) Entry(recordingID int64) (Recording, bool) {
	r, found := c.AtOrAfter(recordingID)
	return r, found && r.RecordingID == recordingID
}

// AtOrAfter finds the entry, in any state, with the lowest id from recordingID up.
func (c *Catalog) AtOrAfter(recordingID int64) (Recording, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, _ := c.search(recordingID); i < len(c.entries) {
		return c.entries[i].Recording, true
	}
	return Recording{}, false
}

// Before finds the entry, in any state, with the highest id below recordingID.
func (c *Catalog) Before(recordingID int64) (Recording, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, _ := c.search(recordingID); i > 0 {
		return c.entries[i-1].Recording, true
	}
	return Recording{}, false
}

// All yields the entries, in any state, by id. The catalog may be changed meanwhile.
func (c *Catalog) All() iter.Seq[Recording] {
	return func(yield func(Recording) bool) {
		r, found := c.AtOrAfter(0)
		for found && yield(r) {
			r, found = c.AtOrAfter(r.RecordingID + 1)
		}
	}
}

// Err is set once a change has failed halfway, so that the file may differ from what look-ups show.
// Further changes fail with it, until the catalog is opened again.
func (c *Catalog) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.broken
}

// Close releases the files.
func (c *Catalog) Close() error {
	var errs []error
	for _, file := range []disk.File{c.file, c.ranges} {
		if file != nil {
			errs = append(errs, file.Close())
		}
	}
	c.file, c.ranges = nil, nil
	return errors.Join(errs...)
}
