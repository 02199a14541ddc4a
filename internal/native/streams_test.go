package native_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

const ipc = "aeron:ipc?term-length=64k"

func connect(t *testing.T) *aeron.Client {
	t.Helper()
	d := testenv.EmbeddedDriver(t, "aeron.timer.interval=10ms")
	client, err := aeron.Connect(t.Context(), aeron.Config{Dir: d.Dir(), Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return client
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, time.Millisecond)
}

func result[T comparable](t *testing.T, pending stream.Pending[T]) (value T) {
	t.Helper()
	await(t, func() (done bool) {
		value, done, _ = pending.Poll()
		return done
	})
	again, _, err := pending.Poll()
	require.NoError(t, err)
	require.True(t, value == again, "every Poll gives the same value") //nolint:testifylint // Equal would accept a copy
	return value
}

func TestAnInboxGetsOffersAndClaimsWithoutAllocating(t *testing.T) {
	streams := native.Streams(connect(t))
	sub := result(t, streams.AddSubscription(ipc, 1))
	pub := result(t, streams.AddExclusivePublication(ipc, 1))
	await(t, func() bool { return len(sub.Images()) == 1 && pub.Limit() > 0 })

	got := make([]byte, 0, 4096)
	inbox := stream.NewInbox(sub, func(message []byte, _ *stream.Reader) stream.Action {
		got = append(got, message...)
		return stream.Continue
	})
	head, body := []byte("a"), []byte("b")
	assert.Zero(t, testing.AllocsPerRun(49, func() {
		_, _ = pub.Offer(head, body)
		payload, _, _ := pub.Claim(1)
		copy(payload, "c")
		pub.Commit()
		_, _, _ = pub.Claim(1)
		pub.Abort()
		inbox.Poll(4096)
	}))
	assert.Equal(t, strings.Repeat("abc", 50), string(got))
}

func TestImagesKeepTheirIdentityAsOthersComeAndGo(t *testing.T) {
	streams := native.Streams(connect(t))
	sub := result(t, streams.AddSubscription(ipc, 1))
	first := result(t, streams.AddExclusivePublication(ipc, 1))
	await(t, func() bool { return len(sub.Images()) == 1 })
	image := sub.Images()[0]

	second := result(t, streams.AddPublication(ipc, 1))
	await(t, func() bool { return len(sub.Images()) == 2 })
	assert.Same(t, image, sub.Images()[0])

	first.Revoke()
	await(t, func() bool { return len(sub.Images()) == 1 })
	assert.True(t, image.IsClosed())
	assert.Equal(t, second.Info().SessionID, sub.Images()[0].Info().SessionID)

	_, err := second.AppendPadding(0)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
}

func TestAFailedAddGivesANilValue(t *testing.T) {
	client := connect(t)
	streams := native.Streams(client)
	require.NoError(t, client.Close())
	counter, done, err := streams.AddCounter(1000, nil, "").Poll()
	assert.True(t, done && counter == nil)
	assert.ErrorIs(t, err, stream.ErrClientClosed)
	assert.ErrorIs(t, streams.Err(), stream.ErrClientClosed)
}

func TestWorkersWakeTheLoop(t *testing.T) {
	woken := make(chan struct{}, 1)
	worker := native.Env(connect(t), nil, func() { woken <- struct{}{} }).NewWorker()
	task := host.Go(worker, func() error { return errors.ErrUnsupported })
	worker.Close()
	assert.Len(t, woken, 1)
	assert.ErrorIs(t, task.Err(), errors.ErrUnsupported)
}
