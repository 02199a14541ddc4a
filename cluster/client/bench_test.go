package client_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/interop/harness"
)

// BenchmarkForms sets the blocking form beside the polled one, on one unsynced member so that the client's share shows.
func BenchmarkForms(b *testing.B) {
	cluster := startSkein(b, 1, harness.Properties{
		"aeron.archive.file.sync.level": "0", "aeron.archive.catalog.file.sync.level": "0", "aeron.cluster.file.sync.level": "0",
		"aeron.cluster.log.channel": "aeron:udp?term-length=16m", "aeron.cluster.session.timeout": "60s",
	})
	const channel = "aeron:udp?term-length=16m"
	cfg := client.Config{Endpoints: cluster.Ingress(), IngressChannel: channel, EgressChannel: channel}
	s, err := client.Open(b.Context(), cfg)
	require.NoError(b, err)
	defer s.Close()
	c, err := client.Connect(b.Context(), cfg)
	require.NoError(b, err)
	defer c.Close()

	for _, load := range []struct{ size, window int }{{32, 1}, {32, 64}, {32, 4096}, {64 << 10, 1}, {1 << 20, 1}} {
		message := make([]byte, load.size)
		run := func(form string, exchange func(count int) error) {
			b.Run(fmt.Sprintf("%dB/%d/%s", load.size, load.window, form), func(b *testing.B) { require.NoError(b, exchange(b.N)) })
		}
		run("polled", func(count int) error { return exchangePolled(s, message, count, load.window) })
		if load.window > 64 {
			run("streamed", func(count int) error { return exchangeStreamed(b.Context(), c, message, count) })
			continue
		}
		run("callers", func(count int) error { return exchangeBlocking(b.Context(), c, message, count, load.window) })
		if load.window > 1 {
			run("routed", func(count int) error { return exchangeRouted(b.Context(), c, count, load.window) })
		}
	}
}

func exchangePolled(s *client.Session, message []byte, count, window int) error {
	sent, answered := 0, 0
	onReply := func(client.Message) { answered++ }
	for answered < count {
		for ; sent < min(count, answered+window); sent++ {
			if err := s.Offer(message); errors.Is(err, client.ErrRetry) {
				break
			} else if err != nil {
				return err
			}
		}
		if work, err := s.Poll(onReply); err != nil {
			return err
		} else if work == 0 {
			s.Wait(time.Millisecond)
		}
	}
	return nil
}

func exchangeBlocking(ctx context.Context, c *client.Client, message []byte, count, callers int) error {
	var started atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range callers {
		group.Go(func() (err error) {
			var reply client.Message
			for err == nil && started.Add(1) <= int64(count) {
				if err = c.Send(ctx, message); err == nil {
					reply, err = c.Receive(ctx, reply.Data)
				}
			}
			return err
		})
	}
	return group.Wait()
}

// exchangeRouted has one goroutine receive, and pass each reply to the caller that it belongs to.
func exchangeRouted(ctx context.Context, c *client.Client, count, callers int) error {
	var started atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	answered := make([]chan struct{}, callers)
	for id := range answered {
		answered[id] = make(chan struct{}, 1)
		group.Go(func() error {
			message := append(make([]byte, 0, 32), byte(id))[:32]
			for ; started.Add(1) <= int64(count); <-answered[id] {
				if err := c.Send(ctx, message); err != nil {
					return err
				}
			}
			return nil
		})
	}
	var reply client.Message
	for range count {
		var err error
		if reply, err = c.Receive(ctx, reply.Data); err != nil {
			return err
		}
		answered[reply.Data[0]] <- struct{}{}
	}
	return group.Wait()
}

func exchangeStreamed(ctx context.Context, c *client.Client, message []byte, count int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		for i := 0; i < count && err == nil; i++ {
			err = c.Send(ctx, message)
		}
		return err
	})
	group.Go(func() (err error) {
		var reply client.Message
		for i := 0; i < count && err == nil; i++ {
			reply, err = c.Receive(ctx, reply.Data)
		}
		return err
	})
	return group.Wait()
}
