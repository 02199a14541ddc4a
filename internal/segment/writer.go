package segment

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/disk"
)

// Writer appends batches to a recording.
//
// A segment gets its name only when the one before it is complete and synced, because recovery, ours and
// Java's, looks for the end of a recording in its last segment.
type Writer struct {
	dir      Dir
	layout   Layout
	file     disk.File
	base     int64
	position int64
	failed   bool
	// The writer began at first, and has written data or zeros up to written.
	first, written int64
}

// A sync of blocks that the file already has needs no commit of the file system's journal, and takes about
// half as long. So short synced writes are preceded by zeros, many writes' worth at a time.
const shortWrite = 32 << 10

var zeros [256 << 10]byte

// NewWriter erases the segment that holds position from there on, and appends to it.
// The recording must have no later segment.
func (d Dir) NewWriter(l Layout, position int64) (*Writer, error) {
	file, err := d.openAt(l, position)
	if err != nil {
		return nil, err
	}
	return &Writer{dir: d, layout: l, file: file, base: l.Base(position), position: position, first: position}, nil
}

// Position is the end of what has been written and synced.
func (w *Writer) Position() int64 { return w.position }

// Write stores and syncs a batch that starts at the position. After an error the writer can only be closed.
func (w *Writer) Write(b *Batch) error {
	_, err := w.file.WriteAt(b.data, b.start-w.base)
	if err == nil {
		w.writeAhead(b)
		err = w.dir.SyncFile(w.file)
	}
	if err != nil {
		w.failed = true
		return fmt.Errorf("write recording %d at position %d: %w", w.layout.RecordingID, b.start, err)
	}
	w.position = b.end
	return nil
}

// writeAhead at most doubles the space that a recording takes.
func (w *Writer) writeAhead(b *Batch) {
	if w.dir.Unsynced || len(b.data) > shortWrite || b.end < w.written {
		return
	}
	w.written = min(b.end+min(b.end-w.first, int64(len(zeros))), b.segmentEnd)
	// This only buys speed. If the disk is full, the write that needs the space will say so.
	_, _ = w.file.WriteAt(zeros[:w.written-b.end], b.end-w.base)
}

// Spare is an empty segment under a name that recovery ignores.
type Spare struct {
	file disk.File
	path string
}

// NewSpare prepares the segment at base. It may run while the recording is being written.
func (d Dir) NewSpare(l Layout, base int64) (*Spare, error) {
	path := d.File(l.RecordingID, base)
	file, err := d.openErased(path+spareSuffix, 0, l.SegmentLength)
	if err != nil {
		return nil, fmt.Errorf("prepare the next segment of recording %d: %w", l.RecordingID, err)
	}
	return &Spare{file: file, path: path}, nil
}

// DropSpare removes a spare that was not needed.
func (d Dir) DropSpare(s *Spare) error {
	return errors.Join(s.file.Close(), d.Remove(s.path+spareSuffix))
}

// Roll moves on from a full segment to the spare for the next, which it takes over even if it fails.
func (w *Writer) Roll(s *Spare) error {
	if err := w.dir.FS.Rename(s.path+spareSuffix, s.path); err != nil {
		return errors.Join(err, w.dir.DropSpare(s))
	}
	full := w.file
	w.file, w.base = s.file, w.position
	return errors.Join(full.Close(), w.dir.Sync())
}

// Close erases whatever a failed write left beyond the position.
func (w *Writer) Close() error {
	var err error
	if w.failed {
		err = w.dir.erase(w.file, w.position-w.base, w.layout.SegmentLength)
	}
	return errors.Join(err, w.file.Close())
}
