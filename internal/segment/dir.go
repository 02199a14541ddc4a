package segment

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skein/skein/internal/disk"
)

// Dir is an archive's directory.
type Dir struct {
	FS   disk.FS
	Path string
	// Unsynced leaves changes in the page cache, where they survive a kill but not a power cut.
	Unsynced bool
}

// File is the path of a segment.
func (d Dir) File(recordingID, base int64) string {
	return filepath.Join(d.Path, Name(recordingID, base))
}

// Sync makes the directory's creations, renames and removals last.
func (d Dir) Sync() error {
	if d.Unsynced {
		return nil
	}
	return d.FS.SyncDir(d.Path)
}

// SyncFile makes a file's contents last.
func (d Dir) SyncFile(file disk.File) error {
	if d.Unsynced {
		return nil
	}
	return file.Sync()
}

// Listing is what a directory holds.
type Listing struct {
	// Bases has the sorted base positions of each recording's segments.
	Bases map[int64][]int64
	// Spares and Discarded have the paths of segments that are of no use once the archive stops.
	Spares, Discarded []string
}

// List reads the directory once.
func (d Dir) List() (Listing, error) {
	names, err := d.FS.List(d.Path)
	listing := Listing{Bases: map[int64][]int64{}}
	for _, name := range names {
		stem := strings.TrimSuffix(strings.TrimSuffix(name, spareSuffix), discardedSuffix)
		switch id, base, ok := ParseName(stem); {
		case ok && stem == name:
			listing.Bases[id] = append(listing.Bases[id], base)
		case ok && strings.HasSuffix(name, spareSuffix):
			listing.Spares = append(listing.Spares, filepath.Join(d.Path, name))
		case ok:
			listing.Discarded = append(listing.Discarded, filepath.Join(d.Path, name))
		}
	}
	for _, bases := range listing.Bases {
		slices.Sort(bases)
	}
	return listing, err
}

// Bases lists the base positions of one recording's segments, in order.
func (d Dir) Bases(recordingID int64) ([]int64, error) {
	listing, err := d.List()
	return listing.Bases[recordingID], err
}

// Discard takes those of a recording's segments whose bases are in [from, to) out of use, and returns
// their new paths for Remove. It only renames them, because freeing a large file's blocks is slow.
func (d Dir) Discard(recordingID int64, bases []int64, from, to int64) ([]string, error) {
	var discarded []string
	for _, base := range slices.Backward(bases) {
		if base < from || base >= to {
			continue
		}
		path := d.File(recordingID, base)
		if err := d.FS.Rename(path, path+discardedSuffix); err != nil {
			return discarded, err
		}
		discarded = append(discarded, path+discardedSuffix)
	}
	if len(discarded) == 0 {
		return nil, nil
	}
	return discarded, d.Sync()
}

// Remove deletes files, and does not mind those that are gone already.
func (d Dir) Remove(paths ...string) error {
	var errs []error
	for _, path := range paths {
		if err := d.FS.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Cut erases a recording from position on, and returns the discarded segments for Remove. Unless that
// empties the recording, it leaves a segment to hold position, without which Java's verify rejects it.
func (d Dir) Cut(l Layout, bases []int64, position int64) ([]string, error) {
	if position == l.StartPosition {
		return d.Discard(l.RecordingID, bases, l.Base(position), Onward)
	}
	discarded, err := d.Discard(l.RecordingID, bases, position, Onward)
	if err != nil {
		return discarded, err
	}
	file, err := d.openAt(l, position)
	if err != nil {
		return discarded, err
	}
	return discarded, file.Close()
}

// openAt opens or creates the segment that holds position, and zeroes it from there on.
func (d Dir) openAt(l Layout, position int64) (disk.File, error) {
	base := l.Base(position)
	file, err := d.openErased(d.File(l.RecordingID, base), position-base, l.SegmentLength)
	if err != nil {
		return nil, err
	}
	if err := d.Sync(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (d Dir) openErased(path string, offset int64, length int32) (disk.File, error) {
	file, err := d.FS.OpenFile(path, os.O_RDWR|os.O_CREATE)
	if err != nil {
		return nil, err
	}
	if err := d.erase(file, offset, length); err != nil {
		return nil, errors.Join(fmt.Errorf("erase %s from offset %d: %w", path, offset, err), file.Close())
	}
	return file, nil
}

func (d Dir) erase(file disk.File, offset int64, length int32) error {
	size, err := file.Size()
	// On ext4, cutting even an empty file to zero makes its close write back every page.
	if err == nil && size > offset {
		err = file.Truncate(offset)
	}
	if err != nil {
		return err
	}
	if err := file.Truncate(int64(length)); err != nil {
		return err
	}
	return d.SyncFile(file)
}

// SyncBefore makes the frame that ends at position last, which a killed writer may not have done.
func (d Dir) SyncBefore(l Layout, position int64) error {
	file, err := d.FS.OpenFile(d.File(l.RecordingID, l.Base(position-1)), os.O_RDWR)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(d.SyncFile(file), file.Close())
}
