// Package recordinglog keeps recording.log, a member's index of its leadership terms and snapshots.
//
//	0              8      16          24             32          40           44     48
//	| recording id | term | term base | log position | timestamp | service id | type | endpoint, or zeros to 64
//
// The file has no header. Entries are patched in place, and a snapshot takes the room of a removed one,
// so file order is not logical order.
package recordinglog

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/skein/skein/internal/asyncfile"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// Name is the file's name in the cluster directory.
const Name = "recording.log"

// Log changes in memory at once, and on disk in the background and in the same order.
// It belongs to one goroutine.
type Log struct {
	contents
	// spent counts entries at the front that hold no valid snapshot. Terms stay for ever, and searches must not grow with them.
	spent   int
	retired []int64
	writer  *asyncfile.Writer
	// group holds the writes of the change that is being made.
	group []asyncfile.Write
}

// Open loads or creates the file in dir, and mends what a power cut left of the last change.
func Open(env host.Env, dir string, sync bool) (*Log, error) {
	path := filepath.Join(dir, Name)
	c, size, err := load(env.Disk, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := env.Disk.OpenFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if c.end < size {
		env.Log.Warn("dropping the torn end of the recording log", "file", path, "kept", c.end, "dropped", size-c.end)
		err = file.Truncate(c.end)
	}
	// A killed process may have left entries in the page cache that this one is about to rely on.
	if err := errors.Join(err, file.Sync(), env.Disk.SyncDir(dir)); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	l := &Log{contents: c, writer: asyncfile.New(file, env.NewWorker(), sync)}
	l.closeEarlierTerms()
	l.retireHalfSets()
	l.commit()
	return l, nil
}

// Read returns the sorted entries in dir without changing the file, for tools.
func Read(fsys disk.FS, dir string) ([]Entry, error) {
	c, _, err := load(fsys, filepath.Join(dir, Name))
	return c.entries, err
}

func load(fsys disk.FS, path string) (c contents, size int64, err error) {
	data, err := disk.ReadFile(fsys, path)
	if err != nil {
		return c, 0, err
	}
	if c, err = parse(data); err != nil {
		return contents{}, 0, fmt.Errorf("%s is damaged: %w", path, err)
	}
	slices.SortFunc(c.entries, compare)
	return c, int64(len(data)), nil
}

// Entries is in logical order and includes invalid entries. It is read-only, and valid until the next change.
func (l *Log) Entries() []Entry { return l.entries }

// Flushed reports that every change so far is durable. An error is final.
func (l *Log) Flushed() (bool, error) { return l.writer.Flushed() }

// Close waits until every change is written.
func (l *Log) Close() error { return l.writer.Close() }

func (l *Log) insert(e Entry) {
	if last := len(l.vacant) - 1; last >= 0 && e.Type == Snapshot {
		e.offset, l.vacant = l.vacant[last], l.vacant[:last]
	} else {
		e.offset = l.end
		l.end += alignment
	}
	at, _ := slices.BinarySearchFunc(l.entries, e, compare)
	l.entries, l.spent = slices.Insert(l.entries, at, e), min(l.spent, at)
	l.write(e.offset, e.encode())
}

func (l *Log) setPosition(e *Entry, position int64) {
	if e.LogPosition != position {
		e.LogPosition = position
		l.write(e.offset+logPositionOffset, le.AppendUint64(nil, uint64(position)))
	}
}

func (l *Log) invalidate(e *Entry, retire bool) {
	if e.Invalid, e.Retired = true, retire && e.RecordingID >= 0; e.Retired {
		l.retired = append(l.retired, e.RecordingID)
	}
	l.write(e.offset+typeOffset, e.encode()[typeOffset:])
}

func (l *Log) write(offset int64, data []byte) {
	l.group = append(l.group, asyncfile.Write{Offset: offset, Data: data})
}

// commit ends a group of writes, which reaches the disk before any later one.
func (l *Log) commit() {
	l.writer.Queue(l.group...)
	l.group = nil
}

// ofTerm returns the entries that name a term.
func (l *Log) ofTerm(termID int64) []Entry {
	from := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].TermID >= termID })
	to := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].TermID > termID })
	return l.entries[from:to]
}
