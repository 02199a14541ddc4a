package recordinglog

import (
	"fmt"
	"iter"
	"slices"
)

// SnapshotSet is what every component saved at one log position.
type SnapshotSet struct {
	TermID, TermBase, LogPosition, Timestamp int64
	// Module is the recording of the consensus module's snapshot.
	Module int64
	// Services holds each service's recording, by service id.
	Services []int64
}

// Recordings lists the module's and then each service's.
func (s *SnapshotSet) Recordings() []int64 { return append([]int64{s.Module}, s.Services...) }

// AppendSnapshots adds a set. The module's entry, which makes it count, is written after the others are durable.
func (l *Log) AppendSnapshots(set SnapshotSet) error {
	if set.Module < 0 || slices.ContainsFunc(set.Services, func(id int64) bool { return id < 0 }) {
		return fmt.Errorf("snapshot at position %d lacks a recording: module %d, services %v",
			set.LogPosition, set.Module, set.Services)
	}
	l.InvalidateSnapshots(set.TermID, set.LogPosition)
	for id, recordingID := range slices.Backward(set.Services) {
		l.putSnapshot(set, int32(id), recordingID)
	}
	l.commit()
	l.putSnapshot(set, ModuleID, set.Module)
	l.commit()
	return nil
}

// putSnapshot reuses an invalid entry for the same snapshot, because Java expects a set's entries to be neighbours.
func (l *Log) putSnapshot(set SnapshotSet, serviceID int32, recordingID int64) {
	e := Entry{
		RecordingID: recordingID, TermID: set.TermID, TermBase: set.TermBase, LogPosition: set.LogPosition,
		Timestamp: set.Timestamp, ServiceID: serviceID, Type: Snapshot,
	}
	for old := range l.SnapshotsAt(set.TermID, set.LogPosition) {
		if e.offset = old.offset; compare(e, *old) == 0 {
			*old, l.spent = e, 0
			l.write(e.offset, e.encode())
			return
		}
	}
	l.insert(e)
}

// SnapshotsAt yields the entries at one position, valid or not, the module's first. They are read-only.
func (l *Log) SnapshotsAt(termID, logPosition int64) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		entries := l.ofTerm(termID)
		for i := len(entries) - 1; i >= 0; i-- {
			if e := &entries[i]; e.Type == Snapshot && (e.LogPosition < logPosition || e.LogPosition == logPosition && !yield(e)) {
				return
			}
		}
	}
}

// InvalidateSnapshots takes the set at one position out of use, module first, and reports whether there was any of it.
func (l *Log) InvalidateSnapshots(termID, logPosition int64) bool {
	return l.invalidateSet(termID, logPosition, false)
}

// RetireSnapshots is InvalidateSnapshots for a set whose recordings are to be deleted. It needs no room on the disk.
func (l *Log) RetireSnapshots(termID, logPosition int64) { l.invalidateSet(termID, logPosition, true) }

func (l *Log) invalidateSet(termID, logPosition int64, retire bool) (changed bool) {
	for e := range l.SnapshotsAt(termID, logPosition) {
		if !e.Invalid {
			changed = true
			if l.invalidate(e, retire); e.ServiceID == ModuleID {
				l.commit()
			}
		}
	}
	l.commit()
	return changed
}

// retireHalfSets finishes with services' entries that a crash left without their module's, and finds what is retired.
func (l *Log) retireHalfSets() {
	var module *Entry
	for i := len(l.entries) - 1; i >= 0; i-- {
		e := &l.entries[i]
		if e.Type != Snapshot {
			continue
		}
		if e.Retired {
			l.retired = append(l.retired, e.RecordingID)
		}
		if module != nil && (module.TermID != e.TermID || module.LogPosition != e.LogPosition) {
			module = nil
		}
		if e.ServiceID == ModuleID && (module == nil || module.Invalid) {
			module = e
		} else if !e.Invalid && (module == nil || module.Invalid) {
			l.invalidate(e, module == nil || module.Retired)
		}
	}
}

