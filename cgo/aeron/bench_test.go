package aeron_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
)

// benchPipe runs its driver on the benchmark's own thread, so the figures do not depend on a second core.
func benchPipe(b *testing.B) (pub *aeron.ExclusivePublication, image *aeron.Image, cycle func()) {
	d, cycle := invoked(b)
	r := connect(b, aeron.Config{Dir: d.Dir(), PreTouch: true})
	const channel = "aeron:ipc?term-length=1m"
	adding, subscribing := r.AddExclusivePublicationAsync(channel, r.streamID), r.AddSubscriptionAsync(channel, r.streamID)
	await(b, "a connection", func() bool {
		cycle()
		pub, _, _ = adding.Poll()
		sub, _, _ := subscribing.Poll()
		if pub != nil && sub != nil {
			image = sub.ImageBySession(pub.Info().SessionID)
		}
		return image != nil
	})
	return pub, image, cycle
}

func ignoreFragment([]byte, aeron.Header) {}

// BenchmarkIPC is the cost of one message, written and read on one thread, with a poll after each batch.
func BenchmarkIPC(b *testing.B) {
	offer := func(pub *aeron.ExclusivePublication, message []byte) error {
		_, err := pub.Offer(message)
		return err
	}
	claim := func(pub *aeron.ExclusivePublication, message []byte) error {
		claim, err := pub.Claim(len(message))
		if err != nil {
			return err
		}
		copy(claim.Payload, message)
		return claim.Commit()
	}
	var gathered aeron.Batch
	gather := func(pub *aeron.ExclusivePublication, message []byte) (err error) {
		if gathered.Len() == 64 {
			_, err = pub.OfferBatch(&gathered)
		}
		if err == nil {
			gathered.Push(message, nil)
		}
		return err
	}
	for _, c := range []struct {
		name          string
		write         func(*aeron.ExclusivePublication, []byte) error
		length, batch int
	}{{"offer", offer, 32, 1}, {"offer", offer, 32, 64}, {"offerbatch", gather, 32, 64}, {"claim", claim, 32, 64}, {"offer", offer, 1024, 64}} {
		b.Run(fmt.Sprintf("%s/%dB/batch%d", c.name, c.length, c.batch), func(b *testing.B) {
			pub, image, cycle := benchPipe(b)
			message, unread := make([]byte, c.length), 0
			b.ReportAllocs()
			for b.Loop() {
				for c.write(pub, message) != nil {
					cycle()
				}
				if unread++; unread >= c.batch {
					unread -= image.Poll(ignoreFragment, c.batch)
				}
			}
		})
	}
}

func BenchmarkEmptyPoll(b *testing.B) {
	_, image, _ := benchPipe(b)
	sub := image.Subscription()
	b.Run("image", func(b *testing.B) {
		for b.Loop() {
			image.Read(aeron.NoLimit, termLength, nil)
		}
	})
	b.Run("subscription", func(b *testing.B) {
		for b.Loop() {
			sub.Poll(ignoreFragment, 10)
		}
	})
}

// BenchmarkRequest is a round trip through the conductor and a driver on its own thread.
func BenchmarkRequest(b *testing.B) {
	r := embedded(b)
	for b.Loop() {
		_, err := r.NextSessionID(b.Context(), r.streamID)
		require.NoError(b, err)
	}
}
