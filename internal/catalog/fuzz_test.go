package catalog_test

import (
	"encoding/binary"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/segment"
)

func FuzzOpen(f *testing.F) {
	dir := segment.Dir{FS: fuzztest.Disk(f, nil), Path: "/"}
	c, active := open(f, dir), sample(0)
	active.StopPosition, active.Checksummed = catalog.Null, segment.Ranges{{From: 64, To: 128}, {From: 256, To: segment.Onward}}
	require.NoError(f, c.Add(active))
	require.NoError(f, c.Add(sample(7)))
	records, err := disk.ReadFile(dir.FS, "/"+catalog.FileName)
	require.NoError(f, err)
	ranges, err := disk.ReadFile(dir.FS, "/"+catalog.RangesFileName)
	require.NoError(f, err)
	for damaged := range fuzztest.Damaged(records, 160) {
		f.Add(damaged, ranges)
	}
	for damaged := range fuzztest.Damaged(ranges, 32) {
		f.Add(records, damaged)
	}
	f.Add(binary.LittleEndian.AppendUint64(records[:8:8], math.MaxInt64), ranges)
	f.Add(append(binary.LittleEndian.AppendUint64(records[:8:8], math.MaxInt64), records[16:]...), ranges)

	f.Fuzz(func(t *testing.T, records, ranges []byte) {
		dir := segment.Dir{FS: fuzztest.Disk(t, map[string][]byte{catalog.FileName: records, catalog.RangesFileName: ranges}), Path: "/"}
		fuzztest.Bounded(t, len(records)+len(ranges), func() {
			c, err := catalog.Open(dir, catalog.Options{})
			if err != nil {
				require.ErrorContains(t, err, catalog.FileName)
				return
			}
			_, _, err = c.Recover(dir, time.Unix(1, 0))
			require.NoError(t, err)
			added := sample(0)
			added.RecordingID = c.NextID()
			if err := c.Add(added); err != nil {
				require.ErrorContains(t, err, "catalog")
			}
			require.GreaterOrEqual(t, c.NextID(), added.RecordingID)
			require.NoError(t, c.Close())

			again := open(t, dir)
			for r := range c.All() {
				require.NoError(t, r.Validate())
				stored, _ := again.Entry(r.RecordingID)
				require.Equal(t, r.Descriptor(), stored.Descriptor())
			}
		})
	})
}
