package archiveclient

import (
	"cmp"

	"github.com/skein/skein/internal/codec/archivemsg"
)

// ReplicationParams shapes a replication. The zero value copies all of a recording into a new one,
// and follows it while it is active.
type ReplicationParams struct {
	// DstRecordingID is a stopped recording to extend. When it is nil or Null a new one is made.
	DstRecordingID *int64
	// StopPosition, when positive, is where to stop.
	StopPosition int64
	// LiveDestination is the live stream to merge with once the copy has caught up.
	LiveDestination string
	// ReplicationChannel carries the copy. The default is the destination archive's own setting.
	ReplicationChannel string
	// SrcResponseChannel is where the source archive answers the destination archive.
	SrcResponseChannel string
	// ChannelTag and SubscriptionTag, when not zero, let other subscriptions share the replication's image.
	ChannelTag, SubscriptionTag int64
	// SessionID is the session id of the copy's stream. When it is nil the source recording's is used.
	SessionID *int32
	// MaxIOLength, when positive, caps each read of the source's disk.
	MaxIOLength int32
	// Credentials are what the destination archive shows the source.
	Credentials []byte
}

// Replicate has this archive copy a recording from the archive with the given control channel and stream.
// Its result is the replication id, which its signals and errors carry as their correlation id.
func (c *Client) Replicate(srcRecordingID int64, srcChannel string, srcStreamID int32, p ReplicationParams) *Call {
	id := c.nextID()
	return c.submit("replicate", id, &archivemsg.ReplicateRequest2{
		CorrelationID: id, SrcRecordingID: srcRecordingID, DstRecordingID: orNull(p.DstRecordingID),
		StopPosition: positiveOrNull(p.StopPosition),
		ChannelTagID: cmp.Or(p.ChannelTag, Null), SubscriptionTagID: cmp.Or(p.SubscriptionTag, Null),
		FileIOMaxLength: positiveOrNull(p.MaxIOLength), ReplicationSessionID: orNull(p.SessionID),
		SrcControlChannel: []byte(srcChannel), SrcControlStreamID: srcStreamID, SrcResponseChannel: []byte(p.SrcResponseChannel),
		LiveDestination: []byte(p.LiveDestination), ReplicationChannel: []byte(p.ReplicationChannel),
		EncodedCredentials: p.Credentials,
	})
}

// StopReplication ends a replication. It fails with CodeUnknownReplication when that has already ended.
func (c *Client) StopReplication(replicationID int64) *Call {
	id := c.nextID()
	return c.submit("stop replication", id, &archivemsg.StopReplicationRequest{CorrelationID: id, ReplicationID: replicationID})
}

func orNull[T int32 | int64](value *T) T {
	if value == nil {
		return Null
	}
	return *value
}

func positiveOrNull[T int32 | int64](value T) T {
	if value <= 0 {
		return Null
	}
	return value
}
