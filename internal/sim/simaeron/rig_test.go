package simaeron_test

import (
	"bytes"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

// rig is one driver, real or fake, and a way to let its time pass.
type rig struct {
	*testing.T
	stream.Client
	streamID int32
	connect  func() (client stream.Client, closeClient func())
	sleep    func(time.Duration)
	endpoint func() string
}

// Both drivers get the same short timers, so that the contract runs in seconds.
const (
	timerInterval = 50 * time.Millisecond
	linger        = 300 * time.Millisecond
	imageTimeout  = 3 * time.Second
	termLength    = 64 << 10
	// settle is long enough for whatever is going to happen at once. Only negative checks rely on it.
	settle = 250 * time.Millisecond
)

func fakeRig(t *testing.T, seed uint64) *rig {
	cfg := sim.DefaultConfig(seed)
	d := &cfg.Driver
	d.TimerInterval, d.Linger, d.ImageTimeout, d.TermLength, d.IPCTermLength = timerInterval, linger, imageTimeout, termLength, termLength
	w := sim.New(cfg)
	h, port := w.AddHost("host"), 9000
	r := &rig{T: t, streamID: 7, sleep: w.Run}
	r.endpoint = func() string { port++; return fmt.Sprint("127.0.0.1:", port) }
	r.connect = func() (stream.Client, func()) {
		client := h.Driver().Connect(w.Lane)
		return client, client.Close
	}
	r.Client, _ = r.connect()
	return r
}

var _ stream.Client = (*simaeron.Client)(nil)

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for waited := time.Duration(0); !done(); waited += time.Millisecond {
		if waited > testenv.Patience/2 {
			r.Fatalf("gave up waiting for %s", what)
		}
		r.sleep(time.Millisecond)
	}
}

func result[T any](r *rig, pending stream.Pending[T]) (value T, err error) {
	r.Helper()
	r.await("the driver's answer", func() (done bool) {
		value, done, err = pending.Poll()
		return done
	})
	return value, err
}

func must[T any](r *rig, pending stream.Pending[T]) T {
	r.Helper()
	value, err := result(r, pending)
	require.NoError(r, err)
	return value
}

func (r *rig) udp() channel.URI { return channel.UDP().With(channel.Endpoint, r.endpoint()) }

func manual() channel.URI { return channel.UDP().With(channel.ControlMode, channel.ControlModeManual) }

func (r *rig) publish(uri channel.URI) stream.Publication {
	r.Helper()
	return must(r, r.AddExclusivePublication(uri.String(), r.streamID))
}

func (r *rig) subscribe(uri channel.URI) stream.Subscription {
	r.Helper()
	return must(r, r.AddSubscription(uri.String(), r.streamID))
}

func (r *rig) image(sub stream.Subscription, pub stream.Publication) (image stream.Image) {
	r.Helper()
	r.await("an image", func() bool {
		image = stream.ImageBySession(sub, pub.Info().SessionID)
		return image != nil
	})
	return image
}

// pair connects a publication to a subscription.
func (r *rig) pair(uri channel.URI) (stream.Publication, stream.Image) {
	r.Helper()
	sub, pub := r.subscribe(uri), r.publish(uri)
	r.await("a connection", pub.IsConnected)
	return pub, r.image(sub, pub)
}

// write retries until the publication takes the write.
func (r *rig) write(try func() (int64, error)) (position int64) {
	r.Helper()
	var err error
	r.await("room to write", func() bool {
		position, err = try()
		return !errors.Is(err, stream.ErrRetry) && !errors.Is(err, stream.ErrNotConnected)
	})
	require.NoError(r, err)
	return position
}

// offer sends a message of that length, whose bytes depend on the length alone.
func (r *rig) offer(pub stream.Publication, length int) int64 {
	r.Helper()
	message := bytes.Repeat([]byte{byte(length)}, length)
	return r.write(func() (int64, error) { return pub.Offer(message[:length/3], message[length/3:]) })
}

// readTo returns the frames from the image's position up to position.
func (r *rig) readTo(image stream.Image, position int64) (frames []byte) {
	r.Helper()
	r.await(fmt.Sprint("position ", position), func() bool {
		image.Read(position, 1<<20, func(block []byte) int {
			frames = append(frames, block...)
			return len(block)
		})
		return image.Position() >= position
	})
	return frames
}
