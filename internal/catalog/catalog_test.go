package catalog_test

import (
	"encoding/binary"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simdisk"
)

func dirOf(d *simdisk.Disk) segment.Dir { return segment.Dir{FS: d.Mount(), Path: "/"} }

func open(t testing.TB, dir segment.Dir) *catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(dir, catalog.Options{Create: true})
	require.NoError(t, err)
	return c
}

func sample(id int64) catalog.Recording {
	channel := "aeron:ipc?alias=" + strings.Repeat("x", int(id%7)*150)
	return catalog.Recording{
		Layout: segment.Layout{RecordingID: id, StartPosition: 64, TermLength: 64 << 10, SegmentLength: 128 << 10, StreamID: 3},
		State:  catalog.Valid, StopPosition: 4096, MTU: 1408, StrippedChannel: channel, OriginalChannel: channel, SourceIdentity: "aeron:ipc",
	}
}

// outline leaves out the fields that a torn update may change early.
func outline(c *catalog.Catalog) (entries []catalog.Recording) {
	for r := range c.All() {
		r.Checksummed = nil
		entries = append(entries, r)
	}
	return entries
}

func TestEveryChangeSurvivesAPowerCutWholeOrNotAtAll(t *testing.T) {
	update := func(id int64, change func(*catalog.Recording)) func(*catalog.Catalog) error {
		return func(c *catalog.Catalog) error { return c.Update(id, change) }
	}
	var steps []func(*catalog.Catalog) error
	for id := range int64(5) {
		steps = append(steps, func(c *catalog.Catalog) error { return c.Add(sample(id)) })
	}
	steps = append(steps,
		update(3, func(r *catalog.Recording) { r.StartPosition, r.StopPosition = 128<<10, 256<<10 }),
		update(1, func(r *catalog.Recording) { r.State = catalog.Deleted }),
		update(2, func(r *catalog.Recording) { r.OriginalChannel += strings.Repeat("y", 700) }),
		(*catalog.Catalog).Compact,
		func(c *catalog.Catalog) error { return c.Add(sample(5)) })

	whole := open(t, dirOf(simdisk.New(0)))
	states := [][]catalog.Recording{nil}
	for _, step := range steps {
		require.NoError(t, step(whole))
		states = append(states, outline(whole))
	}
	for seed := range uint64(1000) {
		d := simdisk.New(seed)
		c, left := open(t, dirOf(d)), int(seed%70)
		d.SetHook(func(simdisk.Op, string) error {
			if left--; left == -1 {
				d.PowerCut()
			}
			return nil
		})
		done := slices.IndexFunc(steps, func(step func(*catalog.Catalog) error) bool { return step(c) != nil })
		d.SetHook(nil)
		d.PowerCut()
		c = open(t, dirOf(d))
		require.Empty(t, c.Faults())
		if done < 0 {
			require.Equal(t, states[len(steps)], outline(c))
		} else {
			require.Contains(t, states[done:done+2], outline(c), "seed %d", seed)
		}
		// A short record must not uncover the rest of a long one that was never finished.
		entries := len(outline(c))
		require.NoError(t, c.Add(sample(7)))
		c = open(t, dirOf(d))
		require.Empty(t, c.Faults())
		require.Len(t, outline(c), entries+1)
	}
}

func TestChecksummedRangesAreKept(t *testing.T) {
	d := simdisk.New(0)
	dir := dirOf(d)
	c, mixed, whole := open(t, dir), sample(0), sample(1)
	mixed.Checksummed = mixed.Checksummed.With(64, 128).With(1024, segment.Onward)
	whole.Checksummed = whole.Checksummed.With(64, segment.Onward)
	require.NoError(t, c.Add(mixed))
	require.NoError(t, c.Add(whole))
	require.NoError(t, c.Compact())
	require.Equal(t, []catalog.Recording{mixed, whole}, slices.Collect(open(t, dir).All()))

	require.NoError(t, dir.Remove("/"+catalog.RangesFileName))
	got, _ := open(t, dir).Get(1)
	require.Equal(t, whole, got, "the record itself says that all of it has checksums")
}

