package main

import (
	"context"
	"fmt"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/load"
)

func (a *arguments) driverConfig() driver.Config {
	return driver.Config{Properties: a.settings.Select(driver.PropertyNames()...)}
}

// runCallers puts each phase on the goroutine-safe client.
func runCallers(ctx context.Context, args *arguments) error {
	phases, err := load.ParsePhases(args.rest...)
	if err != nil {
		return err
	}
	c, err := client.Connect(ctx, client.Config{Endpoints: args.ingress, Driver: args.driverConfig()})
	if err != nil {
		return err
	}
	defer c.Close()
	for _, phase := range phases {
		result, err := load.Call(ctx, c, phase)
		if err != nil {
			return err
		}
		printJSON(result)
	}
	return nil
}

// sessionsLink is peer.sessions sessions that take turns, each with at most one message in flight. They share a driver,
// which runs on the load's thread as Java's does, and ingress. Each has its own port for replies.
type sessionsLink struct {
	driver           *driver.Driver
	aeron            *aeron.Client
	sessions         []*client.Session
	sender, receiver int
}

func openSessions(ctx context.Context, args *arguments) (_ load.Link, err error) {
	members, err := clusterclient.ParseEndpoints(args.ingress)
	if err != nil {
		return nil, err
	}
	l, driverConfig := &sessionsLink{}, args.driverConfig()
	driverConfig.Invoked = true
	if l.driver, err = driver.Start(driverConfig); err != nil {
		return nil, err
	}
	if l.aeron, err = aeron.Connect(ctx, aeron.Config{Dir: l.driver.Dir(), OnCommand: l.driver.Wake, OnChange: l.driver.Wake}); err != nil {
		return nil, err
	}
	cfg := client.Config{
		Endpoints: args.ingress, Aeron: l.aeron, SharedIngress: true,
		EgressChannel: "aeron:udp?endpoint=" + args.settings.String("peer.host", "") + ":0|term-length=64k",
	}
	for range args.settings.Int("peer.sessions", 1, 1, 1<<16) {
		if err := l.add(ctx, cfg); err != nil {
			return nil, err
		}
		leader := members[l.LeaderID()]
		cfg.Endpoints = fmt.Sprint(leader.ID, "=", leader.Endpoint)
	}
	return l, args.settings.Err()
}

func (l *sessionsLink) add(ctx context.Context, cfg client.Config) error {
	session, err := client.Start(ctx, cfg)
	for err == nil && !session.Connected() {
		l.runDriver()
		_, err = session.Poll(func(client.Message) {})
		l.Wait(100 * time.Microsecond)
	}
	l.sessions = append(l.sessions, session)
	return err
}

func (l *sessionsLink) runDriver() int {
	work := l.driver.Send() + l.driver.Receive() + l.driver.Conduct()
	l.aeron.Wake()
	return work
}

func (l *sessionsLink) Offer(message []byte) error {
	err := l.sessions[l.sender].Offer(message)
	if err == nil {
		l.sender = (l.sender + 1) % len(l.sessions)
	}
	return err
}

func (l *sessionsLink) Poll(handler func(client.Message)) (int, error) {
	work := l.runDriver()
	for range l.sessions {
		answered := false
		_, err := l.sessions[l.receiver].Poll(func(reply client.Message) { answered = true; handler(reply) })
		if err != nil || !answered {
			return work, err
		}
		l.receiver, work = (l.receiver+1)%len(l.sessions), work+1
	}
	return work, nil
}

func (l *sessionsLink) Wait(timeout time.Duration) { l.driver.Wait(timeout) }
func (l *sessionsLink) LeaderID() int              { return l.sessions[0].LeaderID() }
