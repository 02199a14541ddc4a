package aeron_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

const (
	termLength = 64 << 10
	ipc        = "aeron:ipc?term-length=64k"
)

// brisk makes a driver notice closes and free their resources in milliseconds.
var brisk = []string{"aeron.timer.interval=10ms", "aeron.publication.linger.timeout=20ms"}

var lastStreamID atomic.Int32

// rig is a client, with a stream id that no other test uses.
type rig struct {
	*aeron.Client
	t        testing.TB
	streamID int32
	// errs gets what OnError does.
	errs chan error
}

func connect(t testing.TB, cfg aeron.Config) *rig {
	t.Helper()
	r := &rig{t: t, streamID: lastStreamID.Add(1), errs: make(chan error, 1000)}
	cfg.OnError = func(err error) { r.errs <- err }
	if cfg.DriverTimeout == 0 {
		cfg.DriverTimeout = testenv.Patience
	}
	var err error
	r.Client, err = aeron.Connect(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// embedded is a client on a driver of its own.
func embedded(t testing.TB) *rig {
	t.Helper()
	return connect(t, aeron.Config{Dir: testenv.EmbeddedDriver(t, brisk...).Dir()})
}

func udp(t testing.TB) string {
	t.Helper()
	return "aeron:udp?term-length=64k|endpoint=" + testenv.Endpoint(t)
}

func (r *rig) publish(channel string) *aeron.ExclusivePublication {
	r.t.Helper()
	pub, err := r.AddExclusivePublication(r.t.Context(), channel, r.streamID)
	require.NoError(r.t, err)
	return pub
}

func (r *rig) share(channel string) *aeron.Publication {
	r.t.Helper()
	pub, err := r.AddPublication(r.t.Context(), channel, r.streamID)
	require.NoError(r.t, err)
	return pub
}

func (r *rig) subscribe(channel string) *aeron.Subscription {
	r.t.Helper()
	sub, err := r.AddSubscription(r.t.Context(), channel, r.streamID)
	require.NoError(r.t, err)
	return sub
}

func (r *rig) counter() *aeron.Counter {
	r.t.Helper()
	counter, err := r.AddCounter(r.t.Context(), 1000+r.streamID, nil, "test")
	require.NoError(r.t, err)
	return counter
}

// pipe is a connected publication and its image.
func (r *rig) pipe(channel string) (*aeron.ExclusivePublication, *aeron.Image) {
	r.t.Helper()
	sub := r.subscribe(channel)
	pub := r.publish(channel)
	return pub, r.image(sub, &pub.Publication)
}

func (r *rig) image(sub *aeron.Subscription, pub *aeron.Publication) (image *aeron.Image) {
	r.t.Helper()
	await(r.t, "an image and room to write", func() bool {
		image = sub.ImageBySession(pub.Info().SessionID)
		return image != nil && pub.IsConnected() && pub.Limit() > pub.Position()
	})
	return image
}

func (r *rig) nextError() error {
	r.t.Helper()
	await(r.t, "an error", func() bool { return len(r.errs) > 0 })
	return <-r.errs
}

// await runs condition on the test's goroutine, so it may poll and assert.
func await(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(testenv.Patience); !condition(); time.Sleep(100 * time.Microsecond) {
		require.True(t, time.Now().Before(deadline), "timed out waiting for %s", what)
	}
}

// write repeats a write until it is accepted, calling each of between after a refusal.
func write(t testing.TB, attempt func() (int64, error), between ...func()) (position int64) {
	t.Helper()
	await(t, "a write", func() bool {
		var err error
		if position, err = attempt(); err != nil && !errors.Is(err, aeron.ErrNotConnected) {
			require.ErrorIs(t, err, aeron.ErrRetry)
		}
		for _, f := range between {
			f()
		}
		return err == nil
	})
	return position
}

type offerer interface {
	Offer(message []byte) (int64, error)
}

func send(t testing.TB, pub offerer, messages ...string) (position int64) {
	t.Helper()
	for _, message := range messages {
		position = write(t, func() (int64, error) { return pub.Offer([]byte(message)) })
	}
	return position
}

// inbox collects whole messages.
type inbox struct {
	from interface {
		PollMessages(handler aeron.MessageHandler, maxBytes int) int
	}
	got []string
}

func (in *inbox) poll() {
	in.from.PollMessages(func(m aeron.Message) aeron.Action {
		in.got = append(in.got, string(m.Data))
		return aeron.Continue
	}, termLength)
}

func (in *inbox) await(t testing.TB, count int) []string {
	t.Helper()
	await(t, "messages", func() bool {
		in.poll()
		return len(in.got) >= count
	})
	return slices.Clone(in.got)
}

func receive(t testing.TB, image *aeron.Image, count int) []string {
	t.Helper()
	return (&inbox{from: image}).await(t, count)
}

func noise(random *rand.Rand, length int) []byte {
	b := make([]byte, length)
	for i := range b {
		b[i] = byte(random.Uint32())
	}
	return b
}
