package archiveserver_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simdisk"
)

// history is what a client knows of one recording: the messages that it published, and what was promised.
type history struct {
	numbers []int
	ends    []int64
	// The recording must reach promised. It may end anywhere up to the last message.
	promised int64
	exists   bool
	source   *source
}

// absorb notes what the last source published and was told.
func (h *history) absorb() {
	if s := h.source; s != nil {
		h.numbers, h.ends, h.source = append(h.numbers, span(s.first, s.next)...), append(h.ends, s.ends...), nil
	}
}

func (h *history) cut(position int64) {
	kept, _ := slices.BinarySearch(h.ends, position+1)
	h.numbers, h.ends = h.numbers[:kept], h.ends[:kept]
}

// crashAt runs a life of recording, stopping, truncating and extending, and interrupts it at one disk
// operation. It reports false if the life had fewer operations.
func crashAt(t *testing.T, cfg archiveserver.Config, operation int, crash func(*node)) bool {
	n := newWorld(t, uint64(operation)).addNode("a", cfg)
	var h history
	crashed := false
	n.host.Disk.SetHook(func(simdisk.Op, string) error {
		if operation--; operation == 0 {
			crashed = true
			crash(n)
			return simdisk.ErrDead
		}
		return nil
	})
	// survive reports whether done came true before the crash.
	survive := func(done func() bool) bool {
		n.until("the next step", func() bool {
			if h.source != nil && h.source.counter != nil && !crashed {
				h.promised = max(h.promised, h.source.recorded())
			}
			return crashed || done()
		})
		return !crashed
	}
	fill := func(s *source, kind archiveclient.SignalKind) bool {
		h.source = s
		if !survive(func() bool { return len(n.signals) > 0 && n.signals[len(n.signals)-1].Kind == kind }) {
			return false
		}
		h.exists, s.to = true, s.to+120
		s.await(kind)
		return survive(func() bool { return s.next == s.to && s.recorded() == s.pub.Position() }) &&
			survive(n.StopRecording(0).Done) && survive(n.StopPosition(0).Done)
	}
	// Publications are made first, since the helpers cannot wait through a crash.
	first := n.publish(channelAt(0, 5), 0)
	n.StartRecording(first.channel(), dataStream, archiveclient.Local, true)
	if fill(first, archiveclient.SignalStart) {
		h.absorb()
		h.promised = h.ends[30]
		if survive(n.Truncate(0, h.promised).Done) {
			h.cut(h.promised)
			if pending := n.streams.AddExclusivePublication(channelAt(h.promised, 5), dataStream); survive(isDone(pending)) {
				second := n.publishWith(pending, 1000)
				n.ExtendRecording(0, second.channel(), dataStream, archiveclient.Local, true)
				fill(second, archiveclient.SignalExtend)
			}
		}
	}
	if !crashed {
		return false
	}
	h.absorb()
	n.host.Disk.SetHook(nil)
	checkRecovered(n, &h)
	return true
}

func checkRecovered(n *node, h *history) {
	n.start()
	if n.do(n.ListRecordings(0, 10)) == 0 {
		require.False(n.t, h.exists, "a recording that was signalled is gone")
		n.holds(n.record().send(3).stop().id, span(0, 3))
		return
	}
	stop := n.describe(0).StopPosition
	require.GreaterOrEqual(n.t, stop, h.promised)
	h.cut(stop)

	// What recovery reported must last too.
	if !n.cfg.Unsynced {
		n.host.Disk.DropUnsynced()
	}
	n.host.Crash()
	n.start()
	require.Equal(n.t, stop, n.describe(0).StopPosition)
	n.extend(0, 2000).send(40).stop()
	n.holds(0, h.numbers, span(2000, 2040))
	for _, name := range n.files() {
		require.True(n.t, strings.HasSuffix(name, ".rec"), name)
	}
}

func TestCrashAtAnyMomentKeepsWhatWasReported(t *testing.T) {
	powerCut, kill := func(n *node) { n.host.PowerCut() }, func(n *node) { n.host.Crash() }
	for name, c := range map[string]struct {
		cfg   archiveserver.Config
		crash func(*node)
	}{
		"power cut":     {archiveserver.Config{}, powerCut},
		"kill":          {archiveserver.Config{}, kill},
		"kill unsynced": {archiveserver.Config{Unsynced: true, CatalogUnsynced: true}, kill},
	} {
		t.Run(name, func(t *testing.T) {
			operation := 1
			defer func() { t.Logf("reached operation %d", operation) }()
			for crashAt(t, c.cfg, operation, c.crash) {
				operation++
			}
			require.Greater(t, operation, 60)
		})
	}
}

