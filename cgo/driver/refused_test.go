package driver_test

import (
	"net/netip"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/testenv"
)

func TestRefusalsAreCountedForTheAddressThatClosed(t *testing.T) {
	from, to := invoked(t), invoked(t)
	var endpoints [2]netip.AddrPort
	var links [2]link
	var refused [2]atomic.Int64
	for i := range links {
		endpoints[i] = netip.MustParseAddrPort(testenv.Endpoint(t))
		channel := udp(endpoints[i].String())
		links[i] = connectVia(t, from, to, channel+"|control=127.0.0.1:0", channel)
	}
	from.run(func() int {
		for i, endpoint := range endpoints {
			refused[i].Store(from.Refused(endpoint))
		}
		return 0
	})
	links[0].check(t)
	assert.Zero(t, refused[0].Load())

	links[0].subscription.Close()
	eventually(t, func() bool { return refused[0].Load() >= 3 })
	assert.Zero(t, refused[1].Load())
}
