package archiveserver_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simdisk"
)

// from lists the numbers of the source's messages that start at or after a term boundary.
func (s *source) from(position int64) []int { return span(s.first+s.below(position), s.next) }

func TestTruncationErasesTheTailAndAllowsAnExtensionAtOnce(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(300)
	n.refused(n.Truncate(s.id, 0), archiveclient.CodeActiveRecording, "cannot truncate active recording")
	s.stop()
	n.refused(n.Truncate(s.id, s.ends[299]+32), archiveclient.CodeInvalidPosition, "invalid position")
	n.refused(n.Truncate(s.id, s.ends[0]+64), archiveclient.CodeInvalidPosition, "not aligned to a data header")
	require.Equal(t, s.ends[299], n.do(n.StopPosition(s.id)))

	require.EqualValues(t, 2, n.do(n.Truncate(s.id, 2*segmentLength)))
	n.signal(archiveclient.SignalDelete)
	require.Equal(t, []string{"0-0.rec", "0-131072.rec", "0-262144.rec"}, n.files(), "an empty segment follows a full one")

	n.Truncate(s.id, s.ends[9])
	n.extend(s.id, 1000).send(200)
	n.host.PowerCut()
	n.start()
	n.holds(s.id, span(0, 10), span(1000, 1200))

	n.do(n.Truncate(s.id, 0))
	n.signal(archiveclient.SignalDelete)
	require.Empty(t, n.files())
	n.holds(s.id)
}

func TestPurgedRecordingIsGoneAndItsIDIsNotUsedAgain(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(100)
	n.refused(n.PurgeRecording(s.id), archiveclient.CodeActiveRecording, "cannot purge active recording")
	require.EqualValues(t, 2, n.do(n.PurgeRecording(s.stop().id)))
	n.signal(archiveclient.SignalDelete)
	require.Empty(t, n.files())
	n.restart()
	n.refused(n.StopPosition(s.id), archiveclient.CodeUnknownRecording, "unknown recording id: 0")
	require.EqualValues(t, 1, n.record().id)
}

func TestPurgeThatACrashInterruptsIsFinishedAtStart(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(300).stop()
	renames := 0
	n.host.Disk.SetHook(func(op simdisk.Op, _ string) error {
		if op == simdisk.OpRename {
			if renames++; renames == 2 {
				n.host.Crash()
			}
		}
		return nil
	})
	n.PurgeRecording(s.id)
	n.until("the crash", func() bool { return renames == 2 })
	n.start()
	n.until("an empty directory", func() bool { return len(n.files()) == 0 })
}

func TestSegmentsAreDetachedAttachedAndPurgedWhileRecording(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	const origin, start = termLength, termLength + 4096
	s := n.recordOn(channelAt(start, 3)).send(300)
	n.refused(n.DetachSegments(s.id, segmentLength), archiveclient.CodeGeneric, "invalid segment start")
	n.refused(n.DetachSegments(s.id, origin), archiveclient.CodeGeneric, "lowerBound")
	n.refused(n.DetachSegments(s.id, origin+9*segmentLength), archiveclient.CodeGeneric, "in use")

	n.do(n.DetachSegments(s.id, origin+2*segmentLength))
	require.EqualValues(t, origin+2*segmentLength, n.do(n.StartPosition(s.id)))
	require.EqualValues(t, 2, n.do(n.AttachSegments(s.id)))
	require.EqualValues(t, start, n.do(n.StartPosition(s.id)))
	require.Zero(t, n.do(n.AttachSegments(s.id)))

	n.do(n.DetachSegments(s.id, origin+segmentLength))
	require.EqualValues(t, 1, n.do(n.PurgeSegments(s.id, origin+2*segmentLength)))
	require.EqualValues(t, 1, n.do(n.DeleteDetachedSegments(s.id)))
	s.send(10)
	n.host.PowerCut()
	n.start()
	n.holds(s.id, s.from(origin+2*segmentLength))
	require.Equal(t, "0-327680.rec", n.files()[0])
}

// adjoining makes two recordings that meet at a segment boundary.
func adjoining(n *node) (earlier, later *source) {
	earlier = n.recordOn(channelAt(0, 3)).send(200).stop()
	n.do(n.Truncate(earlier.id, 2*segmentLength))
	later = n.publish(channelAt(2*segmentLength, 3), 1000)
	n.do(n.StartRecording(later.channel(), dataStream, archiveclient.Local, true))
	return earlier, later.await(archiveclient.SignalStart).send(100)
}

