package archiveserver_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

func TestRecordingSurvivesRestartsAndExtensions(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		n := newNode(t, cfg)
		first := n.record().send(300).stop()
		rec := n.describe(first.id)
		require.Equal(t, first.ends[299], rec.StopPosition)
		require.Equal(t, first.channel(), rec.StrippedChannel)
		require.Len(t, n.files(), int(rec.StopPosition/segmentLength)+1)

		for i, checksum := range []segment.Checksum{segment.NoChecksum, segment.CRC32, segment.CRC32C} {
			n.cfg.Checksum = checksum
			n.restart()
			n.extend(first.id, 300+100*i).send(100)
		}
		n.restart()
		n.holds(first.id, span(0, 600))
	})
}

func TestRecordingEndsWithItsStream(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(10)
	s.pub.Close()
	require.Equal(t, s.ends[9], n.signal(archiveclient.SignalStop).Position)
	n.until("the driver to free the counter", func() bool {
		_, active := s.counter.Get()
		return !active
	})
	n.refused(n.StopRecordingChannel(s.channel(), dataStream), archiveclient.CodeUnknownSubscription, "no recording found")
}

func TestRequestsSeeTheOutcomeOfThoseBeforeThem(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(200)
	n.StopRecording(s.id)
	stop := n.StopPosition(s.id)
	n.Truncate(s.id, s.ends[9])
	require.Equal(t, s.ends[9], n.do(n.StopPosition(s.id)))
	require.Equal(t, s.ends[199], n.do(stop))
}

func TestSpyAndSharedImageAreRecorded(t *testing.T) {
	w := newWorld(t, 1)
	leader, follower := w.addNode("a", archiveserver.Config{}), w.addNode("b", archiveserver.Config{})
	s := leader.publish("aeron:udp?tags=7,8|control-mode=manual|term-length=64k|alias=log", 0)
	session := s.pub.Info().SessionID
	leader.do(leader.StartRecording(fmt.Sprintf("aeron:udp?tags=7|session-id=%d|alias=log", session), dataStream, archiveclient.Local, true))
	s.await(archiveclient.SignalStart)

	shared := fmt.Sprintf("aeron:udp?tags=3,4|control-mode=manual|session-id=%d|rejoin=false", session)
	sub := added(follower.user, follower.streams.AddSubscription(shared, dataStream))
	added(follower.user, sub.AddDestination("aeron:udp?endpoint=b:9000"))
	added(leader.user, s.pub.AddDestination("aeron:udp?endpoint=b:9000"))
	w.until("the image", func() bool { return len(sub.Images()) == 1 })
	follower.do(follower.StartRecording(shared+"|term-length=64k", dataStream, archiveclient.Remote, true))
	copied := follower.signal(archiveclient.SignalStart).RecordingID
	inbox := stream.NewInbox(sub, func([]byte, *stream.Reader) stream.Action { return stream.Continue })
	follower.steps = append(follower.steps, func() int { return inbox.Poll(termLength) })

	s.send(200).pub.Close()
	require.Equal(t, s.ends[199], follower.signal(archiveclient.SignalStop).Position)
	require.Equal(t, shared, follower.describe(copied).StrippedChannel)
	follower.holds(copied, span(0, 200))
	leader.holds(s.id, span(0, 200))
}

func TestExtensionMustContinueTheStream(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(5)
	n.refused(n.ExtendRecording(s.id, "aeron:ipc", dataStream, archiveclient.Local, true), archiveclient.CodeActiveRecording, "active")
	s.stop()
	n.refused(n.ExtendRecording(9, "aeron:ipc", dataStream, archiveclient.Local, true), archiveclient.CodeUnknownRecording, "9")
	n.refused(n.ExtendRecording(s.id, "aeron:ipc", 5, archiveclient.Local, true), archiveclient.CodeUnknownRecording, "streamId=5")

	initial := s.pub.Info().InitialTermID
	for field, uri := range map[string]string{
		"joinPosition":  channelAt(s.ends[3], initial),
		"initialTermId": channelAt(s.ends[4], initial+1),
		"mtuLength":     channelAt(s.ends[4], initial) + "|mtu=2048",
	} {
		n.do(n.ExtendRecording(s.id, n.publish(uri, 0).channel(), dataStream, archiveclient.Local, true))
		failure := n.failure()
		require.ErrorIs(t, failure, archiveclient.CodeInvalidExtension)
		require.ErrorContains(t, failure, field)
	}
	n.holds(s.id, span(0, 5))
}

