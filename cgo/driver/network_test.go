package driver_test

import (
	"bytes"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/internal/testenv"
)

// driverOn runs a driver of some kind on a host. Its client stays here, since hosts share files.
func driverOn(t *testing.T, host *netns.Host, kind string, settings ...string) *node {
	t.Helper()
	dir := filepath.Join(testenv.ShmDir(t), "driver")
	properties := map[string]string{"aeron.dir": dir}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		properties[name] = value
	}
	cmd := exec.Command(testenv.Binary(t, "./cmd/skein"), append([]string{"driver"}, rig.Defines(properties)...)...)
	properties["aeron.threading.mode"], properties["aeron.term.buffer.length"] = "SHARED", "1m"
	switch kind {
	case "stock":
		cmd = rig.StockDriver(cmd.Path, properties)
	case "java":
		testenv.Jar(t)
		java, err := rig.Tree(testenv.Root()).JavaCommand("java", rig.QuickStart...)
		require.NoError(t, err)
		cmd = exec.Command(java[0], slices.Concat(java[1:], rig.Defines(properties), []string{"io.aeron.driver.MediaDriver"})...)
	}
	require.NoError(t, testenv.StartCmd(t, host.Wrap(cmd)).AwaitDriver(testenv.Context(t), dir))
	return new(node).connect(t, dir)
}

func run(t *testing.T, host *netns.Host, command string) string {
	t.Helper()
	words := strings.Fields(command)
	output, err := host.Run(words[0], words[1:]...)
	require.NoError(t, err)
	return output
}

// twoHosts returns a sender whose link cannot segment, so that each datagram crosses alone, as on a wire.
func twoHosts(t *testing.T) (sender, receiver *netns.Host) {
	t.Helper()
	hosts := testenv.Network(t, 2).Hosts
	run(t, hosts[0], "ip link set "+netns.Interface+" gso_max_segs 1")
	return hosts[0], hosts[1]
}

func TestEveryDriverGetsTheStreamOverALossyLinkWithoutOffload(t *testing.T) {
	for _, kind := range []string{"skein", "stock", "java"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			near, far := twoHosts(t)
			from, to := driverOn(t, near, "skein"), driverOn(t, far, kind)
			require.NoError(t, far.Filter("udp length > 1416 counter drop", netns.DropFrom(near, 2)))
			require.NoError(t, near.Filter(netns.DropFrom(far, 2)))
			sent := append(mixed(2000), bytes.Repeat([]byte{1}, 100_000))
			unicast, destination := udp(far.IP+":2000"), udp(far.IP+":2001")
			connectVia(t, from, to, unicast, unicast).carry(t, sent)
			connectVia(t, from, to, "aeron:udp?control-mode=manual", destination, destination).carry(t, sent)
			back := udp(near.IP + ":2000")
			connectVia(t, to, from, back, back).carry(t, sent)

			assert.Contains(t, run(t, far, "nft list ruleset"), "counter packets 0 ")
			assert.Positive(t, to.counter(t, naksSent))
			assert.Zero(t, to.counter(t, invalidPackets))
			assert.Zero(t, from.counter(t, invalidPackets))
		})
	}
}

func TestASlowLinkIsNotFilledWithRepeats(t *testing.T) {
	t.Parallel()
	near, far := twoHosts(t)
	if output, err := near.Run("tc", "qdisc", "add", "dev", netns.Interface, "root", "tbf", "rate", "50mbit", "burst", "16k", "limit", "8m"); err != nil {
		t.Skipf("cannot slow a link: %v: %s", err, output)
	}
	// The window is many times what the sending socket holds.
	from, to := driverOn(t, near, "skein", "aeron.socket.so_sndbuf=64k"), driverOn(t, far, "skein")
	channel := udp(far.IP + ":2000")
	l := connectVia(t, from, to, channel, channel)
	l.carry(t, mixed(8000))
	assert.Less(t, to.counter(t, bytesReceived), l.publication.Position()*3/2)
}
