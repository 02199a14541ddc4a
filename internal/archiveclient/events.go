package archiveclient

import (
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
)

// EventKind names a recording event.
type EventKind int32

// The kinds of recording event.
const (
	EventStarted EventKind = iota
	EventProgress
	EventStopped
)

// String names the kind.
func (k EventKind) String() string {
	return nameOf([]string{"STARTED", "PROGRESS", "STOPPED"}, int32(k))
}

// Event is news of a recording that an archive broadcasts to whoever listens. Events may be dropped.
type Event struct {
	Kind                                 EventKind
	RecordingID, StartPosition, Position int64
	// These are set only for EventStarted.
	SessionID, StreamID     int32
	Channel, SourceIdentity string
}

// DecodeEvent reports false for any message that is not a well-formed recording event.
func DecodeEvent(msg []byte) (Event, bool) {
	header, err := sbe.ReadHeader(msg)
	if err != nil || header.SchemaID != archivemsg.SchemaID {
		return Event{}, false
	}
	switch header.TemplateID {
	case archivemsg.RecordingStartedID:
		var m archivemsg.RecordingStarted
		_, err = m.Decode(msg)
		return Event{
			Kind: EventStarted, RecordingID: m.RecordingID, StartPosition: m.StartPosition, Position: m.StartPosition,
			SessionID: m.SessionID, StreamID: m.StreamID, Channel: string(m.Channel), SourceIdentity: string(m.SourceIdentity),
		}, err == nil
	case archivemsg.RecordingProgressID:
		var m archivemsg.RecordingProgress
		_, err = m.Decode(msg)
		return Event{Kind: EventProgress, RecordingID: m.RecordingID, StartPosition: m.StartPosition, Position: m.Position}, err == nil
	case archivemsg.RecordingStoppedID:
		var m archivemsg.RecordingStopped
		_, err = m.Decode(msg)
		return Event{Kind: EventStopped, RecordingID: m.RecordingID, StartPosition: m.StartPosition, Position: m.StopPosition}, err == nil
	}
	return Event{}, false
}
