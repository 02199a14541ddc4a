package archiveserver_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/codec/archivemsg"
)

func TestConnectsFromManyStrangersDoNotShutOutAnAllowedHost(t *testing.T) {
	w := newWorld(t, 1)
	friend := w.AddHost("friend")
	n := w.addNode("a", archiveserver.Config{AllowedHosts: []string{"friend"}})
	before := n.host.Driver().Resources()
	for i := range 6 {
		name := fmt.Sprint("stranger", i)
		pub := added(n.user, w.AddHost(name).Start().Env(name).Streams.AddExclusivePublication(n.cfg.ControlChannel, 10))
		for streamID := range int32(50) {
			n.offer(pub, (&archivemsg.AuthConnectRequest{
				ResponseStreamID: streamID, Version: archiveclient.ProtocolVersion, ResponseChannel: []byte("aeron:udp?endpoint=" + name + ":1"),
			}).Append(nil))
		}
		w.Run(100 * time.Millisecond)
	}
	require.Less(t, n.host.Driver().Resources()-before, 100)
	require.NoError(t, w.visit(friend, n, "").Err())
}
