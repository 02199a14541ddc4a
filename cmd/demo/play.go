package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/term"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

const (
	// steadyLoad runs until the story ends it. Its rate keeps the logs small enough for any disk.
	steadyLoad = "32:20000:50000:3600"
	// patience bounds each wait for the cluster.
	patience = time.Minute
)

// show is one run of the demo. The load and the story each have a goroutine.
type show struct {
	cluster *harness.Cluster
	act     time.Duration
	start   time.Time
	leaders chan int
	acked   atomic.Int64
	// victim is the one process whose end is part of the story. Any other's calls fail.
	victim atomic.Pointer[rig.Process]
	fail   context.CancelCauseFunc
}

func play(ctx context.Context, echo string, act time.Duration) (err error) {
	s := &show{act: act, start: time.Now(), leaders: make(chan int, 64)}
	s.headline("Starting three members, each a process of its own. A reply means that two have the message on disk.")
	var member harness.Kind
	if s.cluster, err = harness.Start(ctx, harness.Programs{Echo: echo}, member, member, member); err != nil {
		return err
	}
	defer func() { err = errors.Join(s.cluster.Explain(err), s.cluster.Close()) }()

	ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	for id := range s.cluster.Kinds {
		s.watch(id)
	}

	var results []load.Result
	group, ctx := errgroup.WithContext(ctx)
	loadCtx, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	checked := make(chan struct{})
	group.Go(func() (err error) {
		results, err = s.runLoad(loadCtx)
		if err == nil {
			close(checked)
		}
		return err
	})
	group.Go(func() error {
		if err := s.tellStory(ctx); err != nil {
			return err
		}
		stopLoad()
		select {
		case <-checked:
			return s.checkLogs(ctx, results[0])
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	})
	return group.Wait()
}

func (s *show) watch(id int) {
	member := s.cluster.Member(id)
	go func() {
		if <-member.Exited(); s.victim.Load() != member {
			s.fail(fmt.Errorf("member %d has stopped by itself", id))
		}
	}()
}

func (s *show) runLoad(ctx context.Context) ([]load.Result, error) {
	phases, err := load.ParsePhases(steadyLoad)
	if err != nil {
		return nil, err
	}
	cfg := client.Config{Endpoints: s.cluster.Ingress()}
	cfg.Driver.Dir = filepath.Join(filepath.Dir(s.cluster.AeronDir(0)), "client")
	return load.Run(ctx, cfg, phases, load.Observer{
		OnLeader: func(id int) {
			select {
			case s.leaders <- id:
			default:
			}
		},
		Interval: s.act / 4,
		OnProgress: func(recent load.Figures, acked int64) {
			s.acked.Store(acked)
			if recent.PerSecond == 0 {
				s.line("          no replies; the client waits for a leader")
			} else {
				s.line("  %s   %8d acknowledged", recent, acked)
			}
		},
	})
}

func (s *show) tellStory(ctx context.Context) error {
	first, err := s.awaitLeader(ctx)
	if err != nil {
		return err
	}
	s.headline("Member %d leads. Sending 50,000 messages a second, and checking every reply.", first)
	if err := s.pause(ctx); err != nil {
		return err
	}

	// A slow machine may have held another election by now.
	for len(s.leaders) > 0 {
		first = <-s.leaders
	}
	s.headline("kill -9 %d: member %d, the leader, is gone.", s.cluster.Member(first).Pid(), first)
	s.victim.Store(s.cluster.Member(first))
	s.victim.Load().Kill()
	killed := time.Now()
	next, err := s.awaitLeader(ctx)
	if err != nil {
		return err
	}
	s.headline("Member %d took over after %v. The session lives on; unanswered messages are sent again.", next, time.Since(killed).Round(time.Millisecond))
	if err := s.pause(ctx); err != nil {
		return err
	}
	return s.bringBack(ctx, first)
}

func (s *show) bringBack(ctx context.Context, id int) error {
	s.headline("Restarting member %d on its old directory.", id)
	if err := s.cluster.StartMember(ctx, id); err != nil {
		return err
	}
	s.watch(id)
	if err := s.pause(ctx); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if _, err := s.cluster.AwaitLog(limited, id, s.acked.Load()); err != nil {
		return err
	}
	s.headline("Member %d has caught up, and follows the live log.", id)
	return s.pause(ctx)
}

func (s *show) checkLogs(ctx context.Context, result load.Result) error {
	s.headline("Load stopped. Reading the three logs from disk.")
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	held, err := s.cluster.AwaitLogs(ctx, result.Acked)
	if err != nil {
		return err
	}
	s.line("  each holds messages 1 to %d in order: %.1f MB, checksum %08x", held.Through, float64(held.Position)/1e6, held.Checksum)
	s.headline("Nothing acknowledged was lost. The longest wait for a reply was %.0f ms.", result.GapMillis)
	return nil
}

func (s *show) awaitLeader(ctx context.Context) (int, error) {
	select {
	case id := <-s.leaders:
		return id, nil
	case <-time.After(patience):
		return 0, fmt.Errorf("no leader within %v", patience)
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

func (s *show) pause(ctx context.Context) error {
	select {
	case <-time.After(s.act):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *show) line(format string, args ...any) {
	fmt.Printf("%5.1fs  %s\n", time.Since(s.start).Seconds(), fmt.Sprintf(format, args...))
}

func (s *show) headline(format string, args ...any) {
	if term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" {
		format = "\x1b[1m" + format + "\x1b[0m"
	}
	s.line(format, args...)
}
