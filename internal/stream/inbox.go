package stream

import "slices"

// Inbox reads whole messages from every image of a subscription.
type Inbox struct {
	sub     Subscription
	handler Handler
	readers []*Reader
	first   int
}

// NewInbox does not take ownership of sub.
func NewInbox(sub Subscription, handler Handler) *Inbox {
	return &Inbox{sub: sub, handler: handler}
}

// Poll reads about maxBytes from each image, starting with a different one each time, and returns the
// bytes consumed. It ends early when the handler answers Break or Abort.
func (in *Inbox) Poll(maxBytes int) int {
	readers := in.Readers()
	read := 0
	in.first++
	for i := range readers {
		r := readers[(in.first+i)%len(readers)]
		read += r.Poll(NoLimit, maxBytes)
		if r.stopped {
			break
		}
	}
	return read
}

// Readers has one reader for each open image. The slice is valid until the next call.
func (in *Inbox) Readers() []*Reader {
	images := in.sub.Images()
	if slices.EqualFunc(in.readers, images, func(r *Reader, image Image) bool { return r.image == image }) {
		return in.readers
	}
	known := make(map[Image]*Reader, len(in.readers))
	for _, r := range in.readers {
		known[r.image] = r
	}
	in.readers = make([]*Reader, len(images))
	for i, image := range images {
		if in.readers[i] = known[image]; in.readers[i] == nil {
			in.readers[i] = NewReader(image, in.handler)
		}
	}
	return in.readers
}
