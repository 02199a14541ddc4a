package archiveserver

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/segment"
)

func (s *Server) onUpdateChannel(r request, m *archivemsg.UpdateChannelRequest) error {
	if _, found := s.catalog.Get(m.RecordingID); !found {
		r.recordingUnknown(m.RecordingID)
		return nil
	}
	uri, err := parseChannel(m.Channel)
	if err != nil {
		return err
	}
	original, stripped := string(m.Channel), strip(uri).String()
	s.jobs.change(func() error {
		return s.catalog.Update(m.RecordingID, func(rec *catalog.Recording) { rec.OriginalChannel, rec.StrippedChannel = original, stripped })
	}, func(err error) { r.answer(0, err) })
	return nil
}

func (s *Server) onAttachSegments(r request, m *archivemsg.AttachSegmentsRequest) error {
	rec, err := s.recording(m.RecordingID)
	if err != nil {
		return err
	}
	var attached int64
	s.jobs.change(func() error {
		// Nothing comes before a segment whose frames begin after its base.
		start, length := rec.StartPosition, int64(rec.SegmentLength)
		for ; start == rec.Base(start) && start >= length; attached++ {
			first, err := s.dir.FirstFrame(rec.Layout, start-length)
			if errors.Is(err, fs.ErrNotExist) {
				break
			} else if err != nil {
				return err
			}
			start = first
		}
		return s.storeStart(rec.RecordingID, start)
	}, func(err error) { r.answer(attached, err) })
	return nil
}

func (s *Server) onMigrateSegments(r request, m *archivemsg.MigrateSegmentsRequest) error {
	src, err := s.recording(m.SrcRecordingID)
	if err != nil {
		return err
	}
	dst, err := s.recording(m.DstRecordingID)
	if err != nil {
		return err
	}
	if err := checkMigration(&src, &dst); err != nil {
		return err
	}
	if s.replayBelow(src.RecordingID, segment.Onward) != nil {
		return refusal(archiveclient.CodeActiveRecording, "cannot migrate recording with active replay %d", src.RecordingID)
	}
	var moved int64
	var discarded []string
	s.jobs.change(func() (err error) {
		moved, discarded, err = s.migrate(&src, &dst)
		return err
	}, func(err error) {
		r.answer(moved, err)
		s.sweepAndSignal(r, src.RecordingID, discarded, err == nil && (moved > 0 || len(discarded) > 0))
	})
	return nil
}

func checkMigration(src, dst *catalog.Recording) error {
	if !src.Stopped() {
		return fmt.Errorf("recording %d is still active", src.RecordingID)
	}
	for _, field := range []struct {
		name     string
		src, dst int32
	}{
		{"SegmentFileLength", src.SegmentLength, dst.SegmentLength}, {"TermBufferLength", src.TermLength, dst.TermLength},
		{"InitialTermId", src.InitialTermID, dst.InitialTermID}, {"StreamId", src.StreamID, dst.StreamID}, {"MtuLength", src.MTU, dst.MTU},
	} {
		if field.src != field.dst {
			return fmt.Errorf("invalid migrate: src%s=%d dst%[1]s=%[3]d", field.name, field.src, field.dst)
		}
	}
	seam := src.StartPosition
	if src.StopPosition == dst.StartPosition {
		seam = src.StopPosition
	}
	switch {
	case src.RecordingID == dst.RecordingID:
		return errors.New("invalid migrate: src and dst are the same recording")
	case src.StopPosition != dst.StartPosition && src.StartPosition != dst.StopPosition:
		return fmt.Errorf("invalid migrate: src and dst are not contiguous srcStartPosition=%d srcStopPosition=%d "+
			"dstStartPosition=%d dstStopPosition=%d", src.StartPosition, src.StopPosition, dst.StartPosition, dst.StopPosition)
	case src.Base(seam) != seam:
		return fmt.Errorf("invalid migrate: join position is not on segment boundary of src recording seamPosition=%d", seam)
	case dst.Base(seam) != seam:
		return fmt.Errorf("invalid migrate: join position is not on segment boundary of dst recording seamPosition=%d", seam)
	}
	return nil
}

// migrate runs on the clerk. Its steps cannot be made one, so it accepts segments that have moved
// already: after a crash, the same request finishes the job.
func (s *Server) migrate(src, dst *catalog.Recording) (moved int64, discarded []string, err error) {
	listing, err := s.dir.List()
	if err != nil {
		return 0, nil, err
	}
	srcBases, dstBases := listing.Bases[src.RecordingID], listing.Bases[dst.RecordingID]
	prepending := src.StopPosition == dst.StartPosition
	var moves []int64
	for base := src.Base(src.StartPosition); base < src.StopPosition; base += int64(src.SegmentLength) {
		_, inSrc := slices.BinarySearch(srcBases, base)
		_, inDst := slices.BinarySearch(dstBases, base)
		// What dst has at its stop position is the empty segment that follows a full one.
		if inSrc && inDst && base != dst.StopPosition {
			return 0, nil, fmt.Errorf("preexisting dst segment file %s", segment.Name(dst.RecordingID, base))
		}
		if !inSrc && (!inDst || s.dir.CheckBoundary(dst.Layout, max(base, src.StartPosition)) != nil) {
			return 0, nil, fmt.Errorf("missing src segment file %s", segment.Name(src.RecordingID, base))
		}
		if moved++; inSrc {
			moves = append(moves, base)
		}
	}
	if _, follows := slices.BinarySearch(srcBases, src.StopPosition); follows && !prepending {
		moves = append(moves, src.StopPosition)
	}
	for _, base := range moves {
		if err := s.env.Disk.Rename(s.dir.File(src.RecordingID, base), s.dir.File(dst.RecordingID, base)); err != nil {
			return 0, nil, err
		}
	}
	if err := errors.Join(s.dir.Sync(), s.storeMigration(src, dst.RecordingID, prepending)); err != nil {
		return 0, nil, err
	}
	if prepending {
		discarded, err = s.dir.Discard(src.RecordingID, srcBases, src.StopPosition, segment.Onward)
	}
	return moved, discarded, err
}

func (s *Server) storeMigration(src *catalog.Recording, dstID int64, prepending bool) error {
	err := s.catalog.Update(dstID, func(dst *catalog.Recording) {
		if prepending {
			dst.StartPosition = src.StartPosition
		} else {
			dst.StopPosition = src.StopPosition
		}
		dst.Checksummed = dst.Checksummed.Without(src.StartPosition, src.StopPosition)
		for _, r := range src.Checksummed {
			dst.Checksummed = dst.Checksummed.With(max(r.From, src.StartPosition), min(r.To, src.StopPosition))
		}
	})
	if err != nil {
		return err
	}
	return s.catalog.Update(src.RecordingID, func(src *catalog.Recording) { src.StopPosition = src.StartPosition })
}
