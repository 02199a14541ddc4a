package aeron_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

// kit is one of everything that a client hands out.
type kit struct {
	*rig
	exclusive *aeron.ExclusivePublication
	shared    *aeron.Publication
	image     *aeron.Image
	sub       *aeron.Subscription
	counter   *aeron.Counter
}

func newKit(r *rig) *kit {
	k := &kit{rig: r, shared: r.share(ipc), counter: r.counter()}
	k.exclusive, k.image = r.pipe(ipc)
	k.sub = k.image.Subscription()
	return k
}

var filler = bytes.Repeat([]byte{7}, 2000)

// uses lists calls that touch shared memory. Each entry may run on a goroutine of its own.
func (k *kit) uses() []func() {
	write := func(pub *aeron.Publication) {
		_, _ = pub.Offer(filler)
		if claim, err := pub.Claim(100); err == nil {
			runtime.Gosched()
			copy(claim.Payload, filler)
			_ = claim.Commit()
		}
	}
	return []func(){
		func() { write(k.shared) },
		func() {
			write(&k.exclusive.Publication)
			_, _ = k.exclusive.AppendPadding(64)
		},
		func() {
			k.sub.Poll(func([]byte, aeron.Header) { runtime.Gosched() }, 2)
			k.sub.PollMessages(ignoreMessage, termLength)
			k.image.Read(aeron.NoLimit, termLength, func(block []byte) int { return len(block) })
		},
		func() {
			k.counter.Set(k.counter.Add(1) + k.shared.Position() + k.shared.Limit() + k.NextCorrelationID())
			k.counter.SetReferenceID(k.image.EndOfStreamPosition())
			_ = []any{k.shared.IsConnected(), k.image.IsRevoked(), k.image.ActiveTransportCount(), slices.Collect(k.Counters().All())}
			k.Wake()
		},
	}
}

