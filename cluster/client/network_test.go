package client_test

import (
	"testing"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

func TestMulticastIngressWithRepliesOnTheRoutedAddress(t *testing.T) {
	testenv.Jar(t)
	if !testenv.InOwnNetwork(t, "ip link set lo up multicast on; ip address add 192.0.2.1/24 dev lo; ip route add 224.0.0.0/4 dev lo src 192.0.2.1") {
		return
	}
	const group = "aeron:udp?endpoint=224.0.1.1:20000|interface=192.0.2.1|term-length=64k"
	cluster := startJava(t, 1, harness.Properties{"peer.ingress": group})
	cfg := cluster.guest()
	cfg.Endpoints, cfg.IngressChannel = "", group
	requireHello(t, open(t, cfg))
	cluster.awaitOutput(t, 0, "endpoint=192.0.2.1:")
}
