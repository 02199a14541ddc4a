package driver_test

import (
	"bytes"
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/testenv"
)

const typeData, typeStatus, typeSetup = 1 << 16, 3 << 16, 5 << 16

// FuzzBatchesArriveWhole has messages of any lengths cut into datagrams, sorted, sent in runs and split again.
func FuzzBatchesArriveWhole(f *testing.F) {
	f.Add([]byte{0, 1, 2, 3, 40, 41, 42, 43, 44, 85, 86, 87, 255, 7, 7, 7, 9}, uint8(20), uint8(0))
	f.Add([]byte{86}, uint8(255), uint8(1))
	f.Add([]byte("lengths that do not repeat for a while"), uint8(30), uint8(2))
	from, to := invoked(f, "aeron.term.buffer.length=1m"), invoked(f)
	var links []link
	for _, mtu := range []string{"1408", "128", "8k", "65504"} {
		channel := udp(testenv.Endpoint(f))
		links = append(links, connectVia(f, from, to, channel+"|mtu="+mtu, channel))
	}
	f.Fuzz(func(t *testing.T, lengths []byte, repeats, mtu uint8) {
		var messages [][]byte
		for i, length := range bytes.Repeat(lengths[:min(len(lengths), 64)], int(repeats)) {
			messages = append(messages, bytes.Repeat([]byte{byte(i), byte(i >> 8)}, 8*int(length)+i%3))
		}
		links[int(mtu)%len(links)].carry(t, messages)
		require.Zero(t, to.counter(t, invalidPackets))
	})
}

// FuzzRunsOfAnyBytesAreHarmless sends one run, cut at any length, to a receiver's port and to a sender's.
func FuzzRunsOfAnyBytesAreHarmless(f *testing.F) {
	frame := func(words ...int32) []byte {
		encoded, err := binary.Append(nil, binary.LittleEndian, words)
		require.NoError(f, err)
		return encoded
	}
	const session = 2
	f.Add(bytes.Repeat(frame(40, typeSetup, 0, session, streamID, 0, 0, 1<<16, 1408, 0), 3), uint16(40))
	f.Add(frame(40, typeSetup, 0, session+1, streamID, 0, 0, 1<<30, 1408, 0), uint16(39))
	var scattered []byte
	for _, offset := range []int32{640, 64, 4096, 128, -32, 1 << 16, 1024} {
		scattered = append(scattered, frame(32, typeData|0xc000, offset, session, streamID, 0, 0, 0)...)
	}
	f.Add(scattered, uint16(32))
	f.Add(scattered, uint16(33))
	f.Add(frame(36, typeStatus, session, streamID, 0, 0, 21, 1, 0), uint16(1))

	n := invoked(f, "skein.driver.max.image.term.length=64k", "aeron.term.buffer.length=64k", "aeron.driver.stream.session.limit=64")
	data, control := testenv.Endpoint(f), testenv.Endpoint(f)
	ctx := testenv.Context(f)
	_, err := n.client.AddSubscription(ctx, udp(data), streamID)
	require.NoError(f, err)
	// The stream that must carry on shares both sockets, under an id that a fuzzer will not guess.
	const bystander = 0x5eed1e55
	l := link{from: n, to: n}
	l.subscription, err = n.client.AddSubscription(ctx, udp(data), bystander)
	require.NoError(f, err)
	l.publication, err = n.client.AddExclusivePublication(ctx, "aeron:udp?control-mode=manual|control="+control, bystander)
	require.NoError(f, err)
	require.NoError(f, l.publication.AddDestination(ctx, udp(data)))
	socket, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort("127.0.0.1:0")))
	require.NoError(f, err)
	defer socket.Close()
	raw, err := socket.SyscallConn()
	require.NoError(f, err)

	f.Fuzz(func(t *testing.T, run []byte, size uint16) {
		size = max(size%2048, 1)
		require.NoError(t, raw.Control(func(fd uintptr) {
			require.NoError(t, unix.SetsockoptInt(int(fd), unix.SOL_UDP, unix.UDP_SEGMENT, int(size)))
		}))
		for _, target := range []string{data, control} {
			_, err := socket.WriteToUDPAddrPort(run[:min(len(run), 30*int(size))], netip.MustParseAddrPort(target))
			require.NoError(t, err)
		}
		l.carry(t, mixed(3))
	})
}

func TestOverlappingDatagramsAreHarmless(t *testing.T) {
	n, endpoint := invoked(t), testenv.Endpoint(t)
	subscription, err := n.client.AddSubscription(testenv.Context(t), udp(endpoint), streamID)
	require.NoError(t, err)
	socket, err := net.Dial("udp4", endpoint)
	require.NoError(t, err)
	defer socket.Close()
	send := func(words ...int32) { require.NoError(t, binary.Write(socket, binary.LittleEndian, words)) }
	eventually(t, func() bool {
		send(40, typeSetup, 0, 2, streamID, 0, 0, 1<<16, 1408, 0)
		return subscription.IsConnected()
	})

	// The second ends where the first has a payload that reads as a huge length.
	inner := [24]int32{96, typeData | 0xc000, 64, 2, streamID, 16: math.MaxInt32 &^ 31}
	outer := [32]int32{128, typeData | 0xc000, 0, 2, streamID}
	send(inner[:]...)
	send(outer[:]...)
	connect(t, n, n).check(t)
}
