package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/interop/bench/order"
	"github.com/skein/skein/interop/harness"
)

// trial runs on a new cluster, and times one job or more.
type trial struct {
	name     string
	members  int
	fullSize int64
	unit     string
	run      func(s *stage, size int64) error
}

var trials = []trial{
	{"restart", 1, 1000, "MB", (*stage).restartFromLog},
	{"catch-up", 3, 1000, "MB", (*stage).catchUp},
	{"snapshot", 1, 1000, "MB", (*stage).snapshot},
	{"timers", 3, 1_000_000, "timers", (*stage).timers},
	{"sessions", 3, 1000, "sessions", (*stage).sessions},
}

// stage is a cluster with a client, for the length of one trial.
type stage struct {
	*harness.Cluster
	ctx    context.Context
	client *client.Client
	took   timings
}

func (s *stage) connect() (err error) {
	s.client, err = client.Connect(s.ctx, client.Config{Endpoints: s.Ingress(), ConnectTimeout: trialTimeLimit})
	return err
}

func (s *stage) hangUp() error {
	if s.client == nil {
		return nil
	}
	return s.client.Close()
}

func (s *stage) time(job string, run func() error) error {
	start := time.Now()
	err := run()
	s.took[job] = time.Since(start)
	return err
}

// awaitStatus asks until the leader's service has done exactly that much.
func (s *stage) awaitStatus(want order.Status) error {
	for {
		if err := s.client.Send(s.ctx, order.Report.With(0)); err != nil {
			return fmt.Errorf("waiting for %+v: %w", want, err)
		}
		reply, err := s.client.Receive(s.ctx, nil)
		if err != nil {
			return fmt.Errorf("waiting for %+v: %w", want, err)
		}
		if got, err := order.DecodeStatus(reply.Data); err != nil || got == want {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

// writeLog adds entries of 256 bytes, headers included, and returns their number.
func (s *stage) writeLog(megabytes int64) (int64, error) {
	const entryLength, headers = 256, 64
	message := make([]byte, entryLength-headers)
	copy(message, order.Count.With(0))
	count := megabytes * 1e6 / entryLength
	for range count {
		if err := s.client.Send(s.ctx, message); err != nil {
			return 0, err
		}
	}
	return count, s.awaitStatus(order.Status{Counted: count})
}

// restart kills a cluster's only member, and times its way back to answering with the wanted status.
func (s *stage) restart(job string, want order.Status) error {
	if err := s.hangUp(); err != nil {
		return err
	}
	s.Member(0).Kill()
	return s.time(job, func() error {
		if err := s.StartMember(s.ctx, 0); err != nil {
			return err
		}
		if err := s.connect(); err != nil {
			return err
		}
		return s.awaitStatus(want)
	})
}

func (s *stage) restartFromLog(megabytes int64) error {
	count, err := s.writeLog(megabytes)
	if err != nil {
		return err
	}
	return s.restart("Restart from a log of 256-byte entries", order.Status{Counted: count})
}

func (s *stage) catchUp(megabytes int64) error {
	follower := (s.client.LeaderID() + 1) % len(s.Kinds)
	// It must have joined before it leaves, or it would not be catching up within a term.
	if err := s.awaitMark(follower, 0); err != nil {
		return err
	}
	s.Member(follower).Kill()
	count, err := s.writeLog(megabytes)
	if err != nil {
		return err
	}
	return s.time("A restarted follower copies and applies what it missed", func() error {
		if err := s.StartMember(s.ctx, follower); err != nil {
			return err
		}
		return s.awaitMark(follower, count)
	})
}

// awaitMark waits until a member has applied all that has been sent.
func (s *stage) awaitMark(id int, counted int64) error {
	if err := s.client.Send(s.ctx, order.Mark.With(0)); err != nil {
		return err
	}
	member, mark := s.Member(id), fmt.Sprintf("marked counted=%d.", counted)
	return member.Await(s.ctx, mark, func() bool { return strings.Contains(member.Tail(1000), mark) })
}

func (s *stage) snapshot(megabytes int64) error {
	chunks := megabytes * 1e6 / order.ChunkLength
	if err := s.client.Send(s.ctx, order.Fill.With(chunks)); err != nil {
		return err
	}
	if err := s.awaitStatus(order.Status{Chunks: chunks}); err != nil {
		return err
	}
	// A module logs nothing more until its snapshot is recorded, so the answer marks the very end.
	err := s.time("Snapshot taken", func() error {
		if err := s.client.Snapshot(s.ctx); err != nil {
			return err
		}
		return s.awaitStatus(order.Status{Chunks: chunks, Snapshots: 1})
	})
	if err != nil {
		return err
	}
	return s.restart("Snapshot, restart from it", order.Status{Chunks: chunks, Restored: 1})
}

func (s *stage) timers(count int64) error {
	return s.time("Timers scheduled, brought forward and fired", func() error {
		return errors.Join(s.client.Send(s.ctx, order.Timers.With(count)), s.awaitStatus(order.Status{Fired: count}))
	})
}
