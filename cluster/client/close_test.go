package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
)

func TestCloseTellsOfMessagesInDoubt(t *testing.T) {
	cluster, ctx := startSkein(t, 3, nil), testenv.Context(t)
	cfg := client.Config{Endpoints: cluster.Ingress(), ConnectTimeout: testenv.Patience}
	polled, err := client.Open(ctx, cfg)
	require.NoError(t, err)
	defer polled.Close()
	blocking, err := client.Connect(ctx, cfg)
	require.NoError(t, err)
	defer blocking.Close()

	old := blocking.LeaderID()
	cluster.Member(old).Kill()
	require.NoError(t, polled.Offer([]byte("unread")))
	require.NoError(t, blocking.Send(ctx, []byte("unread")))
	assert.ErrorIs(t, polled.Close(), client.ErrOutcomeUnknown)

	// The client's own goroutine hears of the change, and no call is there to be told.
	testenv.Await(t, "another leader", func() bool { return blocking.LeaderID() != old })
	assert.ErrorIs(t, blocking.Close(), client.ErrLeaderChanged)
}
