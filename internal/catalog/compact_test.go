package catalog_test

import (
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simdisk"
)

// cluttered adds recordings that are kept, in each state that is, and then deleted ones.
func cluttered(t *testing.T, dir segment.Dir, kept, deleted int64) (*catalog.Catalog, []catalog.Recording) {
	c := open(t, dir)
	for id := range kept + deleted {
		r := sample(id)
		r.Checksummed = r.Checksummed.With(64, 128+32*id)
		switch {
		case id >= kept:
			r.State = catalog.Deleted
		case id == 1:
			r.State = catalog.Invalid
		case id == 2:
			r.StopPosition, r.Durable = catalog.Null, 1024
		}
		require.NoError(t, c.Add(r))
	}
	return c, slices.Collect(c.All())[:kept]
}

func TestReclaimingLosesNothingWhereverItIsInterrupted(t *testing.T) {
	const kept, deleted, calls = 3, 64, 16
	for seed := range uint64(10 * calls) {
		d := simdisk.New(seed)
		dir := dirOf(d)
		c, want := cluttered(t, dir, kept, deleted)
		// The removal is not synced, so the file can come back.
		require.NoError(t, disk.WriteAtomic(dir.FS, dir.File(kept, 0), nil))
		require.NoError(t, dir.Remove(dir.File(kept, 0)))

		left, powerCut := int(seed%calls), seed/calls > 0
		d.SetHook(func(simdisk.Op, string) error {
			beside, err := catalog.Open(segment.Dir{FS: d.Inspect(), Path: "/"}, catalog.Options{ReadOnly: true})
			require.NoError(t, err)
			require.Equal(t, want, slices.Collect(beside.All())[:kept])
			if left--; left != -1 {
				return nil
			}
			if powerCut {
				d.PowerCut()
			}
			return syscall.ENOSPC
		})
		err := c.Reclaim()
		d.SetHook(nil)
		require.Equal(t, left < 0, err != nil)
		require.True(t, err == nil || seed%calls < calls-1, "every call gets its turn")
		if err == nil {
			require.Equal(t, want, slices.Collect(c.All()))
		}
		if err == nil || !powerCut && c.Err() == nil {
			require.NoError(t, c.Update(0, func(r *catalog.Recording) { r.Checksummed = r.Checksummed.With(2048, 4096) }))
			want[0], _ = c.Get(0)
		}

		d.PowerCut()
		dir = dirOf(d)
		c = open(t, dir)
		require.Empty(t, c.Faults())
		require.Equal(t, want, slices.Collect(c.All())[:kept])
		require.EqualValues(t, kept+deleted, c.NextID())
		_, garbage, err := c.Recover(dir, time.Now())
		require.NoError(t, err)
		require.NoError(t, dir.Remove(garbage...))
		bases, err := dir.Bases(kept)
		require.NoError(t, err)
		require.Empty(t, bases, "seed %d", seed)
	}
}

func TestReclaimingKeepsAnEntryWhoseSegmentsRemain(t *testing.T) {
	dir := dirOf(simdisk.New(0))
	c, _ := cluttered(t, dir, 0, 70)
	require.NoError(t, disk.WriteAtomic(dir.FS, dir.File(9, 0), nil))
	require.NoError(t, c.Reclaim())
	require.Len(t, outline(c), 1)
	_, garbage, err := open(t, dir).Recover(dir, time.Now())
	require.NoError(t, err)
	require.Equal(t, []string{dir.File(9, 0)}, garbage)
}

func TestReclaimingTouchesNothingUnlessItIsWorthwhileAndSafe(t *testing.T) {
	for name, shape := range map[string]struct {
		kept, deleted int64
		damaged       bool
	}{"nothing deleted": {100, 0, false}, "few": {0, 63, false}, "no majority": {70, 70, false}, "an unreadable record": {1, 70, true}} {
		d := simdisk.New(0)
		dir := dirOf(d)
		cluttered(t, dir, shape.kept, shape.deleted)
		if shape.damaged {
			patch(t, dir, firstTermLength, 12345)
		}
		c := open(t, dir)
		d.SetHook(func(simdisk.Op, string) error { return syscall.EIO })
		require.NoError(t, c.Reclaim(), name)
	}
}
