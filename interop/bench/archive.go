package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
)

const (
	// warmUpSize comes first and is not shown, so that the JIT has done its work.
	warmUpSize     = 256
	archiveTimeout = 2 * time.Minute
)

// archiveSuite measures one archive at a time, with its driver and its client in the same process.
type archiveSuite struct {
	systemNames                 []string
	sizes, syncLevels, catalogs []int
	maxMiB                      int64
	maxTime                     time.Duration
	mtu                         int
	parent                      string

	java []string
	// dir is on the disk being measured, and shm holds the drivers' files.
	dir, shm string
}

// sample is one timed piece of work.
type sample struct {
	count, bytes int64
	took         time.Duration
}

func (s sample) mibPerSecond() float64 { return float64(s.bytes) / (1 << 20) / s.took.Seconds() }

func archiveCommand() *cobra.Command {
	var suite archiveSuite
	cmd := &cobra.Command{
		Use:     "archive",
		Short:   "Recording, replay and large catalogs",
		Example: "  bench archive --systems java-invoker,skein --sync 1 --sizes 1024 --catalogs 0",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return suite.run(cmd.Context()) },
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&suite.systemNames, "systems", archiveSystemNames(), "what to measure")
	flags.IntSliceVar(&suite.sizes, "sizes", []int{32, 1 << 10, 64 << 10}, "message lengths")
	flags.IntSliceVar(&suite.syncLevels, "sync", []int{0, 1}, "sync levels: 0 leaves writes in the page cache, 1 syncs them")
	flags.IntSliceVar(&suite.catalogs, "catalogs", []int{10_000, 100_000}, "recordings in each catalog to open and list, or 0 for none")
	flags.Int64Var(&suite.maxMiB, "mib", 2048, "the most that one recording writes; only one is on disk at a time")
	flags.DurationVar(&suite.maxTime, "time", 1500*time.Millisecond, "the longest that one recording is written to")
	flags.IntVar(&suite.mtu, "mtu", 1408, "the stream's MTU")
	flags.StringVar(&suite.parent, "dir", os.TempDir(), "a directory on the disk to measure")
	return cmd
}

func (s *archiveSuite) check() error {
	outside := func(values []int, low, high int) bool {
		return slices.ContainsFunc(values, func(v int) bool { return v < low || v > high })
	}
	switch {
	case slices.ContainsFunc(s.systemNames, func(name string) bool { return !slices.Contains(archiveSystemNames(), name) }):
		return fmt.Errorf("--systems is %v: each must be among %v", s.systemNames, archiveSystemNames())
	case outside(s.sizes, 8, 1<<20):
		return fmt.Errorf("--sizes is %v: each must be from 8 to %d", s.sizes, 1<<20)
	case outside(s.syncLevels, 0, 1):
		return fmt.Errorf("--sync is %v: each must be 0 or 1", s.syncLevels)
	case outside(s.catalogs, 0, 1_000_000):
		return fmt.Errorf("--catalogs is %v: each must be from 0 to 1000000", s.catalogs)
	case s.maxMiB < 1 || s.maxMiB > 1<<16:
		return fmt.Errorf("--mib is %d: it must be from 1 to %d", s.maxMiB, 1<<16)
	case s.maxTime <= 0 || s.maxTime > 10*time.Second:
		return fmt.Errorf("--time is %v: it must be positive, and at most 10s", s.maxTime)
	case s.mtu < 128 || s.mtu > 65504 || s.mtu%32 != 0:
		return fmt.Errorf("--mtu is %d: it must be a multiple of 32 from 128 to 65504", s.mtu)
	}
	s.catalogs = slices.DeleteFunc(s.catalogs, func(n int) bool { return n == 0 })
	return nil
}