func TestSegmentsMigrateToEitherEnd(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	earlier, later := adjoining(n)
	both := append(span(0, earlier.below(2*segmentLength)), span(1000, 1100)...)
	n.refused(n.MigrateSegments(later.id, earlier.id), archiveclient.CodeGeneric, "still active")
	require.EqualValues(t, 2, n.do(n.MigrateSegments(earlier.id, later.id)))
	n.signal(archiveclient.SignalDelete)
	later.stop()
	n.holds(later.id, both)
	n.holds(earlier.id)
	require.False(t, strings.HasPrefix(n.files()[0], "0-"))

	earlier, later = adjoining(n)
	require.EqualValues(t, 2, n.do(n.MigrateSegments(later.stop().id, earlier.id)))
	n.restart()
	n.holds(earlier.id, both)
	n.overwrite(earlier.id, later.ends[5]+41, []byte{0})
	n.replay(earlier.id, everything)
	require.ErrorContains(t, n.failure(), "checksum mismatch", "checksums move with the segments")

	n.refused(n.MigrateSegments(1, earlier.id), archiveclient.CodeGeneric, "not contiguous")
	n.refused(n.MigrateSegments(n.record().stop().id, earlier.id), archiveclient.CodeGeneric, "srcInitialTermId")
}

func TestMigrationThatACrashInterruptsCanBeRepeated(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	earlier, later := adjoining(n)
	later.stop()
	n.host.Disk.SetHook(func(op simdisk.Op, _ string) error {
		if op == simdisk.OpSyncDir {
			n.host.PowerCut()
		}
		return nil
	})
	n.MigrateSegments(earlier.id, later.id)
	n.until("the power cut", func() bool { return !n.process.Alive() })
	n.host.Disk.SetHook(nil)
	n.start()
	n.do(n.MigrateSegments(earlier.id, later.id))
	n.holds(later.id, span(0, earlier.below(2*segmentLength)), span(1000, 1100))
}

func TestListingsSkipPurgedRecordingsAndFilter(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	var last *source
	for range 4 {
		last = n.record().send(2).stop()
	}
	n.do(n.PurgeRecording(1))
	renamed := "aeron:ipc?term-length=64k|alias=" + strings.Repeat("x", 3900)
	n.do(n.UpdateChannel(2, renamed))
	n.refused(n.UpdateChannel(2, renamed+strings.Repeat("x", 100)), archiveclient.CodeGeneric, "over the limit of 4000")
	n.restart()
	ids := func(call *archiveclient.Call) (ids []int64) {
		n.do(call)
		for _, rec := range call.Recordings() {
			ids = append(ids, rec.ID)
		}
		return ids
	}
	require.Equal(t, []int64{0, 2, 3}, ids(n.ListRecordings(0, 100)))
	require.Equal(t, []int64{2}, ids(n.ListRecordings(1, 1)))
	require.Equal(t, []int64{2}, ids(n.ListRecordingsFor(0, 100, "alias=xx", dataStream)))
	require.Empty(t, ids(n.ListRecordingsFor(0, 100, "", 5)))
	require.Equal(t, renamed, n.describe(2).OriginalChannel)
	require.EqualValues(t, 3, n.do(n.FindLastMatching(0, "ipc", dataStream, last.pub.Info().SessionID)))
	require.EqualValues(t, archiveclient.Null, n.do(n.FindLastMatching(4, "ipc", dataStream, last.pub.Info().SessionID)))
	n.holds(3, span(0, 2))
}

func TestCatalogStaysSmallUnderEndlessPurges(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	kept := n.record().send(10)
	for id := range int64(200) {
		require.Equal(t, 1+id, n.record().send(1).stop().id)
		n.do(n.PurgeRecording(1 + id))
		n.signal(archiveclient.SignalDelete)
		for name, limit := range map[string]int{catalog.FileName: 20 << 10, catalog.RangesFileName: 3 << 10} {
			data, err := disk.ReadFile(n.host.Disk.Inspect(), dir+"/"+name)
			require.NoError(t, err)
			require.Less(t, len(data), limit, name)
		}
	}
	kept.send(10)
	n.host.PowerCut()
	n.start()
	n.holds(kept.id, span(0, 20))
	require.EqualValues(t, 201, n.record().id)
}

func TestCatalogThatIsMostlyPurgedShrinksAtStart(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	require.NoError(t, n.process.Stop())
	files := segment.Dir{FS: n.host.Disk.Inspect(), Path: dir}
	c, err := catalog.Open(files, catalog.Options{})
	require.NoError(t, err)
	for id := range int64(100) {
		layout := segment.Layout{RecordingID: id, TermLength: termLength, SegmentLength: segmentLength}
		require.NoError(t, c.Add(catalog.Recording{Layout: layout, State: catalog.Deleted}))
		require.NoError(t, disk.WriteAtomic(files.FS, files.File(id, 0), nil))
	}
	n.start()
	n.until("an empty catalog", func() bool {
		c, err := catalog.Open(files, catalog.Options{ReadOnly: true})
		require.NoError(t, err)
		_, found := c.AtOrAfter(0)
		return !found
	})
	require.Empty(t, n.files())
	n.restart()
	require.EqualValues(t, 100, n.record().id)
}
