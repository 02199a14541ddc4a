package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/interop/harness"
)

// clusterSuite measures three-member echo clusters on loopback, one system at a time.
type clusterSuite struct {
	systemNames, warmUp, phases []string
	syncLevels                  []int
	mtu                         int

	programs harness.Programs
	// timeLimit bounds one system's run.
	timeLimit time.Duration
}

// measurement holds one system's result for each phase.
type measurement struct {
	system
	results []load.Result
}

func clusterCommand() *cobra.Command {
	var suite clusterSuite
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Throughput and round trips of three members and a client",
		Example: "  bench cluster --systems java-invoker,skein --sync 0 --phases 32:1:0:2",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return suite.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&suite.systemNames, "systems", systemNames(), "what to measure")
	flags.StringSliceVar(&suite.phases, "phases",
		[]string{"32:65536:0:4", "1024:4096:0:3", "32-512:16384:0:3", "32:1:0:2", "32:1000000:10000:3", "32:1000000:100000:3"},
		"each SIZE:WINDOW:RATE:SECONDS, as for skein load")
	flags.StringSliceVar(&suite.warmUp, "warm-up", []string{"32:4096:0:3", "32:1:0:1"}, "phases that come first and are not shown")
	flags.IntSliceVar(&suite.syncLevels, "sync", []int{0, 1}, "sync levels: 0 leaves writes in the page cache, 1 syncs data, 2 metadata too")
	flags.IntVar(&suite.mtu, "mtu", 1408, "every driver's MTU")
	return cmd
}

func (s *clusterSuite) run(ctx context.Context) (failures error) {
	phases, err := s.prepare()
	if err != nil {
		return err
	}
	for _, level := range s.syncLevels {
		fmt.Printf("\nCluster, sync level %d, MTU %d\n", level, s.mtu)
		var measured []measurement
		for _, sys := range chooseSystems(s.systemNames) {
			fmt.Fprintln(os.Stderr, "measuring", sys.name)
			results, err := s.measure(ctx, sys.with(level, s.mtu))
			switch {
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case err != nil:
				failures = errors.Join(failures, fmt.Errorf("%s at sync level %d: %w", sys.name, level, err))
				fmt.Println(sys.name, "failed, and is left out of the ratios")
			default:
				measured = append(measured, measurement{sys, results})
			}
		}
		printComparison(os.Stdout, phases, measured)
	}
	return failures
}

// prepare checks the flags and returns the phases that are shown.
func (s *clusterSuite) prepare() ([]load.Phase, error) {
	if err := errors.Join(checkAmong("--systems", s.systemNames, systemNames()), checkAmong("--sync", s.syncLevels, syncLevels)); err != nil {
		return nil, err
	}
	if s.mtu < 128 || s.mtu > 65504 || s.mtu%32 != 0 {
		return nil, fmt.Errorf("--mtu is %d: it must be a multiple of 32 from 128 to 65504", s.mtu)
	}
	if len(s.phases) == 0 {
		return nil, errors.New("--phases is empty")
	}
	phases, err := load.ParsePhases(slices.Concat(s.warmUp, s.phases)...)
	if err != nil {
		return nil, err
	}
	s.timeLimit = 3 * time.Minute
	for _, phase := range phases {
		s.timeLimit += phase.Duration
	}
	s.programs, err = findPrograms()
	return phases[len(s.warmUp):], err
}

// measure gives figures only if every reply was right, and every member's log holds every message.
func (s *clusterSuite) measure(ctx context.Context, kind harness.Kind) (_ []load.Result, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeLimit)
	defer cancel()
	cluster, err := harness.Start(ctx, s.programs, kind, kind, kind)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(cluster.Explain(err), cluster.Close()) }()

	phases := slices.Concat(s.warmUp, s.phases)
	client, err := cluster.StartLoad(kind, phases...)
	if err != nil {
		return nil, err
	}
	results, err := client.Results(ctx, len(phases))
	if err != nil {
		return nil, err
	}
	_, err = cluster.AwaitLogs(ctx, results[len(results)-1].Acked)
	return results[len(s.warmUp):], err
}

// printComparison sets each of Skein's figures against the best that any Java system reached for that figure.
func printComparison(out io.Writer, phases []load.Phase, measured []measurement) {
	for i, phase := range phases {
		fmt.Fprintf(out, "\n%s\n", &phase)
		best := load.Figures{P50Micros: math.Inf(1), P99Micros: math.Inf(1)}
		for _, m := range measured {
			if f := m.results[i].Figures; m.kind.Java {
				best = load.Figures{PerSecond: max(best.PerSecond, f.PerSecond), P50Micros: min(best.P50Micros, f.P50Micros), P99Micros: min(best.P99Micros, f.P99Micros)}
			}
		}
		for _, m := range measured {
			f := m.results[i].Figures
			fmt.Fprintf(out, "  %-21s%s", m.name, f)
			if !m.kind.Java && best.PerSecond > 0 {
				fmt.Fprintf(out, "   against the best Java: rate %.2fx, p50 %.2fx, p99 %.2fx",
					f.PerSecond/best.PerSecond, best.P50Micros/f.P50Micros, best.P99Micros/f.P99Micros)
			}
			fmt.Fprintln(out)
		}
	}
}
