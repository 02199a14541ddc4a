package clustertool

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
)

// StoredServiceCount asks RecoveryPlan for as many services as the latest snapshot has.
const StoredServiceCount = -1

// ErrInconsistent is the result of a validation that found problems.
var ErrInconsistent = errors.New("the recording log does not match the archive")

// Entry is a line of the recording log. Its JSON names are Java's.
type Entry struct {
	Type        string `json:"type"`
	RecordingID int64  `json:"recordingId"`
	TermID      int64  `json:"leadershipTermId"`
	TermBase    int64  `json:"termBaseLogPosition"`
	LogPosition int64  `json:"logPosition"`
	// Timestamp is in the cluster's time unit, which the file does not name.
	Timestamp int64  `json:"timestamp"`
	ServiceID int32  `json:"serviceId"`
	Valid     bool   `json:"isValid"`
	Endpoint  string `json:"archiveEndpoint,omitempty"`
}

// RecordingLog prints the member's terms and snapshots in logical order.
func (t *Tool) RecordingLog() error {
	entries, err := t.entries()
	if err != nil {
		return err
	}
	listed := []Entry{}
	for _, e := range entries {
		listed = append(listed, Entry{e.Type.String(), e.RecordingID, e.TermID, e.TermBase, e.LogPosition, e.Timestamp, e.ServiceID, !e.Invalid, e.Endpoint})
	}
	return t.Print(listed, func(w io.Writer) {
		console.Row(w, "TYPE", "TERM", "BASE", "POSITION", "OF", "RECORDING", "TIMESTAMP", "STATE")
		for _, e := range entries {
			position, state := fmt.Sprint(e.LogPosition), "valid"
			if e.LogPosition == recordinglog.None {
				position = "open"
			}
			if e.Invalid {
				state = "invalid"
			}
			console.Row(w, e.Type, e.TermID, e.TermBase, position, subject(e), e.RecordingID, e.Timestamp, state)
		}
	})
}

func subject(e recordinglog.Entry) string {
	name := fmt.Sprintf("service %d", e.ServiceID)
	switch {
	case e.Type == recordinglog.Term:
		return "log"
	case e.ServiceID == recordinglog.ModuleID:
		name = "module"
	}
	if e.Endpoint != "" {
		name += " at " + e.Endpoint
	}
	return name
}

// Snapshot is what every component saved at one log position.
type Snapshot struct {
	TermID      int64 `json:"leadershipTermId"`
	LogPosition int64 `json:"logPosition"`
	// Module and Services are recording ids.
	Module   int64   `json:"consensusModule"`
	Services []int64 `json:"services"`
}

func snapshotOf(set recordinglog.SnapshotSet) *Snapshot {
	return &Snapshot{set.TermID, set.LogPosition, set.Module, append([]int64{}, set.Services...)}
}

// Recovery is what a member does at its next start.
type Recovery struct {
	// Snapshot is nil when the log is replayed from its start.
	Snapshot *Snapshot `json:"snapshot"`
	// RecordingID is -1 when there is no log yet.
	RecordingID int64 `json:"logRecordingId"`
	TermID      int64 `json:"lastLeadershipTermId"`
	TermBase    int64 `json:"lastTermBaseLogPosition"`
	// The stored log runs from LogStart to ReplayTo.
	LogStart   int64 `json:"logStartPosition"`
	ReplayFrom int64 `json:"replayFrom"`
	ReplayTo   int64 `json:"appendedLogPosition"`
}

// planRecovery fails with ErrInconsistent when the archive lacks something that the start needs.
func planRecovery(entries recordinglog.Entries, archive *recorded.Archive, services int) (Recovery, error) {
	p, err := entries.Plan(services)
	if err != nil {
		return Recovery{}, err
	}
	r := Recovery{RecordingID: p.RecordingID, TermID: p.TermID, TermBase: p.TermBase}
	if set := p.Snapshots; set != nil {
		r.Snapshot, r.LogStart, r.ReplayFrom, r.ReplayTo = snapshotOf(*set), set.LogPosition, set.LogPosition, set.LogPosition
		for _, id := range append([]int64{set.Module}, set.Services...) {
			if problem := checkSnapshot(archive, id); problem != nil {
				return r, fmt.Errorf("%w: the snapshot at log position %d: %w", ErrInconsistent, set.LogPosition, problem)
			}
		}
	}
	if p.RecordingID == recordinglog.None {
		return r, nil
	}
	log, err := archive.Recording(p.RecordingID)
	if err != nil {
		return r, fmt.Errorf("%w: the log: %w", ErrInconsistent, err)
	}
	if r.LogStart, r.ReplayTo = log.StartPosition, log.End; !log.Holds(r.ReplayFrom) {
		return r, fmt.Errorf("%w: recovery starts at log position %d, but the recorded log runs from %d to %d",
			ErrInconsistent, r.ReplayFrom, log.StartPosition, log.End)
	}
	return r, nil
}