func TestCloseAtAnyMomentStopsRecordingsCleanly(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		for moment := range 100 {
			n := newWorld(t, uint64(moment)).addNode("a", cfg)
			s := n.publish(dataChannel, 0)
			s.to = 300
			n.StartRecording(s.channel(), dataStream, archiveclient.Local, true)
			n.Run(time.Duration(moment) * 500 * time.Microsecond)
			require.NoError(t, n.process.Stop())

			stored, err := catalog.Open(segment.Dir{FS: n.host.Disk.Mount(), Path: dir}, catalog.Options{ReadOnly: true})
			require.NoError(t, err)
			h := history{source: s}
			if rec, found := stored.Get(0); found {
				require.True(t, rec.Stopped())
				require.Len(t, n.files(), int(rec.StopPosition/segmentLength)+1)
				h.exists, h.promised = true, rec.StopPosition
			}
			h.absorb()
			n.host.Crash()
			checkRecovered(n, &h)
		}
	})
}

func TestPowerCutDuringRecoveryIsRecoveredFrom(t *testing.T) {
	for operation := 1; ; operation++ {
		n := newWorld(t, uint64(operation)).addNode("a", archiveserver.Config{})
		s := n.record().send(80)
		s.to += 100
		n.Run(3 * time.Millisecond)
		h := history{promised: s.recorded(), exists: true, source: s}
		h.absorb()
		n.host.Crash()
		left := operation
		n.host.Disk.SetHook(func(simdisk.Op, string) error {
			if left--; left == 0 {
				n.host.Disk.PowerCut()
			}
			return nil
		})
		_ = n.tryStart()
		if left > 0 {
			require.Greater(t, operation, 20)
			return
		}
		n.host.Crash()
		checkRecovered(n, &h)
	}
}

func TestUnsyncedArchiveStartsAfterAPowerCutAndReplaysNoTornFrame(t *testing.T) {
	for seed := range uint64(60) {
		n := newWorld(t, seed).addNode("a", archiveserver.Config{Unsynced: true, CatalogUnsynced: true})
		n.record().send(5).stop()
		n.record().send(100)
		n.host.PowerCut()
		n.start()
		listing := n.ListRecordings(0, 10)
		n.do(listing)
		for _, rec := range listing.Recordings() {
			require.False(t, rec.Active())
			if _, err := n.try(n.StartReplay(rec.ID, "aeron:ipc", 9, everything)); err != nil {
				require.ErrorContains(t, err, "no valid frame")
			} else {
				numbers := n.replay(rec.ID, everything).all()
				require.Equal(t, span(0, len(numbers)), numbers)
			}
		}
		n.failures = nil
		require.Equal(t, span(0, 5), n.replay(n.record().send(5).stop().id, everything).all())
	}
}

func TestRecoveryDoesNotTakeDamageToSyncedFramesForTheEnd(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(50)
	n.Run(2 * time.Second)
	n.host.Crash()
	n.overwrite(s.id, s.ends[19]+41, []byte{0})
	n.start()
	require.Equal(t, s.ends[49], n.describe(s.id).StopPosition)
	n.replay(s.id, everything)
	require.ErrorContains(t, n.failure(), fmt.Sprintf("position %d: checksum mismatch", s.ends[19]))
}

func TestPositionIsReportedOnlyAfterTheSync(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(1)
	syncs, before := 0, s.recorded()
	n.host.Disk.SetHook(func(op simdisk.Op, name string) error {
		if op == simdisk.OpSync && strings.HasSuffix(name, ".rec") {
			if syncs++; syncs == 1 {
				require.Equal(t, before, s.recorded())
			}
		}
		return nil
	})
	s.send(40)
	require.Positive(t, syncs)
	require.Less(t, syncs, 20, "each sync covers many messages")
}

func TestFullDiskStopsTheRecordingAndHarmsNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		n := newNode(t, cfg)
		old := n.record().send(50).stop()
		s := n.record().send(10)
		n.host.Disk.SetCapacity(n.host.Disk.Used() + 200<<10)
		s.to += 400
		failure := n.failure()
		require.ErrorIs(t, failure, archiveclient.CodeStorageSpace)
		stop := n.signal(archiveclient.SignalStop).Position
		require.ErrorContains(t, failure, fmt.Sprintf("recording %d stopped at position %d", s.id, stop))
		require.ErrorContains(t, failure, "no space left")

		n.refused(n.StartRecording("aeron:ipc", 5, archiveclient.Local, true),
			archiveclient.CodeStorageSpace, "aeron.archive.low.storage.space.threshold")
		n.holds(old.id, span(0, 50))
		n.do(n.PurgeRecording(old.id))
		n.signal(archiveclient.SignalDelete)
		n.host.Crash()
		n.start()
		n.host.Disk.SetCapacity(1 << 30)
		n.extend(s.id, 1000).send(10).stop()
		n.holds(s.id, span(0, s.below(stop)), span(1000, 1010))
	})
}

