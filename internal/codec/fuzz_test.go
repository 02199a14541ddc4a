package codec_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/fuzztest"
)

func FuzzEveryMessage(f *testing.F) {
	for i, k := range everyMessage {
		f.Add(uint16(i), k.random(1).Append(nil))
	}
	f.Fuzz(func(t *testing.T, which uint16, input []byte) {
		k := everyMessage[int(which)%len(everyMessage)]
		m, again := k.empty(), k.empty()
		var n int
		var err error
		fuzztest.Bounded(t, len(input), func() { n, err = m.Decode(slices.Clip(input)) })
		if err != nil {
			require.Contains(t, []error{sbe.ErrTruncated, sbe.ErrShortBlock, sbe.ErrWrongMessage}, err)
			return
		}
		require.LessOrEqual(t, n, len(input))
		encoded := m.Append(nil)
		n, err = again.Decode(encoded)
		require.NoError(t, err)
		require.Len(t, encoded, n)
		require.Equal(t, m, again)
	})
}
