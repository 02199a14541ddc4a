package aeron_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/testenv"
)

func refusedAdd(t *testing.T, r *rig) {
	_, err := r.AddPublication(t.Context(), "aeron:tcp", r.streamID)
	require.ErrorIs(t, err, aeron.ErrInvalidChannel)

	pending := r.AddSubscriptionAsync("aeron:udp?mtu=1408", r.streamID)
	_, err = pending.Wait(t.Context())
	require.ErrorIs(t, err, aeron.ErrInvalidChannel)
	var refusal *aeron.Error
	require.ErrorAs(t, err, &refusal)
	assert.Contains(t, refusal.Message, "endpoint")

	_, done, again := pending.Poll()
	assert.True(t, done)
	assert.Equal(t, err, again)
	assert.NoError(t, r.Err())
}

func canceledAdd(t *testing.T, r *rig) {
	typeID := 1000 + r.streamID
	for i := range 30 {
		pending := r.AddCounterAsync(typeID, nil, "canceled")
		// The cancel lands before the command is sent, while it is out, or after the answer.
		time.Sleep(time.Duration(i*i) * 3 * time.Microsecond)
		pending.Cancel()
		_, done, err := pending.Poll()
		require.True(t, done)
		require.ErrorIs(t, err, aeron.ErrCanceled)
	}
	pending := r.AddCounterAsync(typeID, nil, "kept")
	kept, err := pending.Wait(t.Context())
	require.NoError(t, err)
	pending.Cancel()
	await(t, "one counter", func() bool { return len(slices.Collect(r.Counters().OfType(typeID))) == 1 })
	assert.False(t, kept.IsClosed())
}

func nextSessionID(t *testing.T, r *rig) {
	id, err := r.NextSessionID(t.Context(), r.streamID)
	require.NoError(t, err)
	next, err := r.NextSessionID(t.Context(), r.streamID)
	require.NoError(t, err)
	assert.Equal(t, id+1, next)
	assert.Equal(t, id, r.publish(fmt.Sprint(ipc, "|session-id=", id)).Info().SessionID)

	first := r.NextCorrelationID()
	assert.Greater(t, first, r.ID())
	assert.Greater(t, r.NextCorrelationID(), first)
}

func TestConnectSaysWhatIsWrong(t *testing.T) {
	dir := testenv.ShmDir(t)
	quick := aeron.Config{Dir: dir, DriverTimeout: 20 * time.Millisecond}
	_, err := aeron.Connect(t.Context(), quick)
	require.ErrorIs(t, err, aeron.ErrDriverTimeout)
	assert.ErrorContains(t, err, "has no cnc.dat")

	// A version, and buffers that the file is too short for. The C client alone would wait on this for ever.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "cnc.dat"), append([]byte{0, 2, 0, 0, 0, 0, 1, 0}, make([]byte, 4096)...), 0o600))
	_, err = aeron.Connect(t.Context(), quick)
	assert.ErrorContains(t, err, "incomplete cnc.dat")

	canceled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = aeron.Connect(canceled, aeron.Config{Dir: dir, DriverTimeout: time.Hour})
	require.ErrorIs(t, err, context.Canceled)

	require.NoError(t, os.WriteFile(filepath.Join(dir, "cnc.dat"), append([]byte{0, 0, 9, 0}, make([]byte, 4096)...), 0o600))
	_, err = aeron.Connect(t.Context(), quick)
	assert.ErrorContains(t, err, "version not compatible")

	for name, cfg := range map[string]aeron.Config{
		"Name":          {Dir: dir, Name: strings.Repeat("n", 101)},
		"Dir":           {Dir: strings.Repeat("d", 5000)},
		"NUL":           {Dir: dir + "\x00"},
		"DriverTimeout": {Dir: dir, DriverTimeout: -1},
	} {
		_, err = aeron.Connect(t.Context(), cfg)
		require.ErrorIs(t, err, aeron.ErrInvalidArgument)
		assert.ErrorContains(t, err, name)
	}
}

// invoked is a driver that runs only when the test calls its cycle.
func invoked(t testing.TB) (d *driver.Driver, cycle func()) {
	t.Helper()
	d, err := driver.Start(driver.Config{Dir: testenv.ShmDir(t), Invoked: true, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d, func() {
		for work := 1; work > 0; work = d.Receive() + d.Send() + d.Conduct() {
			d.Wait(0)
		}
	}
}

func TestHooksFireForAnInvokedDriver(t *testing.T) {
	d, cycle := invoked(t)
	var commands, changes atomic.Int32
	r := connect(t, aeron.Config{Dir: d.Dir(), OnCommand: func() { commands.Add(1) }, OnChange: func() { changes.Add(1) }})
	pending := r.AddSubscriptionAsync(ipc, r.streamID)
	await(t, "OnCommand", func() bool { return commands.Load() > 0 })
	_, done, _ := pending.Poll()
	assert.False(t, done)
	assert.Zero(t, changes.Load())

	await(t, "OnChange", func() bool {
		cycle()
		r.Wake()
		return changes.Load() > 0
	})
	_, done, err := pending.Poll()
	require.NoError(t, err)
	assert.True(t, done)
}

func TestRequestsBeyondTheDriversBuffersWaitTheirTurn(t *testing.T) {
	d, cycle := invoked(t)
	r := connect(t, aeron.Config{Dir: d.Dir()})
	var requests []*aeron.Pending[*aeron.Counter]
	for range 4000 {
		requests = append(requests, r.AddCounterAsync(1000, nil, strings.Repeat("x", aeron.MaxCounterLabelLength)))
	}
	for _, request := range requests {
		await(t, "a counter", func() bool {
			cycle()
			_, done, err := request.Poll()
			require.NoError(t, err)
			return done
		})
	}
	assert.Empty(t, r.errs)
}

func TestAWaitEndsWithItsContextOrItsClient(t *testing.T) {
	d, _ := invoked(t)
	r := connect(t, aeron.Config{Dir: d.Dir()})
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	_, err := r.AddPublication(ctx, ipc, r.streamID)
	require.ErrorIs(t, err, context.DeadlineExceeded)

	pending := r.AddPublicationAsync(ipc, r.streamID)
	require.NoError(t, r.Close())
	_, done, err := pending.Poll()
	assert.True(t, done)
	require.ErrorIs(t, err, aeron.ErrClientClosed)
	require.EqualError(t, r.Err(), "client is closed")
}

func TestAnEndpointThatIsStillClosingIsTemporarilyUnavailable(t *testing.T) {
	d, cycle := invoked(t)
	r := connect(t, aeron.Config{Dir: d.Dir()})
	channel := udp(t)
	add := func(run func()) (sub *aeron.Subscription, err error) {
		pending := r.AddSubscriptionAsync(channel, r.streamID)
		await(t, "an answer", func() (done bool) {
			run()
			sub, done, err = pending.Poll()
			return done
		})
		return sub, err
	}
	sub, err := add(cycle)
	require.NoError(t, err)
	sub.Close()
	// The socket stays open for as long as the driver's receiver does not run.
	_, err = add(func() { d.Conduct() })
	require.ErrorIs(t, err, aeron.ErrTemporarilyUnavailable)

	added := make(chan error, 1)
	go func() {
		_, err := r.AddSubscription(t.Context(), channel, r.streamID)
		added <- err
	}()
	for range 30 {
		d.Conduct()
		time.Sleep(time.Millisecond)
	}
	await(t, "the blocking add", func() bool {
		cycle()
		return len(added) > 0
	})
	require.NoError(t, <-added)
}
