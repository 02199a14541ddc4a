package rig

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
)

// The range lies below the ports that the kernel hands out by itself, and those that the examples use.
const (
	firstPort = 10000
	portCount = 9000
)

// Ports returns n consecutive loopback UDP ports that are free, and that no other caller gets, in any process,
// until release is called.
func Ports(n int) (ports []int, release func(), err error) {
	var claims []io.Closer
	release = func() {
		for _, claim := range claims {
			_ = claim.Close()
		}
		claims = nil
	}
	start := rand.IntN(portCount)
	for i := 0; i < portCount && len(claims) < n; i++ {
		port := firstPort + (start+i)%portCount
		if port == firstPort {
			release()
		}
		if claim := reserve(port); claim != nil {
			ports, claims = append(ports, port), append(claims, claim)
		} else {
			release()
		}
	}
	if len(claims) < n {
		release()
		return nil, nil, fmt.Errorf("found no %d free ports from %d up", n, firstPort)
	}
	return ports[len(ports)-n:], release, nil
}

// reserve holds the port's number as an abstract socket name, which the kernel frees however the process ends.
func reserve(port int) io.Closer {
	claim, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: fmt.Sprintf("@skein-test-port-%d", port)})
	if err != nil {
		return nil
	}

	// A child forked at this moment would keep the port bound until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port})
	if err != nil || probe.Close() != nil {
		_ = claim.Close()
		return nil
	}
	return claim
}
