package archiveclient

import (
	"github.com/skein/skein/internal/codec/archivemsg"
)

// StartRecording records every image of a stream, each as a new recording. Its result is the subscription id.
// With autoStop the subscription ends when its first recording does.
func (c *Client) StartRecording(channel string, streamID int32, source Source, autoStop bool) *Call {
	id := c.nextID()
	return c.submit("start recording", id, &archivemsg.StartRecordingRequest2{
		CorrelationID: id, StreamID: streamID, SourceLocation: archivemsg.SourceLocation(source),
		AutoStop: autoStop, Channel: []byte(channel),
	})
}

// ExtendRecording appends an image that starts where a recording stopped. Its result is the subscription id.
// An image that does not fit is reported later, through OnError.
func (c *Client) ExtendRecording(recordingID int64, channel string, streamID int32, source Source, autoStop bool) *Call {
	id := c.nextID()
	return c.submit("extend recording", id, &archivemsg.ExtendRecordingRequest2{
		CorrelationID: id, RecordingID: recordingID, StreamID: streamID, SourceLocation: archivemsg.SourceLocation(source),
		AutoStop: autoStop, Channel: []byte(channel),
	})
}

// StopRecordingChannel ends the subscription to a channel and stream, and its recordings.
func (c *Client) StopRecordingChannel(channel string, streamID int32) *Call {
	id := c.nextID()
	return c.submit("stop recording", id, &archivemsg.StopRecordingRequest{
		CorrelationID: id, StreamID: streamID, Channel: []byte(channel),
	})
}

// StopRecordingSubscription ends a subscription and its recordings.
func (c *Client) StopRecordingSubscription(subscriptionID int64) *Call {
	id := c.nextID()
	return c.submit("stop recording", id, &archivemsg.StopRecordingSubscriptionRequest{
		CorrelationID: id, SubscriptionID: subscriptionID,
	})
}

// StopRecording ends a recording and its subscription. Its result is 1 if there was one to end, else 0.
func (c *Client) StopRecording(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("stop recording", id, &archivemsg.StopRecordingByIdentityRequest{
		CorrelationID: id, RecordingID: recordingID,
	})
}

// UpdateChannel changes the channel that the catalog holds for a recording.
func (c *Client) UpdateChannel(recordingID int64, channel string) *Call {
	id := c.nextID()
	return c.submit("update channel", id, &archivemsg.UpdateChannelRequest{
		CorrelationID: id, RecordingID: recordingID, Channel: []byte(channel),
	}).expect(exclusive, 0)
}

// Truncate cuts a stopped recording back to a frame boundary. Its result is the number of segment files
// to be deleted; SignalDelete follows when they are gone.
func (c *Client) Truncate(recordingID, position int64) *Call {
	id := c.nextID()
	return c.submit("truncate", id, &archivemsg.TruncateRecordingRequest{
		CorrelationID: id, RecordingID: recordingID, Position: position,
	})
}

// PurgeRecording deletes a stopped recording. Its result is the number of segment files to be deleted.
func (c *Client) PurgeRecording(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("purge recording", id, &archivemsg.PurgeRecordingRequest{CorrelationID: id, RecordingID: recordingID})
}

// DetachSegments moves a recording's start forward to the base of a segment, and leaves the files.
func (c *Client) DetachSegments(recordingID, newStartPosition int64) *Call {
	id := c.nextID()
	return c.submit("detach segments", id, &archivemsg.DetachSegmentsRequest{
		CorrelationID: id, RecordingID: recordingID, NewStartPosition: newStartPosition,
	})
}

// DeleteDetachedSegments deletes the files before a recording's start. Its result is their number.
func (c *Client) DeleteDetachedSegments(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("delete detached segments", id, &archivemsg.DeleteDetachedSegmentsRequest{
		CorrelationID: id, RecordingID: recordingID,
	})
}

// PurgeSegments detaches and deletes. Its result is the number of files.
func (c *Client) PurgeSegments(recordingID, newStartPosition int64) *Call {
	id := c.nextID()
	return c.submit("purge segments", id, &archivemsg.PurgeSegmentsRequest{
		CorrelationID: id, RecordingID: recordingID, NewStartPosition: newStartPosition,
	})
}

// AttachSegments moves a recording's start back over detached files. Its result is their number.
func (c *Client) AttachSegments(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("attach segments", id, &archivemsg.AttachSegmentsRequest{CorrelationID: id, RecordingID: recordingID})
}

// MigrateSegments moves a stopped recording's files to one that it adjoins at a segment boundary.
// Its result is their number.
func (c *Client) MigrateSegments(srcRecordingID, dstRecordingID int64) *Call {
	id := c.nextID()
	return c.submit("migrate segments", id, &archivemsg.MigrateSegmentsRequest{
		CorrelationID: id, SrcRecordingID: srcRecordingID, DstRecordingID: dstRecordingID,
	})
}

// KeepAlive sends a request that has no answer, so its call is done once it is sent. Sessions do not need it.
func (c *Client) KeepAlive() *Call {
	id := c.nextID()
	return c.submit("keep alive", id, &archivemsg.KeepAliveRequest{CorrelationID: id}).expect(unanswered, 0)
}
