package stream_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// laidImage shows frames that a test has laid out, including ones that no publication would write.
type laidImage struct {
	stream.Image
	log      []byte
	position int64
}

func (im *laidImage) Info() *stream.ImageInfo { return &stream.ImageInfo{TermLength: 64 << 10} }
func (im *laidImage) Position() int64         { return im.position }

func (im *laidImage) Read(limit int64, _ int, consume func([]byte) int) int {
	read := consume(im.log[im.position:min(limit, int64(len(im.log)))])
	im.position += int64(read)
	return read
}

type laid struct {
	flags   uint8
	payload string
}

const padding = 0x01

func lay(frames ...laid) *laidImage {
	im := new(laidImage)
	for _, f := range frames {
		header := frame.Header{Length: frame.HeaderLength + len(f.payload), Flags: f.flags, Type: frame.TypeData}
		if f.flags == padding {
			header.Flags, header.Type = frame.Unfragmented, frame.TypePadding
		}
		bytes := make([]byte, frame.Align(header.Length))
		header.Put(bytes)
		copy(bytes[frame.HeaderLength:], f.payload)
		im.log = append(im.log, bytes...)
	}
	return im
}

func collect(into *[]string) stream.Handler {
	return func(message []byte, _ *stream.Reader) stream.Action {
		*into = append(*into, string(message))
		return stream.Continue
	}
}

func TestReaderDeliversOnlyWholeMessages(t *testing.T) {
	const begin, end, whole = frame.FlagBegin, frame.FlagEnd, frame.Unfragmented
	for name, c := range map[string]struct {
		frames []laid
		want   []string
	}{
		"fragments":                   {[]laid{{begin, "a"}, {0, "b"}, {end, "c"}, {whole, "d"}}, []string{"abc", "d"}},
		"joined after the first":      {[]laid{{0, "b"}, {end, "c"}, {whole, "d"}}, []string{"d"}},
		"cut short by a new message":  {[]laid{{begin, "a"}, {whole, "d"}, {end, "c"}}, []string{"d"}},
		"cut short by a new fragment": {[]laid{{begin, "a"}, {begin, "b"}, {end, "c"}}, []string{"bc"}},
		"with a fragment lost":        {[]laid{{begin, "a"}, {padding, "x"}, {end, "c"}}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var got []string
			image := lay(c.frames...)
			reader := stream.NewReader(image, collect(&got))
			require.Equal(t, len(image.log), reader.Poll(stream.NoLimit, 1<<20))
			require.Equal(t, c.want, got)
			require.EqualValues(t, len(image.log), reader.Position())
		})
	}
}

func TestAbortedMessageComesAgainWhole(t *testing.T) {
	var got []string
	answer := stream.Abort
	reader := stream.NewReader(lay(laid{frame.FlagBegin, "a"}, laid{frame.FlagEnd, "b"}), func(message []byte, from *stream.Reader) stream.Action {
		require.EqualValues(t, 128, from.Position())
		got = append(got, string(message))
		return answer
	})
	reader.Poll(stream.NoLimit, 1<<20)
	require.Zero(t, reader.Position())
	answer = stream.Continue
	reader.Poll(stream.NoLimit, 1<<20)
	require.Equal(t, []string{"ab", "ab"}, got)
}

func TestMessageMayBeginInOneImageAndEndInTheNext(t *testing.T) {
	var got []string
	first := lay(laid{frame.FlagBegin, "a"}, laid{frame.FlagEnd, "b"})
	reader := stream.NewReader(first, collect(&got))
	reader.Poll(64, 1<<20)
	reader.Resume(&laidImage{log: first.log, position: 64})
	reader.Poll(stream.NoLimit, 1<<20)
	require.Equal(t, []string{"ab"}, got)
}

func TestReaderStopsAtAFrameThatWasOverwritten(t *testing.T) {
	for _, length := range []byte{0, 5, 0xff} {
		var got []string
		image := lay(laid{frame.Unfragmented, "a"}, laid{frame.Unfragmented, "b"})
		image.log[64] = length
		require.Equal(t, 64, stream.NewReader(image, collect(&got)).Poll(stream.NoLimit, 1<<20))
		require.Equal(t, []string{"a"}, got)
	}
}
