package segment_test

import (
	"errors"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
)

func TestEveryFlippedBitOfASealedHeaderIsDamageAtItsFrame(t *testing.T) {
	for seed := range uint64(4) {
		r := newRecording(t, seed)
		r.sealed, r.layout.Checksummed = true, everywhere
		r.write(6, segment.CRC32C)
		paddings := 0
		for i, f := range r.frames {
			if f.IsPadding() {
				paddings++
			} else if r.rand.IntN(20) > 0 {
				continue
			}
			base := r.layout.Base(r.starts[i])
			file, err := r.dir.FS.OpenFile(r.dir.File(r.layout.RecordingID, base), os.O_RDWR)
			require.NoError(t, err)
			flip := func(bit int) {
				one, offset := []byte{0}, r.starts[i]-base+int64(bit/8)
				_, readErr := file.ReadAt(one, offset)
				one[0] ^= 1 << (bit % 8)
				_, err := file.WriteAt(one, offset)
				require.NoError(t, errors.Join(readErr, err))
			}
			for bit := range 8 * frame.HeaderLength {
				if isSessionID := bit/32 == 3; isSessionID && f.IsPadding() {
					continue
				}
				flip(bit)
				end, err := r.dir.Walk(r.layout, r.starts[max(i-2, 0)], r.end(), func(int64, frame.Frame) bool { return true })
				var damage *segment.DamageError
				require.ErrorAs(t, err, &damage, "seed %d, frame %d, bit %d", seed, i, bit)
				require.Equal(t, []int64{r.starts[i], r.starts[i]}, []int64{end, damage.Position}, "seed %d, bit %d", seed, bit)
				flip(bit)
			}
		}
		require.Positive(t, paddings, "seed %d", seed)
	}
}
