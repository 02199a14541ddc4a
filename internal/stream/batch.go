package stream

import "github.com/skein/skein/internal/frame"

// batchLength keeps a batch in the processor's cache.
const batchLength = 16 << 10

// Batch is an exclusive publication that gathers short messages and writes them as one block, which saves
// a call into C for each. The frames and positions are those that single offers would give.
// Subscribers see a message only after Flush, or after a later write of another kind.
type Batch struct {
	Publication

	block []byte
	// next describes the frame after the block, and position is where that starts.
	next     frame.Header
	position int64
	// limit and termEnd are as they were when the block began.
	limit, termEnd int64
	mtu            int
}

// NewBatch takes over an exclusive publication.
func NewBatch(p Publication) *Batch {
	info := p.Info()
	return &Batch{
		Publication: p,
		block:       make([]byte, 0, batchLength),
		next:        frame.Header{Flags: frame.Unfragmented, Type: frame.TypeData, SessionID: info.SessionID, StreamID: info.StreamID},
		mtu:         min(info.MTU, info.MaxMessageLength, batchLength/4),
	}
}

// Offer implements Publication.
func (b *Batch) Offer(head, body []byte) (int64, error) {
	length := frame.HeaderLength + len(head) + len(body)
	span := frame.Align(length)
	if len(b.block) == 0 || !b.takes(length, span) {
		if err := b.Flush(); err != nil {
			return 0, err
		}
		if b.begin(); !b.takes(length, span) {
			return b.Publication.Offer(head, body)
		}
	}
	start := len(b.block)
	b.block = b.block[:start+span]
	f := b.block[start:]
	*(*[frame.Alignment]byte)(f[span-frame.Alignment:]) = [frame.Alignment]byte{}
	b.next.Length = length
	b.next.Put(f)
	copy(f[frame.HeaderLength:], head)
	copy(f[frame.HeaderLength+len(head):], body)
	b.next.TermOffset += int32(span)
	b.position += int64(span)
	return b.position, nil
}

func (b *Batch) begin() {
	info := b.Info()
	b.position, b.limit = b.Publication.Position(), b.Limit()
	b.next.TermID, b.next.TermOffset = frame.Locate(b.position, info.InitialTermID, info.TermLength)
	b.termEnd = min(b.position+int64(info.TermLength-b.next.TermOffset), int64(info.TermLength)<<31)
}

func (b *Batch) takes(length, span int) bool {
	return length <= b.mtu && len(b.block)+span <= batchLength && b.position < b.limit && b.position+int64(span) <= b.termEnd
}

// Flush writes what has been gathered. It fails only if the publication has since closed or lost its
// subscribers, and then keeps the messages for another try.
func (b *Batch) Flush() error {
	if len(b.block) == 0 {
		return nil
	}
	_, err := b.Publication.OfferBlock(b.block)
	if err == nil {
		b.block = b.block[:0]
	}
	return err
}

// Position includes what has been gathered.
func (b *Batch) Position() int64 {
	if len(b.block) > 0 {
		return b.position
	}
	return b.Publication.Position()
}

// Claim implements Publication.
func (b *Batch) Claim(length int) (payload []byte, position int64, err error) {
	if err := b.Flush(); err != nil {
		return nil, 0, err
	}
	return b.Publication.Claim(length)
}

// OfferBlock implements Publication.
func (b *Batch) OfferBlock(block []byte) (int64, error) {
	if err := b.Flush(); err != nil {
		return 0, err
	}
	return b.Publication.OfferBlock(block)
}

// AppendPadding implements Publication.
func (b *Batch) AppendPadding(length int) (int64, error) {
	if err := b.Flush(); err != nil {
		return 0, err
	}
	return b.Publication.AppendPadding(length)
}

// Close flushes first, if the publication still takes the block.
func (b *Batch) Close() {
	_ = b.Flush()
	b.block = b.block[:0]
	b.Publication.Close()
}
