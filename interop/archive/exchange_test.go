package archive

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/testenv"
)

const fixture = "testdata/written-by-java"

var rewriteFixture = flag.Bool("rewrite-fixture", false, "have Java's archive write "+fixture+" anew")

// takeTurn runs an archive on dir for as long as use does, and then stops it or kills it.
func takeTurn(t *testing.T, name, dir string, start func(*site, *testing.T) *site, kill bool, use func(*session)) {
	t.Helper()
	require.True(t, t.Run(name, func(t *testing.T) {
		target := newSite(t)
		target.dir = dir
		s := start(target, t).open(t)
		use(s)
		require.NoError(t, s.client.Close())
		if kill {
			target.process.Kill()
			// Java would wait ten seconds for the mark to grow stale.
			require.NoError(t, os.Remove(filepath.Join(dir, "archive-mark.dat")))
		} else {
			_ = target.process.Stop() // A JVM reports the signal as its status.
		}
	}))
}

// grow extends a recording with messages of many lengths, so that it gains fragments and padding.
func (s *session) grow(id int64, first, end int) *feed {
	s.Helper()
	r := s.describe(id)
	f := s.after(r, 0)
	s.must(s.client.ExtendRecording(s.ctx, id, f.sessionChannel(), r.StreamID, archive.Local, true))
	s.signal(archive.SignalExtend)
	for f.id, f.next = id, first; f.next < end; {
		s.offer(f, 8+f.next*997%8000)
	}
	return s.append(f, 0)
}

func javaVerifies(t *testing.T, dir string, recordings int, options ...string) {
	t.Helper()
	verify := testenv.Java(t, "io.aeron.archive.ArchiveTool", nil, append([]string{dir, "verify", "-a"}, options...)...)
	require.NoError(t, verify.Wait())
	require.Equal(t, recordings, strings.Count(verify.Output(), ") OK"), verify.Output())
}

func flipByte(t *testing.T, dir string, id, position int64) {
	base := position &^ (segmentLength - 1)
	path := filepath.Join(dir, segment.Name(id, base))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[position-base] ^= 0xff
	require.NoError(t, os.WriteFile(path, data, 0o600))
}

func TestSkeinAndJavaTakeTurnsOnOneDirectory(t *testing.T) {
	const stop, kill = false, true
	dir := t.TempDir()
	skein, java := (*site).serve, (*site).startJava
	var log, full, cut, javas, rewriteFrom int64

	takeTurn(t, "skein records", dir, skein, stop, func(s *session) {
		log, full, cut = s.stopped(10), s.stopped(perSegment), s.stopped(2*perSegment)
		rewriteFrom = s.grow(log, 10, 100).Position()
		s.must(s.client.Truncate(s.ctx, cut, segmentLength))
		s.must(s.client.PurgeRecording(s.ctx, s.stopped(1)))
		require.NoError(s, s.client.UpdateChannel(s.ctx, full, ipc+"|alias="+strings.Repeat("long", 50)))
		s.stopped(0)
	})
	javaVerifies(t, dir, 4, "-checksum", "io.aeron.archive.checksum.Crc32c")

	takeTurn(t, "skein is killed", dir, skein, kill, func(s *session) { s.grow(log, 100, 200) })
	takeTurn(t, "java recovers, and rewrites the tail without checksums", dir, java, kill, func(s *session) {
		s.holds(log, 0, 200)
		s.holds(full, 0, perSegment)
		s.stop(s.grow(cut, perSegment, perSegment+50))
		s.until("replays to end", func() bool { return errOf(s.client.Truncate(s.ctx, log, rewriteFrom)) == nil })
		s.grow(log, 100, 250)
		javas = s.stopped(20)
	})
	takeTurn(t, "skein recovers and extends", dir, skein, stop, func(s *session) {
		s.holds(log, 0, 250)
		s.holds(cut, 0, perSegment+50)
		s.stop(s.grow(log, 250, 300))
		s.stop(s.grow(javas, 20, 60))
		s.holds(log, 0, 300)
		s.holds(javas, 0, 60)
	})
	javaVerifies(t, dir, 5)
	takeTurn(t, "java replays it all", dir, java, stop, func(s *session) {
		s.holds(log, 0, 300)
		s.holds(javas, 0, 60)
	})

	flipByte(t, dir, log, 5*span+100)
	takeTurn(t, "skein still checks its own frames", dir, skein, stop, func(s *session) {
		assert.ErrorContains(s, lastError(s.replay(log, everything)), fmt.Sprintf("position %d: checksum mismatch", 5*span))
	})
}

func TestJavaCarriesOnFromACatalogThatSkeinHasReclaimed(t *testing.T) {
	dir := t.TempDir()
	files := segment.Dir{FS: disk.OS, Path: dir, Unsynced: true}
	entries, err := catalog.Open(files, catalog.Options{Create: true})
	require.NoError(t, err)
	// One more purge makes the rewriting worthwhile.
	for id := range int64(63) {
		layout := segment.Layout{RecordingID: id, TermLength: 64 << 10, SegmentLength: segmentLength}
		require.NoError(t, entries.Add(catalog.Recording{Layout: layout, State: catalog.Deleted}))
	}
	require.NoError(t, entries.Close())
	var kept, purged int64
	takeTurn(t, "skein purges", dir, (*site).serve, false, func(s *session) {
		kept, purged = s.stopped(10), s.stopped(1)
		s.must(s.client.PurgeRecording(s.ctx, purged))
		s.until("a catalog of one record", func() bool {
			c, err := catalog.Open(files, catalog.Options{ReadOnly: true})
			require.NoError(s, err)
			return len(slices.Collect(c.All())) == 1
		})
	})
	javaVerifies(t, dir, 1, "-checksum", "io.aeron.archive.checksum.Crc32c")
	takeTurn(t, "java uses no id again", dir, (*site).startJava, false, func(s *session) {
		s.holds(kept, 0, 10)
		require.Equal(s, purged+1, s.stopped(1))
	})
}

func writeFixture(t *testing.T) {
	dir := t.TempDir()
	takeTurn(t, "write", dir, (*site).startJava, true, func(s *session) {
		s.stop(s.grow(s.stopped(3), 3, 40))
		s.must(s.client.PurgeRecording(s.ctx, s.stopped(1)))
		s.signal(archive.SignalDelete)
		s.append(s.start(ipc), 5)
	})
	// The rest of the catalog is zeros.
	require.NoError(t, os.Truncate(filepath.Join(dir, "archive.catalog"), 4096))
	require.NoError(t, os.RemoveAll(fixture))
	require.NoError(t, os.CopyFS(fixture, os.DirFS(dir)))
}

// The fixture has a recording that was extended, one that was purged, and one that was active when Java was killed.
func TestDirectoryWrittenByJavaIsServed(t *testing.T) {
	if *rewriteFixture {
		writeFixture(t)
	}
	target := newSite(t)
	require.NoError(t, os.CopyFS(target.dir, os.DirFS(fixture)))
	s := target.startGo(t).open(t)
	require.Equal(t, []int64{0, 2}, s.ids(s.client.Recordings(s.ctx, 0)))
	s.holds(0, 0, 40)
	require.EqualValues(t, 5*span, s.describe(2).StopPosition)
	s.stop(s.grow(2, 5, 50))
	s.holds(2, 0, 50)
	require.EqualValues(t, 3, s.stopped(1))
}
