package clustertool

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
)

const backupName = recordinglog.Name + ".bak"

// ErrNoSnapshot says that the recording log has no valid snapshot.
var ErrNoSnapshot = errors.New("the member has no valid snapshot")

func latestSnapshot(entries recordinglog.Entries) (recordinglog.SnapshotSet, error) {
	set, found := entries.LatestSnapshots(entries.ServiceCount())
	if !found {
		return set, ErrNoSnapshot
	}
	return set, nil
}

func isPartOf(e recordinglog.Entry, termID, position int64) bool {
	return e.Type == recordinglog.Snapshot && !e.Invalid && e.TermID == termID && e.LogPosition == position
}

func invalidate(entries recordinglog.Entries, termID, position int64) {
	for i, e := range entries {
		if isPartOf(e, termID, position) {
			entries[i].Invalid = true
		}
	}
}

// Sort puts the file's entries in their logical order.
func (t *Tool) Sort() error {
	var changed bool
	err := t.change(func(entries recordinglog.Entries) (p plan, err error) {
		if changed = !entries.InFileOrder(); changed {
			p.entries = entries
		}
		return p, nil
	})
	if err != nil {
		return err
	}
	summary := "The recording log was in order."
	if changed {
		summary = "Sorted the recording log."
	}
	return t.Print(map[string]bool{"changed": changed}, func(w io.Writer) { console.Row(w, summary) })
}

// InvalidateLatestSnapshot makes the member start from the snapshot before, or from the start of the log.
// It refuses when the archive no longer has what that takes.
func (t *Tool) InvalidateLatestSnapshot() error {
	var set recordinglog.SnapshotSet
	var next Recovery
	err := t.change(func(entries recordinglog.Entries) (p plan, err error) {
		if set, err = latestSnapshot(entries); err != nil {
			return p, err
		}
		archive, err := t.archive()
		if err != nil {
			return p, err
		}
		invalidate(entries, set.TermID, set.LogPosition)
		next, err = planRecovery(entries, archive, len(set.Services))
		// A seed is at position 0, and holds what no log does.
		if err == nil && (set.LogPosition == 0 || next.ReplayTo < set.LogPosition) {
			err = errors.New("the recorded log does not lead up to it")
		}
		if err != nil {
			return p, fmt.Errorf("the member could not rebuild its state without the snapshot at log position %d: %w", set.LogPosition, err)
		}
		p.entries, p.question = entries, fmt.Sprintf("Invalidate the snapshot at log position %d. The next start will replay %s from position %d.",
			set.LogPosition, console.Size(next.ReplayTo-next.ReplayFrom), next.ReplayFrom)
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.Print(snapshotOf(set), func(w io.Writer) {
		console.Row(w, fmt.Sprintf("Invalidated the snapshot at log position %d. Recovery now starts at %d.", set.LogPosition, next.ReplayFrom))
	})
}

// Seed leaves only the latest snapshot, moved to position 0, so that a new log starts from its state.
func (t *Tool) Seed() error {
	var set recordinglog.SnapshotSet
	err := t.change(func(entries recordinglog.Entries) (p plan, err error) {
		if set, err = latestSnapshot(entries); err != nil {
			return p, err
		}
		if set.LogPosition == 0 && entries.RecordingID() == recordinglog.None {
			// Seeding again would overwrite the copy of the original.
			return p, errors.New("the recording log is seeded already")
		}
		for _, e := range entries {
			if isPartOf(e, set.TermID, set.LogPosition) {
				e.TermBase, e.LogPosition = 0, 0
				p.entries = append(p.entries, e)
			}
		}
		p.backup, p.question = true, fmt.Sprintf("Forget the log, and start a new one from the snapshot at log position %d. "+
			"Whatever was logged after it is lost, and every member must be seeded from the same snapshot.", set.LogPosition)
		return p, nil
	})
	if err != nil {
		return err
	}
	return t.Print(snapshotOf(set), func(w io.Writer) {
		console.Row(w, fmt.Sprintf("Seeded from the snapshot at log position %d. The old file is %s.", set.LogPosition, backupName))
	})
}

func (t *Tool) backUp() error {
	old, err := disk.ReadFile(disk.OS, filepath.Join(t.Dir, recordinglog.Name))
	if err != nil {
		return err
	}
	return disk.WriteAtomic(disk.OS, filepath.Join(t.Dir, backupName), old)
}
