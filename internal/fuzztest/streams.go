package fuzztest

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// TermLength is that of an Image.
const TermLength = 64 << 10

// Join makes one input of several messages, each of at most 255 bytes.
func Join(messages ...Message) (input []byte) {
	for _, m := range messages {
		encoded := m.Append(nil)
		input = append(append(input, byte(len(encoded))), encoded...)
	}
	return input
}

// Split is the inverse of Join, and takes any input.
func Split(input []byte) (messages [][]byte) {
	for len(input) > 0 {
		end := min(1+int(input[0]), len(input))
		messages, input = append(messages, input[1:end:end]), input[end:]
	}
	return messages
}

// Image is a stream that has ended after Frames, which need not be sound.
type Image struct {
	stream.Image
	Frames   []byte
	position int64
}

// NewImage gives each message a frame.
func NewImage(messages [][]byte) *Image {
	im := new(Image)
	for _, message := range messages {
		header := frame.Header{Length: frame.HeaderLength + len(message), Flags: frame.Unfragmented, Type: frame.TypeData}
		f := make([]byte, frame.Align(header.Length))
		header.Put(f)
		copy(f[frame.HeaderLength:], message)
		im.Frames = append(im.Frames, f...)
	}
	return im
}

// Info implements stream.Image.
func (im *Image) Info() *stream.ImageInfo { return &stream.ImageInfo{TermLength: TermLength} }

// Position implements stream.Image.
func (im *Image) Position() int64 { return im.position }

// EndOfStreamPosition implements stream.Image.
func (im *Image) EndOfStreamPosition() int64 { return int64(len(im.Frames)) }

// IsEndOfStream implements stream.Image.
func (im *Image) IsEndOfStream() bool { return im.position == im.EndOfStreamPosition() }

// IsClosed implements stream.Image.
func (im *Image) IsClosed() bool { return false }

// Read shows all that is left, whatever the limits.
func (im *Image) Read(_ int64, _ int, consume func([]byte) int) int {
	read := consume(im.Frames[im.position:])
	im.position += int64(read)
	return read
}

// Sink is a publication that keeps what it is offered.
type Sink struct {
	stream.Publication
	Messages [][]byte
}

// Info implements stream.Publication.
func (s *Sink) Info() *stream.PublicationInfo {
	return &stream.PublicationInfo{TermLength: TermLength, MaxMessageLength: frame.MaxMessageLength(TermLength)}
}

// Offer implements stream.Publication.
func (s *Sink) Offer(head, body []byte) (int64, error) {
	s.Messages = append(s.Messages, slices.Concat(head, body))
	return 0, nil
}

// Run returns body's result, and fails the test if body waits without end.
func Run(t testing.TB, body func(*routine.Routine) error) error {
	t.Helper()
	r := routine.Start(body)
	defer r.Stop()
	for second := int64(1); ; second++ {
		if _, done, err := r.Poll(time.Unix(second, 0)); done {
			return err
		}
		require.Less(t, second, int64(10_000), "the reader never ends")
	}
}