func (s *archiveSuite) run(ctx context.Context) (err error) {
	if err := s.check(); err != nil {
		return err
	}
	programs, err := findPrograms()
	if err != nil {
		return err
	}
	s.java = programs.Java
	if s.dir, err = os.MkdirTemp(s.parent, "skein-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.dir)) }()
	if s.shm, err = os.MkdirTemp("/dev/shm", "skein-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(s.shm)) }()

	for _, level := range s.syncLevels {
		err = errors.Join(err, s.compareStreams(ctx, level))
	}
	if len(s.catalogs) > 0 {
		err = errors.Join(err, s.compareCatalogs(ctx))
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// archiveResult holds a system's samples, in groups: a record and two replays for each size, or open and list for each catalog.
type archiveResult struct {
	archiveSystem
	samples []sample
}

// each measures every chosen system in turn, and drops its first group of samples, which is the warm-up.
func (s *archiveSuite) each(
	ctx context.Context, group int, measure func(context.Context, archiveSystem) ([]sample, error),
) (results []archiveResult, failures error) {
	for _, sys := range archiveSystems {
		if !slices.Contains(s.systemNames, sys.name) || ctx.Err() != nil {
			continue
		}
		fmt.Fprintln(os.Stderr, "measuring", sys.name)
		bounded, cancel := context.WithTimeout(ctx, archiveTimeout)
		samples, err := measure(bounded, sys)
		cancel()
		if err = errors.Join(err, os.RemoveAll(s.recordingsDir()), os.RemoveAll(s.driverDir())); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", sys.name, err))
			fmt.Println(sys.name, "failed, and is left out of the ratios")
		} else if samples != nil {
			results = append(results, archiveResult{sys, samples[group:]})
		}
	}
	return results, failures
}

func (s *archiveSuite) recordingsDir() string { return filepath.Join(s.dir, "archive") }

func (s *archiveSuite) driverDir() string { return filepath.Join(s.shm, "driver") }

func (s *archiveSuite) compareStreams(ctx context.Context, syncLevel int) error {
	// The first pass warms up: a virtual machine's memory and disk are slow when first touched.
	if _, err := s.measureDisk(ctx, syncLevel > 0); err != nil {
		return err
	}
	plain, err := s.measureDisk(ctx, syncLevel > 0)
	if err != nil {
		return err
	}
	sizes := append([]int{warmUpSize}, s.sizes...)
	names := []string{"record", "replay", "cold"}
	results, err := s.each(ctx, len(names), func(ctx context.Context, sys archiveSystem) ([]sample, error) {
		if sys.java {
			return s.javaStreams(ctx, sys, syncLevel, sizes)
		}
		return s.skeinStreams(ctx, sys, syncLevel, sizes)
	})
	for i, size := range s.sizes {
		fmt.Printf("\nArchive over IPC, %d B messages, sync level %d, MTU %d (MiB/s counts frame headers; cold: replayed again with the page cache emptied)\n", size, syncLevel, s.mtu)
		fmt.Printf("  %-21s%14s%10s%14s%10s%14s%10s\n", "", "record msg/s", "MiB/s", "replay msg/s", "MiB/s", "cold msg/s", "MiB/s")
		printGroups(results, i, sample.mibPerSecond, names, func(m sample) string {
			return fmt.Sprintf("%14.0f%10.0f", float64(m.count)/m.took.Seconds(), m.mibPerSecond())
		})
		fmt.Printf("  %-21s%24.0f%24.0f%24.0f   plain 1 MiB writes and reads of a new file\n",
			"the disk alone", plain[0].mibPerSecond(), plain[1].mibPerSecond(), plain[2].mibPerSecond())
	}
	return err
}

func (s *archiveSuite) compareCatalogs(ctx context.Context) error {
	counts := append([]int{s.catalogs[0]}, s.catalogs...)
	names := []string{"open", "list"}
	results, err := s.each(ctx, len(names), func(ctx context.Context, sys archiveSystem) ([]sample, error) {
		if sys.streamsOnly {
			return nil, nil
		}
		return s.measureCatalogs(ctx, sys, counts)
	})
	for i, count := range s.catalogs {
		fmt.Printf("\nCatalog of %d recordings (opening includes the start of the archive and a client)\n", count)
		fmt.Printf("  %-21s%12s%12s\n", "", "open ms", "list ms")
		printGroups(results, i, func(m sample) float64 { return 1 / m.took.Seconds() }, names, func(m sample) string {
			return fmt.Sprintf("%12.1f", m.took.Seconds()*1000)
		})
	}
	return err
}

// printGroups prints each system's group number i, and sets Skein's speeds against the best that any Java reached.
func printGroups(results []archiveResult, i int, speed func(sample) float64, names []string, format func(sample) string) {
	group := func(r archiveResult) []sample { return r.samples[i*len(names):][:len(names)] }
	best := make([]float64, len(names))
	for _, r := range results {
		for k, m := range group(r) {
			if r.java {
				best[k] = max(best[k], speed(m))
			}
		}
	}
	for _, r := range results {
		row, ratios := fmt.Sprintf("  %-21s", r.name), "   against the best Java:"
		for k, m := range group(r) {
			row, ratios = row+format(m), ratios+fmt.Sprintf(" %s %.2fx", names[k], speed(m)/best[k])
		}
		if !r.java && best[0] > 0 {
			row += ratios
		}
		fmt.Println(row)
	}
}
