package client_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/interop/harness/harnesstest"
)

func connect(t *testing.T, cfg client.Config) *client.Client {
	t.Helper()
	c, err := client.Connect(harnesstest.Context(t), cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assertClosed(t, c.Close()) })
	return c
}

// assertClosed allows for the tests that take the cluster or the driver away.
func assertClosed(t *testing.T, err error) {
	if !errors.Is(err, client.ErrOutcomeUnknown) {
		assert.NoError(t, err)
	}
}

func requireRoundTrip(t *testing.T, c *client.Client, text string) {
	t.Helper()
	ctx := harnesstest.Context(t)
	require.NoError(t, c.Send(ctx, []byte(text)))
	reply, err := c.Receive(ctx, nil)
	require.NoError(t, err)
	require.Equal(t, text, string(reply.Data))
}

func testConcurrentUse(t *testing.T, cluster javaCluster) {
	const goroutines, each = 4, 2000
	c := connect(t, cluster.guest())
	group, ctx := errgroup.WithContext(harnesstest.Context(t))
	var want []string
	replies := make(chan string, goroutines*each)
	for g := range goroutines {
		for i := range each {
			want = append(want, fmt.Sprint(g, i))
		}
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = c.Send(ctx, fmt.Append(nil, g, i))
			}
			return err
		})
		group.Go(func() (err error) {
			var reply client.Message
			for i := 0; i < each && err == nil; i++ {
				reply, err = c.Receive(ctx, reply.Data)
				replies <- string(reply.Data)
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	close(replies)
	got := map[string]int{}
	for reply := range replies {
		got[reply]++
	}
	for _, message := range want {
		require.Equal(t, 1, got[message], message)
	}

	var closing errgroup.Group
	closing.Go(c.Close)
	_, err := c.Receive(harnesstest.Context(t), nil)
	require.ErrorIs(t, err, client.ErrClosed)
	require.ErrorIs(t, c.Send(t.Context(), nil), client.ErrClosed)
	require.NoError(t, closing.Wait())
}

func testBackPressure(t *testing.T, cluster javaCluster) {
	c := connect(t, cluster.guest())
	// More than the queue, both streams and the log's window hold.
	const count = 3000
	message := make([]byte, 8000)
	group, ctx := errgroup.WithContext(harnesstest.Context(t))
	group.Go(func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			message[0] = byte(i)
			err = c.Send(ctx, message)
		}
		return err
	})
	time.Sleep(time.Second)
	for i := range count {
		reply, err := c.Receive(ctx, nil)
		require.NoError(t, err)
		require.Equal(t, byte(i), reply.Data[0])
	}
	require.NoError(t, group.Wait())
}

func testKeepAlives(t *testing.T, cluster javaCluster) {
	cfg := cluster.guest()
	cfg.KeepAliveInterval = 100 * time.Millisecond
	reading := connect(t, cfg)
	ctx, stopReading := context.WithCancel(t.Context())
	var read errgroup.Group
	read.Go(func() error {
		_, err := reading.Receive(ctx, nil)
		return err
	})

	idle := connect(t, cfg)
	cluster.awaitOutput(t, 0, fmt.Sprintf("closed session=%d reason=TIMEOUT", idle.SessionID()))
	_, err := idle.Receive(harnesstest.Context(t), nil)
	require.EqualError(t, err, "cluster session is closed: CLOSED: TIMEOUT")

	stopReading()
	require.ErrorIs(t, read.Wait(), context.Canceled)
	requireRoundTrip(t, reading, "still here")
}

func TestLeaderChangeIsToldToReceiversAndToSenders(t *testing.T) {
	cluster := startJava(t, 3, nil)
	cfg := cluster.guest()
	cfg.NewLeaderTimeout = time.Minute
	receiver := connect(t, cfg)
	sender := connect(t, cfg)
	requireRoundTrip(t, receiver, "before")
	requireRoundTrip(t, sender, "before")
	old := receiver.LeaderID()
	cluster.Member(old).Kill()

	ctx := harnesstest.Context(t)
	var sending errgroup.Group
	sending.Go(func() (err error) {
		for ; err == nil; time.Sleep(50 * time.Millisecond) {
			err = sender.Send(ctx, nil)
		}
		return err
	})
	_, err := receiver.Receive(ctx, nil)
	change, changed := errors.AsType[*client.LeaderChangedError](err)
	require.True(t, changed, "%v", err)
	require.NotEqual(t, old, change.LeaderID)
	require.EqualValues(t, 1, change.Sent)
	requireRoundTrip(t, receiver, "after")

	require.ErrorIs(t, sending.Wait(), client.ErrLeaderChanged)
	require.NoError(t, sender.Send(ctx, []byte("after")))
	_, err = sender.Receive(ctx, nil)
	require.ErrorIs(t, err, client.ErrLeaderChanged)
	reply, err := sender.Receive(ctx, nil)
	require.NoError(t, err)
	require.Equal(t, "after", string(reply.Data))
}
