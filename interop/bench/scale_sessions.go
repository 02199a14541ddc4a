package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/interop/bench/order"
)

const (
	connectsAtOnce = 100
	roundTrips     = 100
)

// crowd is many sessions on one driver. They share ingress, and each has its own port for replies.
type crowd struct {
	ctx      context.Context
	cfg      client.Config
	sessions []*client.Session
	replies  int
}

func (s *stage) sessions(count int64) (err error) {
	d, err := driver.Start(driver.Config{Dir: filepath.Join(filepath.Dir(s.AeronDir(0)), "crowd")})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	shared, err := aeron.Connect(s.ctx, aeron.Config{Dir: d.Dir(), OnCommand: d.Wake})
	if err != nil {
		return err
	}
	// This ends every session too.
	defer func() { err = errors.Join(err, shared.Close()) }()

	members, err := clusterclient.ParseEndpoints(s.Ingress())
	if err != nil {
		return err
	}
	leader := members[s.client.LeaderID()]
	c := crowd{ctx: s.ctx, cfg: client.Config{
		Endpoints: fmt.Sprint(leader.ID, "=", leader.Endpoint), Aeron: shared, SharedIngress: true,
		EgressChannel: "aeron:udp?endpoint=127.0.0.1:0|term-length=64k", AttemptTimeout: trialTimeLimit, ConnectTimeout: trialTimeLimit,
	}}
	if err := s.time("Sessions opened", func() error { return c.open(int(count)) }); err != nil {
		return err
	}
	return s.time(fmt.Sprintf("Sessions, %d round trips on each", roundTrips), c.converse)
}

func (c *crowd) open(count int) error {
	return c.pollUntil(func() (bool, error) {
		connected := 0
		for _, session := range c.sessions {
			if session.Connected() {
				connected++
			}
		}
		for len(c.sessions) < min(count, connected+connectsAtOnce) {
			session, err := client.Start(c.ctx, c.cfg)
			if err != nil {
				return false, err
			}
			c.sessions = append(c.sessions, session)
		}
		return connected == count, nil
	})
}

// converse goes in rounds, in each of which every session asks once.
func (c *crowd) converse() error {
	request, sent := order.Report.With(0), 0
	return c.pollUntil(func() (bool, error) {
		n := len(c.sessions)
		for ; sent < roundTrips*n && sent/n <= c.replies/n; sent++ {
			if err := c.sessions[sent%n].Offer(request); errors.Is(err, client.ErrRetry) {
				break
			} else if err != nil {
				return false, err
			}
		}
		return c.replies == roundTrips*n, nil
	})
}

func (c *crowd) pollUntil(step func() (done bool, err error)) error {
	count := func(client.Message) { c.replies++ }
	for c.ctx.Err() == nil {
		if done, err := step(); done || err != nil {
			return err
		}
		work := 0
		for _, session := range c.sessions {
			polled, err := session.Poll(count)
			if err != nil {
				return err
			}
			work += polled
		}
		if work == 0 {
			c.sessions[0].Wait(200 * time.Microsecond)
		}
	}
	return context.Cause(c.ctx)
}