// Retired lists the recordings that have been retired and not forgotten. It is valid until the next change.
func (l *Log) Retired() []int64 { return l.retired }

// Forget removes the retired entries of a recording.
func (l *Log) Forget(recordingID int64) {
	l.retired = slices.DeleteFunc(l.retired, func(id int64) bool { return id == recordingID })
	for i := len(l.entries) - 1; i >= 0; i-- {
		if e := &l.entries[i]; e.Retired && e.RecordingID == recordingID {
			l.write(e.offset+typeOffset, le.AppendUint32(nil, removedType))
			l.vacant = append(l.vacant, e.offset)
			l.entries, l.spent = slices.Delete(l.entries, i, i+1), min(l.spent, i)
		}
	}
	l.commit()
}

// Names reports that an entry which is not retired names a recording. It is quick for a recent one.
func (l *Log) Names(recordingID int64) bool {
	for i := len(l.entries) - 1; i >= 0; i-- {
		if e := &l.entries[i]; e.RecordingID == recordingID && !e.Retired && e.Type != StandbySnapshot {
			return true
		}
	}
	return false
}

// Snapshots yields the valid sets that cover the module and the first serviceCount services, newest first.
func (l *Log) Snapshots(serviceCount int) iter.Seq[SnapshotSet] {
	return func(yield func(SnapshotSet) bool) {
		for l.spent < len(l.entries) && !l.entries[l.spent].isSnapshot() {
			l.spent++
		}
		live := l.entries[l.spent:]
		for i, e := range slices.Backward(live) {
			if !e.isSnapshot() || e.ServiceID != ModuleID {
				continue
			}
			if set, whole := gather(e, live[:i], serviceCount); whole && !yield(set) {
				return
			}
		}
	}
}

// LatestSnapshots returns the newest whole set.
func (l *Log) LatestSnapshots(serviceCount int) (SnapshotSet, bool) {
	for set := range l.Snapshots(serviceCount) {
		return set, true
	}
	return SnapshotSet{}, false
}

func gather(module Entry, before []Entry, serviceCount int) (set SnapshotSet, whole bool) {
	set = SnapshotSet{
		TermID: module.TermID, TermBase: module.TermBase, LogPosition: module.LogPosition,
		Timestamp: module.Timestamp, Module: module.RecordingID,
	}
	for _, e := range slices.Backward(before) {
		if len(set.Services) == serviceCount || e.TermID != set.TermID || e.LogPosition != set.LogPosition {
			break
		}
		if e.isSnapshot() && int(e.ServiceID) == len(set.Services) {
			set.Services = append(set.Services, e.RecordingID)
		}
	}
	return set, len(set.Services) == serviceCount
}

// Plan is the part of a member's recovery that this file decides. The rest is in the recording's descriptor.
type Plan struct {
	// Snapshots is nil when recovery must replay the log from its start.
	Snapshots *SnapshotSet
	// RecordingID is None when there is no log yet.
	RecordingID int64
	// TermID and TermBase are those of the last term, or else of the snapshot, or else None and 0.
	TermID, TermBase int64
}

// Plan says where recovery starts. It fails when snapshots exist but none suits serviceCount,
// since that means that the member is set up for more services than it ran with.
func (l *Log) Plan(serviceCount int) (Plan, error) {
	plan := Plan{RecordingID: None, TermID: None}
	if set, ok := l.LatestSnapshots(serviceCount); ok {
		plan.Snapshots, plan.TermID, plan.TermBase = &set, set.TermID, set.TermBase
	} else if set, ok := l.LatestSnapshots(0); ok {
		return Plan{}, fmt.Errorf("the snapshot at position %d does not cover %d services", set.LogPosition, serviceCount)
	}
	if last, ok := l.LastTerm(); ok {
		plan.RecordingID, plan.TermID, plan.TermBase = last.RecordingID, last.TermID, last.TermBase
	}
	return plan, nil
}
