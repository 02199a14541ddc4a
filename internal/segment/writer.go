package segment

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"

	"github.com/skein/skein/internal/disk"
)

// A sync of blocks that the file already has needs no commit of the file system's journal, and takes about
// half as long. So short synced writes are preceded by zeros, many writes' worth at a time.
const (
	shortWrite  = 32 << 10
	aheadLength = 256 << 10
)

var zeros = sync.OnceValue(func() []byte { return disk.AlignedBuffer(aheadLength) })

// Writer appends batches to a recording.
//
// A segment gets its name only when the one before it is complete and synced, because recovery, ours and
// Java's, looks for the end of a recording in its last segment.
//
// Synced writes cover whole pages: they repeat the bytes before the batch and end in zeros, which read as the
// end of the recording. They can then go around the page cache, which takes a fraction of the processor time.
type Writer struct {
	dir    Dir
	layout Layout
	output
	base, position int64
	failed         bool

	// lastPage is what the file holds before the position, in its page. After a cached unsynced write it is stale.
	lastPage [pageLength]byte
	// The writer began at first, and has written data or zeros up to written.
	first, written int64
	// uncached says that the last write went around the page cache.
	uncached bool
}

// output is an open segment. It lacks direct where the file system refuses it.
type output struct{ file, direct disk.File }

func (d Dir) outputFor(file disk.File, path string) output {
	direct, err := d.FS.OpenFile(path, os.O_WRONLY|syscall.O_DIRECT)
	if err != nil {
		return output{file: file}
	}
	return output{file, direct}
}

func (o output) close() error {
	if o.direct == nil {
		return o.file.Close()
	}
	return errors.Join(o.direct.Close(), o.file.Close())
}

// NewWriter erases the segment that holds position from there on, and appends to it.
// The recording must have no later segment.
func (d Dir) NewWriter(l Layout, position int64) (*Writer, error) {
	file, err := d.openAt(l, position)
	if err != nil {
		return nil, err
	}
	w := &Writer{dir: d, layout: l, base: l.Base(position), position: position, first: position}
	w.output = d.outputFor(file, d.File(l.RecordingID, w.base))
	if err := w.readLastPage(); err != nil {
		return nil, errors.Join(err, w.close())
	}
	return w, nil
}

func (w *Writer) readLastPage() error {
	offset := w.position - w.base
	if _, err := w.file.ReadAt(w.lastPage[:offset%pageLength], offset-offset%pageLength); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

// Position is the end of what has been written and synced.
func (w *Writer) Position() int64 { return w.position }

// Write stores and syncs a batch that starts at the position. With cache set it leaves a copy in the page
// cache, for a reader that is close behind. After an error the writer can only be closed.
func (w *Writer) Write(b *Batch, cache bool) error { return w.Finish(b, w.Store(b, cache)) }

// Store is the part of Write that blocks.
func (w *Writer) Store(b *Batch, cache bool) error {
	if w.dir.Unsynced {
		return w.writeUnsynced(b, cache)
	}
	if err := w.writePages(b, cache); err != nil {
		return err
	}
	return w.file.Sync()
}

// Overwrite returns the one write that does what Store would without cache, if there is such a write. It does no I/O.
func (w *Writer) Overwrite(b *Batch) (write disk.Overwrite, ok bool) {
	if w.direct == nil || w.base+wholePages(b.end-w.base) >= w.written {
		return write, false
	}
	return disk.Overwrite{File: w.direct, Data: b.pages(&w.lastPage), Offset: w.pageOf(b)}, true
}

// Finish completes Write, given the outcome of Store or of the Overwrite. It does no I/O.
func (w *Writer) Finish(b *Batch, err error) error {
	if err != nil {
		w.failed = true
		return fmt.Errorf("write recording %d at position %d: %w", w.layout.RecordingID, b.start, err)
	}
	b.copyLastPage(&w.lastPage)
	w.position = b.end
	return nil
}

// pageOf is the offset of the page that a batch starts in.
func (w *Writer) pageOf(b *Batch) int64 { return (b.start - w.base) &^ (pageLength - 1) }

// writeUnsynced writes just the batch's bytes while the page cache holds the page that they start in.
// Otherwise the kernel would have to read that page first.
func (w *Writer) writeUnsynced(b *Batch, cache bool) (err error) {
	switch {
	case w.uncached:
		err = w.writePages(b, cache)
	case cache:
		_, err = w.file.WriteAt(b.data, b.start-w.base)
	default:
		if err = w.readLastPage(); err == nil {
			err = w.writePages(b, cache)
		}
	}
	w.uncached = !cache
	return err
}

func (w *Writer) writePages(b *Batch, cache bool) error {
	if err := w.put(b.pages(&w.lastPage), w.pageOf(b), cache); err != nil {
		return err
	}
	// Zeros at most double the space that a recording takes.
	next := wholePages(b.end - w.base)
	ahead := min((b.end-w.first)&^(pageLength-1), aheadLength, int64(w.layout.SegmentLength)-next)
	if !w.dir.Unsynced && len(b.data) <= shortWrite && w.base+next >= w.written && ahead > 0 {
		w.written = w.base + next + ahead
		// This only buys speed. If the disk is full, the write that needs the space will say so.
		_ = w.put(zeros()[:ahead], next, cache)
	}
	return nil
}

func (w *Writer) put(pages []byte, offset int64, cache bool) error {
	if w.direct != nil && !cache {
		// A device with blocks longer than a page refuses.
		if _, err := w.direct.WriteAt(pages, offset); !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	_, err := w.file.WriteAt(pages, offset)
	return err
}

// Spare is an empty segment under a name that recovery ignores.
type Spare struct {
	output
	path string
}

// NewSpare prepares the segment at base. It may run while the recording is being written.
func (d Dir) NewSpare(l Layout, base int64) (*Spare, error) {
	path := d.File(l.RecordingID, base)
	file, err := d.openErased(path+spareSuffix, 0, l.SegmentLength)
	if err != nil {
		return nil, fmt.Errorf("prepare the next segment of recording %d: %w", l.RecordingID, err)
	}
	return &Spare{output: d.outputFor(file, path+spareSuffix), path: path}, nil
}

// DropSpare removes a spare that was not needed.
func (d Dir) DropSpare(s *Spare) error { return errors.Join(s.close(), d.Remove(s.path+spareSuffix)) }

// Roll moves on from a full segment to the spare for the next, which it takes over even if it fails.
func (w *Writer) Roll(s *Spare) error {
	if err := w.dir.FS.Rename(s.path+spareSuffix, s.path); err != nil {
		return errors.Join(err, w.dir.DropSpare(s))
	}
	full := w.output
	w.output, w.base = s.output, w.position
	return errors.Join(full.close(), w.dir.Sync())
}

// Close erases whatever a failed write left beyond the position.
func (w *Writer) Close() error {
	var err error
	if w.failed {
		err = w.dir.erase(w.file, w.position-w.base, w.layout.SegmentLength)
	}
	return errors.Join(err, w.close())
}
