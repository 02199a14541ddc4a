package offline

import (
	"fmt"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/msgqueue"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/stream"
)

// sink is a publication that hands each message to a function. It has the writes that a container makes,
// and the limits of the stream that a recording was made of.
type sink struct {
	stream.Publication
	info     stream.PublicationInfo
	take     func(message []byte) error
	message  []byte
	position int64
}

func newSink(like *recorded.Recording, take func([]byte) error) *sink {
	return &sink{take: take, info: stream.PublicationInfo{
		TermLength: like.TermLength, MTU: int(like.MTU), MaxMessageLength: frame.MaxMessageLength(like.TermLength),
	}}
}

func (s *sink) Info() *stream.PublicationInfo { return &s.info }

func (s *sink) Position() int64 { return s.position }

func (s *sink) Offer(head, body []byte) (int64, error) {
	if length := len(head) + len(body); length > s.info.MaxMessageLength {
		return 0, fmt.Errorf("a message of %d bytes is longer than the %d that its channel takes", length, s.info.MaxMessageLength)
	}
	s.message = append(append(s.message[:0], head...), body...)
	s.position += int64(frame.HeaderLength + len(s.message))
	return s.position, s.take(s.message)
}

func (s *sink) OfferBatch(messages *msgqueue.Queue) (n int, err error) {
	for ; messages.Len() > 0 && err == nil; n++ {
		_, err = s.Offer(messages.Pop(), nil)
	}
	return n, err
}

// Claim is only for requests to the module, which are dropped.
func (s *sink) Claim(length int) ([]byte, int64, error) {
	if limit := s.info.MTU - frame.HeaderLength; length > limit {
		return nil, 0, fmt.Errorf("a claim of %d bytes is longer than the %d that fit a frame", length, limit)
	}
	s.message = append(s.message[:0], make([]byte, length)...)
	return s.message, s.position, nil
}

func (s *sink) Commit() {}
