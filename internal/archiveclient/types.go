package archiveclient

import (
	"time"

	"github.com/skein/skein/internal/codec/archivemsg"
)

// Null stands for an absent position or id, such as the stop position of an active recording.
const Null = -1

// Source says where the publisher of a recorded stream is.
type Source int32

const (
	// Local records a publication on the archive's own driver; a UDP one is spied on.
	Local Source = iota
	// Remote subscribes to the channel like any other receiver.
	Remote
)

// Recording is an entry of the archive's catalog.
type Recording struct {
	ID int64
	// StopTime is zero, and StopPosition is Null, while the recording is active.
	StartTime, StopTime                              time.Time
	StartPosition, StopPosition                      int64
	InitialTermID, SegmentLength, TermLength, MTU    int32
	SessionID, StreamID                              int32
	StrippedChannel, OriginalChannel, SourceIdentity string
}

// Active reports whether the recording was still growing when it was listed.
func (r *Recording) Active() bool { return r.StopPosition == Null }

// SegmentBase is the position at which the segment file that holds position begins.
// Detaching and purging segments take only such positions.
func (r *Recording) SegmentBase(position int64) int64 {
	first := r.StartPosition &^ int64(r.TermLength-1)
	return first + (position-first)&^int64(r.SegmentLength-1)
}

func recordingOf(d *archivemsg.RecordingDescriptor) Recording {
	return Recording{
		ID:        d.RecordingID,
		StartTime: timeOf(d.StartTimestamp), StopTime: timeOf(d.StopTimestamp),
		StartPosition: d.StartPosition, StopPosition: d.StopPosition,
		InitialTermID: d.InitialTermID, SegmentLength: d.SegmentFileLength, TermLength: d.TermBufferLength, MTU: d.MTULength,
		SessionID: d.SessionID, StreamID: d.StreamID,
		StrippedChannel: string(d.StrippedChannel), OriginalChannel: string(d.OriginalChannel),
		SourceIdentity: string(d.SourceIdentity),
	}
}

func timeOf(millis int64) time.Time {
	if millis == Null {
		return time.Time{}
	}
	return time.UnixMilli(millis)
}

// RecordingSubscription is a channel and stream whose images the archive records.
type RecordingSubscription struct {
	ID       int64
	StreamID int32
	Channel  string
}

// SignalKind names a step in a recording's life.
type SignalKind int32

// The signals of the control protocol.
const (
	SignalStart SignalKind = iota
	SignalStop
	SignalExtend
	// SignalReplicate says that a replication has made its new recording.
	SignalReplicate
	// SignalMerge says that a replication has joined the live stream.
	SignalMerge
	// SignalSync says that a replication has reached the end of its source.
	SignalSync
	// SignalDelete says that the segment files of a truncation or purge are gone.
	SignalDelete
	// SignalReplicateEnd closes every replication, whether or not it succeeded.
	SignalReplicateEnd
)

var signalNames = []string{"START", "STOP", "EXTEND", "REPLICATE", "MERGE", "SYNC", "DELETE", "REPLICATE_END"}

// String is the signal's name in the protocol.
func (k SignalKind) String() string { return nameOf(signalNames, int32(k)) }

// Signal tells a session about a recording that one of its requests set in motion.
type Signal struct {
	Kind SignalKind
	// CorrelationID is that of the request, or the id of a replication.
	CorrelationID                         int64
	RecordingID, SubscriptionID, Position int64
}
