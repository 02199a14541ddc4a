package aeron

import (
	"math"

	"github.com/skein/skein/internal/frame"
)

// Header describes the frame that a fragment came in. It is valid during the handler's call.
type Header struct {
	// Image is the one being polled.
	Image *Image
	// Position is the end of the frame.
	Position int64

	frame *[frame.HeaderLength]byte
}

// IsBegin reports whether the fragment is the first of its message.
func (h Header) IsBegin() bool { return h.view().Flags()&frame.FlagBegin != 0 }

// IsEnd reports whether the fragment is the last of its message.
func (h Header) IsEnd() bool { return h.view().Flags()&frame.FlagEnd != 0 }

// Reserved is the value given to Claim.SetReserved, or a timestamp if the channel asks for one.
func (h Header) Reserved() int64 { return h.view().Reserved() }

func (h Header) view() frame.Frame { return h.frame[:] }

// Action is a controlled handler's answer.
type Action int

const (
	// Continue consumes the fragment or message.
	Continue Action = iota
	// Break consumes it and ends the poll.
	Break
	// Abort ends the poll and leaves it for the next one.
	Abort
	// Commit consumes it and tells the driver at once, in place of at the end of the poll.
	Commit
)

// FragmentHandler receives one frame's payload, which is read-only and valid during the call.
type FragmentHandler func(payload []byte, header Header)

// ControlledHandler is a FragmentHandler that steers the poll.
type ControlledHandler func(payload []byte, header Header) Action

// Poll delivers up to fragmentLimit fragments and returns how many. See PollMessages for whole messages.
func (im *Image) Poll(handler FragmentHandler, fragmentLimit int) int {
	return im.BoundedPoll(handler, NoLimit, fragmentLimit)
}

// BoundedPoll is Poll for the fragments that start below limit.
func (im *Image) BoundedPoll(handler FragmentHandler, limit int64, fragmentLimit int) int {
	fragments, _ := im.pollFragments(handler, nil, limit, fragmentLimit)
	return fragments
}

// ControlledPoll is Poll with a handler that steers it. An aborted fragment is not counted.
func (im *Image) ControlledPoll(handler ControlledHandler, fragmentLimit int) int {
	return im.BoundedControlledPoll(handler, NoLimit, fragmentLimit)
}

// BoundedControlledPoll is ControlledPoll for the fragments that start below limit.
func (im *Image) BoundedControlledPoll(handler ControlledHandler, limit int64, fragmentLimit int) int {
	fragments, _ := im.pollFragments(nil, handler, limit, fragmentLimit)
	return fragments
}

// framesPerRead bounds the look-ahead that a Break, Abort or Commit throws away.
const framesPerRead = 64

// pollFragments takes either kind of handler, since wrapping one in the other costs a call per fragment.
func (im *Image) pollFragments(plain FragmentHandler, controlled ControlledHandler, limit int64, most int) (fragments int, stopped bool) {
	if !im.hasData(limit) || (plain == nil && controlled == nil) {
		return 0, false
	}
	walk := func(block []byte) (offset int) {
		start := im.Position()
		for action := Continue; offset < len(block) && action == Continue && !im.IsClosed(); {
			f := frame.Frame(block[offset:])
			// The length is checked again, as the block can be overwritten if the driver drops this subscriber.
			length := f.Length()
			if !fits(length, len(f)) {
				break
			}
			end := offset + frame.Align(length)
			if !f.IsPadding() {
				payload := f[frame.HeaderLength:length:length]
				header := Header{Image: im, Position: start + int64(end), frame: (*[frame.HeaderLength]byte)(f)}
				if plain != nil {
					plain(payload, header)
				} else {
					action = controlled(payload, header)
					if stopped = action == Break || action == Abort; action == Abort {
						break
					}
				}
				fragments++
			}
			offset = end
		}
		return offset
	}
	// A term's worth ends the poll even if the publisher keeps up with it.
	for budget := int(im.info.TermLength); budget > 0 && fragments < most && !stopped; {
		read := im.read(limit, math.MaxInt, min(most-fragments, framesPerRead), walk)
		if budget -= read; read == 0 || !im.hasData(limit) {
			break
		}
	}
	return fragments, stopped
}

// Poll delivers up to fragmentLimit fragments and returns how many. Each call starts with a different image.
func (s *Subscription) Poll(handler FragmentHandler, fragmentLimit int) int {
	return s.pollFragments(handler, nil, fragmentLimit)
}

// ControlledPoll is Poll with a handler that steers it. Break and Abort end the whole poll.
func (s *Subscription) ControlledPoll(handler ControlledHandler, fragmentLimit int) int {
	return s.pollFragments(nil, handler, fragmentLimit)
}

func (s *Subscription) pollFragments(plain FragmentHandler, controlled ControlledHandler, most int) (total int) {
	s.inTurn(func(image *Image) bool {
		fragments, stopped := image.pollFragments(plain, controlled, NoLimit, most-total)
		total += fragments
		return total < most && !stopped
	})
	return total
}

// BlockPoll shows handler one block of each image, as Image.Read does, and returns the bytes consumed.
func (s *Subscription) BlockPoll(handler func(block []byte, image *Image), maxBytes int) (total int) {
	for _, image := range s.Images() {
		total += image.Read(NoLimit, maxBytes, func(block []byte) int {
			handler(block, image)
			return len(block)
		})
	}
	return total
}

// inTurn visits the images until visit reports false, starting one further on each time.
func (s *Subscription) inTurn(visit func(*Image) bool) {
	images := s.Images()
	if s.turn++; s.turn >= len(images) {
		s.turn = 0
	}
	for i, next := 0, s.turn; i < len(images) && visit(images[next]); i++ {
		if next++; next == len(images) {
			next = 0
		}
	}
}