func TestImageOverTheLimitWaitsAndIsRecordedWhole(t *testing.T) {
	n := newNode(t, archiveserver.Config{MaxRecordings: 1})
	n.do(n.StartRecording("aeron:ipc", dataStream, archiveclient.Local, false))
	n.refused(n.StartRecording("aeron:ipc?alias=again", dataStream, archiveclient.Local, false),
		archiveclient.CodeActiveSubscription, "recording exists")
	first := n.publish(dataChannel, 0).await(archiveclient.SignalStart)
	n.refused(n.StartRecording("aeron:ipc", 5, archiveclient.Local, false),
		archiveclient.CodeMaxRecordings, "aeron.archive.max.concurrent.recordings")

	second := n.publish(dataChannel, 0)
	second.to = 100
	require.ErrorIs(t, n.failure(), archiveclient.CodeMaxRecordings)
	first.pub.Close()
	second.await(archiveclient.SignalStart).send(0).stop()
	n.holds(second.id, span(0, 100))
}

func TestPaddingOfAnyLengthIsRecordedAndReplayed(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		cfg.MaxIOLength = 1 << 10
		n := newNode(t, cfg)
		s := n.record()
		for _, length := range []int{0, 5, 900, 8 << 10, 8 << 10, 100} {
			s.send(7)
			n.until("padding", func() bool {
				_, err := s.pub.AppendPadding(length)
				return err == nil
			})
		}
		end := s.send(0).pub.Position()
		s.stop()
		replay := n.replay(s.id, everything)
		require.Equal(t, span(0, 42), replay.all())
		require.Equal(t, end, replay.reader.Position())
	})
}

func TestTwoArchivesCannotShareADirectory(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	_, err := archiveserver.New(n.cfg, n.host.Start().Env("rival"))
	require.ErrorIs(t, err, markfile.ErrActive)
}

func TestDeleteOnStartRemovesEveryRecording(t *testing.T) {
	n := newNode(t, archiveserver.Config{DeleteOnStart: true})
	n.record().send(200).stop()
	n.restart()
	require.Zero(t, n.do(n.ListRecordings(0, 10)))
	require.Empty(t, n.files())
}

func TestSessionsRecordingsAndReplaysLeaveNothingOpen(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	n.Run(time.Second)
	before := n.host.Driver().Resources()
	u := n.connect(n.host, archiveclient.Config{})
	for range 5 {
		u.holds(u.record().send(100).stop().id, span(0, 100))
	}
	require.NoError(t, u.exit())
	n.until("the driver to be idle", func() bool { return n.host.Driver().Resources() == before })
}

func TestCountersShowTheArchivesWork(t *testing.T) {
	n := newNode(t, archiveserver.Config{ArchiveID: 42})
	s := n.record().send(20)
	n.replay(s.id, everything).reach(20)
	counters := n.streams.Counters()
	for typeID, want := range map[int32]int64{
		101: 0, 102: 1, 106: s.recorded(), 109: s.recorded(), 111: 1, 112: 1, 113: n.ControlSessionID(),
	} {
		var values []int64
		for info := range counters.OfType(typeID) {
			require.Contains(t, info.Label, " - archiveId=42")
			value, _ := counters.Value(info.ID, info.RegistrationID)
			values = append(values, value)
		}
		require.Equal(t, []int64{want}, values, "type %d", typeID)
	}
}