// firstTermLength is the offset of that field of the first record.
const firstTermLength = 32 + 32 + 64

func patch(t *testing.T, dir segment.Dir, offset int64, value uint32) {
	file, err := dir.FS.OpenFile("/"+catalog.FileName, os.O_RDWR)
	require.NoError(t, err)
	_, err = file.WriteAt(binary.LittleEndian.AppendUint32(nil, value), offset)
	require.NoError(t, err)
}

func TestDamageIsNamed(t *testing.T) {
	damaged := func(offset int64, value uint32) (*catalog.Catalog, error) {
		dir := dirOf(simdisk.New(0))
		c := open(t, dir)
		require.NoError(t, c.Add(sample(0)))
		require.NoError(t, c.Add(sample(1)))
		patch(t, dir, offset, value)
		return catalog.Open(dir, catalog.Options{})
	}
	for text, c := range map[string][2]int64{
		"incompatible catalog file version 2.0.0": {0, 2 << 16},
		"alignment 48":                  {16, 48},
		"offset 32 has length -1":       {32, -1},
		"runs past the end of the file": {32, 1 << 30},
	} {
		_, err := damaged(c[0], uint32(c[1]))
		require.ErrorContains(t, err, text)
	}

	c, err := damaged(firstTermLength, 12345)
	require.NoError(t, err)
	require.Len(t, c.Faults(), 1)
	require.ErrorContains(t, c.Faults()[0], "recording 0: term length 12345")
	require.Equal(t, []catalog.Recording{sample(1)}, outline(c))
}

func TestReadOnlyCatalogWritesNothing(t *testing.T) {
	d := simdisk.New(0)
	_, err := catalog.Open(dirOf(d), catalog.Options{ReadOnly: true})
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, open(t, dirOf(d)).Add(sample(0)))
	d.SetHook(func(op simdisk.Op, _ string) error {
		require.Contains(t, []simdisk.Op{simdisk.OpOpen, simdisk.OpStat, simdisk.OpRead}, op)
		return nil
	})
	c, err := catalog.Open(dirOf(d), catalog.Options{ReadOnly: true})
	require.NoError(t, err)
	require.ErrorContains(t, c.Add(sample(1)), "not open for writing")
}

func TestNewRecordingNeverInheritsStrayFiles(t *testing.T) {
	dir := dirOf(simdisk.New(0))
	require.NoError(t, disk.WriteAtomic(dir.FS, dir.File(3, 0), append(make([]byte, 300<<10), 1)))
	require.NoError(t, disk.WriteAtomic(dir.FS, dir.File(4, 0), make([]byte, 300<<10)))
	c := open(t, dir)
	_, garbage, err := c.Recover(dir, time.Now())
	require.NoError(t, err)
	require.Equal(t, []string{dir.File(4, 0)}, garbage, "only a segment without data may go")
	require.EqualValues(t, 5, c.NextID())
	require.ErrorContains(t, c.Add(sample(4)), "has been used")
}

// The disk's calls stand in for time: their number must not grow with the catalog.
func TestOpeningALargeCatalogReadsItOnce(t *testing.T) {
	calls := func(recordings int64) (count int) {
		d := simdisk.New(0)
		dir := dirOf(d)
		dir.Unsynced = true
		c := open(t, dir)
		for id := range recordings {
			require.NoError(t, c.Add(sample(7*id)))
		}
		d.SetHook(func(simdisk.Op, string) error { count++; return nil })
		c = open(t, dir)
		_, _, err := c.Recover(dir, time.Now())
		require.NoError(t, err)
		require.Len(t, outline(c), int(recordings))
		return count
	}
	require.Equal(t, calls(10), calls(10_000))
}
