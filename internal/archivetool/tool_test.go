package archivetool

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/segment"
)

const (
	span       = 1024
	segmentLen = 64 << 10
	perSegment = segmentLen / span
)

type fixture struct {
	Tool
	t         *testing.T
	out       bytes.Buffer
	questions []string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t}
	f.Tool = Tool{Dir: t.TempDir(), Console: console.Console{Out: &f.out, Confirm: func(question string) error {
		f.questions = append(f.questions, question)
		return nil
	}}}
	return f
}

// add writes a stopped recording of that many frames, each of which starts with its number.
func (f *fixture) add(frames int, checksum segment.Checksum, adjust ...func(*catalog.Recording)) {
	c, err := catalog.Open(f.segments(), catalog.Options{Create: true})
	require.NoError(f.t, err)
	r := catalog.Recording{
		Layout: segment.Layout{RecordingID: c.NextID(), TermLength: segmentLen, SegmentLength: segmentLen, StreamID: 5},
		State:  catalog.Valid, StopPosition: int64(frames) * span, MTU: 1408, OriginalChannel: "aeron:ipc",
	}
	if checksum != segment.NoChecksum {
		r.Checksummed = segment.Ranges{{To: segment.Onward}}
	}
	data := make([]byte, (frames/perSegment+1)*segmentLen)
	for i := range frames {
		header := frame.Header{
			Length: span, Flags: frame.Unfragmented, Type: frame.TypeData, StreamID: 5,
			TermID: int32(i / perSegment), TermOffset: int32(i % perSegment * span),
		}
		header.Put(data[i*span:])
		data[i*span+frame.HeaderLength] = byte(i)
	}
	checksum.Stamp(data[:frames*span])
	for base := 0; base < len(data); base += segmentLen {
		require.NoError(f.t, os.WriteFile(f.segments().File(r.RecordingID, int64(base)), data[base:base+segmentLen], 0o600))
	}
	for _, change := range adjust {
		change(&r)
	}
	require.NoError(f.t, c.Add(r))
	require.NoError(f.t, c.Close())
}

func (f *fixture) overwrite(id, position int64, data []byte) {
	file, err := os.OpenFile(f.segments().File(id, position&^(segmentLen-1)), os.O_WRONLY, 0)
	require.NoError(f.t, err)
	_, err = file.WriteAt(data, position%segmentLen)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
}

// contents maps each file to what it holds, leaving out the lock.
func (f *fixture) contents() map[string]string {
	entries, err := os.ReadDir(f.Dir)
	require.NoError(f.t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(f.Dir, entry.Name()))
		require.NoError(f.t, err)
		if filepath.Ext(entry.Name()) != ".lock" {
			files[entry.Name()] = string(data)
		}
	}
	return files
}

// result runs a verb with JSON output.
func result[T any](f *fixture, verb func() error) (value T, err error) {
	f.out.Reset()
	f.JSON = true
	err = verb()
	require.NoError(f.t, json.Unmarshal(f.out.Bytes(), &value), "after %v", err)
	return value, err
}

func (f *fixture) verify(allChecksummed bool) ([]Finding, error) {
	v, err := result[Verification](f, func() error { return f.Verify(f.t.Context(), Every, allChecksummed) })
	return v.Recordings, err
}

func (f *fixture) ids(all bool) (ids []int64) {
	d, err := result[Description](f, func() error { return f.Describe(Every, all) })
	require.NoError(f.t, err)
	for _, e := range d.Recordings {
		ids = append(ids, e.RecordingID)
	}
	return ids
}

func TestTextFromClientsCannotForgeLinesOrMoveTheCursor(t *testing.T) {
	f := newFixture(t)
	f.add(2, segment.CRC32C, func(r *catalog.Recording) { r.OriginalChannel = "aeron:ipc?alias=\x1b[2J\n9\tVALID\u202e\xff" })
	require.NoError(t, f.Describe(Every, false))
	assert.Equal(t, ""+
		"ID  STATE  STARTED               START  STOP  LENGTH   STREAM  SESSION  CHANNEL\n"+
		`0   VALID  1970-01-01 00:00:00Z  0      2048  2.0 KiB  5       0        aeron:ipc?alias=\x1b[2J\n9\tVALID\u202e\xff`+"\n",
		f.out.String())
	require.NoError(t, f.Describe(0, false))
	require.NoError(t, f.Dump(t.Context(), 0, 1))
	assert.NotContains(t, f.out.String(), "\x1b")
}

