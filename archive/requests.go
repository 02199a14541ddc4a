package archive

import "context"

// StartRecording records every image of a stream, each as a new recording that begins with a [SignalStart].
// With autoStop the subscription ends when its first recording does. See also [Client.Record].
func (c *Client) StartRecording(
	ctx context.Context, channel string, streamID int32, source Source, autoStop bool,
) (subscriptionID int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.StartRecording(channel, streamID, source, autoStop) })
}

// ExtendRecording appends an image that starts where a recording stopped, with the same initial term id, term
// length and MTU. A [Watch] then gets a [SignalExtend], or [CodeInvalidExtension].
func (c *Client) ExtendRecording(
	ctx context.Context, recordingID int64, channel string, streamID int32, source Source, autoStop bool,
) (subscriptionID int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.ExtendRecording(recordingID, channel, streamID, source, autoStop) })
}

// StopRecording ends a recording and its subscription, and reports whether it was active.
// The stop position is known once the [SignalStop] has come.
func (c *Client) StopRecording(ctx context.Context, recordingID int64) (wasActive bool, err error) {
	found, err := c.value(ctx, func(p *Poller) *Call { return p.StopRecording(recordingID) })
	return found > 0, err
}

// StopRecordingSubscription ends a subscription and its recordings.
func (c *Client) StopRecordingSubscription(ctx context.Context, subscriptionID int64) error {
	return c.do(ctx, func(p *Poller) *Call { return p.StopRecordingSubscription(subscriptionID) })
}

// StopRecordingChannel ends the subscription to a channel and stream, and its recordings.
func (c *Client) StopRecordingChannel(ctx context.Context, channel string, streamID int32) error {
	return c.do(ctx, func(p *Poller) *Call { return p.StopRecordingChannel(channel, streamID) })
}

// StartReplay publishes a recording on a channel and stream. A later failure of the replay reaches a [Watch].
// To read the messages in this process, [Client.Replay] is simpler.
func (c *Client) StartReplay(
	ctx context.Context, recordingID int64, channel string, streamID int32, params ReplayParams,
) (replayID int64, err error) {
	call, err := c.finish(ctx, func(p *Poller) *Call { return p.StartReplay(recordingID, channel, streamID, params) }, c.poller.StopReplayOf)
	if err != nil {
		return Null, err
	}
	return call.Result()
}

// StopReplay ends a replay. It succeeds when the replay has already ended.
func (c *Client) StopReplay(ctx context.Context, replayID int64) error {
	return c.do(ctx, func(p *Poller) *Call { return p.StopReplay(replayID) })
}

// StopAllReplays ends every replay of a recording, or of all recordings when given [Null].
func (c *Client) StopAllReplays(ctx context.Context, recordingID int64) error {
	return c.do(ctx, func(p *Poller) *Call { return p.StopAllReplays(recordingID) })
}

// StartPosition is where a recording starts.
func (c *Client) StartPosition(ctx context.Context, recordingID int64) (position int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.StartPosition(recordingID) })
}

// StopPosition is where a recording stopped, or [Null] while it is active.
func (c *Client) StopPosition(ctx context.Context, recordingID int64) (position int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.StopPosition(recordingID) })
}

// RecordingPosition is how far an active recording has come, or [Null] when it is not active.
func (c *Client) RecordingPosition(ctx context.Context, recordingID int64) (position int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.RecordingPosition(recordingID) })
}

// MaxRecordedPosition is how far a recording has come, active or not.
func (c *Client) MaxRecordedPosition(ctx context.Context, recordingID int64) (position int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.MaxRecordedPosition(recordingID) })
}

// FindLastMatching finds the newest recording from minRecordingID on with that stream and session, whose
// original channel contains channelFragment. It returns [Null] when there is none.
func (c *Client) FindLastMatching(
	ctx context.Context, minRecordingID int64, channelFragment string, streamID, sessionID int32,
) (recordingID int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.FindLastMatching(minRecordingID, channelFragment, streamID, sessionID) })
}

// UpdateChannel changes the channel that the catalog holds for a recording.
func (c *Client) UpdateChannel(ctx context.Context, recordingID int64, channel string) error {
	return c.do(ctx, func(p *Poller) *Call { return p.UpdateChannel(recordingID, channel) })
}

// Truncate cuts a stopped recording back to a frame boundary. A [SignalDelete] follows once files are gone.
func (c *Client) Truncate(ctx context.Context, recordingID, position int64) (deletedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.Truncate(recordingID, position) })
}

// PurgeRecording deletes a stopped recording.
func (c *Client) PurgeRecording(ctx context.Context, recordingID int64) (deletedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.PurgeRecording(recordingID) })
}

// DetachSegments moves a recording's start forward to the base of a segment, and leaves the files.
func (c *Client) DetachSegments(ctx context.Context, recordingID, newStartPosition int64) error {
	return c.do(ctx, func(p *Poller) *Call { return p.DetachSegments(recordingID, newStartPosition) })
}

// AttachSegments moves a recording's start back over detached files.
func (c *Client) AttachSegments(ctx context.Context, recordingID int64) (attachedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.AttachSegments(recordingID) })
}

// DeleteDetachedSegments deletes the files before a recording's start.
func (c *Client) DeleteDetachedSegments(ctx context.Context, recordingID int64) (deletedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.DeleteDetachedSegments(recordingID) })
}

// PurgeSegments detaches and deletes. The recording may be active.
func (c *Client) PurgeSegments(ctx context.Context, recordingID, newStartPosition int64) (deletedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.PurgeSegments(recordingID, newStartPosition) })
}

// MigrateSegments moves a stopped recording's files to one that it adjoins at a segment boundary.
func (c *Client) MigrateSegments(ctx context.Context, srcRecordingID, dstRecordingID int64) (movedSegments int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.MigrateSegments(srcRecordingID, dstRecordingID) })
}

// Replicate has this archive copy a recording from the archive with the given control channel and stream.
// It returns at once. A [Watch] gets the replication's signals and errors, with its id as their correlation id.
func (c *Client) Replicate(
	ctx context.Context, srcRecordingID int64, srcChannel string, srcStreamID int32, params ReplicationParams,
) (replicationID int64, err error) {
	return c.value(ctx, func(p *Poller) *Call { return p.Replicate(srcRecordingID, srcChannel, srcStreamID, params) })
}

// StopReplication ends a replication. It fails with [CodeUnknownReplication] when that has already ended.
func (c *Client) StopReplication(ctx context.Context, replicationID int64) error {
	return c.do(ctx, func(p *Poller) *Call { return p.StopReplication(replicationID) })
}
