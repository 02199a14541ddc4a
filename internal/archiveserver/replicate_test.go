package archiveserver_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
)

func newPair(t *testing.T, cfg archiveserver.Config) (src, dst *node) {
	w := newWorld(t, 1)
	cfg.AllowedHosts = []string{"a", "b"}
	return w.addNode("a", cfg), w.addNode("b", cfg)
}

func (n *node) copyFrom(src *node, recordingID int64, p archiveclient.ReplicationParams) (replicationID int64) {
	n.t.Helper()
	n.signals = nil
	return n.do(n.Replicate(recordingID, src.cfg.ControlChannel, archiveclient.DefaultRequestStreamID, p))
}

// outcome waits for the end of a replication, and returns its signals' names.
func (n *node) outcome() (kinds string) {
	n.t.Helper()
	n.until("the end of the replication", func() bool {
		return slices.ContainsFunc(n.signals, func(s archiveclient.Signal) bool { return s.Kind == archiveclient.SignalReplicateEnd })
	})
	n.Run(100 * time.Millisecond)
	for _, s := range n.signals {
		kinds += " " + s.Kind.String()
	}
	return kinds[1:]
}

func TestReplicationCopiesInStagesOverALossyNetwork(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		src, dst := newPair(t, cfg)
		src.Network.Loss, src.Network.Reorder = 0.02, 0.02
		s := src.record().send(300).stop()

		dst.copyFrom(src, s.id, archiveclient.ReplicationParams{StopPosition: s.ends[99], SessionID: new(int32(77))})
		require.Equal(t, "REPLICATE EXTEND REPLICATE_END STOP", dst.outcome())
		require.EqualValues(t, 77, dst.describe(0).SessionID)
		dst.holds(0, span(0, 100))

		dst.copyFrom(src, s.id, archiveclient.ReplicationParams{DstRecordingID: new(int64(0))})
		require.Equal(t, "EXTEND SYNC REPLICATE_END STOP", dst.outcome())
		require.Equal(t, src.describe(s.id).OriginalChannel, dst.describe(0).OriginalChannel)
		dst.holds(0, span(0, 300))

		dst.copyFrom(src, s.id, archiveclient.ReplicationParams{DstRecordingID: new(int64(0))})
		require.Equal(t, "SYNC REPLICATE_END", dst.outcome())
	})
}

func TestReplicationUsesTheConfiguredControlTermLength(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{ControlTermLength: 256 << 10})
	requests := added(src.user, src.streams.AddSubscription(src.cfg.ControlChannel, archiveclient.DefaultRequestStreamID))
	dst.copyFrom(src, src.record().id, archiveclient.ReplicationParams{})
	dst.signal(archiveclient.SignalReplicate)
	require.EqualValues(t, 256<<10, requests.Images()[0].Info().TermLength)
}

func TestOneRecordingIsReplicatedBackToBack(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	s := src.record().send(20).stop()
	for id := range int64(3) {
		dst.copyFrom(src, s.id, archiveclient.ReplicationParams{})
		dst.signal(archiveclient.SignalSync)
		require.Equal(t, s.ends[19], dst.do(dst.StopPosition(id)))
	}
}

func TestReplicationRestartsAnEmptyRecordingWhereTheSourceStarts(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	s := src.recordOn(channelAt(3*termLength+64, 9)).send(100).stop()
	empty, other := dst.record().stop(), dst.record().send(3).stop()
	dst.copyFrom(src, s.id, archiveclient.ReplicationParams{DstRecordingID: &empty.id})
	require.Equal(t, "EXTEND SYNC REPLICATE_END STOP", dst.outcome())
	dst.restart()
	require.EqualValues(t, 3*termLength+64, dst.describe(empty.id).StartPosition)
	dst.holds(empty.id, span(0, 100))
	dst.holds(other.id, span(0, 3))
}

func TestReplicationFollowsAnActiveSourceUntilEitherSideStops(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	s := src.record().send(10)
	id := dst.copyFrom(src, s.id, archiveclient.ReplicationParams{})
	dst.signal(archiveclient.SignalExtend)
	s.send(90)
	for dst.do(dst.RecordingPosition(0)) < s.ends[99] {
		dst.Run(time.Millisecond)
	}
	dst.do(dst.StopReplication(id))
	require.Equal(t, "REPLICATE_END STOP", dst.outcome())
	dst.refused(dst.StopReplication(id), archiveclient.CodeUnknownReplication, "unknown replication")

	dst.copyFrom(src, s.id, archiveclient.ReplicationParams{DstRecordingID: new(int64(0))})
	dst.signal(archiveclient.SignalExtend)
	s.send(50).stop()
	require.Equal(t, "REPLICATE_END STOP", dst.outcome())
	dst.holds(0, span(0, 150))
}

func TestReplicationMergesWithTheLiveStream(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	s := src.publish("aeron:udp?tags=7,8|control-mode=manual|term-length=64k|ssc=true", 0)
	src.do(src.StartRecording(fmt.Sprintf("aeron:udp?tags=7|session-id=%d", s.pub.Info().SessionID), dataStream, archiveclient.Local, true))
	const live = "aeron:udp?endpoint=b:9000"
	added(src.user, s.pub.AddDestination(live))
	s.await(archiveclient.SignalStart).send(200)

	dst.copyFrom(src, s.id, archiveclient.ReplicationParams{LiveDestination: live})
	require.Equal(t, "REPLICATE EXTEND MERGE REPLICATE_END", dst.outcome())
	// Until the publisher hears from the new receiver, its spy lets it run ahead without sending.
	src.Run(time.Second)
	s.send(100).pub.Close()
	require.Equal(t, s.ends[299], dst.signal(archiveclient.SignalStop).Position)
	dst.holds(0, span(0, 300))
}

func TestFailedReplicationSaysWhyAndEnds(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	s := src.record().send(300).stop()
	fails := func(id int64, p archiveclient.ReplicationParams, code archiveclient.ErrorCode, text string) {
		t.Helper()
		replicationID := dst.copyFrom(src, id, p)
		require.NotContains(t, dst.outcome(), "SYNC")
		failure := dst.failure()
		require.ErrorIs(t, failure, code)
		require.ErrorContains(t, failure, text)
		require.Equal(t, replicationID, failure.CorrelationID)
		require.Empty(t, dst.failures)
	}
	fails(5, archiveclient.ReplicationParams{}, archiveclient.CodeUnknownRecording, "unknown src recording id 5")
	fails(s.id, archiveclient.ReplicationParams{MaxIOLength: 64}, archiveclient.CodeGeneric, "mtuLength")
	fails(s.id, archiveclient.ReplicationParams{LiveDestination: "aeron:udp?endpoint=b:1"}, archiveclient.CodeGeneric, "cannot live merge")
	src.overwrite(s.id, s.ends[199]+41, []byte{0})
	fails(s.id, archiveclient.ReplicationParams{}, archiveclient.CodeGeneric, "checksum mismatch")
	src.host.Crash()
	fails(s.id, archiveclient.ReplicationParams{}, archiveclient.CodeReplicationConnectionFailure, "connection failed")
}

func TestReplicationFailsWhenTheSourceDies(t *testing.T) {
	src, dst := newPair(t, archiveserver.Config{})
	dst.copyFrom(src, src.record().send(10).id, archiveclient.ReplicationParams{})
	dst.signal(archiveclient.SignalExtend)
	src.host.Crash()
	require.Equal(t, "REPLICATE_END STOP", dst.outcome())
	require.ErrorContains(t, dst.failure(), "replication of recording 0")
}
