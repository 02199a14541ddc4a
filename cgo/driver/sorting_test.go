package driver_test

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

// mixed returns messages of 32 to 512 random bytes.
func mixed(count int) [][]byte {
	source := rand.NewChaCha8([32]byte{1})
	random := rand.New(source)
	all := make([][]byte, count)
	for i := range all {
		all[i] = make([]byte, 32+random.IntN(481))
		_, _ = source.Read(all[i])
	}
	return all
}

// offerAtOnce offers messages within one pass of an invoked driver, so that they are sent as one batch.
func (l link) offerAtOnce(t testing.TB, messages [][]byte) *transfer {
	t.Helper()
	x, done := &transfer{link: l, messages: messages}, make(chan struct{})
	l.from.run(func() int {
		work := x.offer()
		if x.sent == len(messages) {
			l.from.onPass.Store(nil)
			close(done)
		}
		return work
	})
	select {
	case <-done:
	case <-time.After(testenv.Patience):
		require.FailNow(t, "the publication stayed back pressured")
	}
	return x
}

func (x *transfer) await(t testing.TB) {
	t.Helper()
	eventually(t, func() bool {
		x.poll()
		return x.isDone()
	})
	require.Zero(t, x.wrong.Load())
}

func TestBatchesAreSortedOnlyForAReceiverThatWelcomesIt(t *testing.T) {
	for name, c := range map[string]struct {
		settings []string
		inbound  string
		messages [][]byte
		sorts    bool
	}{
		"mixed sizes":        {messages: mixed(2000), sorts: true},
		"fragments":          {messages: slices.Repeat([][]byte{bytes.Repeat([]byte{1}, 1400)}, 400), sorts: true},
		"one size":           {messages: slices.Repeat(mixed(1), 2000)},
		"unreliable":         {messages: mixed(2000), inbound: "|reliable=false"},
		"congestion control": {messages: mixed(2000), inbound: "|cc=cubic"},
		"no offload":         {messages: mixed(2000), settings: []string{"skein.driver.offload=false"}},
		"Aeron's threads":    {messages: mixed(2000), settings: []string{"aeron.threading.mode=SHARED"}},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := invoked(t), threaded(t, c.settings...)
			channel := udp(testenv.Endpoint(t))
			connectVia(t, from, to, channel, channel+c.inbound).offerAtOnce(t, c.messages).await(t)
			assert.Equal(t, c.sorts, from.Offload().SortedSends > 0)
		})
	}
}

func TestEachDestinationGetsTheOrderThatItWants(t *testing.T) {
	from, skein, stock := invoked(t), invoked(t), external(t, testenv.StockDriver(t))
	first, second := udp(testenv.Endpoint(t)), udp(testenv.Endpoint(t))
	l := connectVia(t, from, skein, "aeron:udp?control-mode=manual", first, first)
	other := link{from: from, to: stock, publication: l.publication}
	var err error
	other.subscription, err = stock.client.AddSubscription(testenv.Context(t), second, streamID)
	require.NoError(t, err)
	require.NoError(t, l.publication.AddDestination(testenv.Context(t), second))
	eventually(t, other.subscription.IsConnected)

	x := l.offerAtOnce(t, mixed(150))
	x.await(t)
	(&transfer{link: other, messages: x.messages}).await(t)
	assert.EqualValues(t, 1, from.Offload().SortedSends)
	assert.Zero(t, stock.counter(t, invalidPackets))
}

func TestNewOwnerOfAPortGetsOrdinaryDatagramsAndEndsTheSorting(t *testing.T) {
	const typeData, typeStatus, typeSetup, askForSetup = 1, 3, 5, 0x80
	from := invoked(t)
	port, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(testenv.Endpoint(t))))
	require.NoError(t, err)
	defer port.Close()
	require.NoError(t, port.SetReadDeadline(time.Now().Add(testenv.Patience)))
	publication, err := from.client.AddExclusivePublication(testenv.Context(t), udp(port.LocalAddr().String()), streamID)
	require.NoError(t, err)

	var sender netip.AddrPort
	next := func(frameType uint16) []byte {
		for buffer := make([]byte, 1<<16); ; {
			n, source, err := port.ReadFromUDPAddrPort(buffer)
			require.NoError(t, err)
			if sender = source; binary.LittleEndian.Uint16(buffer[6:]) == frameType && buffer[0]|buffer[1] != 0 {
				return buffer[:n]
			}
		}
	}
	answer := func(flags, window int32) {
		info := publication.Info()
		status, err := binary.Append(nil, binary.LittleEndian,
			[]int32{36, typeStatus<<16 | flags<<8, info.SessionID, streamID, info.InitialTermID, 0, window, 1, 0})
		require.NoError(t, err)
		_, err = port.WriteToUDPAddrPort(status, sender)
		require.NoError(t, err)
	}
	arrivesInOrder := func() bool {
		start := publication.Position()
		link{from: from, publication: publication}.offerAtOnce(t, mixed(200))
		var offsets []uint32
		for missing := publication.Position() - start; missing > 0; {
			datagram := next(typeData)
			require.True(t, len(datagram) <= publication.Info().MTU && holdsWholeFrames(datagram))
			offsets = append(offsets, binary.LittleEndian.Uint32(datagram[8:]))
			missing -= int64(len(datagram))
		}
		return slices.IsSorted(offsets)
	}

	// The port's first owner is a Skein driver, which dies without a word.
	next(typeSetup)
	answer(0, 1<<20+21)
	assert.False(t, arrivesInOrder())
	// The second is any other, and does not know the stream.
	answer(askForSetup, 0)
	next(typeSetup)
	assert.True(t, arrivesInOrder())
}
