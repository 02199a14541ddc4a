package native

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/stream"
)

// Streams presents client as a stream.Client. The caller still closes client.
func Streams(client *aeron.Client) stream.Client { return streams{client} }

type streams struct{ client *aeron.Client }

func (s streams) AddPublication(channel string, streamID int32) stream.Pending[stream.Publication] {
	return wrap(s.client.AddPublicationAsync(channel, streamID), func(p *aeron.Publication) stream.Publication {
		return &publication{Publication: p}
	})
}

func (s streams) AddExclusivePublication(channel string, streamID int32) stream.Pending[stream.Publication] {
	return wrap(s.client.AddExclusivePublicationAsync(channel, streamID), func(p *aeron.ExclusivePublication) stream.Publication {
		return &publication{Publication: &p.Publication, exclusive: p}
	})
}

func (s streams) AddSubscription(channel string, streamID int32) stream.Pending[stream.Subscription] {
	return wrap(s.client.AddSubscriptionAsync(channel, streamID), func(s *aeron.Subscription) stream.Subscription {
		return &subscription{Subscription: s}
	})
}

func (s streams) AddCounter(typeID int32, key []byte, label string) stream.Pending[stream.Counter] {
	return wrap(s.client.AddCounterAsync(typeID, key, label), func(c *aeron.Counter) stream.Counter { return c })
}

func (s streams) NextSessionID(streamID int32) stream.Pending[int32] {
	return s.client.NextSessionIDAsync(streamID)
}

func (s streams) NextCorrelationID() int64  { return s.client.NextCorrelationID() }
func (s streams) ClientID() int64           { return s.client.ID() }
func (s streams) Counters() stream.Counters { return s.client.Counters() }
func (s streams) Err() error                { return s.client.Err() }

// pending converts an answer once, so that every Poll gives the same value.
type pending[From, To any] struct {
	*aeron.Pending[From]
	convert func(From) To
	value   To
}

func wrap[From, To any](p *aeron.Pending[From], convert func(From) To) stream.Pending[To] {
	return &pending[From, To]{Pending: p, convert: convert}
}

func (p *pending[From, To]) Poll() (To, bool, error) {
	answer, done, err := p.Pending.Poll()
	if done && err == nil && p.convert != nil {
		p.value, p.convert = p.convert(answer), nil
	}
	return p.value, done, err
}

var errShared = fmt.Errorf("%w: blocks and padding need an exclusive publication", errors.ErrUnsupported)

type publication struct {
	*aeron.Publication
	// exclusive is nil for a shared publication.
	exclusive *aeron.ExclusivePublication
	claim     aeron.Claim
}

func (p *publication) Offer(head, body []byte) (int64, error) { return p.OfferPair(head, body) }

func (p *publication) Claim(length int) (payload []byte, position int64, err error) {
	p.claim.Abort()
	p.claim, err = p.Publication.Claim(length)
	return p.claim.Payload, p.claim.Position, err
}

// Commit leaves a closed publication for the next write to report.
func (p *publication) Commit() { _ = p.claim.Commit() }

func (p *publication) Abort() { p.claim.Abort() }

func (p *publication) OfferBlock(block []byte) (int64, error) {
	if p.exclusive == nil {
		return 0, errShared
	}
	return p.exclusive.OfferBlock(block)
}

func (p *publication) AppendPadding(length int) (int64, error) {
	if p.exclusive == nil {
		return 0, errShared
	}
	return p.exclusive.AppendPadding(length)
}

func (p *publication) AddDestination(channel string) stream.Pending[struct{}] {
	return p.AddDestinationAsync(channel)
}

func (p *publication) RemoveDestination(channel string) stream.Pending[struct{}] {
	return p.RemoveDestinationAsync(channel)
}

func (p *publication) Revoke() {
	if p.exclusive != nil {
		p.exclusive.Revoke()
	}
	p.Close()
}

type subscription struct {
	*aeron.Subscription
	// images is source as interface values.
	source []*aeron.Image
	images []stream.Image
}

func (s *subscription) Images() []stream.Image {
	// A list never changes once it is published, so its first element's address identifies it.
	if now := s.Subscription.Images(); len(now) != len(s.source) || (len(now) > 0 && &now[0] != &s.source[0]) {
		s.source, s.images = now, slices.Grow([]stream.Image(nil), len(now))
		for _, image := range now {
			s.images = append(s.images, image)
		}
	}
	return s.images
}

func (s *subscription) AddDestination(channel string) stream.Pending[struct{}] {
	return s.AddDestinationAsync(channel)
}

func (s *subscription) RemoveDestination(channel string) stream.Pending[struct{}] {
	return s.RemoveDestinationAsync(channel)
}
