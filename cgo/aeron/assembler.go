package aeron

import "github.com/skein/skein/internal/stream"

// Message is a whole message, joined from its fragments if it had several.
type Message struct {
	// Data is read-only and valid during the handler's call.
	Data []byte
	// Image is the one being polled.
	Image *Image
	// Position is the end of the message.
	Position int64
}

// MessageHandler receives whole messages. Commit counts as Continue.
type MessageHandler func(Message) Action

// assembler is an image's reassembly state, so it goes when the image does.
type assembler struct {
	image   *Image
	reader  *stream.Reader
	handler MessageHandler
	// position is where reader left the image. If another kind of poll has moved on, it starts afresh.
	position int64
	messages int
	stopped  bool
}

// PollMessages delivers the messages that end within about maxBytes, and returns how many. An unfinished
// message is kept for the next call; one that lost a fragment is dropped.
func (im *Image) PollMessages(handler MessageHandler, maxBytes int) int {
	return im.BoundedPollMessages(handler, NoLimit, maxBytes)
}

// BoundedPollMessages is PollMessages for the frames that start below limit.
func (im *Image) BoundedPollMessages(handler MessageHandler, limit int64, maxBytes int) int {
	messages, _ := im.pollMessages(handler, limit, maxBytes)
	return messages
}

// PollMessages is Image.PollMessages for each image in turn. Break and Abort end the whole poll.
func (s *Subscription) PollMessages(handler MessageHandler, maxBytes int) (total int) {
	s.inTurn(func(image *Image) bool {
		messages, stopped := image.pollMessages(handler, NoLimit, maxBytes)
		total += messages
		return !stopped
	})
	return total
}

func (im *Image) pollMessages(handler MessageHandler, limit int64, maxBytes int) (messages int, stopped bool) {
	if !im.hasData(limit) || handler == nil {
		return 0, false
	}
	a := im.messages
	if a == nil || a.position != im.Position() {
		a = &assembler{image: im}
		a.reader = stream.NewReader(im, a.deliver)
		im.messages = a
	}
	// The position is void until the poll returns, in case the handler panics.
	a.handler, a.messages, a.stopped, a.position = handler, 0, false, -1
	a.reader.Poll(limit, maxBytes)
	a.handler, a.position = nil, im.Position()
	return a.messages, a.stopped
}

func (a *assembler) deliver(data []byte, from *stream.Reader) stream.Action {
	action := a.handler(Message{Data: data, Image: a.image, Position: from.Position()})
	if a.stopped = action == Break || action == Abort; action == Abort {
		return stream.Abort
	}
	a.messages++
	if action == Break || a.image.IsClosed() {
		return stream.Break
	}
	return stream.Continue
}
