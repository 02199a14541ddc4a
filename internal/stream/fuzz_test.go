package stream_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/stream"
)

func FuzzReader(f *testing.F) {
	const begin, end = frame.FlagBegin, frame.FlagEnd
	fuzztest.Seed(f, lay(laid{begin, "a"}, laid{0, "b"}, laid{end, "c"}, laid{padding, "x"}, laid{begin | end, "d"}).log, 200)
	half := strings.Repeat("x", frame.MaxMessageLength(fuzztest.TermLength)/2+1)
	f.Add(lay(laid{begin, half}, laid{end, half}, laid{begin | end, "d"}).log)

	f.Fuzz(func(t *testing.T, frames []byte) {
		var plain, hesitant []string
		image := &fuzztest.Image{Frames: frames}
		reader := stream.NewReader(image, collect(&plain))
		fuzztest.Bounded(t, len(frames), func() { reader.Poll(stream.NoLimit, len(frames)) })
		require.LessOrEqual(t, reader.Position(), image.Position())
		require.LessOrEqual(t, len(strings.Join(plain, "")), len(frames))

		// Refusing each message once must change nothing.
		refused := false
		second := stream.NewReader(&fuzztest.Image{Frames: frames}, func(message []byte, _ *stream.Reader) stream.Action {
			if refused = !refused; refused {
				return stream.Abort
			}
			hesitant = append(hesitant, string(message))
			return stream.Break
		})
		for range 2*len(plain) + 1 {
			second.Poll(stream.NoLimit, len(frames))
		}
		require.Equal(t, plain, hesitant)
		require.Equal(t, reader.Position(), second.Position())
	})
}
