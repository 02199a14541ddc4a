package simaeron

import "github.com/skein/skein/internal/msgqueue"

func (p *publication) OfferBatch(messages *msgqueue.Queue) (count int, err error) {
	for ; messages.Len() > 0; count++ {
		if _, err := p.Offer(messages.Peek(), nil); err != nil {
			return count, err
		}
		messages.Pop()
	}
	return count, nil
}
