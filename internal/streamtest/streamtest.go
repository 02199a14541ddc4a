// Package streamtest brings publications on a real driver into each state that a writer must handle.
package streamtest

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

const termLength = 64 << 10

// Driver is an embedded driver with one client.
type Driver struct {
	stream.Client
	lastStreamID int32
}

// Start runs a driver until the test ends.
func Start(t *testing.T) *Driver {
	t.Helper()
	dir := testenv.EmbeddedDriver(t, "aeron.ipc.term.buffer.length=64k", "aeron.publication.linger.timeout=10ms").Dir()
	client, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: dir, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return &Driver{Client: native.Streams(client)}
}

func added[T any](t *testing.T, pending stream.Pending[T]) (value T) {
	t.Helper()
	testenv.Await(t, "the driver", func() (done bool) {
		var err error
		value, done, err = pending.Poll()
		require.NoError(t, err)
		return done
	})
	return value
}

// Pipe is a publication with one subscriber, which reads only when told to.
type Pipe struct {
	stream.Publication
	image stream.Image
}

func (d *Driver) publish(t *testing.T, position int64) stream.Publication {
	t.Helper()
	d.lastStreamID++
	return added(t, d.AddExclusivePublication(channel.IPC().AtPosition(position, 0, termLength).String(), d.lastStreamID))
}

func (d *Driver) pipeAt(t *testing.T, position int64) *Pipe {
	t.Helper()
	pub := d.publish(t, position)
	sub := added(t, d.AddSubscription(channel.IPC().String(), d.lastStreamID))
	testenv.Await(t, "the pipe to connect", func() bool { return len(sub.Images()) > 0 && pub.Limit() > position })
	return &Pipe{pub, sub.Images()[0]}
}

// Pipe is empty and has room.
func (d *Driver) Pipe(t *testing.T) *Pipe { return d.pipeAt(t, 0) }

// PipeAtEndOfTerm must rotate its term before it takes a message.
func (d *Driver) PipeAtEndOfTerm(t *testing.T) *Pipe {
	return d.pipeAt(t, termLength-frame.HeaderLength)
}

// Broken has a publication in each state that no retry mends, by the documented text of its error.
func (d *Driver) Broken(t *testing.T) map[string]stream.Publication {
	t.Helper()
	closed := d.Pipe(t)
	closed.Close()
	return map[string]stream.Publication{
		"publication is not connected":                   d.publish(t, 0),
		"publication is closed":                          closed,
		"publication at max position: term-length=65536": d.pipeAt(t, termLength*(math.MaxInt32+1)-frame.HeaderLength),
	}
}

// FullPipe is back pressured until it is drained.
func (d *Driver) FullPipe(t *testing.T) *Pipe {
	t.Helper()
	p := d.Pipe(t)
	var err error
	for err == nil {
		_, err = p.Offer(nil, nil)
	}
	require.ErrorIs(t, err, stream.ErrBackPressured)
	return p
}

// Drain reads the messages that have been offered, and leaves out the empty ones.
func (p *Pipe) Drain() (messages [][]byte) {
	reader := stream.NewReader(p.image, func(message []byte, _ *stream.Reader) stream.Action {
		if len(message) > 0 {
			messages = append(messages, slices.Clone(message))
		}
		return stream.Continue
	})
	for read := 1; read > 0; {
		read = reader.Poll(stream.NoLimit, termLength)
	}
	return messages
}
