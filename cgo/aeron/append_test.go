package aeron_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
)

// A batch is always written by C. Two publications with the same ids, on two drivers, must hold the same bytes.
func TestFramesWrittenInGoAreThoseThatCWrites(t *testing.T) {
	t.Parallel()
	const channel = "aeron:ipc?term-length=64k|session-id=-7|init-term-id=2147483646|term-id=2147483646|term-offset=64"
	for _, shared := range []bool{false, true} {
		var logs [2][]byte
		streamID := lastStreamID.Add(1)
		for side := range logs {
			r, random := embedded(t), rand.New(rand.NewPCG(3, 4))
			r.streamID = streamID
			sub := r.subscribe(channel)
			var pub *aeron.Publication
			if shared {
				pub = r.share(channel)
			} else {
				pub = &r.publish(channel).Publication
			}
			image := r.image(sub, pub)
			read := func() {
				image.Read(aeron.NoLimit, termLength, func(block []byte) int {
					logs[side] = append(logs[side], block...)
					return len(block)
				})
			}
			for i := range 600 {
				message := noise(random, random.IntN(1500))
				var batch aeron.Batch
				batch.Push(message, nil)
				write(t, func() (int64, error) {
					if side == 0 && i%5 > 0 {
						return pub.Offer(message)
					}
					_, err := pub.OfferBatch(&batch)
					return 0, err
				}, read)
			}
			require.Equal(t, pub.Position(), image.Position())
		}
		require.Greater(t, len(logs[0]), 4*termLength)
		require.Equal(t, logs[1], logs[0])
	}
}
