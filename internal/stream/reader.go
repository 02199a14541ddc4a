package stream

import (
	"math"

	"github.com/skein/skein/internal/frame"
)

// NoLimit lets a read go as far as the image has data.
const NoLimit = math.MaxInt64

// Action is a handler's answer to a message.
type Action int

const (
	// Continue consumes the message.
	Continue Action = iota
	// Break consumes the message and ends the poll.
	Break
	// Abort ends the poll and leaves the message for the next one.
	Abort
)

// Handler receives a whole message, valid during the call, and the reader that it came from.
// Bind a method value once and keep it: binding it for each poll allocates.
type Handler func(message []byte, from *Reader) Action

// Reader joins the frames of one image into messages.
type Reader struct {
	image      Image
	handler    Handler
	consume    func([]byte) int
	maxMessage int

	// partial holds the fragments so far while joining is set.
	partial []byte
	joining bool

	position, boundary int64
	stopped            bool
}

// NewReader reads image from its current position. With a nil image, Resume must come before any other call.
func NewReader(image Image, handler Handler) *Reader {
	r := &Reader{handler: handler}
	r.consume = r.walk
	if image != nil {
		r.Resume(image)
	}
	return r
}

// Image is the image being read.
func (r *Reader) Image() Image { return r.image }

// Position is the end of the last whole message or padding: inside a handler, the end of its message.
// It never falls between two fragments, so another reader can take over from it.
func (r *Reader) Position() int64 { return r.boundary }

// Poll delivers messages that end at or below limit, out of about maxBytes, and returns the bytes consumed.
func (r *Reader) Poll(limit int64, maxBytes int) int {
	r.stopped = false
	read := r.image.Read(limit, maxBytes, r.consume)
	if termEnded := r.position&int64(r.image.Info().TermLength-1) == 0; read > 0 && termEnded && !r.stopped {
		read += r.image.Read(limit, max(maxBytes-read, 0), r.consume)
	}
	return read
}

func (r *Reader) walk(block []byte) int {
	offset := 0
	for len(block)-offset >= frame.HeaderLength && !r.stopped {
		// A publisher can lap a reader that the driver has given up on, so the length is read once and checked.
		length := frame.Frame(block[offset:]).Length()
		if length < frame.HeaderLength || frame.Align(length) > len(block)-offset {
			break
		}
		end := r.position + int64(frame.Align(length))
		f := frame.Frame(block[offset : offset+length : offset+length])
		if whole := f.Flags()&frame.Unfragmented == frame.Unfragmented && !f.IsPadding(); whole {
			if !r.deliver(f[frame.HeaderLength:], end) {
				break
			}
		} else if !r.take(f, end) {
			break
		}
		offset += int(end - r.position)
		r.position = end
	}
	return offset
}

// take handles padding or a fragment, and reports whether it was consumed.
func (r *Reader) take(f frame.Frame, end int64) bool {
	flags, payload := f.Flags(), f[frame.HeaderLength:]
	switch {
	case f.IsPadding():
		// Padding between fragments stands for lost data, so the message is void.
		r.joining, r.boundary = false, end
		return true
	case flags&frame.FlagBegin != 0:
		r.partial, r.joining = append(r.partial[:0], payload...), true
		return true
	case !r.joining || len(r.partial)+len(payload) > r.maxMessage:
		r.joining, r.boundary = false, end
		return true
	}
	before := len(r.partial)
	r.partial = append(r.partial, payload...)
	if flags&frame.FlagEnd == 0 || r.deliver(r.partial, end) {
		return true
	}
	r.partial = r.partial[:before]
	return false
}

func (r *Reader) deliver(message []byte, end int64) bool {
	before := r.boundary
	r.boundary = end
	action := r.handler(message, r)
	r.stopped = action != Continue
	if action == Abort {
		r.boundary = before
		return false
	}
	r.joining = false
	return true
}

// Resume moves the reader to an image that carries on where the last one stopped, so that a message whose
// fragments lie in both is still delivered whole.
func (r *Reader) Resume(image Image) {
	r.image, r.position = image, image.Position()
	r.maxMessage = frame.MaxMessageLength(image.Info().TermLength)
	if !r.joining {
		r.boundary = r.position
	}
}
