package client_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// inOwnNetwork reports whether the test is in a network namespace of its own. If not, it runs the test again in one.
func inOwnNetwork(t *testing.T, setUp string) bool {
	const marker = "TEST_IN_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		return true
	}
	testenv.Jar(t)
	if output, err := exec.Command("unshare", "-rn", "sh", "-ec", setUp).CombinedOutput(); err != nil {
		t.Skipf("cannot make a network namespace: %v: %s", err, output)
	}
	cmd := exec.Command("unshare", "-rn", "sh", "-ec", setUp+`; exec "$@"`, "sh", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"=true")
	inner := testenv.StartCmd(t, cmd)
	require.NoError(t, inner.Wait())
	require.Contains(t, inner.Output(), "--- PASS: "+t.Name())
	return false
}

func TestMulticastIngressWithRepliesOnTheRoutedAddress(t *testing.T) {
	if !inOwnNetwork(t, "ip link set lo up multicast on; ip address add 192.0.2.1/24 dev lo; ip route add 224.0.0.0/4 dev lo src 192.0.2.1") {
		return
	}
	const group = "aeron:udp?endpoint=224.0.1.1:20000|interface=192.0.2.1|term-length=64k"
	cluster := startJava(t, 1, harness.Properties{"peer.ingress": group})
	cfg := cluster.guest()
	cfg.Endpoints, cfg.IngressChannel = "", group
	requireHello(t, open(t, cfg))
	cluster.awaitOutput(t, 0, "endpoint=192.0.2.1:")
}
