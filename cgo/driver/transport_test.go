package driver_test

import (
	"encoding/binary"
	"net"
	"net/netip"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/testenv"
)

func TestBytesReachOtherDriversIntactWithAndWithoutOffload(t *testing.T) {
	for name, start := range map[string]func(testing.TB, ...string) *testenv.Driver{
		"stock": testenv.StockDriver, "java": testenv.JavaDriver,
	} {
		t.Run(name, func(t *testing.T) {
			peer := external(t, start(t))
			for _, offload := range []bool{true, false} {
				skein := invoked(t, "skein.driver.offload="+strconv.FormatBool(offload))
				connect(t, skein, peer).check(t)
				connect(t, peer, skein).check(t)
				assert.Equal(t, offload, skein.Offload().SegmentedSends > 0)
				assert.Zero(t, skein.Offload().Refusals)
				assert.Zero(t, skein.Offload().SortedSends)
			}
		})
	}
}

func TestRunsAreSentAndReadWholeInEveryMode(t *testing.T) {
	for name, start := range map[string]func(testing.TB) *node{
		"invoked":   func(t testing.TB) *node { return invoked(t) },
		"large MTU": func(t testing.TB) *node { return invoked(t, "aeron.mtu.length=8k") },
		"small MTU": func(t testing.TB) *node { return invoked(t, "aeron.mtu.length=256") },
		"stock buffers": func(t testing.TB) *node {
			return invoked(t, "aeron.socket.so_rcvbuf=208k", "aeron.socket.so_sndbuf=208k")
		},
		"own loop":    func(t testing.TB) *node { return threaded(t) },
		"own threads": func(t testing.TB) *node { return threaded(t, "aeron.threading.mode=DEDICATED") },
		"shared thread": func(t testing.TB) *node {
			return threaded(t, "aeron.threading.mode=shared", "aeron.shared.idle.strategy=org.agrona.concurrent.SleepingIdleStrategy",
				"aeron.shared.idle.strategy.init.args=100us")
		},
	} {
		t.Run(name, func(t *testing.T) {
			from, to := start(t), start(t)
			connect(t, from, to).check(t)
			assert.Positive(t, from.Offload().SegmentedSends)
			assert.Positive(t, to.Offload().CoalescedReads)
		})
	}
}

func TestMultiDestinationPublicationsAreOffloaded(t *testing.T) {
	from, to := invoked(t), invoked(t)
	channel := udp(testenv.Endpoint(t))
	nobody := udp(testenv.Endpoint(t))
	connectVia(t, from, to, "aeron:udp?control-mode=manual", channel, nobody, channel).check(t)
	assert.Positive(t, to.Offload().CoalescedReads)
}

func TestIPv6IsOffloaded(t *testing.T) {
	probe, err := net.ListenPacket("udp6", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6 loopback: ", err)
	}
	require.NoError(t, probe.Close())
	from, to := invoked(t), invoked(t)
	channel := udp("[::1]:" + strconv.Itoa(testenv.Ports(t, 1)[0]))
	connectVia(t, from, to, channel, channel).check(t)
	assert.Positive(t, to.Offload().CoalescedReads)
}

func TestTimeStampedSocketsReadSingleDatagrams(t *testing.T) {
	from, to := invoked(t), invoked(t)
	channel := udp(testenv.Endpoint(t))
	connectVia(t, from, to, channel, channel+"|media-rcv-ts-offset=reserved").check(t)
	assert.Zero(t, to.Offload().CoalescedReads)
}

// socketSendingTo finds this process's socket that is connected to an endpoint.
func socketSendingTo(t *testing.T, endpoint string) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		peer, _ := unix.Getpeername(fd)
		if address, ok := peer.(*unix.SockaddrInet4); ok && address.Port == int(netip.MustParseAddrPort(endpoint).Port()) {
			return fd
		}
	}
	require.FailNow(t, "no socket is connected to "+endpoint)
	return -1
}

func TestSocketFallsBackWhenTheKernelRefusesToSegment(t *testing.T) {
	from, to := invoked(t), invoked(t)
	endpoint := testenv.Endpoint(t)
	l := connectVia(t, from, to, udp(endpoint), udp(endpoint))
	fd := socketSendingTo(t, endpoint)
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
	require.NoError(t, err)
	assert.Equal(t, unix.FD_CLOEXEC, flags, "child processes must not inherit sockets")

	// Linux does not segment without checksums.
	require.NoError(t, unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_NO_CHECK, 1))
	l.check(t)
	assert.EqualValues(t, 1, from.Offload().Refusals)
	assert.Zero(t, from.Offload().SegmentedSends)

	connect(t, from, to).check(t)
	assert.Positive(t, from.Offload().SegmentedSends, "other sockets keep the offload")
}

// holdsWholeFrames reports that a data datagram is frames and nothing else. Padding and heartbeats are a bare header.
func holdsWholeFrames(datagram []byte) bool {
	const headerLength, typePadding = 32, 0
	for len(datagram) >= headerLength {
		length := int(binary.LittleEndian.Uint32(datagram)+31) &^ 31
		if length == 0 || binary.LittleEndian.Uint16(datagram[6:]) == typePadding {
			length = headerLength
		}
		if length > len(datagram) {
			return false
		}
		datagram = datagram[length:]
	}
	return len(datagram) == 0
}

func TestTheWireCarriesOrdinaryDatagramsAndLossIsRepaired(t *testing.T) {
	const typeData, mtu = 1, 1408
	receiver := netip.MustParseAddrPort(testenv.Endpoint(t))
	relay, err := net.ListenUDP("udp4", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(testenv.Endpoint(t))))
	require.NoError(t, err)
	require.NoError(t, relay.SetReadBuffer(1<<20))
	var data, dropped, malformed atomic.Int64
	var relaying sync.WaitGroup
	defer relaying.Wait()
	defer relay.Close()
	relaying.Go(func() {
		var sender netip.AddrPort
		for buffer := make([]byte, 1<<16); ; {
			n, source, err := relay.ReadFromUDPAddrPort(buffer)
			if err != nil {
				return
			}
			target := sender
			if source != receiver {
				sender, target = source, receiver
			}
			if binary.LittleEndian.Uint16(buffer[6:]) == typeData {
				if n > mtu || !holdsWholeFrames(buffer[:n]) {
					malformed.Add(1)
				}
				if data.Add(1)%100 == 0 {
					dropped.Add(1)
					continue
				}
			}
			_, _ = relay.WriteToUDPAddrPort(buffer[:n], target)
		}
	})

	from, to := invoked(t, "aeron.term.buffer.length=256k"), invoked(t)
	connectVia(t, from, to, udp(relay.LocalAddr().String()), udp(receiver.String())).check(t)
	assert.Positive(t, from.Offload().SortedSends)
	assert.Positive(t, dropped.Load())
	assert.Zero(t, malformed.Load())
}
