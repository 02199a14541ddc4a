package main

import (
	"context"
	"runtime"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/polite"
)

const fragmentLimit = 1024

// bareLink is two streams on the driver in aeron.dir, over the medium in peer.bare, and a thread that returns on one
// what comes on the other. cluster.BareLink is its twin in Java.
type bareLink struct {
	requests, replies bareStream
}

type bareStream struct {
	writer *aeron.ExclusivePublication
	reader *aeron.Image
}

func openBare(ctx context.Context, args *arguments) (load.Link, error) {
	c, err := aeron.Connect(ctx, aeron.Config{Dir: args.settings.String("aeron.dir", ""), PreTouch: true})
	if err != nil {
		return nil, err
	}
	l := &bareLink{}
	for i, s := range []*bareStream{&l.requests, &l.replies} {
		if err := s.open(ctx, c, args.settings.String("peer.bare", "") == "ipc", int32(i+1)); err != nil {
			return nil, err
		}
	}
	go l.reflect()
	return l, nil
}

func (s *bareStream) open(ctx context.Context, c *aeron.Client, ipc bool, streamID int32) error {
	channel := "aeron:udp?endpoint=127.0.0.1:0"
	if ipc {
		channel = "aeron:ipc"
	}
	subscription, err := c.AddSubscription(ctx, channel, streamID)
	if err != nil {
		return err
	}
	if !ipc {
		channel = "aeron:udp?endpoint=" + subscription.ResolvedEndpoint()
	}
	if s.writer, err = c.AddExclusivePublication(ctx, channel, streamID); err != nil {
		return err
	}
	for !subscription.IsConnected() || !s.writer.IsConnected() {
		time.Sleep(time.Millisecond)
	}
	s.reader = subscription.Images()[0]
	return nil
}

func (l *bareLink) reflect() {
	runtime.LockOSThread()
	echo := func(payload []byte, _ aeron.Header) {
		for _, err := l.replies.writer.Offer(payload); err != nil; _, err = l.replies.writer.Offer(payload) {
			l.Wait(0)
		}
	}
	for {
		if l.requests.reader.Poll(echo, fragmentLimit) == 0 {
			l.Wait(0)
		}
	}
}

func (l *bareLink) Offer(message []byte) error {
	_, err := l.requests.writer.Offer(message)
	return err
}

func (l *bareLink) Poll(handler func(client.Message)) (int, error) {
	return l.replies.reader.Poll(func(payload []byte, _ aeron.Header) { handler(client.Message{Data: payload}) }, fragmentLimit), nil
}

// Wait yields the core, as Java's side does.
func (*bareLink) Wait(time.Duration) { polite.Yield() }
func (*bareLink) LeaderID() int      { return 0 }
