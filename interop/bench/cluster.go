package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/interop/harness"
)

// clusterSuite measures echoes in rounds. In each, every setup is run by one system after another.
type clusterSuite struct {
	systemNames, onceNames, hostTexts, defines []string
	cellPattern, out                           string
	rounds                                     int
	margin                                     float64
	length, warmUp, limit, patience            time.Duration

	programs harness.Programs
	peer     string
	hosts    []harness.Host
	settings harness.Properties
	wanted   *regexp.Regexp
	results  results
}

const roundsHelp = `

The first round runs every system. Later ones run a Java profile only in cells
where its median is near the best, unless --margin is wide. Tables go to the
standard output. Results are saved after each run, for "bench report".`

func clusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "cluster",
		Short:   "Throughput and round trips of three members and a client",
		Long:    "Measure echo clusters in the setups unsynced, mtu8192 and synced." + roundsHelp,
		Example: "  bench cluster --systems java-invoker,skein --cells '^unsynced/(32|one)$' --rounds 1",
	}
	flags := cmd.Flags()
	sizes := flags.StringSlice("sizes", []string{"32", "256", "1024", "4096", "32-512"}, "message sizes and ranges of them, for throughput")
	jumboSizes := flags.StringSlice("sizes-8192", []string{"32", "1024", "32-512"}, "the same at MTU 8192")
	rates := flags.IntSlice("rates", []int{1000, 10_000, 30_000, 100_000}, "messages a second, for round trips")
	return withSuite(cmd, func() ([]setup, error) {
		if slices.ContainsFunc(*rates, func(rate int) bool { return rate < 1 || rate > 1e9 }) {
			return nil, fmt.Errorf("--rates is %v: each must be from 1 to 1000000000", *rates)
		}
		if err := errors.Join(checkSizes("--sizes", *sizes), checkSizes("--sizes-8192", *jumboSizes)); err != nil {
			return nil, err
		}
		return clusterSetups(*sizes, *jumboSizes, *rates), nil
	})
}

func interfacesCommand() *cobra.Command {
	return withSuite(&cobra.Command{
		Use:     "interfaces",
		Short:   "The blocking client, many sessions, five members, long messages, garbage and the bare bindings",
		Long:    "Measure the setups callers, sessions, five, large, garbage, ipc and udp." + roundsHelp,
		Example: "  bench interfaces --cells '^(ipc|udp)/'",
	}, func() ([]setup, error) { return interfaceSetups(), nil })
}

func withSuite(cmd *cobra.Command, setups func() ([]setup, error)) *cobra.Command {
	var s clusterSuite
	usual := slices.DeleteFunc(namesOf(allSystems), func(name string) bool { return name == "java-spin" })
	flags := cmd.Flags()
	flags.StringSliceVar(&s.systemNames, "systems", usual, "what to measure; add java-spin on hosts with a core for each thread")
	flags.StringSliceVar(&s.onceNames, "once", nil, "systems that run in the first round only")
	flags.StringVar(&s.cellPattern, "cells", "", "a regular expression that chooses among names such as unsynced/32, synced/one and synced/at1000")
	flags.IntVar(&s.rounds, "rounds", 3, "how many runs a median is taken from")
	flags.Float64Var(&s.margin, "margin", 1.1, "a Java profile runs again where it is within this factor of the best")
	flags.DurationVar(&s.length, "time", 2*time.Second, "how long a cell is measured, after a quarter as long to settle")
	flags.DurationVar(&s.warmUp, "warm-up", 4*time.Second, "load on a new JVM before its first cell; Go gets a quarter")
	flags.DurationVar(&s.limit, "limit", 0, "start no run after this long")
	flags.DurationVar(&s.patience, "patience", time.Minute, "how much longer than its load a run may take before it fails")
	flags.StringSliceVar(&s.hostTexts, "hosts", nil, "ADDRESS=PREFIX for each member's host and then the client's, as in '192.0.2.1=ssh a,...'")
	flags.StringArrayVarP(&s.defines, "define", "D", nil, "name=value for every member and client")
	flags.StringVar(&s.out, "out", "", "the file for results (default build/bench/SUITE-TIME.json)")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		chosen, err := setups()
		if err = errors.Join(err, s.checkFlags()); err != nil {
			return err
		}
		if s.programs, err = findPrograms(); err != nil {
			return err
		}
		s.peer = filepath.Join(filepath.Dir(s.programs.Skein), "benchpeer")
		if s.out == "" {
			s.out = filepath.Join("build", "bench", cmd.Name()+time.Now().Format("-20060102-150405.json"))
		}
		s.results.Runs = []string{describeRun(s.programs)}
		return s.run(cmd.Context(), cmd.OutOrStdout(), chosen)
	}
	return cmd
}

