package archiveserver

import (
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

// events publishes recording events, if there is a channel for them. As in Java they are best effort,
// and their start position is where the present run of the recording began.
type events struct {
	pub     stream.Publication
	scratch []byte
}

func (e *events) offer(msg []byte) bool {
	e.scratch = msg
	_, err := stream.Offer(e.pub, msg, nil)
	return err == nil
}

func (e *events) started(r *recorder) {
	if e.pub != nil {
		info := r.image.Info()
		event := archivemsg.RecordingStarted{
			RecordingID: r.layout.RecordingID, StartPosition: r.joinPosition, SessionID: info.SessionID, StreamID: r.sub.streamID,
			Channel: []byte(r.sub.original), SourceIdentity: []byte(info.SourceIdentity),
		}
		e.offer(event.Append(e.scratch[:0]))
	}
}

func (e *events) progress(r *recorder) {
	if e.pub != nil && r.announced < r.recorded {
		event := archivemsg.RecordingProgress{RecordingID: r.layout.RecordingID, StartPosition: r.joinPosition, Position: r.recorded}
		if e.offer(event.Append(e.scratch[:0])) {
			r.announced = r.recorded
		}
	}
}

func (e *events) stopped(r *recorder) {
	if e.progress(r); e.pub != nil {
		event := archivemsg.RecordingStopped{RecordingID: r.layout.RecordingID, StartPosition: r.joinPosition, StopPosition: r.recorded}
		e.offer(event.Append(e.scratch[:0]))
	}
}
