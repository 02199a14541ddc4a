package client_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
)

func TestRollingRestartUnderLoadFailsNoCall(t *testing.T) {
	const callers, size = 8, 2000
	cluster := startSkein(t, 3, harness.Properties{"aeron.cluster.leader.heartbeat.timeout": "10s"}) // no election but those asked for
	c := connect(t, client.Config{Endpoints: cluster.Ingress(), ConnectTimeout: testenv.Patience})

	// Each caller keeps messages in flight, and the echoes show what the service applied.
	ctx, cancel := context.WithCancel(testenv.Context(t))
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	var (
		sent, answered atomic.Int64
		stop, hurry    atomic.Bool
		room           [callers]chan struct{}
		senders        errgroup.Group
	)
	for id := range room {
		room[id] = make(chan struct{}, 64)
		senders.Go(func() error {
			message := make([]byte, size)
			for n := uint64(0); !stop.Load(); n++ {
				select {
				case room[id] <- struct{}{}:
				case <-ctx.Done():
					return context.Cause(ctx)
				}
				binary.LittleEndian.PutUint64(message, n*callers+uint64(id))
				if err := c.Send(ctx, message[:8+n*97%(size-8)]); err != nil {
					return err
				}
				sent.Add(1)
				if !hurry.Load() {
					time.Sleep(time.Millisecond)
				}
			}
			return nil
		})
	}
	group.Go(senders.Wait)
	group.Go(func() error {
		var next [callers]uint64
		for {
			reply, err := c.Receive(ctx, nil)
			if err != nil {
				return err
			}
			number := binary.LittleEndian.Uint64(reply.Data)
			id := number % callers
			if number/callers != next[id] {
				return fmt.Errorf("caller %d got reply %d in place of %d", id, number/callers, next[id])
			}
			next[id]++
			answered.Add(1)
			<-room[id]
		}
	})
	await := func(what string, done func() bool) {
		testenv.Await(t, what, func() bool { return done() || ctx.Err() != nil })
		require.NoError(t, context.Cause(ctx))
	}
	awaitProgress := func() {
		from := answered.Load()
		await("replies", func() bool { return answered.Load() > from+500 })
	}

	for range 3 {
		// Flat out, the leader is sure to leave messages unread.
		hurry.Store(true)
		awaitProgress()
		old := c.LeaderID()
		require.NoError(t, cluster.Member(old).Signal(syscall.SIGTERM))
		await("another leader", func() bool { return c.LeaderID() != old })
		hurry.Store(false)
		require.NoError(t, cluster.Member(old).Wait(ctx))
		require.NoError(t, cluster.StartMember(ctx, old))
		await("the member to follow", func() bool { return strings.Contains(cluster.Member(old).Tail(100), "serving") })
	}
	awaitProgress()
	stop.Store(true)
	require.NoError(t, senders.Wait())
	await("every reply", func() bool { return answered.Load() == sent.Load() })
	cancel()
	require.ErrorIs(t, group.Wait(), context.Canceled)
	require.NoError(t, c.Close())
}

func TestJavaClientSkipsTheHandoverNotice(t *testing.T) {
	cluster, ctx := harnesstest.Start(t, harnesstest.Skein(), harnesstest.Skein(), harnesstest.Skein()), testenv.Context(t)
	load, err := cluster.StartLoad(harnesstest.Java(), "32:10:200:600")
	require.NoError(t, err)
	old, err := load.AwaitLeader(ctx, 0)
	require.NoError(t, err)
	require.NoError(t, cluster.Member(old).Signal(syscall.SIGTERM))
	next, err := load.AwaitLeader(ctx, 1)
	require.NoError(t, err)
	held, err := cluster.ReadLog(next, math.MaxInt64)
	require.NoError(t, err)
	_, err = cluster.AwaitLog(ctx, next, held.Through+50)
	require.NoError(t, err)
}
