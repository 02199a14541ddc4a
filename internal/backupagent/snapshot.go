package backupagent

import (
	"fmt"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
)

// offered is the position of the source's latest snapshot, or none.
func (t *tether) offered() int64 {
	if len(t.answer.Snapshots) == 0 {
		return none
	}
	return t.answer.Snapshots[0].LogPosition
}

// fetchSnapshot copies each recording of the offered set, and returns the set with the ids of the copies.
func (t *tether) fetchSnapshot() (set recordinglog.SnapshotSet, err error) {
	a, parts := t.a, t.answer.Snapshots
	sources := make([]archiveclient.Recording, len(parts))
	for _, part := range parts {
		i := int(part.ServiceID) - recordinglog.ModuleID
		if i < 0 || i >= len(parts) || sources[i].StopPosition > 0 || part.LogPosition != t.offered() {
			return set, fmt.Errorf("it is not one whole set: %+v", parts)
		}
		// A snapshot is offered as soon as all of it is recorded, a moment before its recording stops.
		if sources[i], err = awaitStopped(a.r, t.source, part.RecordingID); err != nil {
			return set, err
		}
		a.staged.ToFetch += sources[i].StopPosition - sources[i].StartPosition
	}
	copies := make([]int64, len(sources))
	for i := range sources {
		if copies[i], err = t.fetch(&sources[i]); err != nil {
			return set, fmt.Errorf("recording %d: %w", sources[i].ID, err)
		}
	}
	return recordinglog.SnapshotSet{
		TermID: parts[0].LeadershipTermID, TermBase: parts[0].TermBaseLogPosition, LogPosition: parts[0].LogPosition,
		Timestamp: parts[0].Timestamp, Module: copies[0], Services: copies[1:],
	}, nil
}

// fetch returns once the copy is whole and stopped. It goes through the backup's own session with the source,
// so the local archive needs no credentials.
func (t *tether) fetch(source *archiveclient.Recording) (int64, error) {
	a := t.a
	channel, sessionID := t.replayChannel()
	w := a.archive.Watch(a.archive.StartRecording(channel, a.env.LogStream, archiveclient.Remote, true))
	defer t.stopRecording(w)
	if _, err := clusterenv.Result(a.r, w.Call); err != nil {
		return none, err
	}
	length := source.StopPosition - source.StartPosition
	replay := t.source.StartReplay(source.ID, channel, a.env.LogStream, archiveclient.ReplayParams{Position: source.StartPosition, Length: length})
	defer t.source.StopReplayOf(replay)
	if _, err := clusterenv.Result(a.r, replay); err != nil {
		return none, err
	}
	if err := t.await("the copy to begin", a.cfg.ProgressTimeout, func() bool { return w.RecordingID != none || w.Err != nil }); err != nil {
		return none, err
	}

	// A short copy can be over before its counter is found.
	counter := archiveclient.FindRecordingPosition(a.env.Streams.Counters(), a.archive.ArchiveID(), sessionID)
	before, position, active := a.staged.Fetched, source.StartPosition, counter != nil
	for active && position < source.StopPosition {
		last := position
		if err := t.await("more of the copy", a.cfg.ProgressTimeout, func() bool {
			position, active = counter.Get()
			return !active || position > last
		}); err != nil {
			return none, err
		}
		a.staged.Fetched = before + max(position, last) - source.StartPosition
	}
	if w.Err != nil {
		return none, w.Err
	}
	stored, err := t.store.stop(w.RecordingID)
	if err == nil && (stored.StartPosition != source.StartPosition || stored.StopPosition != source.StopPosition) {
		err = fmt.Errorf("the copy runs from %d to %d, not from %d to %d", stored.StartPosition, stored.StopPosition, source.StartPosition, source.StopPosition)
	}
	a.staged.Fetched = before + length
	return stored.ID, err
}
