package driver_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/testenv"
)

const streamID = 7

// node is a driver with a client. Driver is nil for one in another process.
type node struct {
	*driver.Driver
	client *aeron.Client
	// onPass, if set, runs on an invoked driver's loop.
	onPass atomic.Pointer[func() int]
}

func (n *node) wake() {
	if n.Driver != nil {
		n.Wake()
	}
}

func (n *node) connect(t testing.TB, dir string) *node {
	t.Helper()
	client, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: dir, DriverTimeout: testenv.Patience, OnCommand: n.wake})
	require.NoError(t, err)
	t.Cleanup(func() { _ = client.Close() })
	n.client = client
	return n
}

func external(t testing.TB, d *testenv.Driver) *node { return new(node).connect(t, d.Dir()) }

func threaded(t testing.TB, settings ...string) *node {
	d := testenv.EmbeddedDriver(t, settings...)
	return (&node{Driver: d}).connect(t, d.Dir())
}

func startInvoked(t testing.TB, settings ...string) *driver.Driver {
	t.Helper()
	properties := map[string]string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		properties[name] = value
	}
	d, err := driver.Start(driver.Config{Dir: testenv.ShmDir(t), Invoked: true, Properties: properties, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

// invoked runs a driver as a member does.
func invoked(t testing.TB, settings ...string) *node {
	t.Helper()
	n := &node{Driver: startInvoked(t, settings...)}
	var stop atomic.Bool
	var loop sync.WaitGroup
	loop.Go(func() {
		for timeout := time.Duration(0); !stop.Load(); {
			n.Wait(timeout)
			work := n.Receive()
			if agent := n.onPass.Load(); agent != nil {
				work += (*agent)()
			}
			if timeout = time.Hour; work+n.Send()+n.Conduct() > 0 {
				timeout = 0
			}
		}
	})
	t.Cleanup(func() {
		stop.Store(true)
		n.Wake()
		loop.Wait()
	})
	return n.connect(t, n.Dir())
}

// The ids of some of a driver's own counters, which are also their registration ids.
const (
	naksSent       = 5
	invalidPackets = 14
	bytesReceived  = 1
)

func (n *node) counter(t testing.TB, id int32) int64 {
	t.Helper()
	value, ok := n.client.Counters().Value(id, int64(id))
	require.True(t, ok)
	return value
}

func (n *node) run(agent func() int) {
	n.onPass.Store(&agent)
	n.Wake()
}

// link is a connected stream between two nodes.
type link struct {
	from, to     *node
	publication  *aeron.ExclusivePublication
	subscription *aeron.Subscription
}

func udp(endpoint string) string { return "aeron:udp?endpoint=" + endpoint }

func connect(t testing.TB, from, to *node) link {
	t.Helper()
	channel := udp(testenv.Endpoint(t))
	return connectVia(t, from, to, channel, channel)
}

func connectVia(t testing.TB, from, to *node, outbound, inbound string, destinations ...string) link {
	t.Helper()
	ctx := testenv.Context(t)
	subscription, err := to.client.AddSubscription(ctx, inbound, streamID)
	require.NoError(t, err)
	publication, err := from.client.AddExclusivePublication(ctx, outbound, streamID)
	require.NoError(t, err)
	for _, destination := range destinations {
		require.NoError(t, publication.AddDestination(ctx, destination))
	}
	eventually(t, func() bool { return publication.IsConnected() && subscription.IsConnected() })
	return link{from, to, publication, subscription}
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, testenv.Patience, time.Millisecond)
}

// messages returns about 2 MB of random bytes: stretches of one size, which form runs, and of mixed sizes.
func messages() [][]byte {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	var all [][]byte
	for _, stretch := range []struct{ count, least, spread int }{
		{4000, 32, 1}, {400, 1024, 1}, {2000, 0, 512}, {30, 8192, 1}, {100, 1, 6000}, {300, 1376, 1},
	} {
		for range stretch.count {
			message := make([]byte, stretch.least+random.IntN(stretch.spread))
			_, _ = source.Read(message)
			all = append(all, message)
		}
	}
	return all
}

// transfer is one run of messages over a link. Its two sides may be on different goroutines.
type transfer struct {
	link
	messages        [][]byte
	sent            int
	received, wrong atomic.Int64
}

func (x *transfer) offer() (work int) {
	for ; x.sent < len(x.messages); x.sent++ {
		if _, err := x.publication.Offer(x.messages[x.sent]); errors.Is(err, aeron.ErrAdminAction) {
			return work + 1
		} else if err != nil {
			break
		}
		work++
	}
	return work
}

func (x *transfer) poll() int {
	return x.subscription.PollMessages(func(m aeron.Message) aeron.Action {
		if i := int(x.received.Load()); i >= len(x.messages) || !bytes.Equal(x.messages[i], m.Data) {
			x.wrong.Add(1)
		}
		x.received.Add(1)
		return aeron.Continue
	}, 1<<20)
}

func (x *transfer) isDone() bool { return int(x.received.Load()) >= len(x.messages) }

// check sends every message, and requires that each arrives intact and in order.
func (l link) check(t testing.TB) {
	t.Helper()
	l.carry(t, messages())
}

func (l link) carry(t testing.TB, messages [][]byte) {
	t.Helper()
	x := &transfer{link: l, messages: messages}
	eventually(t, func() bool {
		x.offer()
		l.from.wake()
		x.poll()
		l.to.wake()
		return x.isDone()
	})
	require.Zero(t, x.wrong.Load())
}
