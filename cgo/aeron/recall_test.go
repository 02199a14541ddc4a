package aeron_test

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/stream"
)

// recalling is as much of a stream.Publication as stream.Recollect uses.
type recalling struct {
	stream.Publication
	pub *aeron.Publication
}

func (r recalling) Info() *stream.PublicationInfo     { return r.pub.Info() }
func (r recalling) Position() int64                   { return r.pub.Position() }
func (r recalling) Recall(from int64) (int64, []byte) { return r.pub.Recall(from) }

func TestRecallGivesAllThatASubscriberHasNotRead(t *testing.T) {
	r, random := embedded(t), rand.New(rand.NewPCG(1, 2))
	pub, image := r.pipe(udp(t))
	in := inbox{from: image}
	for round := range 20 {
		from, count := pub.Position(), len(in.await(t, 0))
		var want, got [][]byte
		await(t, "back pressure", func() bool {
			message := noise(random, random.IntN(pub.Info().MaxMessageLength))
			_, err := pub.Offer(message)
			if err == nil {
				want = append(want, message)
			}
			return len(want) > 0 && pub.Position() >= pub.Limit()
		})
		kept := stream.Recollect(recalling{pub: &pub.Publication}, 0)
		kept.Messages(from, func(message []byte) { got = append(got, bytes.Clone(message)) })
		require.Equal(t, want, got, "round %d", round)
		in.await(t, count+len(want))
	}
	start, _ := pub.Recall(0)
	require.Positive(t, start, "the first terms were wiped")

	ipc, _ := r.pipe("aeron:ipc?term-length=64k")
	send(t, ipc, "read or not")
	pub.Close()
	for _, p := range []*aeron.ExclusivePublication{ipc, pub} {
		start, frames := p.Recall(0)
		require.Equal(t, p.Position(), start)
		require.Empty(t, frames)
	}
}