func TestDumpShowsFramesUpToTheLimit(t *testing.T) {
	f := newFixture(t)
	f.add(perSegment+2, segment.CRC32C)
	require.NoError(t, f.Dump(t.Context(), Every, 2))
	assert.Contains(t, f.out.String(), "position 1024: message of 992 bytes\n00000000  01 00")
	assert.Contains(t, f.out.String(), "64.0 KiB more")

	f.out.Reset()
	f.JSON = true
	require.NoError(t, f.Dump(t.Context(), 0, 0))
	lines := strings.Split(strings.TrimSpace(f.out.String()), "\n")
	require.Len(t, lines, perSegment+2)
	var last DumpedFrame
	require.NoError(t, json.Unmarshal([]byte(lines[perSegment+1]), &last))
	assert.EqualValues(t, (perSegment+1)*span, last.Position)
	assert.EqualValues(t, perSegment+1, last.Payload[0])
}

func TestVerifyFindsDamageInAnySegmentAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.add(2*perSegment+5, segment.CRC32C)
	}
	f.overwrite(1, 3*span+100, []byte{1})
	require.NoError(t, os.Remove(f.segments().File(2, segmentLen)))
	before := f.contents()
	var done, total int64
	f.Progress = func(d, t int64) { done, total = d, t }
	const end = (2*perSegment + 5) * span
	findings, err := f.verify(false)
	require.ErrorIs(t, err, ErrDamaged)
	assert.Equal(t, []Finding{
		{0, StatusOK, end, end, ""},
		{1, StatusDamaged, 3 * span, end, "checksum mismatch"},
		{2, StatusDamaged, segmentLen, end, "segment file 2-65536.rec is missing"},
	}, findings)
	assert.Equal(t, []int64{3 * end, 3 * end}, []int64{done, total})
	assert.Equal(t, before, f.contents())
}

func TestRepairCutsALostTailAndStopsAnOpenRecording(t *testing.T) {
	f := newFixture(t)
	f.add(perSegment+5, segment.NoChecksum)
	f.add(7, segment.CRC32C, func(r *catalog.Recording) { r.StopPosition = catalog.Null })
	f.overwrite(0, 10*span, make([]byte, segmentLen-10*span))
	require.NoError(t, f.Repair(t.Context(), Every))
	assert.Equal(t, []string{"End recording 0 at position 10240, which discards 59.0 KiB.\n" +
		"End recording 1 at position 7168, which discards 0 B."}, f.questions)
	findings, err := f.verify(false)
	require.NoError(t, err)
	assert.Equal(t, []Finding{{0, StatusOK, 10 * span, 10 * span, ""}, {1, StatusOK, 7 * span, 7 * span, ""}}, findings)
	assert.NoFileExists(t, f.segments().File(0, segmentLen))
}

func TestChecksumCoversEverySegmentButNeverBlessesDamage(t *testing.T) {
	f := newFixture(t)
	f.add(2*perSegment+1, segment.NoChecksum)
	_, err := f.verify(true)
	require.ErrorIs(t, err, ErrDamaged)
	f.Algorithm = segment.CRC32
	require.NoError(t, f.Checksum(t.Context(), Every))
	_, err = f.verify(true)
	require.NoError(t, err)

	f.overwrite(0, segmentLen+40, []byte{9})
	require.ErrorContains(t, f.Checksum(t.Context(), 0), "position 65536: checksum mismatch")
	_, err = f.verify(false)
	assert.ErrorIs(t, err, ErrDamaged)
}

