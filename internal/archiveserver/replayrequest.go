package archiveserver

import (
	"math"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// replayRequest is either kind of request for a replay.
type replayRequest struct {
	*archivemsg.BoundedReplayRequest
	bounded bool
}

func bounded(m *archivemsg.BoundedReplayRequest) replayRequest { return replayRequest{m, true} }

func unbounded(m *archivemsg.ReplayRequest) replayRequest {
	return replayRequest{BoundedReplayRequest: &archivemsg.BoundedReplayRequest{
		RecordingID: m.RecordingID, Position: m.Position, Length: m.Length, ReplayStreamID: m.ReplayStreamID,
		FileIOMaxLength: m.FileIOMaxLength, ReplayToken: m.ReplayToken, ReplayChannel: m.ReplayChannel,
	}}
}

func (s *Server) onReplay(r request, m *archivemsg.ReplayRequest) error {
	return s.startReplay(r, unbounded(m), nil)
}

func (s *Server) onBoundedReplay(r request, m *archivemsg.BoundedReplayRequest) error {
	return s.startReplay(r, bounded(m), nil)
}

// startReplay is given the image that carried the request if that is not the session's own.
func (s *Server) startReplay(r request, m replayRequest, via stream.Image) error {
	if count(s.replays) >= s.cfg.MaxReplays {
		return refusal(archiveclient.CodeMaxReplays, "max concurrent replays reached %d (%s)", s.cfg.MaxReplays, maxReplaysProp)
	}
	rec, err := s.recording(m.RecordingID)
	if err != nil {
		return err
	}
	readLength := s.cfg.MaxIOLength
	if m.FileIOMaxLength > 0 {
		if m.FileIOMaxLength < rec.MTU {
			return refusal(archiveclient.CodeGeneric, "fileIoMaxLength=%d < mtuLength=%d", m.FileIOMaxLength, rec.MTU)
		}
		readLength = min(readLength, m.FileIOMaxLength)
	}
	position, extent, err := s.extentOf(&rec, m)
	if err != nil {
		return err
	}
	uri, err := parseChannel(m.ReplayChannel)
	if err != nil {
		return err
	}
	uri = copyParams(strip(uri), uri, channel.EOS, channel.Sparse, channel.Linger).
		AtPosition(position, rec.InitialTermID, rec.TermLength).WithInt(channel.MTU, int64(rec.MTU))
	if !r.mayChange {
		if uri = restrict(uri); uri.Get(channel.Linger) != "0" {
			uri = uri.Without(channel.Linger)
		}
	}
	if !uri.Has(channel.Linger) {
		uri = uri.WithInt(channel.Linger, s.cfg.ReplayLinger.Nanoseconds())
	}
	if via != nil {
		uri = routeBack(uri, via)
	} else if !r.mayChange || m.ReplayToken >= 0 {
		uri = routeBack(uri, r.image)
	}
	s.replays = append(s.replays, newReplay(r, newFeed(s, &rec, position, int(readLength)), extent, uri, m.ReplayStreamID))
	return nil
}

func (s *Server) extentOf(rec *catalog.Recording, m replayRequest) (position int64, e extent, err error) {
	e = extent{recordingID: rec.RecordingID, end: math.MaxInt64, recorded: s.recordedPosition(rec), source: s.recorderOf(rec.RecordingID)}
	// A client may have seen frames that are still on their way to the disk, and ask for what follows them.
	limit := e.recorded
	if e.source != nil {
		limit = e.source.gathering.End()
	}
	if m.bounded {
		if e.bound, err = s.findBound(m.LimitCounterID); err != nil {
			return 0, e, err
		}
		limit = min(limit, e.bound.value)
	}
	if position = m.Position; position == archiveclient.FromStart {
		position = rec.StartPosition
	}
	invalid := func(format string, value int64) error {
		return refusal(archiveclient.CodeInvalidPosition, "requested replay start position=%d "+format+" for recording %d",
			position, value, rec.RecordingID)
	}
	switch {
	case position%frame.Alignment != 0:
		err = invalid("is not a multiple of FRAME_ALIGNMENT (%d)", frame.Alignment)
	case position < rec.StartPosition:
		err = invalid("is less than recording start position=%d", rec.StartPosition)
	case rec.Stopped() && position >= rec.StopPosition && m.Position != archiveclient.FromStart:
		err = invalid("must be less than highest recorded position=%d", rec.StopPosition)
	case position > limit:
		err = invalid("must be less than the limit position=%d", limit)
	case m.Length == archiveclient.ToEnd:
		if e.end = min(limit, e.recorded); e.end <= position {
			err = refusal(archiveclient.CodeEmptyRecording,
				"when replaying and stopping the replay length must be non-zero, recordingId=%d", rec.RecordingID)
		}
	case m.Length >= 0:
		e.end = position + min(m.Length, math.MaxInt64-position)
	case m.Length != archiveclient.Follow:
		err = refusal(archiveclient.CodeGeneric, "replay length must be positive, -1 or -2: length=%d for recording %d", m.Length, rec.RecordingID)
	}
	return position, e, err
}

func (s *Server) findBound(counterID int32) (*bound, error) {
	b := &bound{counters: s.env.Streams.Counters(), id: counterID}
	info, found := b.counters.Describe(counterID)
	if b.registrationID = info.RegistrationID; !found || !b.refresh() {
		return nil, refusal(archiveclient.CodeGeneric, "unable to use replay limit counter id=%d: there is no such counter", counterID)
	}
	return b, nil
}

// mayStop lets a session without full rights stop only its own host's replays.
func (r request) mayStop(replay *replay) bool { return r.mayChange || r.host == replay.owner.host }

func (s *Server) onStopReplay(r request, m *archivemsg.StopReplayRequest) error {
	s.stopReplays(func(replay *replay) bool {
		return replay.pub != nil && replay.id == m.ReplaySessionID && r.mayStop(replay)
	})
	r.ok(0)
	return nil
}

func (s *Server) onStopAllReplays(r request, m *archivemsg.StopAllReplaysRequest) error {
	s.stopReplays(func(replay *replay) bool {
		return (m.RecordingID == null || replay.recordingID == m.RecordingID) && r.mayStop(replay)
	})
	r.ok(0)
	return nil
}

func (s *Server) stopReplays(match func(*replay) bool) {
	for _, replay := range s.replays {
		if match(replay) {
			replay.abort(nil)
		}
	}
}

// replayBelow finds a replay of a recording that has yet to read something below position.
func (s *Server) replayBelow(recordingID, position int64) *replay {
	return find(s.replays, func(r *replay) bool { return r.recordingID == recordingID && r.feed.position < position })
}
