package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// The range lies below the ports that the kernel hands out by itself, and those that the examples use.
const (
	firstPort = 10000
	portCount = 9000
)

// Ports returns n consecutive loopback UDP ports that are free, and that no other test gets, in any process,
// until this one ends.
func Ports(t testing.TB, n int) []int {
	t.Helper()
	var ports []int
	start := rand.IntN(portCount)
	for i := 0; i < portCount && len(ports) < n; i++ {
		port := firstPort + (start+i)%portCount
		if port == firstPort {
			ports = nil
		}
		if reserve(t, port) {
			ports = append(ports, port)
		} else {
			ports = nil
		}
	}
	if len(ports) < n {
		t.Fatalf("found no %d free ports from %d up", n, firstPort)
	}
	return ports
}

// Endpoint returns "127.0.0.1:PORT" with a port from [Ports].
func Endpoint(t testing.TB) string {
	t.Helper()
	return fmt.Sprintf("127.0.0.1:%d", Ports(t, 1)[0])
}

// reserve holds the port's number as an abstract socket name, which the kernel frees however the process ends.
func reserve(t testing.TB, port int) bool {
	t.Helper()
	claim, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: fmt.Sprintf("@skein-test-port-%d", port)})
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = claim.Close() })

	// A child forked at this moment would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	return err == nil && probe.Close() == nil
}
