package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/interop/harness"
)

// measure starts a cluster and runs the cells on it. It gives figures only if every reply was right.
func (s *clusterSuite) measure(ctx context.Context, setup *setup, sys system, cells []cell, checkLogs bool) (_ []load.Figures, err error) {
	member, client := s.kinds(setup, sys)
	phases, shown := s.phases(setup, member.Java, cells)
	parsed, err := load.ParsePhases(phases...)
	if err != nil {
		return nil, err
	}
	allowed := s.patience
	for _, phase := range parsed {
		allowed += phase.Duration
	}
	ctx, cancel := context.WithTimeoutCause(ctx, allowed, errors.New("the run outlasted --patience"))
	defer cancel()
	cluster, err := harness.StartOn(ctx, s.programs, s.hosts, slices.Repeat([]harness.Kind{member}, setup.members)...)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(cluster.Explain(err), cluster.Close()) }()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for id := range setup.members {
		go func(exited <-chan struct{}) {
			<-exited
			fail(fmt.Errorf("member %d ended", id))
		}(cluster.Member(id).Exited())
	}
	results, err := runPhases(ctx, cluster, client, phases)
	if err != nil {
		return nil, err
	}
	if !member.Java && !sys.raft && setup.members > 0 {
		if err := checkUndisturbed(cluster, results); err != nil {
			return nil, err
		}
	}
	if checkLogs && !sys.raft && !setup.unordered {
		err = s.checkLogs(ctx, cluster, results[len(results)-1].Acked)
	}
	var figures []load.Figures
	for _, i := range shown {
		figures = append(figures, results[i].Figures)
	}
	return figures, err
}

// kinds returns how a system runs a setup's members, and its load.
func (s *clusterSuite) kinds(setup *setup, sys system) (member, client harness.Kind) {
	member = sys.with(setup.syncLevel, setup.mtu)
	member.Properties = harness.Merge(member.Properties, setup.properties, s.settings)
	if member.Driver != nil {
		member.Driver = harness.Merge(member.Driver, setup.properties, s.settings)
	}
	client = member
	client.JavaFlags = nil
	if setup.members > 0 {
		client.Driver = nil
	}
	memberJob, loadJob := setup.memberJob, setup.loadJob
	switch {
	case member.SkeinDriver:
		// With Skein's client, every datagram goes through Skein's transport, and only the members are Java's.
		_, client = s.kinds(setup, system{})
		return member, client
	case member.Java:
		return member, client
	case sys.raft:
		memberJob, loadJob = "raft-member", "raft-load"
	}
	if memberJob != "" {
		member.Program = []string{s.peer, memberJob}
	}
	if loadJob != "" {
		client.Program = []string{s.peer, loadJob}
	}
	return member, client
}

// phases returns what the load runs, and the index there of each cell's measured phase.
func (s *clusterSuite) phases(setup *setup, java bool, cells []cell) (phases []string, shown []int) {
	warmUp, busy := s.warmUp, cell{Size: "32", Window: 4096}
	if !java {
		warmUp /= 4
	}
	if setup.loadJob != "" {
		busy.Window = min(busy.Window, slices.MaxFunc(setup.cells, func(a, b cell) int { return a.Window - b.Window }).Window)
	}
	phases = []string{busy.phase(warmUp * 3 / 4), oneInFlight.phase(warmUp / 4)}
	// A JVM gains the longer it runs, so the cells that depend most on it come last: short messages, then round trips.
	flat := 0
	for flat < len(cells) && slices.Contains(cells[flat].Figures, perSecond) {
		flat++
	}
	shown = make([]int, len(cells))
	for i := range cells {
		if i < flat {
			i = flat - 1 - i
		}
		length := s.length * time.Duration(cells[i].Stretch)
		settle := length / 4
		if java && i < flat {
			settle = max(settle, s.warmUp/8) // a new size may take a path that is not compiled yet
		}
		phases = append(phases, cells[i].phase(settle), cells[i].phase(length))
		shown[i] = len(phases) - 1
	}
	return phases, shown
}

// checkUndisturbed fails if load alone cost a leader its place, or a follower the live log, which would flatter the figures.
func checkUndisturbed(cluster *harness.Cluster, results []load.Result) error {
	if slices.ContainsFunc(results, func(r load.Result) bool { return r.LeaderChanges > 0 }) {
		return errors.New("the leader changed")
	}
	for id := range cluster.Kinds {
		if slices.ContainsFunc(cluster.Member(id).Lines(), func(line string) bool { return strings.Contains(line, "the log stopped arriving") }) {
			return fmt.Errorf("member %d fell out of the live log", id)
		}
	}
	return nil
}

// checkLogs fails unless every member's log holds messages 1 to acked, and all are the same up to there.
func (s *clusterSuite) checkLogs(ctx context.Context, cluster *harness.Cluster, acked int64) error {
	held := make([]string, len(cluster.Kinds))
	readers, ctx := errgroup.WithContext(ctx)
	for id := range held {
		readers.Go(func() (err error) {
			held[id], err = cluster.Host(id).Run(ctx, s.peer, "log", "--dir", cluster.Dir(id), strconv.FormatInt(acked, 10))
			return err
		})
	}
	if err := readers.Wait(); err != nil {
		return fmt.Errorf("reading the logs: %w", err)
	}
	if len(slices.Compact(slices.Clone(held))) > 1 {
		return fmt.Errorf("the members' logs differ: %v", held)
	}
	return nil
}
