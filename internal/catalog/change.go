package catalog

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/skein/skein/internal/disk"
)

var errNotWritable = errors.New("the catalog is not open for writing")

func (c *Catalog) writable() error {
	if c.file == nil {
		return errNotWritable
	}
	return c.broken
}

func (c *Catalog) write(file disk.File, offset int64, data []byte) error {
	if _, err := file.WriteAt(data, offset); err != nil {
		return err
	}
	return c.dir.SyncFile(file)
}

// commit ends a change whose last write, with result err, made it take effect on disk.
func (c *Catalog) commit(err error, apply func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.broken = fmt.Errorf("write %s: %w", c.path(FileName), err)
		return c.broken
	}
	apply()
	return nil
}

// Add appends a recording, whose id must not be below NextID.
func (c *Catalog) Add(r Recording) error {
	if err := errors.Join(c.writable(), r.Validate()); err != nil {
		return err
	}
	record := c.encode(&r, 0)
	length := int64(len(record))
	switch {
	case r.RecordingID < c.nextID:
		return fmt.Errorf("recording id %d has been used: the next is %d", r.RecordingID, c.nextID)
	case r.RecordingID == math.MaxInt64:
		return errors.New("the catalog has no recording ids left: its header is damaged")
	case length > maxRecordLength:
		return fmt.Errorf("a catalog record of %d bytes is over the limit of %d", length, maxRecordLength)
	case c.end+length+headerLength > maxFileLength:
		return fmt.Errorf("catalog is full at %d bytes: compact it", c.end)
	}
	// Readers stop at a zero header. So the body goes first, between two of them, and the real header last.
	draft := slices.Concat(make([]byte, headerLength), record[headerLength:], make([]byte, headerLength))
	if err := c.writeRanges(&r); err != nil {
		return err
	}
	if _, err := c.file.WriteAt(draft, c.end); err != nil {
		return err
	}
	if err := c.write(c.file, 0, c.fileHeader(r.RecordingID+1)); err != nil {
		return err
	}
	return c.commit(c.write(c.file, c.end, record[:headerLength]), func() {
		c.entries = append(c.entries, entry{Recording: r, offset: c.end, length: length})
		c.end += length
		c.nextID = r.RecordingID + 1
	})
}

// Update applies change to the entry, in any state, with that id.
func (c *Catalog) Update(recordingID int64, change func(*Recording)) error {
	i, found := c.search(recordingID)
	if !found {
		return fmt.Errorf("unknown recording id: %d", recordingID)
	}
	old, e := &c.entries[i], c.entries[i]
	change(&e.Recording)
	e.RecordingID, e.foreign = recordingID, false
	if e.Stopped() {
		e.Durable = 0
	}
	if err := errors.Join(c.writable(), e.Validate()); err != nil {
		return err
	}
	if !slices.Equal(old.Checksummed, e.Checksummed) {
		if err := c.writeRanges(&e.Recording); err != nil {
			return err
		}
	}
	if !sameStream(&old.Recording, &e.Recording) {
		entries := slices.Clone(c.entries)
		entries[i] = e
		return c.rewrite(entries)
	}
	// Both positions, Durable and the mark share 64 aligned bytes, which a disk writes as one.
	return c.commit(c.write(c.file, e.offset, c.encode(&e.Recording, e.length)[:fixedLength]), func() { *old = e })
}

// sameStream reports that two entries differ only in what can be changed in place without harm from a torn write.
func sameStream(a, b *Recording) bool {
	return a.InitialTermID == b.InitialTermID && a.TermLength == b.TermLength && a.SegmentLength == b.SegmentLength &&
		a.MTU == b.MTU && a.StreamID == b.StreamID &&
		a.StrippedChannel == b.StrippedChannel && a.OriginalChannel == b.OriginalChannel && a.SourceIdentity == b.SourceIdentity
}

// NoteDurable raises the Durable of a recording that has not been stopped. It syncs, since recovery may take
// damage above an older value for the end.
func (c *Catalog) NoteDurable(recordingID, position int64) error {
	i, found := c.search(recordingID)
	if err := c.writable(); err != nil || !found || c.entries[i].Stopped() {
		return err
	}
	e := c.entries[i]
	e.Durable = position
	return c.commit(c.write(c.file, e.offset, c.encode(&e.Recording, e.length)[:fixedLength]), func() { c.entries[i] = e })
}

func (c *Catalog) rewrite(entries []entry) error {
	data := c.fileHeader(c.nextID)
	for i := range entries {
		e := &entries[i]
		record := c.encode(&e.Recording, 0)
		e.offset, e.length = int64(len(data)), int64(len(record))
		data = append(data, record...)
	}
	if len(data) > maxFileLength {
		return fmt.Errorf("catalog is full at %d bytes: compact it", c.end)
	}
	return c.replace(&c.file, FileName, data, func() { c.entries, c.end = entries, int64(len(data)) })
}

// replace swaps a whole file. Until the rename, a failure such as a full disk leaves the catalog usable.
func (c *Catalog) replace(file *disk.File, name string, data []byte, apply func()) error {
	draft := c.path(name + ".tmp")
	next, err := c.dir.FS.OpenFile(draft, os.O_RDWR|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = next.WriteAt(data, 0); err == nil {
		err = next.Sync()
	}
	if err == nil {
		err = c.dir.FS.Rename(draft, c.path(name))
	}
	if err != nil {
		return errors.Join(err, next.Close(), c.dir.Remove(draft))
	}
	old := *file
	*file = next
	return c.commit(errors.Join(old.Close(), c.dir.FS.SyncDir(c.dir.Path)), apply)
}
