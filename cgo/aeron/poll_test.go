package aeron_test

import (
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/frame"
)

// span is how far a message of 1 to 32 bytes moves the position.
const span = 64

func collect(into *[]string) aeron.FragmentHandler {
	return func(payload []byte, _ aeron.Header) { *into = append(*into, string(payload)) }
}

func TestPollsStopAtTheirLimits(t *testing.T) {
	pub, image := embedded(t).pipe(ipc)
	send(t, pub, "a", "b", "c", "d", "e")
	var got []string

	assert.Zero(t, image.Poll(collect(&got), 0))
	assert.Zero(t, image.Poll(nil, 10))
	assert.Zero(t, image.BoundedPoll(collect(&got), math.MinInt64, 10))
	assert.Equal(t, 2, image.Poll(collect(&got), 2))
	assert.Zero(t, image.BoundedPoll(collect(&got), 2*span, 10))
	assert.Equal(t, 2, image.BoundedPoll(collect(&got), 3*span+1, 10), "a frame that starts below the limit counts")
	assert.Equal(t, 1, image.Poll(collect(&got), math.MaxInt))
	assert.Equal(t, []string{"a", "b", "c", "d", "e"}, got)
}

func TestAControlledHandlerSteersThePoll(t *testing.T) {
	pub, image := embedded(t).pipe(ipc)
	send(t, pub, "continue", "commit", "break", "abort")
	actions := map[string]aeron.Action{"commit": aeron.Commit, "break": aeron.Break, "abort": aeron.Abort}
	var committed []int64
	handler := func(payload []byte, header aeron.Header) aeron.Action {
		committed = append(committed, header.Image.Position())
		return actions[string(payload)]
	}
	assert.Equal(t, 3, image.Subscription().ControlledPoll(handler, 10))
	assert.Zero(t, image.ControlledPoll(handler, 10))
	assert.Zero(t, image.BoundedControlledPoll(handler, 3*span, 10))
	assert.Equal(t, []int64{0, 0, 2 * span, 3 * span}, committed)
	assert.Equal(t, []string{"abort"}, receive(t, image, 1))
}

func TestHeadersDescribeEachFragment(t *testing.T) {
	pub, image := embedded(t).pipe(ipc + "|mtu=128")
	send(t, pub, strings.Repeat("x", 200))
	claim, err := pub.Claim(1)
	require.NoError(t, err)
	claim.SetReserved(-42)
	require.NoError(t, claim.Commit())

	var got [][]any
	image.Poll(func(payload []byte, h aeron.Header) {
		got = append(got, []any{cap(payload), h.IsBegin(), h.IsEnd(), int(h.Position), int(h.Reserved())})
	}, 10)
	assert.Equal(t, [][]any{{96, true, false, 128, 0}, {96, false, false, 256, 0}, {8, false, true, 320, 0}, {1, true, true, 384, -42}}, got)
}

func TestReadShowsWholeFramesAndMovesByWhatIsConsumed(t *testing.T) {
	pub, image := embedded(t).pipe(ipc)
	send(t, pub, "a", "b", "c", "d")
	shown := func(limit int64, maxBytes int) (length int) {
		image.Read(limit, maxBytes, func(block []byte) int {
			length = len(block)
			return -1
		})
		return length
	}
	assert.Equal(t, span, shown(aeron.NoLimit, math.MinInt))
	assert.Equal(t, 2*span, shown(aeron.NoLimit, 3*span-1))
	assert.Equal(t, 3*span, shown(3*span, math.MaxInt))
	assert.Zero(t, shown(0, math.MaxInt))

	assert.Equal(t, span, image.Read(aeron.NoLimit, math.MaxInt, func([]byte) int {
		assert.Zero(t, shown(aeron.NoLimit, span), "a poll within a poll")
		return span
	}))
	assert.Equal(t, span, image.Read(aeron.NoLimit, span, func([]byte) int { return math.MaxInt }))
	assert.Equal(t, 2*span, image.Subscription().BlockPoll(func(block []byte, from *aeron.Image) {
		assert.Same(t, image, from)
		assert.Equal(t, "c", string(frame.Frame(block).Payload()))
	}, math.MaxInt))
}

