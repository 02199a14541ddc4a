package archiveclient

import (
	"fmt"

	"github.com/skein/skein/internal/codec/archivemsg"
)

// StartPosition asks where a recording starts.
func (c *Client) StartPosition(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("start position", id, &archivemsg.StartPositionRequest{CorrelationID: id, RecordingID: recordingID})
}

// StopPosition asks where a recording stopped, which is Null while it is active.
func (c *Client) StopPosition(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("stop position", id, &archivemsg.StopPositionRequest{CorrelationID: id, RecordingID: recordingID})
}

// RecordingPosition asks how far an active recording has come, which is Null when it is not active.
func (c *Client) RecordingPosition(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("recording position", id, &archivemsg.RecordingPositionRequest{CorrelationID: id, RecordingID: recordingID})
}

// MaxRecordedPosition asks how far a recording has come, active or not.
func (c *Client) MaxRecordedPosition(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("max recorded position", id, &archivemsg.MaxRecordedPositionRequest{CorrelationID: id, RecordingID: recordingID})
}

// FindLastMatching asks for the newest recording from minRecordingID on with that session and stream,
// whose original channel contains channelFragment; or Null.
func (c *Client) FindLastMatching(minRecordingID int64, channelFragment string, streamID, sessionID int32) *Call {
	id := c.nextID()
	return c.submit("find last matching recording", id, &archivemsg.FindLastMatchingRecordingRequest{
		CorrelationID: id, MinRecordingID: minRecordingID, SessionID: sessionID, StreamID: streamID,
		Channel: []byte(channelFragment),
	})
}

// ListRecording yields exactly one recording, or fails with CodeUnknownRecording.
func (c *Client) ListRecording(recordingID int64) *Call {
	id := c.nextID()
	return c.submit("list recording", id, &archivemsg.ListRecordingRequest{CorrelationID: id, RecordingID: recordingID}).expect(lookup, 1)
}

// ListRecordings yields up to count recordings in order of id. Fewer means that there are no more.
func (c *Client) ListRecordings(fromRecordingID int64, count int32) *Call {
	if count <= 0 {
		return badCount(count)
	}
	id := c.nextID()
	return c.submit("list recordings", id, &archivemsg.ListRecordingsRequest{
		CorrelationID: id, FromRecordingID: fromRecordingID, RecordCount: count,
	}).expect(listing, count)
}

// ListRecordingsFor is ListRecordings for one stream, and original channels that contain channelFragment.
func (c *Client) ListRecordingsFor(fromRecordingID int64, count int32, channelFragment string, streamID int32) *Call {
	if count <= 0 {
		return badCount(count)
	}
	id := c.nextID()
	return c.submit("list recordings", id, &archivemsg.ListRecordingsForURIRequest{
		CorrelationID: id, FromRecordingID: fromRecordingID, RecordCount: count, StreamID: streamID,
		Channel: []byte(channelFragment),
	}).expect(listing, count)
}

// SubscriptionFilter narrows a listing of recording subscriptions. The zero value matches them all.
type SubscriptionFilter struct {
	ChannelFragment string
	// StreamID matches any stream when nil.
	StreamID *int32
}

// ListSubscriptions yields up to count recording subscriptions. The archive skips the first skip of all that
// it has, in no fixed order, before it filters.
func (c *Client) ListSubscriptions(skip, count int32, filter SubscriptionFilter) *Call {
	if count <= 0 {
		return badCount(count)
	}
	id := c.nextID()
	return c.submit("list recording subscriptions", id, &archivemsg.ListRecordingSubscriptionsRequest{
		CorrelationID: id, PseudoIndex: skip, SubscriptionCount: count, Channel: []byte(filter.ChannelFragment),
		ApplyStreamID: filter.StreamID != nil, StreamID: orNull(filter.StreamID),
	}).expect(listing, count)
}

func badCount(count int32) *Call {
	return refused(fmt.Errorf("listing count=%d: must be positive", count))
}
