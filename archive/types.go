package archive

import (
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/stream"
)

// Null stands for an absent position or id, such as the stop position of an active recording.
const Null = archiveclient.Null

// Recording is an entry of the catalog: its ID, StartTime, StopTime, StartPosition, StopPosition, InitialTermID,
// SegmentLength, TermLength, MTU, SessionID, StreamID, StrippedChannel, OriginalChannel and SourceIdentity.
// Active() says whether it was still growing, and SegmentBase(position) where a segment file begins.
type Recording = archiveclient.Recording

// RecordingSubscription is the ID, StreamID and Channel of a subscription whose images are recorded.
type RecordingSubscription = archiveclient.RecordingSubscription

// SubscriptionFilter narrows a listing by ChannelFragment and by StreamID, a pointer. The zero value matches all.
type SubscriptionFilter = archiveclient.SubscriptionFilter

// Source says where the publisher of a recorded stream is.
type Source = archiveclient.Source

const (
	// Local records a publication on the archive's own driver; a UDP one is spied on.
	Local = archiveclient.Local
	// Remote subscribes to the channel like any other receiver.
	Remote = archiveclient.Remote
)

// ReplayParams says what to replay.
//
//	Position        a frame boundary, or FromStart
//	Length          a number of bytes, Follow or ToEnd; required
//	LimitCounterID  a counter on the archive's driver whose value the replay never passes
//	MaxIOLength     a cap on each read of the archive's disk
//	SubscriptionID  for StartReplay over a response channel: the receiving subscription's registration id
type ReplayParams = archiveclient.ReplayParams

// Special values in ReplayParams.
const (
	// FromStart is the position at which the recording starts.
	FromStart = archiveclient.FromStart
	// Follow is the length that replays everything and then follows an active recording until it stops.
	Follow = archiveclient.Follow
	// ToEnd is the length that replays what has been recorded so far.
	ToEnd = archiveclient.ToEnd
)

// ReplaySessionID is the session id of the image that carries a replay.
func ReplaySessionID(replayID int64) int32 { return archiveclient.ReplaySessionID(replayID) }

// Message is a replayed message. Its Data is read-only and valid until the next one is asked for.
// Its Position is its end, from which a later replay can go on. Live is set once a merge has happened.
type Message = archiveclient.Message

// MergeParams says how to catch up with a live UDP stream that is being recorded.
//
//	RecordingID        an active recording of the stream
//	Position           a frame boundary, or FromStart
//	ReplayDestination  where this host receives the replay, such as aeron:udp?endpoint=HOST:0
//	LiveDestination    a multicast group, or an endpoint with the publisher's control address
type MergeParams = archiveclient.MergeParams

// ReplicationParams shapes a replication. The zero value copies all of a recording into a new one.
//
//	DstRecordingID               a pointer to the id of a stopped recording to extend
//	StopPosition                 where to stop
//	LiveDestination              the live stream to merge with once the copy has caught up
//	ReplicationChannel           carries the copy, in place of the archive's own setting
//	SrcResponseChannel           where the source archive answers, likewise
//	ChannelTag, SubscriptionTag  let other subscriptions share the replication's image
//	SessionID                    a pointer to the session id of the copy's stream
//	MaxIOLength                  a cap on each read of the source's disk
//	Credentials                  what the archive shows the source
type ReplicationParams = archiveclient.ReplicationParams

// Credentials proves a client's identity, with two methods that must not block:
// Encoded() []byte for the connect request, and OnChallenge(challenge []byte) []byte.
type Credentials = archiveclient.Credentials

// StaticCredentials sends the same bytes when connecting and in answer to any challenge.
type StaticCredentials = archiveclient.StaticCredentials

// Signal tells a session about a recording that one of its requests set in motion: its Kind, RecordingID,
// SubscriptionID and Position. Its CorrelationID is that of the request, or the id of a replication.
type Signal = archiveclient.Signal

// SignalKind names a step in a recording's life.
type SignalKind = archiveclient.SignalKind

// The kinds of signal.
const (
	SignalStart  = archiveclient.SignalStart
	SignalStop   = archiveclient.SignalStop
	SignalExtend = archiveclient.SignalExtend
	// SignalReplicate says that a replication has made its new recording.
	SignalReplicate = archiveclient.SignalReplicate
	// SignalMerge says that a replication has joined the live stream.
	SignalMerge = archiveclient.SignalMerge
	// SignalSync says that a replication has reached the end of its source.
	SignalSync = archiveclient.SignalSync
	// SignalDelete says that the segment files of a truncation or purge are gone.
	SignalDelete = archiveclient.SignalDelete
	// SignalReplicateEnd closes every replication, whether or not it succeeded.
	SignalReplicateEnd = archiveclient.SignalReplicateEnd
)

// Ways in which a call fails without an answer from the archive. Test them with errors.Is.
var (
	// ErrNotConnected says that the archive never answered or has gone. The client is finished.
	ErrNotConnected = archiveclient.ErrNotConnected
	// ErrTimeout says that an answer did not come in time. The request may still take effect.
	ErrTimeout = archiveclient.ErrTimeout
	// ErrClientClosed says that the client, or the Aeron client under it, has been closed.
	ErrClientClosed = stream.ErrClientClosed
	// ErrPending is the result of a Call that is not done.
	ErrPending = archiveclient.ErrPending
	// ErrCanceled is the result of a Call after Cancel.
	ErrCanceled = archiveclient.ErrCanceled
)

// Error is a failure that the archive reported: its Code, its Message, and the CorrelationID of the request.
type Error = archiveclient.Error

// ErrorCode is the archive's reason for a refusal. errors.Is(err, code) matches an *Error with that code.
type ErrorCode = archiveclient.ErrorCode //nolint:errname // It is the code of an Error.

// The codes of the control protocol.
//
//nolint:errname // They are codes first, and errors only so that errors.Is takes them.
const (
	CodeGeneric                      = archiveclient.CodeGeneric
	CodeActiveListing                = archiveclient.CodeActiveListing
	CodeActiveRecording              = archiveclient.CodeActiveRecording
	CodeActiveSubscription           = archiveclient.CodeActiveSubscription
	CodeUnknownSubscription          = archiveclient.CodeUnknownSubscription
	CodeUnknownRecording             = archiveclient.CodeUnknownRecording
	CodeUnknownReplay                = archiveclient.CodeUnknownReplay
	CodeMaxReplays                   = archiveclient.CodeMaxReplays
	CodeMaxRecordings                = archiveclient.CodeMaxRecordings
	CodeInvalidExtension             = archiveclient.CodeInvalidExtension
	CodeAuthenticationRejected       = archiveclient.CodeAuthenticationRejected
	CodeStorageSpace                 = archiveclient.CodeStorageSpace
	CodeUnknownReplication           = archiveclient.CodeUnknownReplication
	CodeUnauthorisedAction           = archiveclient.CodeUnauthorisedAction
	CodeReplicationConnectionFailure = archiveclient.CodeReplicationConnectionFailure
	CodeEmptyRecording               = archiveclient.CodeEmptyRecording
	CodeInvalidPosition              = archiveclient.CodeInvalidPosition
)
