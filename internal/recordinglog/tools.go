package recordinglog

import (
	"cmp"
	"iter"
	"path/filepath"
	"slices"

	"github.com/skein/skein/internal/disk"
)

// Entries is what Read returns, with the look-ups of a Log.
type Entries []Entry

func (e Entries) log() *Log { return &Log{contents: contents{entries: e}} }

// Snapshots is [Log.Snapshots].
func (e Entries) Snapshots(serviceCount int) iter.Seq[SnapshotSet] {
	return e.log().Snapshots(serviceCount)
}

// LatestSnapshots is [Log.LatestSnapshots].
func (e Entries) LatestSnapshots(serviceCount int) (SnapshotSet, bool) {
	return e.log().LatestSnapshots(serviceCount)
}

// Plan is [Log.Plan].
func (e Entries) Plan(serviceCount int) (Plan, error) { return e.log().Plan(serviceCount) }

// RecordingID is [Log.RecordingID].
func (e Entries) RecordingID() int64 { return e.log().RecordingID() }

// ServiceCount is the number of services in the latest valid snapshot.
func (e Entries) ServiceCount() int {
	latest, _ := e.LatestSnapshots(0)
	count := 0
	for _, entry := range e {
		if entry.isSnapshot() && entry.TermID == latest.TermID && entry.LogPosition == latest.LogPosition {
			count = max(count, int(entry.ServiceID)+1)
		}
	}
	return count
}

// InFileOrder reports that the file lists the entries in this order.
func (e Entries) InFileOrder() bool {
	return slices.IsSortedFunc(e, func(a, b Entry) int { return cmp.Compare(a.offset, b.offset) })
}

// StartingAt is the list of a member whose log ends at a snapshot that it has copied from another.
func StartingAt(set SnapshotSet, logID int64) Entries {
	term := Entry{RecordingID: logID, TermID: set.TermID, TermBase: set.TermBase, LogPosition: None, Timestamp: set.Timestamp, ServiceID: None}
	entries := Entries{term}
	for i, recordingID := range slices.Backward(set.Recordings()) {
		part := term
		part.Type, part.RecordingID, part.LogPosition, part.ServiceID = Snapshot, recordingID, set.LogPosition, ModuleID+int32(i)
		entries = append(entries, part)
	}
	return entries
}

// Replace durably makes these entries, in this order, the whole file. Nobody may have it open.
func (e Entries) Replace(fsys disk.FS, dir string) error {
	var data []byte
	for _, entry := range e {
		if entry.Type != StandbySnapshot {
			data = append(data, entry.encode()...)
			continue
		}
		data = le.AppendUint32(append(data, entry.encode()[:endpointOffset]...), uint32(len(entry.Endpoint)))
		data = append(data, entry.Endpoint...)
		data = append(data, make([]byte, -len(data)&(alignment-1))...)
	}
	return disk.WriteAtomic(fsys, filepath.Join(dir, Name), data)
}