func checkSnapshot(archive *recorded.Archive, id int64) error {
	recording, err := archive.Recording(id)
	if err == nil && recording.End == recording.StartPosition {
		err = fmt.Errorf("recording %d is empty", id)
	}
	return err
}

func (t *Tool) archive() (*recorded.Archive, error) {
	archive, err := recorded.Open(t.ArchiveDir)
	if err != nil {
		return nil, fmt.Errorf("%w (--archive-dir names the member's archive)", err)
	}
	return archive, nil
}

// stored reads the index before the catalog, so that beside a running member the catalog has all that it names.
func (t *Tool) stored() (recordinglog.Entries, *recorded.Archive, error) {
	entries, err := t.entries()
	if err != nil {
		return nil, nil, err
	}
	archive, err := t.archive()
	return entries, archive, err
}

// RecoveryPlan prints what a member with that many services would load and replay.
func (t *Tool) RecoveryPlan(services int) error {
	entries, archive, err := t.stored()
	if err != nil {
		return err
	}
	if services == StoredServiceCount {
		services = entries.ServiceCount()
	}
	r, err := planRecovery(entries, archive, services)
	if err != nil {
		return err
	}
	return t.Print(r, func(w io.Writer) {
		if s := r.Snapshot; s == nil {
			console.Row(w, "snapshot", "none")
		} else {
			console.Row(w, "snapshot", fmt.Sprintf("at log position %d in term %d: module recording %d, service recordings %v",
				s.LogPosition, s.TermID, s.Module, s.Services))
		}
		if r.RecordingID == recordinglog.None {
			console.Row(w, "log", "none")
			return
		}
		console.Row(w, "log", fmt.Sprintf("recording %d, from %d to %d", r.RecordingID, r.LogStart, r.ReplayTo))
		console.Row(w, "last term", fmt.Sprintf("%d, from %d", r.TermID, r.TermBase))
		console.Row(w, "replay", fmt.Sprintf("%s, from %d", console.Size(r.ReplayTo-r.ReplayFrom), r.ReplayFrom))
	})
}

// Validation is the result of Validate.
type Validation struct {
	Problems []string `json:"problems"`
	// Invalidated has the log positions of the snapshots that a repair has retired.
	Invalidated []int64 `json:"invalidated"`
}

// examine returns the entries without the snapshots of which the archive lacks a part.
func examine(entries recordinglog.Entries, archive *recorded.Archive) (kept recordinglog.Entries, v Validation) {
	kept, v = slices.Clone(entries), Validation{[]string{}, []int64{}}
	for i, e := range entries {
		if e.Type != recordinglog.Snapshot || kept[i].Invalid {
			continue
		}
		if err := checkSnapshot(archive, e.RecordingID); err != nil {
			v.Problems = append(v.Problems, fmt.Sprintf("the snapshot of %s at log position %d: %v", subject(e), e.LogPosition, err))
			v.Invalidated = append(v.Invalidated, e.LogPosition)
			invalidate(kept, e.TermID, e.LogPosition)
		}
	}
	return kept, v
}

// Validate checks that the archive has every valid snapshot, and the log that a start needs.
// With repair it invalidates the snapshots that are gone, provided that the member can start without them.
func (t *Tool) Validate(repair bool) error {
	var v Validation
	draw := func(entries recordinglog.Entries) (p plan, err error) {
		archive, err := t.archive()
		if err != nil {
			return p, err
		}
		var kept recordinglog.Entries
		kept, v = examine(entries, archive)
		if _, err := planRecovery(kept, archive, kept.ServiceCount()); err != nil {
			v.Problems, v.Invalidated = append(v.Problems, "the member cannot start from what is left: "+err.Error()), []int64{}
		} else if len(v.Invalidated) > 0 {
			p = plan{entries: kept, question: fmt.Sprintf("Invalidate the snapshots at log positions %v.", v.Invalidated)}
		}
		return p, nil
	}
	var err error
	if repair {
		err = t.change(draw)
	} else {
		var entries recordinglog.Entries
		if entries, err = t.entries(); err == nil {
			_, err = draw(entries)
		}
		v.Invalidated = []int64{}
	}
	if err != nil {
		return err
	}
	if len(v.Problems) > 0 && len(v.Invalidated) == 0 {
		err = ErrInconsistent
	}
	return cmp.Or(t.Print(v, func(w io.Writer) {
		for _, problem := range v.Problems {
			console.Row(w, problem)
		}
		console.Row(w, fmt.Sprintf("Found %s, and invalidated %s.", console.Count(len(v.Problems), "problem"), console.Count(len(v.Invalidated), "snapshot")))
	}), err)
}
