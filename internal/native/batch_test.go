package native_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

func TestBatchWritesWhatSingleOffersWrite(t *testing.T) {
	streams := native.Streams(connect(t))

	// write returns the position after each message, and the stream's bytes.
	write := func(streamID int32, wrap func(stream.Publication) stream.Publication) (positions []int64, log []byte) {
		// The term id wraps on the way.
		const channel = "aeron:ipc?term-length=64k|mtu=1408|init-term-id=2147483640|term-id=2147483640|term-offset=64"
		subscription := result(t, streams.AddSubscription("aeron:ipc", streamID))
		publication := wrap(result(t, streams.AddExclusivePublication(channel, streamID)))
		await(t, func() bool { return len(subscription.Images()) > 0 })
		image, deadline := subscription.Images()[0], time.Now().Add(testenv.Patience)
		read := func() {
			require.True(t, time.Now().Before(deadline))
			image.Read(stream.NoLimit, 1<<20, func(block []byte) int {
				for rest := bytes.Clone(block); len(rest) > 0; rest = rest[frame.Frame(rest).Span():] {
					frame.Frame(rest).SetSessionID(0)
					frame.Frame(rest).SetStreamID(0)
					log = append(log, rest[:frame.Frame(rest).Span()]...)
				}
				return len(block)
			})
		}
		random := rand.New(rand.NewPCG(1, 2))
		for i := range 5000 {
			message := bytes.Repeat([]byte{byte(i)}, random.IntN([]int{40, 100, 100, 1600}[i%4]))
			position, err := publication.Offer(message[:len(message)/3], message[len(message)/3:])
			for ; errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected); position, err = publication.Offer(message, nil) {
				read()
			}
			require.NoError(t, err)
			require.Equal(t, position, publication.Position())
			positions = append(positions, position)
		}
		publication.Close()
		for image.Position() < positions[len(positions)-1] {
			read()
		}
		_, err := publication.Offer(nil, nil)
		require.ErrorIs(t, err, stream.ErrClosed)
		return positions, log
	}
	wantPositions, wantLog := write(1, func(p stream.Publication) stream.Publication { return p })
	positions, log := write(2, func(p stream.Publication) stream.Publication { return stream.NewBatch(p) })
	require.Equal(t, wantPositions, positions)
	require.True(t, bytes.Equal(wantLog, log), "the streams' bytes differ")
}
