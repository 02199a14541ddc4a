package aeron_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func ownPositions(t *testing.T, r *rig) {
	channel := udp(t)
	subs := []*aeron.Subscription{r.subscribe(channel), r.subscribe(channel), r.subscribe("aeron-spy:" + channel)}
	pub := r.publish(channel)
	first, second, spy := r.image(subs[0], &pub.Publication), r.image(subs[1], &pub.Publication), r.image(subs[2], &pub.Publication)

	end := send(t, pub, "a", "b")
	assert.Equal(t, []string{"a", "b"}, receive(t, first, 2))
	assert.Equal(t, []int64{end, 0, 0}, []int64{first.Position(), second.Position(), spy.Position()})

	subs[0].Close()
	send(t, pub, "c")
	assert.Equal(t, []string{"a", "b", "c"}, receive(t, second, 3))
	assert.Equal(t, []string{"a", "b", "c"}, receive(t, spy, 3))
	assert.Equal(t, end, first.Position())
}

func finalState(t *testing.T, r *rig) {
	// The linger gives a busy receiver time to hear the end of the stream.
	for _, channel := range []string{ipc, udp(t) + "|linger=5s"} {
		pub, image := r.pipe(channel)
		end := send(t, pub, "last")
		assert.EqualValues(t, math.MaxInt64, image.EndOfStreamPosition())
		assert.False(t, image.IsEndOfStream())
		receive(t, image, 1)

		pub.Close()
		await(t, "the image to close", image.IsClosed)
		if channel != ipc {
			// This blanks the log at once, which otherwise follows a moment later.
			require.NoError(t, r.Close())
		}
		assert.Equal(t, []int64{end, end}, []int64{image.Position(), image.EndOfStreamPosition()})
		assert.True(t, image.IsEndOfStream())
		assert.False(t, image.IsRevoked())
		assert.Zero(t, image.ActiveTransportCount())
		assert.Empty(t, image.Subscription().Images())
	}
}

func reject(t *testing.T, r *rig) {
	for _, channel := range []string{ipc, udp(t)} {
		pub, image := r.pipe(channel)
		image.Reject("not\x00wanted" + strings.Repeat("!", 2000))
		if channel == ipc {
			await(t, "the image to close", image.IsClosed)
		}
		var rejection *aeron.RejectionError
		for rejection == nil || rejection.RegistrationID != pub.Info().RegistrationID {
			require.ErrorAs(t, r.nextError(), &rejection)
		}
		assert.Equal(t, "not wanted"+strings.Repeat("!", 990), rejection.Reason)
	}
}

func portZero(t *testing.T, r *rig) {
	assert.Empty(t, r.subscribe(ipc).ResolvedEndpoint())

	sub := r.subscribe("aeron:udp?endpoint=127.0.0.1:0")
	await(t, "an endpoint", func() bool { return sub.ResolvedEndpoint() != "" })
	pub := r.publish("aeron:udp?term-length=64k|endpoint=" + sub.ResolvedEndpoint())
	image := r.image(sub, &pub.Publication)
	assert.Contains(t, image.Info().SourceIdentity, "127.0.0.1:")
}

const manual = "aeron:udp?term-length=64k|control-mode=manual"

func publicationDestinations(t *testing.T, r *rig) {
	pub := r.publish(manual)
	var channels []string
	var images []*aeron.Image
	for range 2 {
		channel := "aeron:udp?endpoint=" + testenv.Endpoint(t)
		sub := r.subscribe(channel)
		require.NoError(t, pub.AddDestination(t.Context(), channel))
		channels, images = append(channels, channel), append(images, r.image(sub, &pub.Publication))
	}
	send(t, pub, "both")
	for _, image := range images {
		assert.Equal(t, []string{"both"}, receive(t, image, 1))
	}

	require.NoError(t, pub.RemoveDestination(t.Context(), channels[0]))
	send(t, pub, "one")
	assert.Equal(t, []string{"one"}, receive(t, images[1], 1))

	pub.Close()
	assert.ErrorIs(t, pub.AddDestination(t.Context(), channels[0]), aeron.ErrClosed)
}

func subscriptionDestinations(t *testing.T, r *rig) {
	sub := r.subscribe(manual)
	endpoint := testenv.Endpoint(t)
	channel := "aeron:udp?endpoint=" + endpoint
	require.NoError(t, sub.AddDestination(t.Context(), channel))
	pub := r.publish(channel + "|term-length=64k")
	image := r.image(sub, &pub.Publication)
	send(t, pub, "hello")
	assert.Equal(t, []string{"hello"}, receive(t, image, 1))
	assert.Equal(t, []string{endpoint}, sub.LocalAddresses())
	await(t, "an active transport", func() bool { return image.ActiveTransportCount() == 1 })

	require.NoError(t, sub.RemoveDestination(t.Context(), channel))
	await(t, "the socket to close", func() bool { return sub.ResolvedEndpoint() == "" })

	sub.Close()
	assert.ErrorIs(t, sub.AddDestination(t.Context(), channel), aeron.ErrSubscriptionClosed)
}

func TestImageHandlersRunInOrderAndMayCloseTheClient(t *testing.T) {
	events := make(chan string, 2)
	r := embedded(t)
	closer := make(chan *aeron.Client, 1)
	other := connect(t, aeron.Config{
		Dir: r.Dir(),
		OnAvailableImage: func(*aeron.Image) {
			assert.NoError(t, (<-closer).Close())
			events <- "came"
		},
		OnUnavailableImage: func(*aeron.Image) { events <- "went" },
	})
	closer <- other.Client
	other.streamID = r.streamID
	other.subscribe(ipc)
	r.publish(ipc)
	await(t, "both handlers", func() bool { return len(events) == 2 })
	assert.Equal(t, []string{"came", "went"}, []string{<-events, <-events})
}
