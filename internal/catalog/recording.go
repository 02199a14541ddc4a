package catalog

import (
	"fmt"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/segment"
)

// Null is the stop position and stop time of a recording that has not been stopped.
const Null = -1

// State says whether an archive serves a recording.
type State = archivemsg.RecordingState

// The states of an entry.
const (
	// Invalid hides a recording, but keeps its files.
	Invalid = archivemsg.RecordingStateInvalid
	Valid   = archivemsg.RecordingStateValid
	// Deleted is the state after a purge.
	Deleted = archivemsg.RecordingStateDeleted
)

// Recording is an entry of the catalog.
type Recording struct {
	segment.Layout
	State        State
	StopPosition int64
	// StartTime and StopTime are in milliseconds since 1970.
	StartTime, StopTime                              int64
	MTU, SessionID                                   int32
	StrippedChannel, OriginalChannel, SourceIdentity string
	// Durable is a position up to which a recording that has not been stopped is known to be synced.
	Durable int64
}

// Stopped reports whether the recording has a stop position.
func (r *Recording) Stopped() bool { return r.StopPosition != Null }

func (r *Recording) whollyChecksummed() bool {
	held, until := r.Checksummed.At(r.StartPosition)
	return held && until == segment.Onward
}

// Validate refuses an entry that no recording can have.
func (r *Recording) Validate() error {
	if err := r.Layout.Validate(); err != nil {
		return err
	}
	if r.Stopped() && (!r.CanHold(r.StopPosition) || r.StopPosition < r.StartPosition) {
		return fmt.Errorf("stop position %d is not a frame boundary from the start position %d on",
			r.StopPosition, r.StartPosition)
	}
	return nil
}

// Descriptor is the entry as the control protocol sends it, less the session and correlation ids.
func (r *Recording) Descriptor() archivemsg.RecordingDescriptor {
	return archivemsg.RecordingDescriptor{
		RecordingID: r.RecordingID, StartTimestamp: r.StartTime, StopTimestamp: r.StopTime,
		StartPosition: r.StartPosition, StopPosition: r.StopPosition,
		InitialTermID: r.InitialTermID, SegmentFileLength: r.SegmentLength, TermBufferLength: r.TermLength, MTULength: r.MTU,
		SessionID: r.SessionID, StreamID: r.StreamID,
		StrippedChannel: []byte(r.StrippedChannel), OriginalChannel: []byte(r.OriginalChannel),
		SourceIdentity: []byte(r.SourceIdentity),
	}
}

func fromDescriptor(d *archivemsg.RecordingDescriptor, state State) Recording {
	return Recording{
		Layout: segment.Layout{
			RecordingID: d.RecordingID, StartPosition: d.StartPosition, InitialTermID: d.InitialTermID,
			TermLength: d.TermBufferLength, SegmentLength: d.SegmentFileLength, StreamID: d.StreamID,
		},
		State: state, StopPosition: d.StopPosition, StartTime: d.StartTimestamp, StopTime: d.StopTimestamp,
		MTU: d.MTULength, SessionID: d.SessionID,
		StrippedChannel: string(d.StrippedChannel), OriginalChannel: string(d.OriginalChannel),
		SourceIdentity: string(d.SourceIdentity),
	}
}