// hammer keeps using everything until stop is called.
func (k *kit) hammer() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, use := range k.uses() {
		running.Go(func() {
			for ctx.Err() == nil {
				use()
				runtime.Gosched()
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	k.t.Cleanup(stop)
	return stop
}

func (k *kit) closers() []func() {
	return []func(){k.exclusive.Close, k.exclusive.Revoke, k.shared.Close, k.sub.Close, k.counter.Close, func() { _ = k.Close() }}
}

// assertDead uses and closes everything once the client has ended.
func (k *kit) assertDead() {
	t := k.t
	<-k.Done()
	runtime.GC()
	for _, call := range append(k.uses(), k.closers()...) {
		call()
	}
	k.image.Reject("late")
	require.ErrorIs(t, k.Err(), aeron.ErrClientClosed)
	_, err := k.shared.Offer(nil)
	require.ErrorIs(t, err, aeron.ErrClosed)
	require.ErrorIs(t, err, aeron.ErrClientClosed)
	_, err = k.exclusive.OfferBlock(blockAt(k.exclusive, 32))
	require.ErrorIs(t, err, aeron.ErrClosed)
	_, err = k.AddSubscription(t.Context(), ipc, 1)
	require.ErrorIs(t, err, aeron.ErrClientClosed)
	assert.True(t, k.image.IsClosed() && k.sub.IsClosed() && k.counter.IsClosed())
	assert.Empty(t, slices.Collect(k.Counters().All()))
	assert.EqualValues(t, -1, k.NextCorrelationID())
}

func TestAnyOrderOfClosingIsSafeWhileInUse(t *testing.T) {
	dir := testenv.EmbeddedDriver(t, brisk...).Dir()
	random := rand.New(rand.NewPCG(7, 8))
	for range 40 {
		k := newKit(connect(t, aeron.Config{Dir: dir}))
		stop := k.hammer()
		// An image arrives during the closes.
		k.AddExclusivePublicationAsync(ipc, k.streamID)
		closers := append(k.closers(), k.closers()...)
		var closing sync.WaitGroup
		for _, i := range random.Perm(len(closers)) {
			time.Sleep(time.Duration(random.IntN(200)) * time.Microsecond)
			closing.Go(closers[i])
		}
		closing.Wait()
		stop()
		k.assertDead()
	}
}

func TestAHandlerMayCloseTheClientAndKeepItsPayload(t *testing.T) {
	dir := testenv.StockDriver(t).Dir()
	r := connect(t, aeron.Config{Dir: dir})
	pub, image := r.pipe(ipc)
	send(t, pub, "first", "second")
	assert.Equal(t, 1, image.Poll(func(payload []byte, _ aeron.Header) {
		require.NoError(t, r.Close())
		runtime.GC()
		assert.Equal(t, "first", string(payload))
	}, 10))
	assert.EqualValues(t, span, image.Position())
	assert.Zero(t, mappings(t, dir))
}

func TestABlockThatIsOverwrittenDuringAPollEndsIt(t *testing.T) {
	dir := testenv.EmbeddedDriver(t, brisk...).Dir()
	polls := []func(*aeron.Image, func()) int{
		func(image *aeron.Image, during func()) int {
			return image.Poll(func([]byte, aeron.Header) { during() }, 10)
		},
		func(image *aeron.Image, during func()) int {
			return image.PollMessages(func(aeron.Message) aeron.Action {
				during()
				return aeron.Continue
			}, termLength)
		},
	}
	for _, poll := range polls {
		// One lap ends with the block zeroed, the other with the middle of a message in its place.
		for _, lap := range []int64{5 * termLength / 2, 7 * termLength / 2} {
			r := connect(t, aeron.Config{Dir: dir})
			pub, slow := r.pipe(ipc)
			fast := inbox{from: r.image(r.subscribe(ipc), &pub.Publication)}
			send(t, pub, "a", "b", "c")
			assert.Equal(t, 1, poll(slow, func() {
				slow.Subscription().Close()
				for pub.Position() < lap {
					write(t, func() (int64, error) { return pub.Offer(filler) }, fast.poll)
				}
			}))
		}
	}
}

func TestAClaimOutlivesItsClient(t *testing.T) {
	dir := testenv.StockDriver(t).Dir()
	claim := func() aeron.Claim {
		client, err := aeron.Connect(t.Context(), aeron.Config{Dir: dir})
		require.NoError(t, err)
		defer client.Close()
		pub, _ := (&rig{Client: client, t: t, streamID: lastStreamID.Add(1)}).pipe(ipc)
		claim, err := pub.Claim(1000)
		require.NoError(t, err)
		return claim
	}
	kept, abandoned := claim(), claim().Payload
	assert.Zero(t, mappings(t, dir))
	for range 10 {
		runtime.GC()
		time.Sleep(time.Millisecond)
		copy(kept.Payload, filler)
		copy(abandoned, filler)
	}
	assert.ErrorIs(t, kept.Commit(), aeron.ErrClosed)
}

func TestAPublicationOutlivesTheLastReferenceToItsClient(t *testing.T) {
	dir := testenv.EmbeddedDriver(t).Dir()
	reader := connect(t, aeron.Config{Dir: dir})
	// The client is never closed: it ends when its driver does.
	client, err := aeron.Connect(t.Context(), aeron.Config{Dir: dir, OnError: func(error) {}})
	require.NoError(t, err)
	pub, err := client.AddPublication(t.Context(), ipc, reader.streamID)
	require.NoError(t, err)
	image := reader.image(reader.subscribe(ipc), pub)
	for i := range 10 {
		runtime.GC()
		send(t, pub, fmt.Sprint(i))
		assert.Equal(t, []string{fmt.Sprint(i)}, receive(t, image, 1))
	}
}

func TestAClientEndsWhenItsDriverShutsDown(t *testing.T) {
	d := testenv.EmbeddedDriver(t)
	k := newKit(connect(t, aeron.Config{Dir: d.Dir()}))
	stop := k.hammer()
	require.NoError(t, d.Close())
	require.ErrorIs(t, k.nextError(), aeron.ErrDriverTimeout)
	stop()
	k.assertDead()
}

// shortTimeout is as short as a time-out can be without a busy machine tripping it.
const shortTimeout = 4 * time.Second

func TestAClientEndsWhenItsDriverIsKilled(t *testing.T) {
	t.Parallel()
	d := testenv.StockDriver(t)
	k := newKit(connect(t, aeron.Config{Dir: d.Dir(), DriverTimeout: shortTimeout}))
	d.Kill()
	unanswered := k.AddCounterAsync(1000, nil, "")
	time.Sleep(shortTimeout - 500*time.Millisecond)
	stop := k.hammer()
	require.ErrorIs(t, k.nextError(), aeron.ErrDriverTimeout)
	stop()
	k.assertDead()
	_, err := unanswered.Wait(t.Context())
	require.ErrorIs(t, err, aeron.ErrDriverTimeout)

	_, err = aeron.Connect(t.Context(), aeron.Config{Dir: d.Dir(), DriverTimeout: 50 * time.Millisecond})
	assert.ErrorContains(t, err, "no longer running")
}

// frozenDirVariable makes the test binary play the process that is frozen.
const frozenDirVariable = "SKEIN_TEST_FROZEN_CLIENT_DIR"

func TestAFrozenClientEndsWhenItThaws(t *testing.T) {
	if dir := os.Getenv(frozenDirVariable); dir != "" {
		k := newKit(connect(t, aeron.Config{Dir: dir}))
		stop := k.hammer()
		fmt.Println("ready to freeze")
		require.ErrorIs(t, k.nextError(), aeron.ErrClientTimeout)
		stop()
		k.assertDead()
		return
	}
	t.Parallel()
	d := testenv.EmbeddedDriver(t, append(brisk, "aeron.client.liveness.timeout="+shortTimeout.String())...)
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), frozenDirVariable+"="+d.Dir())
	child := testenv.StartCmd(t, cmd)
	child.AwaitLine("ready to freeze")
	child.Signal(syscall.SIGSTOP)
	await(t, "the driver to delete the client's logs", func() bool {
		time.Sleep(20 * time.Millisecond)
		logs, err := os.ReadDir(d.Dir() + "/publications")
		return err == nil && len(logs) == 0
	})
	time.Sleep(500 * time.Millisecond)
	child.Signal(syscall.SIGCONT)
	require.NoError(t, child.Wait())
}
