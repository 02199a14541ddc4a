package segment_test

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/segment"
)

func FuzzScan(f *testing.F) {
	var sound []byte
	for _, h := range []frame.Header{
		{Length: 40, Type: frame.TypeData}, {Length: 40, Type: frame.TypeData}, {Length: 64}, {Length: 700, Type: frame.TypeData}, {Length: 128},
	} {
		h.TermOffset = int32(len(sound))
		sound = append(sound, make([]byte, frame.Align(h.Length))...)
		h.Put(sound[h.TermOffset:])
	}
	segment.CRC32C.Stamp(sound)
	for damaged := range fuzztest.Damaged(sound, 160) {
		f.Add(damaged, uint8(len(damaged)%3), true)
	}
	f.Add(sound, uint8(0), false)

	f.Fuzz(func(t *testing.T, data []byte, durableFrames uint8, checksummed bool) {
		layout := segment.Layout{TermLength: segment.MinLength, SegmentLength: 2 * segment.MinLength}
		if checksummed {
			layout.Checksummed = segment.Ranges{{To: segment.Onward}}
		}
		dir := segment.Dir{FS: fuzztest.Disk(t, map[string][]byte{segment.Name(0, 0): data}), Path: "/"}
		durable := min(int64(durableFrames)*64, int64(layout.SegmentLength))
		end, err := dir.FindEnd(layout, []int64{0}, durable)
		require.NoError(t, err)
		require.True(t, layout.CanHold(end) && end >= durable && end <= int64(layout.SegmentLength), "end %d", end)

		fuzztest.Bounded(t, len(data), func() {
			next := int64(0)
			reached, err := dir.Walk(layout, 0, end, func(position int64, f frame.Frame) bool {
				require.Equal(t, next, position)
				if checksum := segment.CRC32C; checksummed && !f.IsPadding() {
					require.True(t, checksum.Matches(f[frame.HeaderLength:], f.SessionID()))
				}
				next += int64(f.Span())
				return true
			})
			require.Equal(t, next, reached)
			if damage, ok := errors.AsType[*segment.DamageError](err); ok {
				require.Equal(t, reached, damage.Position)
				require.NotZero(t, durable, "only what was known to be synced may hold damage")
			} else {
				require.NoError(t, err)
				require.Equal(t, end, reached)
			}
			_, err = dir.StillChecksummed(layout, end)
			require.NoError(t, err)
		})
	})
}
