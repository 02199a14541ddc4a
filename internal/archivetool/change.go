package archivetool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
)

// Changes is the result of a verb that changes the directory.
type Changes struct {
	// Recordings has the ids of the entries that were changed or dropped.
	Recordings   []int64  `json:"recordings"`
	DeletedFiles []string `json:"deletedFiles"`
}

func (t *Tool) printChanges(ids []int64, paths []string, summary string) error {
	changes := Changes{append([]int64{}, ids...), []string{}}
	for _, path := range paths {
		changes.DeletedFiles = append(changes.DeletedFiles, filepath.Base(path))
	}
	return t.Print(changes, func(w io.Writer) { console.Row(w, summary) })
}

// Mark makes a recording valid, or invalid: hidden from clients, and left for Compact to delete.
func (t *Tool) Mark(id int64, state catalog.State) error {
	var changed []int64
	err := t.change(func(c *catalog.Catalog) (p plan, err error) {
		extents, err := t.extents(c, id)
		if err != nil || extents[0].State == state {
			return p, err
		}
		if state == catalog.Invalid {
			p.question = fmt.Sprintf("Hide recording %d from clients. A later compact will delete it.", id)
		}
		changed = []int64{id}
		p.apply = func(c *catalog.Catalog) error { return c.Update(id, func(r *catalog.Recording) { r.State = state }) }
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.printChanges(changed, nil, fmt.Sprintf("Recording %d is %v.", id, state))
}

// Compact drops the entries that are not valid from the catalog, and deletes their files.
func (t *Tool) Compact() error {
	var ids []int64
	var paths []string
	err := t.change(func(c *catalog.Catalog) (p plan, err error) {
		listing, err := t.segments().List()
		for r := range c.All() {
			if r.State != catalog.Valid {
				ids = append(ids, r.RecordingID)
				for _, base := range listing.Bases[r.RecordingID] {
					paths = append(paths, t.segments().File(r.RecordingID, base))
				}
			}
		}
		if err != nil || len(ids)+len(c.Faults()) == 0 {
			return p, err
		}
		p.question = fmt.Sprintf("Drop %s and %s from the catalog, and delete %s.",
			console.Count(len(ids), "invalid or purged recording"), console.Count(len(c.Faults()), "unreadable record"), console.Count(len(paths), "segment file"))
		// Files go first: once the entries are gone, nothing says whose they were.
		p.apply = func(c *catalog.Catalog) error {
			if err := t.remove(paths); err != nil {
				return err
			}
			return c.Compact()
		}
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.printChanges(ids, paths, fmt.Sprintf("Dropped %s and deleted %s.", console.Count(len(ids), "recording"), console.Count(len(paths), "file")))
}

// DeleteOrphans deletes the segments that lie outside their recording, detached ones included.
// Files of a recording that the catalog lacks are kept, since the catalog may be what is damaged.
func (t *Tool) DeleteOrphans(id int64) error {
	var paths []string
	err := t.change(func(c *catalog.Catalog) (p plan, err error) {
		chosen, err := choose(c, id, anyState...)
		if err != nil {
			return p, err
		}
		listing, err := t.segments().List()
		if id == Every {
			paths = slices.Concat(listing.Spares, listing.Discarded)
		}
		for r := range chosen {
			for _, base := range listing.Bases[r.RecordingID] {
				if r.State == catalog.Deleted || base < r.Base(r.StartPosition) || r.Stopped() && base > r.StopPosition {
					paths = append(paths, t.segments().File(r.RecordingID, base))
				}
			}
		}
		if len(paths) > 0 {
			p.question = fmt.Sprintf("Delete %s. Detached segments can then never be attached again.", console.Count(len(paths), "orphaned segment file"))
			p.apply = func(*catalog.Catalog) error { return t.remove(paths) }
		}
		return p, err
	})
	if err != nil {
		return err
	}
	return t.printChanges(nil, paths, fmt.Sprintf("Deleted %s.", console.Count(len(paths), "file")))
}

func (t *Tool) remove(paths []string) error {
	return errors.Join(t.segments().Remove(paths...), t.segments().Sync())
}

// Checksum gives every frame of the chosen recordings a checksum. It stops at a frame that fails the one it has.
func (t *Tool) Checksum(ctx context.Context, id int64) error {
	var ids []int64
	err := t.change(func(c *catalog.Catalog) (p plan, err error) {
		extents, err := t.extents(c, id, catalog.Valid)
		if err != nil || len(extents) == 0 {
			return p, err
		}
		for _, e := range extents {
			if !e.Stopped() {
				return p, fmt.Errorf("recording %d was never stopped: start its archive once, or run verify --repair", e.RecordingID)
			}
			ids = append(ids, e.RecordingID)
		}
		progress := t.meter(extents)
		p.question = fmt.Sprintf("Rewrite the frame headers of %s (%s) with %v checksums.",
			console.Count(len(ids), "recording"), console.Size(progress.total), t.Algorithm)
		p.apply = func(c *catalog.Catalog) error {
			for _, e := range extents {
				if err := t.stamp(ctx, c, &e, progress); err != nil {
					return err
				}
			}
			return nil
		}
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.printChanges(ids, nil, fmt.Sprintf("Checksummed %s.", console.Count(len(ids), "recording")))
}

// stamp may be interrupted at any point: the catalog claims the checksums only once they are all on disk,
// and readers accept either algorithm.
func (t *Tool) stamp(ctx context.Context, c *catalog.Catalog, e *extent, progress *meter) error {
	var file disk.File
	var base int64
	finish := func() error {
		done := file
		if file = nil; done == nil {
			return nil
		}
		return errors.Join(done.Sync(), done.Close())
	}
	err := t.eachBlock(ctx, e, progress, func(position int64, block []byte) (err error) {
		if file == nil || e.Base(position) != base {
			if err := finish(); err != nil {
				return err
			}
			base = e.Base(position)
			if file, err = disk.OS.OpenFile(t.segments().File(e.RecordingID, base), os.O_WRONLY); err != nil {
				return err
			}
		}
		t.Algorithm.Stamp(block)
		_, err = file.WriteAt(block, position-base)
		return err
	})
	if err = errors.Join(err, finish()); err != nil {
		return err
	}
	return c.Update(e.RecordingID, func(r *catalog.Recording) {
		r.Checksummed = segment.Ranges{}.With(r.StartPosition, r.StopPosition)
	})
}
