package archiveserver_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
)

func TestReplayCoversTheAskedRange(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(300).stop()
	part := archiveclient.ReplayParams{Position: s.ends[49], Length: s.ends[249] - s.ends[49]}
	require.Equal(t, span(50, 250), n.replay(s.id, part).all())
	part.MaxIOLength = 1408
	require.Equal(t, span(50, 250), n.replayOn("aeron:udp?endpoint=a:9000", s.id, part).all())
	require.Equal(t, span(1, 2), n.replay(s.id, archiveclient.ReplayParams{Position: s.ends[0], Length: 1}).all())
	require.Equal(t, span(299, 300), n.replay(s.id, archiveclient.ReplayParams{Position: s.ends[298], Length: 1<<63 - 1}).all())
}

func TestLiveReplayFollowsUntilTheRecordingStops(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		n := newNode(t, cfg)
		s := n.record().send(10)
		require.Equal(t, span(0, 10), n.replay(s.id, archiveclient.ReplayParams{Length: archiveclient.ToEnd}).all())
		live := n.replay(s.id, archiveclient.ReplayParams{Position: s.recorded(), Length: archiveclient.Follow})
		s.send(200)
		live.reach(200)
		require.False(t, live.over())
		s.send(5).stop()
		n.extend(s.id, 215).send(5)
		require.Equal(t, span(10, 215), live.all())
	})
}

func TestBoundedReplayFollowsItsCounterAcrossExtensions(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(100)
	limit := added(n.user, n.streams.AddCounter(203, nil, "limit"))
	limit.Set(s.ends[9] + 32)
	replay := n.replay(s.id, archiveclient.ReplayParams{Length: archiveclient.Follow, LimitCounterID: limit.ID()})
	replay.reach(10)
	limit.Set(s.stop().ends[99])
	replay.reach(100)

	more := n.extend(s.id, 100).send(100)
	limit.Set(more.ends[49] + 32)
	replay.reach(150)
	limit.Close()
	require.Equal(t, span(0, 150), replay.all())
	require.Empty(t, n.failures)
}

func TestBoundedReplayEndsWhenItsCounterIsBeyondAStoppedRecording(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(10).stop()
	limit := added(n.user, n.streams.AddCounter(203, nil, "limit"))
	limit.Set(1 << 40)
	require.Equal(t, span(0, 10), n.replay(s.id, archiveclient.ReplayParams{Length: archiveclient.Follow, LimitCounterID: limit.ID()}).all())
}

func TestBadReplayRequestsAreRefusedWithTheirCause(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s, empty := n.record().send(10).stop(), n.record()
	ask := func(id int64, p archiveclient.ReplayParams) *archiveclient.Call {
		if p.Length == 0 {
			p.Length = archiveclient.Follow
		}
		return n.StartReplay(id, "aeron:ipc", replayStream, p)
	}
	n.refused(ask(7, archiveclient.ReplayParams{}), archiveclient.CodeUnknownRecording, "7")
	n.refused(ask(s.id, archiveclient.ReplayParams{Position: 5}), archiveclient.CodeInvalidPosition, "not a multiple")
	n.refused(ask(s.id, archiveclient.ReplayParams{Position: -64}), archiveclient.CodeInvalidPosition, "less than recording start")
	n.refused(ask(s.id, archiveclient.ReplayParams{Position: s.ends[9]}), archiveclient.CodeInvalidPosition, "highest recorded")
	n.refused(ask(empty.id, archiveclient.ReplayParams{Position: 64}), archiveclient.CodeInvalidPosition, "limit position=0")
	n.refused(ask(s.id, archiveclient.ReplayParams{Position: s.ends[0] + 64}), archiveclient.CodeGeneric, "no valid frame")
	n.refused(ask(s.id, archiveclient.ReplayParams{MaxIOLength: 64}), archiveclient.CodeGeneric, "mtuLength")
	n.refused(ask(s.id, archiveclient.ReplayParams{LimitCounterID: 1 << 30}), archiveclient.CodeGeneric, "no such counter")
	n.refused(ask(empty.id, archiveclient.ReplayParams{Length: archiveclient.ToEnd}), archiveclient.CodeEmptyRecording, "non-zero")
	n.refused(n.StartReplay(s.id, "aeron:udp?endpoint=nowhere:1", replayStream, everything),
		archiveclient.CodeGeneric, "failed to create replay publication")
}

func TestReplayLimitHoldsForSimultaneousRequests(t *testing.T) {
	n := newNode(t, archiveserver.Config{MaxReplays: 2})
	s := n.record().send(1)
	start := func() *archiveclient.Call { return n.StartReplay(s.id, "aeron:ipc", replayStream, everything) }
	first, second := start(), start()
	n.refused(start(), archiveclient.CodeMaxReplays, "aeron.archive.max.concurrent.replays")
	n.do(second)
	n.StopReplay(n.do(first))
	n.do(start())
}

func TestReplayWithoutASubscriberTimesOut(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	call := n.StartReplay(n.record().send(1).id, "aeron:ipc", replayStream, everything)
	n.do(call)
	failure := n.failure()
	require.ErrorContains(t, failure, "no connection established")
	require.Equal(t, call.CorrelationID(), failure.CorrelationID)
}

func TestDamageEndsAReplayWithItsPositionAndIsNeverSent(t *testing.T) {
	for name, damage := range map[string]struct {
		offset int64
		data   []byte
		reason string
	}{
		"payload":     {41, []byte{0}, "checksum mismatch"},
		"zeroed tail": {0, make([]byte, 4096), "unexpected end of recording"},
		"length":      {3, []byte{0x7f}, "the header has length"},
		"type":        {6, []byte{9}, "type 9"},
		"term offset": {8, []byte{1}, "term offset"},
		"stream id":   {16, []byte{1}, "stream id"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, archiveserver.Config{})
			s := n.record().send(200).stop()
			position := s.ends[99]
			n.overwrite(s.id, position+damage.offset, damage.data)
			replay := n.replay(s.id, everything)
			failure := n.failure()
			require.ErrorContains(t, failure, fmt.Sprintf("recording %d has no valid frame at position %d", s.id, position))
			require.ErrorContains(t, failure, damage.reason)
			require.LessOrEqual(t, len(replay.all()), 100)

			n.do(n.Truncate(s.id, position))
			n.extend(s.id, 100).send(100).stop()
			n.holds(s.id, span(0, 200))
		})
	}
}

func TestMissingSegmentIsNamed(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(300).stop()
	require.NoError(t, n.host.Disk.Mount().Remove(dir+"/0-131072.rec"))
	n.replay(s.id, everything)
	require.ErrorContains(t, n.failure(), "position 131072: segment file 0-131072.rec is missing")
}

func TestTruncationStopsReplays(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(300).stop()
	limit := added(n.user, n.streams.AddCounter(203, nil, "limit"))
	limit.Set(s.ends[4])
	replay := n.replay(s.id, archiveclient.ReplayParams{Length: archiveclient.Follow, LimitCounterID: limit.ID()})
	replay.reach(5)
	n.refused(n.PurgeRecording(s.id), archiveclient.CodeActiveRecording, "active replay")
	n.refused(n.PurgeSegments(s.id, segmentLength), archiveclient.CodeGeneric, "replay in progress")
	n.do(n.Truncate(s.id, s.ends[20]))
	limit.Set(s.ends[299])
	n.Run(time.Second)
	require.Equal(t, span(0, 5), replay.all())
}