func TestASubscriptionGivesEachImageItsTurn(t *testing.T) {
	r := embedded(t)
	sub := r.subscribe(ipc)
	for _, name := range []string{"a", "b", "c"} {
		pub := r.publish(ipc)
		r.image(sub, &pub.Publication)
		send(t, pub, name, name, name)
	}
	var got []string
	for range 3 {
		assert.Equal(t, 1, sub.Poll(collect(&got), 1))
	}
	assert.ElementsMatch(t, []string{"a", "b", "c"}, got)
	assert.Len(t, (&inbox{from: sub}).await(t, 6), 6)
}

func TestAnAbortedMessageIsDeliveredAgainWhole(t *testing.T) {
	pub, image := embedded(t).pipe(ipc + "|mtu=128")
	long := strings.Repeat("0123456789", 50)
	end := send(t, pub, long)
	send(t, pub, "next")
	var got []string
	answer := func(action aeron.Action) aeron.MessageHandler {
		return func(m aeron.Message) aeron.Action {
			got = append(got, string(m.Data))
			assert.Equal(t, end, m.Position)
			return action
		}
	}
	assert.Zero(t, image.BoundedPollMessages(answer(aeron.Continue), 128, termLength))
	assert.Zero(t, image.PollMessages(answer(aeron.Abort), termLength))
	assert.Equal(t, 1, image.PollMessages(answer(aeron.Break), termLength))
	assert.Equal(t, []string{long, long}, got)
	assert.Equal(t, end, image.Position())
}

func TestAPanickingHandlerLeavesTheImageReadable(t *testing.T) {
	pub, image := embedded(t).pipe(ipc)
	send(t, pub, "a", "b")
	assert.Panics(t, func() { image.Poll(func([]byte, aeron.Header) { panic("handler") }, 1) })
	assert.Panics(t, func() { image.PollMessages(func(aeron.Message) aeron.Action { panic("handler") }, span) })
	assert.Equal(t, []string{"a", "b"}, receive(t, image, 2))
}

func TestACorruptFrameLengthClosesTheImage(t *testing.T) {
	for _, length := range []int32{1, frame.HeaderLength - 1, termLength, math.MaxInt32} {
		r := embedded(t)
		pub, image := r.pipe(ipc)
		send(t, pub, "good")
		claim, err := pub.Claim(1)
		require.NoError(t, err)
		(*atomic.Int32)(unsafe.Add(unsafe.Pointer(&claim.Payload[0]), -frame.HeaderLength)).Store(length)

		var got []string
		assert.Equal(t, 1, image.Poll(collect(&got), 10))
		assert.Equal(t, []string{"good"}, got)
		assert.True(t, image.IsClosed())
		assert.EqualValues(t, span, image.Position())
		assert.Empty(t, image.Subscription().Images())
		require.ErrorIs(t, r.nextError(), aeron.ErrCorruptFrame)
		require.ErrorContains(t, r.nextError(), "rejected by a subscriber")
		assert.ErrorIs(t, claim.Commit(), aeron.ErrClaimLost)
	}
}

func TestMessagesAllocateNothing(t *testing.T) {
	r := embedded(t)
	pub, image := r.pipe(ipc)
	sub, counter, unconnected := image.Subscription(), r.counter(), r.publish(udp(t))
	long := make([]byte, 3000)
	fragments, messages, bytes := 0, 0, 0
	assert.Zero(t, testing.AllocsPerRun(500, func() {
		var head, body [16]byte
		_, _ = pub.OfferVector(head[:], body[:])
		fragments += sub.Poll(func([]byte, aeron.Header) { bytes++ }, 10)
		if claim, err := pub.Claim(8); err == nil {
			_ = claim.Commit()
		}
		bytes += sub.BlockPoll(func([]byte, *aeron.Image) {}, termLength)
		_, _ = pub.Offer(long)
		messages += sub.PollMessages(ignoreMessage, termLength)
		_, _ = unconnected.Offer(long)
		counter.Set(pub.Position() + pub.Limit())
	}))
	assert.Positive(t, min(fragments, messages, bytes))
}

func ignoreMessage(aeron.Message) aeron.Action { return aeron.Continue }
