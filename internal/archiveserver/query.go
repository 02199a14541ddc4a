package archiveserver

import (
	"math"
	"strings"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemsg"
)

// scansPerPoll keeps a walk through a large catalog from holding up the loop.
const scansPerPoll = 128

func (s *Server) recording(id int64) (catalog.Recording, error) {
	if rec, found := s.catalog.Get(id); found {
		return rec, nil
	}
	return catalog.Recording{}, refusal(archiveclient.CodeUnknownRecording, "unknown recording id: %d", id)
}

// recordedPosition is how far a recording has come, whether it is active or not.
func (s *Server) recordedPosition(rec *catalog.Recording) int64 {
	if r := s.recorderOf(rec.RecordingID); r != nil {
		return r.recorded
	}
	return rec.StopPosition
}

func (s *Server) onArchiveID(r request, _ *archivemsg.ArchiveIDRequest) error {
	r.ok(s.cfg.ArchiveID)
	return nil
}

func (s *Server) answerAbout(r request, recordingID int64, position func(*catalog.Recording) int64) error {
	rec, err := s.recording(recordingID)
	if err == nil {
		r.ok(position(&rec))
	}
	return err
}

func (s *Server) onStartPosition(r request, m *archivemsg.StartPositionRequest) error {
	return s.answerAbout(r, m.RecordingID, func(rec *catalog.Recording) int64 { return rec.StartPosition })
}

func (s *Server) onStopPosition(r request, m *archivemsg.StopPositionRequest) error {
	return s.answerAbout(r, m.RecordingID, func(rec *catalog.Recording) int64 { return rec.StopPosition })
}

func (s *Server) onMaxRecordedPosition(r request, m *archivemsg.MaxRecordedPositionRequest) error {
	return s.answerAbout(r, m.RecordingID, s.recordedPosition)
}

func (s *Server) onRecordingPosition(r request, m *archivemsg.RecordingPositionRequest) error {
	return s.answerAbout(r, m.RecordingID, func(rec *catalog.Recording) int64 {
		if rec.Stopped() {
			return null
		}
		return s.recordedPosition(rec)
	})
}

func (r request) describe(rec *catalog.Recording) {
	descriptor := rec.Descriptor()
	descriptor.ControlSessionID, descriptor.CorrelationID = r.id, r.correlationID
	r.send(&descriptor)
}

func (r request) recordingUnknown(id int64) {
	r.respond(archivemsg.ControlResponseCodeRecordingUnknown, id, "")
}

func (s *Server) onListRecording(r request, m *archivemsg.ListRecordingRequest) error {
	if rec, found := s.catalog.Get(m.RecordingID); found {
		r.describe(&rec)
	} else {
		r.recordingUnknown(m.RecordingID)
	}
	return nil
}

func (s *Server) onListRecordings(r request, m *archivemsg.ListRecordingsRequest) error {
	return s.list(r, m.FromRecordingID, m.RecordCount, func(*catalog.Recording) bool { return true })
}

func (s *Server) onListRecordingsForURI(r request, m *archivemsg.ListRecordingsForURIRequest) error {
	return s.list(r, m.FromRecordingID, m.RecordCount, onStream(m.StreamID, string(m.Channel)))
}

func onStream(streamID int32, channelFragment string) func(*catalog.Recording) bool {
	return func(rec *catalog.Recording) bool {
		return rec.StreamID == streamID && strings.Contains(rec.OriginalChannel, channelFragment)
	}
}

// list sends the wanted number of descriptors or, failing that, all there are and then "unknown".
func (s *Server) list(r request, next int64, wanted int32, match func(*catalog.Recording) bool) error {
	if r.listing != nil {
		return refusal(archiveclient.CodeActiveListing, "active listing already in progress")
	}
	if wanted <= 0 {
		r.recordingUnknown(next)
		return nil
	}
	r.listing = func() (done bool) {
		for scans := 0; scans < scansPerPoll && wanted > 0 && len(r.backlog) == 0; scans++ {
			rec, found := s.catalog.AtOrAfter(next)
			if !found {
				r.recordingUnknown(next)
				return true
			}
			if next = rec.RecordingID + 1; rec.State == catalog.Valid && match(&rec) {
				r.describe(&rec)
				wanted--
			}
		}
		return wanted == 0
	}
	return nil
}

// onFindLastMatching searches on the clerk, since it may have to go through the whole catalog.
func (s *Server) onFindLastMatching(r request, m *archivemsg.FindLastMatchingRecordingRequest) error {
	if m.MinRecordingID < 0 {
		return refusal(archiveclient.CodeUnknownRecording, "minRecordingId=%d < 0", m.MinRecordingID)
	}
	match, result := onStream(m.StreamID, string(m.Channel)), int64(null)
	s.jobs.change(func() error {
		rec, found := s.catalog.Before(math.MaxInt64)
		for ; found && rec.RecordingID >= m.MinRecordingID; rec, found = s.catalog.Before(rec.RecordingID) {
			if rec.State == catalog.Valid && rec.SessionID == m.SessionID && match(&rec) {
				result = rec.RecordingID
				break
			}
		}
		return nil
	}, func(error) { r.ok(result) })
	return nil
}

func (s *Server) onListSubscriptions(r request, m *archivemsg.ListRecordingSubscriptionsRequest) error {
	skip, wanted := m.PseudoIndex, m.SubscriptionCount
	for _, sub := range s.subscriptions {
		if !sub.listed || sub.sub == nil || m.PseudoIndex < 0 || wanted <= 0 {
			continue
		}
		if skip--; skip >= 0 || m.ApplyStreamID && sub.streamID != m.StreamID || !strings.Contains(sub.channel, string(m.Channel)) {
			continue
		}
		r.send(&archivemsg.RecordingSubscriptionDescriptor{
			ControlSessionID: r.id, CorrelationID: r.correlationID, SubscriptionID: sub.id, StreamID: sub.streamID,
			StrippedChannel: []byte(sub.channel),
		})
		if wanted--; wanted == 0 {
			return nil
		}
	}
	r.respond(archivemsg.ControlResponseCodeSubscriptionUnknown, 0, "")
	return nil
}