// Each disk operation of a recording's life fails in turn. The archive may stop the recording, or itself.
func TestDiskErrorAtAnyMomentIsReportedAndLosesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		for operation := 1; ; operation++ {
			n := newWorld(t, uint64(operation)).addNode("a", cfg)
			s := n.publish(channelAt(0, 5), 0)
			left := operation
			n.host.Disk.SetHook(func(_ simdisk.Op, name string) error {
				if left--; left != 0 {
					return nil
				}
				return fmt.Errorf("%s: %w", name, syscall.EIO)
			})
			h := history{source: s}
			s.to = 200
			call := n.StartRecording(s.channel(), dataStream, archiveclient.Local, true)
			n.until("the end of the recording", func() bool {
				if s.next == s.to {
					s.pub.Close()
				}
				if counter := archiveclient.FindRecordingPositionByRecording(n.streams.Counters(), archiveclient.Null, 0); counter != nil {
					position, _ := counter.Get()
					h.promised = max(h.promised, position)
				}
				_, err := call.Result()
				return len(n.failures) > 0 || errors.Is(err, archiveclient.CodeGeneric) || !n.process.Alive() || len(n.signals) == 2
			})
			if left > 0 {
				require.Greater(t, operation, 30)
				return
			}
			if err := n.process.Err(); err != nil {
				require.ErrorIs(t, err, syscall.EIO)
			}
			h.absorb()
			n.host.Crash()
			checkRecovered(n, &h)
		}
	})
}

func TestRecoveryWithoutChecksumsDropsAFrameThatRunsIntoAnEmptyPage(t *testing.T) {
	n := newNode(t, archiveserver.Config{Unsynced: true, Checksum: segment.NoChecksum})
	s := n.record().send(3)
	n.until("a frame across a page", func() bool {
		_, err := s.pub.Offer([]byte(strings.Repeat("x", 1300)), nil)
		return err == nil && s.pub.Position() > 4096
	})
	end := s.send(0).recorded()
	n.host.Crash()
	n.overwrite(s.id, 4096, make([]byte, 4096))
	n.start()
	require.Equal(t, end-1344, n.describe(s.id).StopPosition)
}

func TestRecoveryKeepsReportedFramesAfterDamageThatNoTornWriteExplains(t *testing.T) {
	for name, c := range map[string]struct {
		offset int64
		data   []byte
	}{
		"payload":        {41, []byte{0}},
		"length":         {0, []byte{0, 0, 0, 0}},
		"term offset":    {8, []byte{1}},
		"several frames": {40, slices.Repeat([]byte{0xff}, 4096)},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t, archiveserver.Config{})
			s := n.record().send(1)
			n.Run(100 * time.Millisecond)
			s.send(49)
			n.host.Crash()
			n.overwrite(s.id, s.ends[19]+c.offset, c.data)
			n.overwrite(s.id, s.ends[29]+c.offset, c.data)
			n.start()
			require.Equal(t, s.ends[49], n.describe(s.id).StopPosition)
			n.replay(s.id, everything)
			require.ErrorContains(t, n.failure(), fmt.Sprintf("no valid frame at position %d", s.ends[19]))
		})
	}
}

func TestRecoveryKeepsAllOfASegmentThatHasASuccessor(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(1)
	n.Run(100 * time.Millisecond)
	s.send(99)
	n.host.Crash()
	n.overwrite(s.id, s.ends[19], make([]byte, 4096))
	n.overwrite(s.id, segmentLength, make([]byte, 4096))
	n.start()
	require.EqualValues(t, segmentLength, n.describe(s.id).StopPosition)
}

func TestCheckpointSurvivesAPowerCut(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(50)
	n.Run(2 * time.Second)
	n.host.Disk.DropUnsynced()
	n.host.Crash()
	n.overwrite(s.id, s.ends[19], make([]byte, 4096))
	n.start()
	require.Equal(t, s.ends[49], n.describe(s.id).StopPosition)
}
