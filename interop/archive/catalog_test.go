package archive

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
)

var catalogCases = cases{
	"lists in order and skips purged recordings": func(s *session) {
		a, b, c := s.stopped(1), s.stopped(perSegment+1), s.stopped(1)
		s.equal(2)(s.client.PurgeRecording(s.ctx, b))
		assert.Equal(s, b, s.signal(archive.SignalDelete).RecordingID)
		assert.Equal(s, []int64{a, c}, s.ids(s.client.Recordings(s.ctx, a)))
		assert.Empty(s, s.ids(s.client.Recordings(s.ctx, c+1)))
		assert.ErrorIs(s, errOf(s.client.Recording(s.ctx, b)), archive.CodeUnknownRecording)
	},
	"finds by channel, stream and session": func(s *session) {
		stream := newStream()
		red, blue := s.record(s.publish(ipc+"|alias=red", stream)), s.record(s.publish(ipc+"|alias=blue", stream))
		assert.Equal(s, []int64{blue.id}, s.ids(s.client.RecordingsFor(s.ctx, 0, "alias=blue", stream)))
		assert.Equal(s, []int64{red.id, blue.id}, s.ids(s.client.RecordingsFor(s.ctx, 0, "", stream)))
		s.equal(red.id)(s.client.FindLastMatching(s.ctx, 0, "alias=red", stream, red.Info().SessionID))
		s.equal(archive.Null)(s.client.FindLastMatching(s.ctx, 0, "alias=blue", stream, red.Info().SessionID))
	},
	"updates the channel": func(s *session) {
		id, longer := s.stopped(3), "aeron:ipc?alias="+strings.Repeat("x", 2000)
		require.NoError(s, s.client.UpdateChannel(s.ctx, id, longer))
		assert.Equal(s, longer, s.describe(id).OriginalChannel)
		assert.ErrorIs(s, s.client.UpdateChannel(s.ctx, noSuchID, longer), archive.CodeUnknownRecording)
	},
	"truncates a stopped recording only": func(s *session) {
		f := s.append(s.start(ipc), 2*perSegment+10)
		assert.ErrorIs(s, errOf(s.client.Truncate(s.ctx, f.id, 0)), archive.CodeActiveRecording)
		s.equal(2)(s.client.Truncate(s.ctx, s.stop(f), 50*span))
		s.signal(archive.SignalDelete)
		s.holds(f.id, 0, 50)
	},
	"detaches, attaches, deletes and purges segments": func(s *session) {
		const count = 3*perSegment + 5
		r := s.describe(s.stopped(count))
		require.NoError(s, s.client.DetachSegments(s.ctx, r.ID, r.SegmentBase(2*segmentLength+span)))
		s.equal(2 * segmentLength)(s.client.StartPosition(s.ctx, r.ID))
		s.equal(2)(s.client.AttachSegments(s.ctx, r.ID))
		require.NoError(s, s.client.DetachSegments(s.ctx, r.ID, segmentLength))
		s.equal(1)(s.client.DeleteDetachedSegments(s.ctx, r.ID))
		s.signal(archive.SignalDelete)
		s.equal(2)(s.client.PurgeSegments(s.ctx, r.ID, 3*segmentLength))
		s.holds(r.ID, 3*perSegment, count)
	},
	"migrates segments": func(s *session) {
		front := s.describe(s.stopped(2 * perSegment))
		back := s.stop(s.append(s.record(s.after(front, 0)), 10))
		s.equal(2)(s.client.MigrateSegments(s.ctx, front.ID, back))
		s.holds(back, 0, 2*perSegment+10)
	},
}
