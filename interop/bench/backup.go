package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

const (
	// fillPhase writes about a tenth of a gibibyte, in entries of fillSpan bytes.
	fillPhase = "1024:4096:100000:1"
	fillSpan  = 1088
)

// backupSuite times a first backup, and a cluster's round trips with and without a backup running.
type backupSuite struct {
	mebibytes int64
	phases    []string
	programs  harness.Programs
}

// copier is a way to run a backup.
type copier struct {
	name       string
	syncLevel  int
	properties harness.Properties
}

// tunedBackup drops the congestion control and the small window of Java's default channel.
var tunedBackup = harness.Merge(tuned, harness.Properties{"aeron.cluster.backup.catchup.channel": "aeron:udp?so-sndbuf=4m|so-rcvbuf=4m|rcv-wnd=2m"})

// Each kind of backup copies from its own kind of cluster. The last of each goes on running.
var backupSides = []struct {
	cluster string
	copiers []copier
}{
	{"java-backoff", []copier{{"java", 0, nil}, {"java-tuned", 0, tunedBackup}, {"java-tuned", 1, tunedBackup}}},
	{"skein", []copier{{"skein", 0, nil}, {"skein", 1, nil}}},
}

func backupCommand() *cobra.Command {
	var suite backupSuite
	cmd := &cobra.Command{
		Use:     "backup",
		Short:   "The time of a first backup, and what a running one adds to a cluster's round trips",
		Example: "  bench backup --size 100",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return suite.run(cmd.Context()) },
	}
	cmd.Flags().Int64Var(&suite.mebibytes, "size", 1024, "the least length of the log, in MiB")
	cmd.Flags().StringSliceVar(&suite.phases, "phases", []string{"32:1:0:2", "32:1000000:10000:2"}, "each SIZE:WINDOW:RATE:SECONDS, as for skein load")
	return cmd
}

func (s *backupSuite) run(ctx context.Context) (err error) {
	if s.mebibytes < 1 || s.mebibytes > 1<<16 {
		return fmt.Errorf("--size is %d: it must be from 1 to 65536", s.mebibytes)
	}
	if _, err := load.ParsePhases(s.phases...); err != nil {
		return err
	}
	if s.programs, err = findPrograms(); err != nil {
		return err
	}
	fmt.Println("\nBackup, on the same machine as three unsynced members")
	bestJava := map[int]float64{}
	for _, side := range backupSides {
		sys := chooseSystems([]string{side.cluster})[0]
		if err := s.measure(ctx, sys, side.copiers, bestJava); err != nil {
			return fmt.Errorf("%s: %w", sys.name, err)
		}
	}
	return nil
}

func (s *backupSuite) measure(ctx context.Context, sys system, copiers []copier, bestJava map[int]float64) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute+time.Duration(s.mebibytes)*time.Second/4)
	defer cancel()
	kind := sys.with(0, 1408)
	cluster, err := harness.Start(ctx, s.programs, kind, kind, kind)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(cluster.Explain(err), cluster.Close()) }()
	var length int64
	for length < s.mebibytes<<20 {
		phases := slices.Repeat([]string{fillPhase}, int((s.mebibytes<<20-length)/(100_000*fillSpan))+1)
		results, err := runPhases(ctx, cluster, harness.Kind{}, phases)
		if err != nil {
			return err
		}
		length += results[len(results)-1].Acked * fillSpan
	}
	// The first phase is a warm-up.
	phases := append([]string{"32:64:0:1"}, s.phases...)
	alone, err := runPhases(ctx, cluster, kind, phases)
	if err != nil {
		return err
	}

	fmt.Printf("\nA first backup of %d MiB from a %s cluster\n", length>>20, sys.name)
	var beside []load.Result
	for i, c := range copiers {
		elapsed, err := s.copy(ctx, cluster, c, length, func() (err error) {
			if i == len(copiers)-1 {
				beside, err = runPhases(ctx, cluster, kind, phases)
			}
			return err
		})
		if err != nil {
			return err
		}
		rate := float64(length>>20) / elapsed.Seconds()
		fmt.Printf("  %-12s sync level %d %7.2f s %7.0f MiB/s", c.name, c.syncLevel, elapsed.Seconds(), rate)
		if kind.Java {
			bestJava[c.syncLevel] = max(bestJava[c.syncLevel], rate)
		} else {
			fmt.Printf("   against the best Java: %.2fx", rate/bestJava[c.syncLevel])
		}
		fmt.Println()
	}
	for i, phase := range s.phases {
		fmt.Printf("  %-20s no backup    %s\n  %-20[3]s with backup  %s\n", phase, alone[i+1].Figures, "", beside[i+1].Figures)
	}
	return nil
}

