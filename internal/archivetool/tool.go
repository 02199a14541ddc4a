// Package archivetool inspects and mends an archive's directory. It needs no driver.
//
// Verbs that only read work beside a running archive. Those that change anything hold the directory as
// an archive does, so they refuse while one runs, and none can start meanwhile.
package archivetool

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path/filepath"
	"slices"
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/segment"
)

// Every stands for all recordings where a verb takes a recording id.
const Every = -1

// Tool runs verbs on one directory.
type Tool struct {
	console.Console
	Dir string
	// Algorithm is the checksum that is written to frames and catalog records.
	Algorithm segment.Checksum
}

func (t *Tool) segments() segment.Dir { return segment.Dir{FS: disk.OS, Path: t.Dir} }

func (t *Tool) place() markfile.Place { return markfile.Place{Kind: markfile.Archive, Dir: t.Dir} }

func (t *Tool) notAnArchive(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%q is not an archive's directory: %w", t.Dir, err)
	}
	return err
}

func (t *Tool) read() (*catalog.Catalog, error) {
	c, err := catalog.Open(t.segments(), catalog.Options{ReadOnly: true})
	return c, t.notAnArchive(err)
}

// A plan is what a verb would change. It is drawn up without writing, so that a refusal leaves no trace.
type plan struct {
	// question is empty when nothing is lost by going ahead.
	question string
	// apply is nil when there is nothing to do.
	apply func(*catalog.Catalog) error
}

// change holds the directory, draws up a plan, and carries it out once it is confirmed.
func (t *Tool) change(draw func(*catalog.Catalog) (plan, error)) (err error) {
	// Holding creates a lock file, which a mistyped path should not get.
	if _, err := disk.ReadPrefix(disk.OS, filepath.Join(t.Dir, catalog.FileName), 0); err != nil {
		return t.notAnArchive(err)
	}
	hold, err := markfile.Hold(disk.OS, t.place(), time.Now())
	if err != nil {
		return fmt.Errorf("an archive must be stopped before its directory is changed: %w", err)
	}
	defer func() { err = errors.Join(err, hold.Close()) }()
	c, err := t.read()
	if err != nil {
		return err
	}
	p, err := draw(c)
	if err != nil || p.apply == nil {
		return err
	}
	if p.question != "" {
		if err := t.Confirm(p.question); err != nil {
			return err
		}
	}
	if c, err = catalog.Open(t.segments(), catalog.Options{Checksum: t.Algorithm}); err != nil {
		return err
	}
	return errors.Join(p.apply(c), c.Close())
}

// choose yields the entry with that id in any state, or for Every those in the given states.
func choose(c *catalog.Catalog, id int64, states ...catalog.State) (iter.Seq[catalog.Recording], error) {
	if id != Every {
		r, found := c.Entry(id)
		if !found {
			return nil, fmt.Errorf("the catalog has no recording %d", id)
		}
		return slices.Values([]catalog.Recording{r}), nil
	}
	return func(yield func(catalog.Recording) bool) {
		for r := range c.All() {
			if slices.Contains(states, r.State) && !yield(r) {
				return
			}
		}
	}, nil
}

var anyState = []catalog.State{catalog.Valid, catalog.Invalid, catalog.Deleted}

// extent is a recording with the position at which it ends, whether or not it has been stopped.
type extent struct {
	catalog.Recording
	bases []int64
	end   int64
}

// extents finds the ends of the chosen recordings, none of which may have been purged.
func (t *Tool) extents(c *catalog.Catalog, id int64, states ...catalog.State) ([]extent, error) {
	chosen, err := choose(c, id, states...)
	if err != nil {
		return nil, err
	}
	listing, err := t.segments().List()
	if err != nil {
		return nil, err
	}
	var extents []extent
	for r := range chosen {
		e := extent{r, listing.Bases[r.RecordingID], r.StopPosition}
		if r.State == catalog.Deleted {
			return nil, fmt.Errorf("recording %d has been purged", r.RecordingID)
		}
		if !r.Stopped() {
			if e.end, err = t.segments().FindEnd(r.Layout, e.bases, r.Durable); err != nil {
				return nil, err
			}
		}
		extents = append(extents, e)
	}
	return extents, nil
}

// meter reports progress through a list of extents.
type meter struct {
	report          func(done, total int64)
	finished, total int64
}

func (t *Tool) meter(extents []extent) *meter {
	m := &meter{report: t.Progress}
	for _, e := range extents {
		m.total += e.end - e.StartPosition
	}
	return m
}

func (m *meter) reach(e *extent, position int64) {
	if m.report != nil && m.total > 0 {
		m.report(m.finished+position-e.StartPosition, m.total)
	}
}

func (m *meter) finish(e *extent) {
	m.reach(e, e.end)
	m.finished += e.end - e.StartPosition
}
