package archive

import (
	"encoding/json"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/internal/archivetool"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/testenv"
)

func skeinArchive(t *testing.T, args ...string) (output string, err error) {
	process := testenv.Start(t, append([]string{testenv.Binary(t, "./cmd/skein"), "archive"}, args...)...)
	err = process.Wait()
	return process.Output(), err
}

func (s *site) tool(t *testing.T, verb string, more ...string) string {
	t.Helper()
	output, err := skeinArchive(t, append([]string{verb, s.dir}, more...)...)
	require.NoError(t, err, output)
	return output
}

func (s *site) toolFails(t *testing.T, verb string, more ...string) string {
	t.Helper()
	output, err := skeinArchive(t, append([]string{verb, s.dir}, more...)...)
	require.Error(t, err, output)
	return output
}

func TestTheToolMendsADirectoryThatJavaWroteAndThenReads(t *testing.T) {
	java := newSite(t).startJava(t)
	s := java.open(t)
	whole, torn, hidden, detached := s.start(ipc), s.stopped(100), s.stopped(1), s.stopped(2*perSegment+1)
	for i := range 100 {
		s.offer(whole, 8+i*997%8000)
	}
	s.stop(s.append(whole, 0))
	require.NoError(t, s.client.DetachSegments(s.ctx, detached, segmentLength))
	require.Error(t, errOf(s.client.StartRecording(s.ctx, "carrier:pigeon", 1, archive.Local, false)))
	require.Error(t, errOf(s.aeron.AddSubscription(s.ctx, "aeron:udp?endpoint=127.0.0.1", 1)))

	assert.Equal(t, strconv.Itoa(java.process.Pid()), java.tool(t, "pid"))
	assert.Equal(t, "4", java.tool(t, "count-entries"))
	assert.Regexp(t, `(?s)archive: 1 time.*carrier:pigeon.*driver: 1 time`, java.tool(t, "errors"))
	assert.Contains(t, java.tool(t, "dump", "1", "--limit=1"), "position 0: message of 992 bytes")
	assert.NotContains(t, java.tool(t, "verify"), "damaged")
	assert.Contains(t, java.toolFails(t, "mark-invalid", "0", "--yes"), "must be stopped")
	require.NoError(t, s.aeron.Close())
	_ = java.process.Stop() // A JVM reports the signal as its status.

	java.zeroFrom(t, torn, 70*span)
	assert.Regexp(t, `1 +damaged +71680 +102400`, java.toolFails(t, "verify"))
	assert.Contains(t, java.toolFails(t, "verify", "--repair"), "pass --yes")
	assert.Regexp(t, `1 +repaired +71680 +71680`, java.tool(t, "verify", "--repair", "--yes"))
	java.tool(t, "mark-invalid", strconv.FormatInt(hidden, 10), "-y")
	assert.Contains(t, java.tool(t, "describe-all"), "INVALID")
	assert.Equal(t, "Dropped 1 recording and deleted 1 file.", java.tool(t, "compact", "-y"))
	assert.Equal(t, "Deleted 1 file.", java.tool(t, "delete-orphaned-segments", "-y"))
	java.toolFails(t, "verify", "--checksum")
	java.tool(t, "checksum", "--algorithm=CRC-32", "-y")
	java.tool(t, "verify", "--checksum")

	verify := testenv.Java(t, "io.aeron.archive.ArchiveTool", nil, java.dir, "verify", "-a", "-checksum", "io.aeron.archive.checksum.Crc32")
	require.NoError(t, verify.Wait())
	assert.Equal(t, 3, strings.Count(verify.Output(), ") OK"), verify.Output())

	s = java.startJava(t).open(t)
	assert.Equal(t, []int64{whole.id, torn, detached}, s.ids(s.client.Recordings(s.ctx, 0)))
	s.holds(whole.id, 0, 100)
	s.holds(torn, 0, 70)
	s.holds(detached, perSegment, 2*perSegment+1)
}

func TestServeHoldsItsDirectoryUntilASignalStopsIt(t *testing.T) {
	skein := newSite(t).serve(t)
	s := skein.open(t)
	f := s.append(s.start(ipc), 5)
	assert.Regexp(t, `0 +open +5120`, skein.tool(t, "verify"))
	assert.Contains(t, skein.toolFails(t, "verify", "--repair", "--yes"), "must be stopped")
	require.NoError(t, s.aeron.Close())
	require.NoError(t, skein.process.Stop())

	var described archivetool.Description
	require.NoError(t, json.Unmarshal([]byte(skein.tool(t, "describe", "--json")), &described))
	assert.False(t, described.Archive.Active)
	assert.Equal(t, skein.aeronDir, described.Archive.AeronDir)
	require.Len(t, described.Recordings, 1)
	assert.Equal(t, f.Position(), described.Recordings[0].StopPosition)
	assert.True(t, described.Recordings[0].Checksummed)
}

func TestServeRunsOnJavasDriverAndListsPageByPage(t *testing.T) {
	const count = 2500
	skein := newSite(t)
	entries, err := catalog.Open(segment.Dir{FS: disk.OS, Path: skein.dir, Unsynced: true}, catalog.Options{Create: true})
	require.NoError(t, err)
	var want []int64
	for i := range int64(count) {
		layout := segment.Layout{RecordingID: 2 * i, TermLength: 64 << 10, SegmentLength: segmentLength}
		require.NoError(t, entries.Add(catalog.Recording{Layout: layout, State: catalog.Valid, MTU: 1408}))
		want = append(want, 2*i)
	}
	require.NoError(t, entries.Close())

	skein.aeronDir = testenv.JavaDriver(t).Dir()
	s := skein.serveWith(t, "--external-driver").open(t)
	assert.Equal(t, want, s.ids(s.client.Recordings(s.ctx, 0)))
	s.holds(s.stopped(200), 0, 200)
}

func TestMistakesOnTheCommandLineAreExplained(t *testing.T) {
	dir := t.TempDir()
	for want, args := range map[string][]string{
		"usage: skein archive mark-valid DIR RECORDING-ID": {"mark-valid", dir},
		`recording id "seven"`:                             {"describe", dir, "seven"},
		"is not an archive's directory":                    {"compact", dir, "--yes"},
		"must be CRC-32C or CRC-32":                        {"checksum", dir, "--algorithm=none"},
		`unknown command "descibe"`:                        {"descibe", dir},
		"aeron.archive.segment.file.length":                {"serve", "--dir", dir, "-Daeron.archive.segment.file.length=3"},
		"--dir":                                            {"serve"},
	} {
		output, err := skeinArchive(t, args...)
		assert.Error(t, err, want)
		assert.Contains(t, output, want)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