func runPhases(ctx context.Context, cluster *harness.Cluster, kind harness.Kind, phases []string) ([]load.Result, error) {
	client, err := cluster.StartLoad(kind, phases...)
	if err != nil {
		return nil, err
	}
	return client.Results(ctx, len(phases))
}

var positionLine = regexp.MustCompile(`position=(\d+)`)

// copy times a backup from when it is running, which leaves out the start of a JVM, until it reports length.
// It calls meanwhile before stopping it, and gives a time only if the copy verifies.
func (s *backupSuite) copy(ctx context.Context, cluster *harness.Cluster, c copier, length int64, meanwhile func() error) (_ time.Duration, err error) {
	ports, release, err := rig.Ports(1)
	if err != nil {
		return 0, err
	}
	defer release()
	// The cluster's Close removes whatever lies beside its members' directories.
	dir := filepath.Join(cluster.Dir(0), "..", "backup")
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	level, own, endpoints := strconv.Itoa(c.syncLevel), fmt.Sprint("127.0.0.1:", ports[0]), consensusEndpoints(cluster)
	defines := rig.Defines(harness.Merge(c.properties, harness.Properties{
		"aeron.dir":                     filepath.Join(cluster.AeronDir(0), "..", fmt.Sprint("backup-", c.name, level)),
		"aeron.archive.file.sync.level": level, "aeron.archive.catalog.file.sync.level": level,
	}))
	command := slices.Concat(s.programs.Java, defines, []string{"backup.StockBackup", endpoints, dir, own})
	if c.name == "skein" {
		command = append([]string{s.programs.Skein, "backup", "run", "--endpoints", endpoints, "--dir", dir, "--listen", own, "--status-interval=10ms"}, defines...)
	}
	process, err := rig.Start(exec.Command(command[0], command[1:]...))
	if err != nil {
		return 0, err
	}
	defer process.Kill()
	if err := process.Await(ctx, "a start", func() bool { return strings.Contains(process.Tail(100), "backup is running") }); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, process.Tail(20))
	}
	began := time.Now()
	if err := process.Await(ctx, "the whole log", func() bool {
		return slices.ContainsFunc(positionLine.FindAllStringSubmatch(process.Tail(3), -1), func(match []string) bool {
			position, _ := strconv.ParseInt(match[1], 10, 64)
			return position >= length
		})
	}); err != nil {
		return 0, fmt.Errorf("%w\n%s", err, process.Tail(20))
	}
	elapsed := time.Since(began)
	if err := meanwhile(); err != nil {
		return 0, err
	}
	process.Kill()
	report, err := backup.Verify(ctx, backup.Files{Dir: dir})
	if err == nil && report.Position < length {
		err = fmt.Errorf("the copy by %s ends at %d, before %d", c.name, report.Position, length)
	}
	return elapsed, err
}

func consensusEndpoints(cluster *harness.Cluster) string {
	var endpoints []string
	for member := range strings.SplitSeq(cluster.Members(), "|") {
		endpoints = append(endpoints, strings.Split(member, ",")[2])
	}
	return strings.Join(endpoints, ",")
}