func (s *clusterSuite) checkFlags() (err error) {
	switch {
	case s.rounds < 1:
		return fmt.Errorf("--rounds is %d: it must be at least 1", s.rounds)
	case !(s.margin >= 1):
		return fmt.Errorf("--margin is %v: it must be at least 1", s.margin)
	case min(s.length, s.warmUp, s.patience) < 10*time.Millisecond:
		return errors.New("--time, --warm-up and --patience must be at least 10ms")
	case len(s.hostTexts) == 1:
		return errors.New("--hosts needs at least one host for members, and one for the client")
	}
	if s.wanted, err = regexp.Compile(s.cellPattern); err != nil {
		return fmt.Errorf("--cells: %w", err)
	}
	for _, text := range s.hostTexts {
		host, err := harness.ParseHost(text)
		if err != nil {
			return fmt.Errorf("--hosts: %w", err)
		}
		s.hosts = append(s.hosts, host)
	}
	s.settings = harness.Properties{}
	for _, define := range s.defines {
		name, value, found := strings.Cut(define, "=")
		if !found {
			return fmt.Errorf("-D%s: it must be name=value", define)
		}
		s.settings[name] = value
	}
	return errors.Join(checkAmong("--systems", s.systemNames, namesOf(allSystems)), checkAmong("--once", s.onceNames, namesOf(allSystems)))
}

// run prints the tables of whatever was measured, also after an interrupt or a failure.
func (s *clusterSuite) run(ctx context.Context, out io.Writer, setups []setup) error {
	err := s.runRounds(ctx, setups)
	if len(s.results.Readings) == 0 && len(s.results.Failures) == 0 {
		return cmp.Or(err, errors.New("nothing was measured: check --cells and --systems"))
	}
	s.results.printTables(out)
	fmt.Fprintf(os.Stderr, "\nbench report --plots DIR %s draws these results\n", s.out)
	if n := len(s.results.Failures); n > 0 {
		err = errors.Join(err, fmt.Errorf("%d runs failed", n))
	}
	return err
}

func (s *clusterSuite) runRounds(ctx context.Context, setups []setup) error {
	began := time.Now()
	for round := 1; round <= s.rounds; round++ {
		for _, setup := range setups {
			chosen := chooseSystems(s.systemNames)
			if round%2 == 0 {
				slices.Reverse(chosen) // so that a drift in the machine favours no side
			}
			for _, sys := range chosen {
				cells := s.due(round, &setup, sys)
				if len(cells) == 0 {
					continue
				}
				if s.limit > 0 && time.Since(began) > s.limit {
					fmt.Fprintln(os.Stderr, "stopped by --limit")
					return nil
				}
				fmt.Fprintf(os.Stderr, "%4.0f s  round %d, %s, %s: %d cells\n", time.Since(began).Seconds(), round, setup.name, sys.name, len(cells))
				if err := s.record(ctx, round, &setup, sys, cells); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// due returns the cells that a system runs in a round.
func (s *clusterSuite) due(round int, setup *setup, sys system) []cell {
	if !slices.Contains(setup.systems, sys.name) || (round > 1 && slices.Contains(s.onceNames, sys.name)) {
		return nil
	}
	return slices.DeleteFunc(setup.placedCells(), func(c cell) bool {
		return !s.wanted.MatchString(c.id()) || !s.results.contends(c, sys, s.margin)
	})
}

// record notes a failed run among the results, and fails only if the suite cannot go on.
func (s *clusterSuite) record(ctx context.Context, round int, setup *setup, sys system, cells []cell) error {
	// Reading the logs takes seconds, so only the first round does.
	figures, err := s.measure(ctx, setup, sys, cells, round == 1)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		reason, _, _ := strings.Cut(err.Error(), "\n")
		s.results.Failures = append(s.results.Failures, fmt.Sprintf("%s, %s, round %d: %s", sys.name, setup.name, round, reason))
	} else {
		for i, c := range cells {
			s.results.add(c, reading{Cell: c.id(), System: sys.name, Round: round, Figures: figures[i]})
		}
	}
	return s.results.save(s.out)
}
