package archiveserver

import (
	"fmt"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
)

// The requests here store the change in the catalog first and touch the segments after it. A crash in
// between leaves files that the catalog no longer covers, and never a recording with a hole.

// discarding runs change on the clerk, and answers with the number of segments that it discarded.
// Their names are free from then on, so no later request has to wait for the DELETE signal.
func (s *Server) discarding(r request, recordingID int64, change func(bases []int64) ([]string, error)) {
	var discarded []string
	s.jobs.change(func() error {
		bases, err := s.dir.Bases(recordingID)
		if err == nil {
			discarded, err = change(bases)
		}
		return err
	}, func(err error) {
		r.answer(int64(len(discarded)), err)
		s.sweepAndSignal(r, recordingID, discarded, err == nil)
	})
}

func (s *Server) sweepAndSignal(r request, recordingID int64, discarded []string, signal bool) {
	s.sweep(discarded, func(err error) {
		if err != nil {
			r.fail(fmt.Errorf("unable to delete segment file: %w", err))
		}
		if signal {
			r.signal(archivemsg.RecordingSignalDelete, recordingID, null, null)
		}
	})
}

func (s *Server) stoppedRecording(id int64, verb string) (catalog.Recording, error) {
	rec, err := s.recording(id)
	if err == nil && !rec.Stopped() {
		err = refusal(archiveclient.CodeActiveRecording, "cannot %s active recording %d", verb, id)
	}
	return rec, err
}

func (s *Server) onTruncate(r request, m *archivemsg.TruncateRecordingRequest) error {
	id, position := m.RecordingID, m.Position
	rec, err := s.stoppedRecording(id, "truncate")
	if err != nil {
		return err
	}
	if position < rec.StartPosition || position > rec.StopPosition || position%frame.Alignment != 0 {
		return refusal(archiveclient.CodeInvalidPosition, "invalid position %d: start=%d stop=%d alignment=%d",
			position, rec.StartPosition, rec.StopPosition, frame.Alignment)
	}
	s.jobs.change(func() error { return s.dir.CheckEnd(rec.Layout, position, rec.StopPosition) }, func(err error) {
		if err != nil {
			r.refuse(refusal(archiveclient.CodeInvalidPosition, "%d position not aligned to a data header: %v", position, err))
			return
		}
		s.stopReplays(func(replay *replay) bool { return replay.recordingID == id })
		s.discarding(r, id, func(bases []int64) ([]string, error) {
			if err := s.catalog.Update(id, func(rec *catalog.Recording) { rec.StopPosition = position }); err != nil {
				return nil, err
			}
			if position == rec.StartPosition {
				return s.dir.Discard(id, bases, 0, segment.Onward)
			}
			return s.dir.Cut(rec.Layout, bases, position)
		})
	})
	return nil
}

func (s *Server) onPurgeRecording(r request, m *archivemsg.PurgeRecordingRequest) error {
	id := m.RecordingID
	if _, err := s.stoppedRecording(id, "purge"); err != nil {
		return err
	}
	if s.replayBelow(id, segment.Onward) != nil {
		return refusal(archiveclient.CodeActiveRecording, "cannot purge recording with active replay %d", id)
	}
	s.discarding(r, id, func(bases []int64) ([]string, error) {
		if err := s.catalog.Update(id, func(rec *catalog.Recording) { rec.State = catalog.Deleted }); err != nil {
			return nil, err
		}
		return s.dir.Discard(id, bases, 0, segment.Onward)
	})
	s.reclaim()
	return nil
}

// reclaim keeps purged recordings from filling the catalog. After a failure, as on a full disk, the next purge tries again.
func (s *Server) reclaim() {
	s.jobs.chore(s.jobs.clerk, s.catalog.Reclaim, func(err error) {
		if err != nil {
			s.errors.Record(s.now, fmt.Errorf("drop purged recordings from the catalog: %w", err))
		}
	})
}

func (s *Server) detachable(id, start int64) (catalog.Recording, error) {
	rec, err := s.recording(id)
	if err != nil {
		return rec, err
	}
	lowest, highest := rec.Base(rec.StartPosition)+int64(rec.SegmentLength), rec.Base(s.recordedPosition(&rec))
	switch replay := s.replayBelow(id, start); {
	case start != rec.Base(start):
		err = fmt.Errorf("invalid segment start: newStartPosition=%d", start)
	case start < lowest:
		err = fmt.Errorf("invalid detach: newStartPosition=%d lowerBound=%d", start, lowest)
	case start > highest:
		err = fmt.Errorf("invalid detach: in use, newStartPosition=%d upperBound=%d", start, highest)
	case replay != nil:
		err = fmt.Errorf("invalid detach: replay in progress, newStartPosition=%d upperBound=%d", start, rec.Base(replay.feed.position))
	}
	return rec, err
}

func (s *Server) storeStart(id, start int64) error {
	return s.catalog.Update(id, func(rec *catalog.Recording) { rec.StartPosition = start })
}

func (s *Server) onDetachSegments(r request, m *archivemsg.DetachSegmentsRequest) error {
	_, err := s.detachable(m.RecordingID, m.NewStartPosition)
	if err == nil {
		s.jobs.change(func() error { return s.storeStart(m.RecordingID, m.NewStartPosition) }, func(err error) { r.answer(0, err) })
	}
	return err
}

func (s *Server) onPurgeSegments(r request, m *archivemsg.PurgeSegmentsRequest) error {
	id, start := m.RecordingID, m.NewStartPosition
	rec, err := s.detachable(id, start)
	if err != nil {
		return err
	}
	s.discarding(r, id, func(bases []int64) ([]string, error) {
		if err := s.storeStart(id, start); err != nil {
			return nil, err
		}
		return s.dir.Discard(id, bases, rec.Base(rec.StartPosition), start)
	})
	return nil
}

func (s *Server) onDeleteDetached(r request, m *archivemsg.DeleteDetachedSegmentsRequest) error {
	rec, err := s.recording(m.RecordingID)
	if err != nil {
		return err
	}
	s.discarding(r, rec.RecordingID, func(bases []int64) ([]string, error) {
		return s.dir.Discard(rec.RecordingID, bases, 0, rec.Base(rec.StartPosition))
	})
	return nil
}
