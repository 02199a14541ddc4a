package testenv

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/rig"
)

// Network returns n hosts on a network of their own, or skips the test where none can be made.
func Network(t testing.TB, n int) *netns.Network {
	t.Helper()
	network, err := netns.New(n)
	if err != nil {
		t.Skip(err)
	}
	t.Cleanup(network.Close)
	if err := network.Switch.Filter(); err != nil {
		t.Skipf("cannot filter packets: %v", err)
	}
	return network
}

// InOwnNetwork reports whether the test is in network and mount namespaces of its own. If not, it runs the test again,
// with the same flags, in ones that the shell commands of setUp have prepared, or skips it where none can be made.
func InOwnNetwork(t *testing.T, setUp string) bool {
	t.Helper()
	const marker = "TEST_IN_OWN_NETWORK"
	if os.Getenv(marker) != "" {
		return true
	}
	if output, err := exec.Command("unshare", "-rnm", "sh", "-ec", setUp).CombinedOutput(); err != nil {
		t.Skipf("cannot make a network namespace: %v: %s", err, output)
	}
	cmd := exec.Command("unshare", "-rnm", "sh", "-ec", setUp+`; exec "$@"`, "sh", os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	flag.Visit(func(f *flag.Flag) {
		if f.Name == "test.timeout" || !strings.HasPrefix(f.Name, "test.") {
			cmd.Args = append(cmd.Args, "-"+f.Name+"="+f.Value.String())
		}
	})
	cmd.Env = append(os.Environ(), marker+"=true")
	inner, err := rig.Start(cmd)
	require.NoError(t, err)
	for shown, running := 0, true; running; {
		select {
		case <-inner.Exited():
			running = false
		case <-time.After(time.Second):
		}
		for _, line := range inner.Lines()[shown:] {
			shown++
			fmt.Fprintln(t.Output(), "|", line)
		}
	}
	require.NoError(t, inner.Wait(t.Context()))
	output := strings.Join(inner.Lines(), "\n")
	if strings.Contains(output, "\n--- SKIP: "+t.Name()) {
		t.Skip(inner.Tail(3))
	}
	require.Contains(t, output, "--- PASS: "+t.Name())
	return false
}
