package backupdir

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
)

// checkSnapshots keeps the sound sets up to end, and learns the log's time unit from them.
func (s *survey) checkSnapshots(ctx context.Context, entries []recordinglog.Entry, end int64) error {
	s.scan = NewScan(s.log.StartPosition)
	entries = slices.DeleteFunc(slices.Clone(entries), func(e recordinglog.Entry) bool {
		return e.Type != recordinglog.Snapshot || e.Invalid || e.LogPosition > end
	})
	// A set's entries are neighbours, the highest service first and the module last.
	var services []recordinglog.Entry
	for _, e := range entries {
		if len(services) > 0 && services[0].LogPosition != e.LogPosition {
			services = nil
		}
		if e.ServiceID != recordinglog.ModuleID {
			services = slices.Insert(services, 0, e)
			continue
		}
		set, err := s.checkSet(ctx, e, services)
		if services = nil; ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			s.complain("the snapshot at %d is not whole: %v", e.LogPosition, err)
		} else {
			s.sets = append(s.sets, set)
		}
	}
	return nil
}

func (s *survey) checkSet(ctx context.Context, module recordinglog.Entry, services []recordinglog.Entry) (recordinglog.SnapshotSet, error) {
	set := recordinglog.SnapshotSet{
		TermID: module.TermID, TermBase: module.TermBase, LogPosition: module.LogPosition, Timestamp: module.Timestamp, Module: module.RecordingID,
	}
	for id, e := range services {
		if int(e.ServiceID) != id {
			return set, fmt.Errorf("it lacks service %d", id)
		}
		set.Services = append(set.Services, e.RecordingID)
	}
	for _, id := range recordingsOf(set) {
		if err := s.checkSnapshot(ctx, id, set.LogPosition); err != nil {
			return set, err
		}
	}
	return set, nil
}

func recordingsOf(set recordinglog.SnapshotSet) []int64 {
	return append([]int64{set.Module}, set.Services...)
}

// checkSnapshot reads every frame. A service's own data follows the end marker, and has no marker after it,
// so only the recording's stop position shows that all of it is there.
func (s *survey) checkSnapshot(ctx context.Context, recordingID, position int64) error {
	r, err := s.archive.Recording(recordingID)
	if err != nil {
		return err
	}
	if !r.Stopped() {
		return fmt.Errorf("recording %d was never finished", recordingID)
	}
	expected, ended, whole := clustermsg.SnapshotMarkBegin, false, false
	err = s.read(ctx, r, r.StartPosition, r.End, func(_ int64, block []byte) (bool, error) {
		for f := range segment.Frames(block) {
			if f.IsPadding() {
				continue
			}
			whole = f.Flags()&frame.FlagEnd != 0
			if marker, ok := markerIn(f); ok && !ended && marker.Mark == expected && marker.LogPosition == position {
				ended, expected = expected == clustermsg.SnapshotMarkEnd, clustermsg.SnapshotMarkEnd
				s.scan.Unit = clusterenv.Unit(marker.TimeUnit)
			}
		}
		return true, nil
	})
	if err == nil && (!ended || !whole) {
		err = errors.New("a recording is cut short, or is of another snapshot")
	}
	return err
}

func markerIn(f frame.Frame) (marker clustermsg.SnapshotMarker, ok bool) {
	if template, err := clusterenv.Template(f.Payload()); err != nil || template != clustermsg.SnapshotMarkerID || f.Flags()&frame.FlagBegin == 0 {
		return marker, false
	}
	_, err := marker.Decode(f.Payload())
	return marker, err == nil
}
