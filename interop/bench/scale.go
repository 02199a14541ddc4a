package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/interop/harness"
)

const trialTimeLimit = 3 * time.Minute

// scaleSuite times the jobs that grow with a cluster's data. Every system is driven by Skein's client.
type scaleSuite struct {
	systemNames, trialNames []string
	fractions               []float64
	syncLevel               int
}

// timings holds how long each job took, by the job's name.
type timings map[string]time.Duration

func scaleCommand() *cobra.Command {
	var suite scaleSuite
	cmd := &cobra.Command{
		Use:   "scale",
		Short: "Restart, catch-up, snapshots, timers and sessions at size",
		Long: `Time restart from a 1 GB log, catch-up of 1 GB, taking and loading a 1 GB
snapshot, a million timers and a thousand sessions, and fractions of each.

A restart runs from the start of the process to its first reply, so it includes
the JVM's own start.`,
		Example: "  bench scale --trials timers,sessions --fractions 0.01,0.1",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return suite.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&suite.systemNames, "systems", []string{"java-backoff", "java-invoker", "skein"}, fmt.Sprint("among ", systemNames()))
	flags.StringSliceVar(&suite.trialNames, "trials", trialNames(), "what to time")
	flags.Float64SliceVar(&suite.fractions, "fractions", []float64{0.1, 1}, "sizes, as parts of the full ones")
	flags.IntVar(&suite.syncLevel, "sync", 0, "sync level: 0 leaves writes in the page cache, 1 syncs data, 2 metadata too")
	return cmd
}

func trialNames() (names []string) {
	for _, t := range trials {
		names = append(names, t.name)
	}
	return names
}

func (s *scaleSuite) run(ctx context.Context) (failures error) {
	if slices.ContainsFunc(s.fractions, func(f float64) bool { return !(f >= 0.001 && f <= 10) }) {
		return fmt.Errorf("--fractions is %v: each must be from 0.001 to 10", s.fractions)
	}
	err := errors.Join(checkAmong("--systems", s.systemNames, systemNames()), checkAmong("--trials", s.trialNames, trialNames()),
		checkAmong("--sync", []int{s.syncLevel}, syncLevels))
	if err != nil {
		return err
	}
	programs, err := findPrograms()
	if err != nil {
		return err
	}
	programs.Echo = filepath.Join(filepath.Dir(programs.Echo), "benchmember")
	fmt.Printf("\nScale, sync level %d\n", s.syncLevel)
	for _, t := range trials {
		if slices.Contains(s.trialNames, t.name) && ctx.Err() == nil {
			failures = errors.Join(failures, s.compare(ctx, programs, t))
		}
	}
	return failures
}

func (s *scaleSuite) compare(ctx context.Context, programs harness.Programs, t trial) (failures error) {
	chosen := chooseSystems(s.systemNames)
	previous := make([]timings, len(chosen))
	for _, fraction := range s.fractions {
		size := int64(fraction * float64(t.fullSize))
		current := make([]timings, len(chosen))
		for i, sys := range chosen {
			var err error
			if current[i], err = s.measure(ctx, programs, t, sys, size); ctx.Err() != nil {
				return context.Cause(ctx)
			} else if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s, %s of %d %s: %w", sys.name, t.name, size, t.unit, err))
			}
		}
		printTimings(os.Stdout, fmt.Sprint(size, " ", t.unit), chosen, current, previous)
		previous = current
	}
	return failures
}

func (s *scaleSuite) measure(ctx context.Context, programs harness.Programs, t trial, sys system, size int64) (_ timings, err error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeLimit)
	defer cancel()
	kind := sys.with(s.syncLevel, 1408)
	kind.Properties["aeron.cluster.max.sessions"] = "20000"
	kind.Properties["aeron.cluster.session.timeout"] = "60s"
	if kind.Java {
		maps.Copy(kind.Properties, tunedForScale)
	}
	cluster, err := harness.Start(ctx, programs, slices.Repeat([]harness.Kind{kind}, t.members)...)
	if err != nil {
		return nil, err
	}
	stage := &stage{Cluster: cluster, ctx: ctx, took: timings{}}
	defer func() { err = errors.Join(cluster.Explain(err), stage.hangUp(), cluster.Close()) }()
	if err = stage.connect(); err == nil {
		err = t.run(stage, size)
	}
	if err != nil {
		return nil, err
	}
	return stage.took, nil
}

// tunedForScale gives Java whole snapshot messages, and the timer service that suits many timers.
var tunedForScale = harness.Properties{
	"peer.scale":                           "true",
	"aeron.cluster.snapshot.channel":       "aeron:ipc?alias=snapshot|term-length=16m|mtu=65504",
	"aeron.cluster.timer.service.supplier": "io.aeron.cluster.PriorityHeapTimerServiceSupplier",
}

// printTimings has one entry of current and previous for each system. That of a failed run is nil.
func printTimings(out io.Writer, size string, chosen []system, current, previous []timings) {
	jobs, bestJava := timings{}, timings{}
	for i, took := range current {
		maps.Copy(jobs, took)
		for job, d := range took {
			if best, known := bestJava[job]; chosen[i].kind.Java && (!known || d < best) {
				bestJava[job] = d
			}
		}
	}
	for _, job := range slices.Sorted(maps.Keys(jobs)) {
		fmt.Fprintf(out, "\n%s, %s\n", job, size)
		for i, sys := range chosen {
			d, ran := current[i][job]
			if !ran {
				fmt.Fprintf(out, "  %-21s  failed\n", sys.name)
				continue
			}
			fmt.Fprintf(out, "  %-21s%8.3f s", sys.name, d.Seconds())
			if before := previous[i][job]; before > 0 {
				fmt.Fprintf(out, "   %5.1f times the last size's", float64(d)/float64(before))
			}
			if best := bestJava[job]; best > 0 && !sys.kind.Java {
				fmt.Fprintf(out, "   against the best Java: %.2fx", float64(best)/float64(d))
			}
			fmt.Fprintln(out)
		}
	}
}
