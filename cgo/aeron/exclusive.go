package aeron

/*
#cgo noescape skein_offer_block
#cgo nocallback skein_offer_block
#cgo noescape skein_append_padding
#cgo nocallback skein_append_padding
#include "glue.h"
*/
import "C"

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/skein/skein/internal/frame"
)

// ExclusivePublication has a log and a session of its own. One goroutine at a time may write to it.
type ExclusivePublication struct {
	Publication
}

// AddExclusivePublication adds a publication with a new session.
func (c *Client) AddExclusivePublication(ctx context.Context, channel string, streamID int32) (*ExclusivePublication, error) {
	return persist(ctx, func() *Pending[*ExclusivePublication] { return c.AddExclusivePublicationAsync(channel, streamID) })
}

// AddExclusivePublicationAsync is AddExclusivePublication without the wait.
func (c *Client) AddExclusivePublicationAsync(channel string, streamID int32) *Pending[*ExclusivePublication] {
	r := publicationRequest[*ExclusivePublication](true, channel, streamID)
	r.adopt = func(k *conductor, answer unsafe.Pointer) *ExclusivePublication {
		native := *(**C.aeron_exclusive_publication_t)(answer)
		var constants C.aeron_publication_constants_t
		C.aeron_exclusive_publication_constants(native, &constants)
		// C holds padding to this limit too, though a lost message leaves a longer gap. Go checks both lengths.
		native.max_message_length = constants.term_buffer_length
		p := &ExclusivePublication{Publication{kind: kindExclusive}}
		p.attach(k, unsafe.Pointer(native), &constants, native.position_limit)
		return p
	}
	return ask(c, r)
}

// OfferBlock sends whole frames whose headers already name this publication and its position, as a replay
// does. The first must be a data frame, and the last must end within the current term.
func (p *ExclusivePublication) OfferBlock(block []byte) (int64, error) {
	if err := p.checkBlock(block); err != nil {
		return 0, err
	}
	// Here alone, C would start a term beyond the last.
	if p.Position() >= int64(p.info.TermLength)<<31 {
		return 0, p.atMaxPosition
	}
	if !p.enter() {
		return 0, p.closedError()
	}
	return p.leave(C.skein_offer_block(p.handle(), cBytes(block), C.size_t(len(block))))
}

// checkBlock makes sure that readers and the sender can walk the block. C checks the first frame's ids.
func (p *ExclusivePublication) checkBlock(block []byte) error {
	for rest := block; ; {
		if len(rest) < frame.HeaderLength {
			return fmt.Errorf("%w: block of %d bytes has no frame header at offset %d", ErrInvalidArgument, len(block), len(block)-len(rest))
		}
		f := frame.Frame(rest)
		if length := f.Length(); !fits(length, len(rest)) || (length > p.info.MTU && !f.IsPadding()) {
			return fmt.Errorf("%w: block of %d bytes has a frame of length %d at offset %d, and the MTU is %d",
				ErrInvalidArgument, len(block), length, len(block)-len(rest), p.info.MTU)
		}
		if rest = rest[frame.RunLength(rest):]; len(rest) == 0 {
			return nil
		}
	}
}

// AppendPadding adds one padding frame with length bytes after its header. The frame may span half a term,
// which is as far ahead as a receiver accepts.
func (p *ExclusivePublication) AppendPadding(length int) (int64, error) {
	if err := checkLength("padding", length, int(p.info.TermLength)/2-frame.HeaderLength); err != nil {
		return 0, err
	}
	if !p.enter() {
		return 0, p.closedError()
	}
	return p.leave(C.skein_append_padding(p.handle(), C.size_t(length)))
}

// Revoke closes the publication without lingering: subscribers lose what they have not read.
func (p *ExclusivePublication) Revoke() {
	if p.enter() {
		C.aeron_exclusive_publication_revoke_on_close((*C.aeron_exclusive_publication_t)(p.native))
		p.state.Add(-oneCall)
	}
	p.Close()
}
