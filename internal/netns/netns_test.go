package netns_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/testenv"
)

func TestHostsMeetAndFilterWithoutTouchingTheMachine(t *testing.T) {
	before, err := net.Interfaces()
	require.NoError(t, err)
	network := testenv.Network(t, 2)
	sender, receiver := network.Hosts[0], network.Hosts[1]

	require.NoError(t, receiver.Filter(netns.DropFrom(sender, 100)))
	testenv.Await(t, "a dropped packet", func() bool {
		_, err := sender.Run("bash", "-c", "echo >/dev/udp/"+receiver.IP+"/9")
		require.NoError(t, err)
		rules, err := receiver.Run("nft", "list", "ruleset")
		require.NoError(t, err)
		require.Contains(t, rules, "counter packets")
		return !strings.Contains(rules, "counter packets 0 ")
	})
	require.NoError(t, receiver.Filter())
	rules, err := receiver.Run("nft", "list", "ruleset")
	require.NoError(t, err)
	assert.NotContains(t, rules, "drop")

	after, err := net.Interfaces()
	require.NoError(t, err)
	assert.Equal(t, before, after)

	network.Close()
	_, err = sender.Run("true")
	assert.ErrorContains(t, err, "closed")
}