func TestCompactDeletesOnlyWhatIsStillInvalid(t *testing.T) {
	f := newFixture(t)
	for range 3 {
		f.add(1, segment.CRC32C)
	}
	require.NoError(t, f.Mark(0, catalog.Invalid))
	require.NoError(t, f.Mark(2, catalog.Invalid))
	assert.Equal(t, []int64{1}, f.ids(false))
	assert.Equal(t, []int64{0, 1, 2}, f.ids(true))
	require.NoError(t, f.Mark(0, catalog.Valid))
	changes, err := result[Changes](f, f.Compact)
	require.NoError(t, err)
	assert.Equal(t, Changes{[]int64{2}, []string{"2-0.rec"}}, changes)
	assert.NoFileExists(t, f.segments().File(2, 0))
	assert.Equal(t, []int64{0, 1}, f.ids(true))
	counted, err := result[map[string]int](f, f.CountEntries)
	require.NoError(t, err)
	assert.Equal(t, 2, counted["count"])
	assert.ErrorContains(t, f.Mark(2, catalog.Valid), "no recording 2")
}

func TestOrphansAreTheSegmentsOutsideAKnownRecording(t *testing.T) {
	f := newFixture(t)
	f.add(4*perSegment, segment.CRC32C, func(r *catalog.Recording) { r.StartPosition, r.StopPosition = segmentLen, 3*segmentLen })
	f.add(1, segment.CRC32C, func(r *catalog.Recording) { r.State = catalog.Deleted })
	require.NoError(t, os.WriteFile(f.segments().File(99, 0), nil, 0o600))
	changes, err := result[Changes](f, func() error { return f.DeleteOrphans(Every) })
	require.NoError(t, err)
	assert.Equal(t, []string{"0-0.rec", "0-262144.rec", "1-0.rec"}, changes.DeletedFiles)
	assert.Len(t, f.contents(), 6, "two catalog files, three segments in range, and the unknown one")
	assert.ErrorContains(t, f.Mark(1, catalog.Valid), "has been purged")
}

// changingVerbs gives each verb that writes something to do.
func changingVerbs(f *fixture) map[string]func() error {
	f.add(perSegment+1, segment.NoChecksum, func(r *catalog.Recording) { r.StartPosition, r.StopPosition = segmentLen, segmentLen+2*span })
	f.add(1, segment.NoChecksum, func(r *catalog.Recording) { r.State = catalog.Invalid })
	ctx := f.t.Context()
	return map[string]func() error{
		"repair":   func() error { return f.Repair(ctx, Every) },
		"checksum": func() error { return f.Checksum(ctx, Every) },
		"invalid":  func() error { return f.Mark(0, catalog.Invalid) },
		"orphans":  func() error { return f.DeleteOrphans(Every) },
		"compact":  f.Compact,
	}
}

func TestNothingChangesWithoutConsent(t *testing.T) {
	f := newFixture(t)
	verbs := changingVerbs(f)
	f.Confirm = console.Ask(t.Context(), strings.NewReader("y\n"), &f.out)
	before := f.contents()
	for name, verb := range verbs {
		err := verb()
		require.ErrorIs(t, err, console.ErrDeclined, name)
		require.ErrorContains(t, err, "--yes")
	}
	assert.Equal(t, before, f.contents())
}

func TestNothingChangesInAHeldDirectory(t *testing.T) {
	f := newFixture(t)
	verbs := changingVerbs(f)
	verbs["valid"] = func() error { return f.Mark(1, catalog.Valid) }
	hold, err := markfile.Hold(disk.OS, f.place(), time.Now())
	require.NoError(t, err)
	defer hold.Close()
	before := f.contents()
	for name, verb := range verbs {
		require.ErrorIs(t, verb(), markfile.ErrActive, name)
	}
	assert.Equal(t, before, f.contents())
	assert.Equal(t, []int64{0}, f.ids(false))
}

func TestAnotherDirectoryIsLeftUntouched(t *testing.T) {
	f := newFixture(t)
	for _, verb := range []func() error{f.Compact, f.CountEntries, f.PID, f.Errors} {
		require.ErrorContains(t, verb(), "is not an archive's directory")
	}
	entries, err := os.ReadDir(f.Dir)
	require.NoError(t, err)
	assert.Empty(t, entries)
}

func TestLongWorkEndsWithItsContext(t *testing.T) {
	f := newFixture(t)
	f.add(1, segment.CRC32C)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, f.Verify(ctx, Every, false), context.Canceled)
	require.ErrorIs(t, f.Dump(ctx, Every, 0), context.Canceled)
}
