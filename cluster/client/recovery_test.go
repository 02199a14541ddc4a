package client_test

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
)

// requireLoss sends a message that can get no answer, and expects to be told so.
func requireLoss(t *testing.T, c *client.Client) {
	t.Helper()
	ctx := testenv.Context(t)
	number, err := c.SendNumbered(ctx, []byte("in doubt"))
	if err == nil {
		_, err = c.Receive(ctx, nil)
	} else {
		// The loss was noticed first, so the message was refused. Receive has the same news.
		_, _ = c.Receive(ctx, nil)
	}
	lost, ok := errors.AsType[*client.SessionLostError](err)
	require.True(t, ok, "%v", err)
	require.ErrorIs(t, err, client.ErrOutcomeUnknown)
	require.NotErrorIs(t, err, client.ErrClosed)
	require.GreaterOrEqual(t, lost.Sent, number)
}

func TestReconnectAfterTheClusterAndTheDriverRestart(t *testing.T) {
	t.Setenv("AERON_DRIVER_TIMEOUT", "3000")
	cluster := startSkein(t, 3, nil)
	driver := testenv.StockDriver(t)
	cfg := client.Config{Endpoints: cluster.Ingress(), Reconnect: true, NewLeaderTimeout: time.Second, ConnectTimeout: testenv.Patience}
	private := connect(t, cfg)
	cfg.AeronDir = driver.Dir()
	separate := connect(t, cfg)
	clients := []*client.Client{private, separate}

	for _, c := range clients {
		requireRoundTrip(t, c, "before")
	}
	for id := range cluster.Kinds {
		cluster.Member(id).Kill()
	}
	for _, c := range clients {
		requireLoss(t, c)
	}
	for id := range cluster.Kinds {
		require.NoError(t, cluster.StartMember(testenv.Context(t), id))
	}
	for _, c := range clients {
		requireRoundTrip(t, c, "after the cluster")
	}
	require.NoError(t, private.Close())

	driver.Kill()
	requireLoss(t, separate)
	testenv.StockDriver(t, "aeron.dir="+driver.Dir())
	requireRoundTrip(t, separate, "after the driver")

	borrowed, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: driver.Dir()})
	require.NoError(t, err)
	cfg.AeronDir, cfg.Aeron = "", borrowed
	c := connect(t, cfg)
	require.NoError(t, borrowed.Close())
	requireLoss(t, c)
	_, err = c.Receive(testenv.Context(t), nil)
	require.ErrorIs(t, err, client.ErrClosed, "a borrowed Aeron client cannot be replaced")
}

func TestReconnectFindsAMemberThatHasMoved(t *testing.T) {
	echo := testenv.Binary(t, "./examples/echo")
	if !testenv.InOwnNetwork(t, "ip link set lo up; f=$(mktemp); mount --bind $f /etc/hosts; rm $f") {
		return
	}
	dir, shm := t.TempDir(), testenv.ShmDir(t)
	startAt := func(address string) *testenv.Process {
		require.NoError(t, os.WriteFile("/etc/hosts", fmt.Appendf(nil, "127.0.0.1 localhost\n%s member\n", address), 0o644))
		return testenv.Start(t, echo, "--id", "0", "--dir", dir, "-Daeron.dir="+shm+"/driver", "-Dskein.anonymous.clients=true",
			"--members", "0,member:20000,member:20001,member:20002,member:20003,member:20004")
	}
	member := startAt("127.0.0.2")
	c := connect(t, client.Config{Endpoints: "0=member:20000", Reconnect: true, NewLeaderTimeout: time.Second})
	requireRoundTrip(t, c, "here")
	require.NoError(t, member.Stop())
	requireLoss(t, c)
	startAt("127.0.0.3")
	requireRoundTrip(t, c, "there")
}
