package archive

import (
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/testenv"
)

func (s *session) positions(id int64) []int64 {
	return []int64{
		s.must(s.client.StartPosition(s.ctx, id)), s.must(s.client.RecordingPosition(s.ctx, id)),
		s.must(s.client.StopPosition(s.ctx, id)), s.must(s.client.MaxRecordedPosition(s.ctx, id)),
	}
}

var recordCases = cases{
	"records messages of every size": func(s *session) {
		f := s.start(ipc)
		for i := range 200 {
			s.offer(f, 8+i*997%8000)
		}
		s.expect(s.replay(s.stop(s.append(f, 0)), everything), 0, 200, func(number int, m archive.Message) {
			require.Len(s, m.Data, 8+number*997%8000)
		})
	},
	"describes a recording": func(s *session) {
		f := s.append(s.start(ipc+"|alias=described"), 5)
		got, info := s.describe(f.id), f.Info()
		assert.Equal(s, archive.Recording{
			ID: f.id, StartTime: got.StartTime, StopPosition: archive.Null, InitialTermID: info.InitialTermID,
			SegmentLength: segmentLength, TermLength: info.TermLength, MTU: int32(info.MTU), SessionID: info.SessionID, StreamID: info.StreamID,
			StrippedChannel: got.StrippedChannel, OriginalChannel: got.OriginalChannel, SourceIdentity: "aeron:ipc",
		}, got)
		assert.WithinDuration(s, time.Now(), got.StartTime, 2*testenv.Patience)
		assert.Contains(s, got.OriginalChannel, ipc+"|alias=described")
		assert.NotContains(s, got.StrippedChannel, "term-length")
		assert.Equal(s, []int64{0, 5 * span, archive.Null, 5 * span}, s.positions(f.id))
		s.stop(f)
		assert.Equal(s, []int64{0, archive.Null, 5 * span, 5 * span}, s.positions(f.id))
		assert.False(s, s.describe(f.id).StopTime.Before(got.StartTime))
		assert.ErrorContains(s, s.client.AwaitRecorded(s.ctx, f.id, 6*span), "stopped at position 5120")
	},
	"finds the position counter": func(s *session) {
		f := s.append(s.start(ipc), 3)
		counters, archiveID := native.Streams(s.aeron).Counters(), s.client.ArchiveID()
		counter := archiveclient.FindRecordingPosition(counters, archiveID, f.Info().SessionID)
		require.NotNil(s, counter)
		assert.Equal(s, f.id, counter.RecordingID)
		assert.Equal(s, counter.CounterID, archiveclient.FindRecordingPositionByRecording(counters, archiveID, f.id).CounterID)
		assert.Nil(s, archiveclient.FindRecordingPositionByRecording(counters, archiveID+1, f.id))
		position, _ := counter.Get()
		assert.EqualValues(s, 3*span, position)
		s.stop(f)
		s.until("the counter to go", func() bool { _, active := counter.Get(); return !active })
	},
	"records a remote publication until it closes": func(s *session) {
		channel, stream := "aeron:udp?term-length=64k|endpoint="+testenv.Endpoint(s), newStream()
		subscriptionID := s.must(s.client.StartRecording(s.ctx, channel, stream, archive.Remote, true))
		f := s.peer.open(s.T).publish(channel, stream)
		start := s.signal(archive.SignalStart)
		assert.Equal(s, subscriptionID, start.SubscriptionID)
		f.id = start.RecordingID
		s.append(f, 100).Close()
		assert.EqualValues(s, 100*span, s.signal(archive.SignalStop).Position)
		assert.ErrorIs(s, s.client.StopRecordingSubscription(s.ctx, subscriptionID), archive.CodeUnknownSubscription)
		s.holds(f.id, 0, 100)
	},
	"lists and stops subscriptions": func(s *session) {
		const channel = "aeron:ipc?alias=go-listed"
		one, two := newStream(), newStream()
		a, b := s.must(s.client.StartRecording(s.ctx, channel, one, archive.Local, false)), s.must(s.client.StartRecording(s.ctx, channel, two, archive.Local, false))
		assert.ErrorIs(s, errOf(s.client.StartRecording(s.ctx, channel, one, archive.Local, false)), archive.CodeActiveSubscription)
		list := func(stream *int32) []int64 {
			return collect(s, s.client.Subscriptions(s.ctx, archive.SubscriptionFilter{ChannelFragment: "go-listed", StreamID: stream}),
				func(sub archive.RecordingSubscription) int64 { return sub.ID })
		}
		assert.ElementsMatch(s, []int64{a, b}, list(nil))
		assert.Equal(s, []int64{b}, list(&two))
		require.NoError(s, s.client.StopRecordingChannel(s.ctx, channel, one))
		require.NoError(s, s.client.StopRecordingSubscription(s.ctx, b))
		assert.Empty(s, list(nil))
	},
	"extends a recording": func(s *session) {
		r := s.describe(s.stopped(100))
		f := s.after(r, 0)
		f.id = r.ID
		s.must(s.client.ExtendRecording(s.ctx, r.ID, f.sessionChannel(), r.StreamID, archive.Local, false))
		assert.Equal(s, r.StopPosition, s.signal(archive.SignalExtend).Position)
		s.holds(s.stop(s.append(f, 100)), 0, 200)
	},
	"an extension that does not fit reaches the watch": func(s *session) {
		r := s.describe(s.stopped(4))
		s.must(s.client.ExtendRecording(s.ctx, r.ID, s.after(r, span).sessionChannel(), r.StreamID, archive.Local, true))
		assert.Equal(s, archive.CodeInvalidExtension, s.lateError().Code)
	},
	"receives recording events": func(s *session) {
		events, err := archive.SubscribeEvents(s.ctx, s.aeron, ipc, 0)
		require.NoError(s, err)
		defer events.Close()
		// Events are dropped until the archive has seen the subscriber.
		s.until("any event", func() bool { s.stopped(1); _, ok := events.Poll(); return ok })
		f := s.append(s.start(ipc), 2)
		await := func(kind archive.EventKind, position int64) archive.Event {
			for {
				event, err := events.Next(s.ctx)
				require.NoError(s, err)
				if event.RecordingID == f.id && event.Kind == kind && event.Position == position {
					return event
				}
			}
		}
		assert.Equal(s, f.Info().SessionID, await(archive.EventStarted, 0).SessionID)
		await(archive.EventProgress, 2*span)
		s.stop(f)
		await(archive.EventStopped, 2*span)
	},
}
