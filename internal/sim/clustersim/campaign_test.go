package clustersim

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var duration = flag.Duration("for", 0, "start storms until this much time has passed")

const (
	usualStorms      = 400
	progressInterval = 10 * time.Second
)

// TestStorm runs seeds on every core. Unless -failfast is given, it goes on after one that fails.
func TestStorm(t *testing.T) {
	c := &campaign{t: t, kinds: chosenFaults(t), count: seedsToRun(usualStorms), began: time.Now(), failures: map[uint64]string{}}
	if *duration > 0 && *seedCount == 0 {
		c.count = math.MaxUint64
	}
	workers := runtime.GOMAXPROCS(0)
	if *trace {
		workers = 1
	}
	var group sync.WaitGroup
	for range workers {
		group.Go(c.work)
	}
	group.Wait()

	t.Logf("%s\n%s", c.progress(), c.tally.details())
	for _, seed := range slices.Sorted(maps.Keys(c.failures)) {
		t.Errorf("seed %d: %s\nreplay: %s", seed, c.failures[seed], replayCommand(seed))
	}
}

func replayCommand(seed uint64) string {
	command := fmt.Sprint("go test ./internal/sim/clustersim -run Storm -v -args -trace -seed ", seed)
	if *faultNames != "" {
		command += " -faults " + *faultNames
	}
	return command
}

// campaign hands seeds to workers and gathers their results.
type campaign struct {
	t     *testing.T
	kinds []faultKind
	count uint64
	began time.Time
	taken atomic.Uint64

	mu       sync.Mutex
	tally    tally
	failures map[uint64]string
	reports  time.Duration
}

func (c *campaign) work() {
	for *duration == 0 || time.Since(c.began) < *duration {
		i := c.taken.Add(1) - 1
		if i >= c.count {
			return
		}
		seed, verdict := max(*firstSeed, 1)+i, &trial{TB: c.t}
		var s *storm
		verdict.run(func() {
			s = newStorm(verdict, randomPlan(seed))
			s.run(c.kinds)
		})
		if failed := c.record(seed, s, verdict.failure); failed && flag.Lookup("test.failfast").Value.String() == "true" {
			return
		}
	}
}

// record reports whether any seed has failed so far.
func (c *campaign) record(seed uint64, s *storm, failure string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if s != nil {
		c.tally.add(s)
	}
	if failure != "" {
		c.failures[seed] = failure
		headline, _, _ := strings.Cut(failure, "\n")
		c.t.Logf("seed %d FAILED %s", seed, headline)
	}
	if due := time.Since(c.began) / progressInterval; due > c.reports {
		c.reports = due
		c.t.Log(c.progress())
	}
	return len(c.failures) > 0
}

func (c *campaign) progress() string {
	t := &c.tally
	return fmt.Sprintf("%v: %d seeds, %d failed, %v simulated, %d terms, %d entries, %d snapshots, %d starts, %d rejoins",
		time.Since(c.began).Round(time.Second/10), t.seeds, len(c.failures), t.simulated.Round(time.Second), t.terms, t.entries, t.snapshots, t.starts, t.reloads)
}

// tally sums up storms.
type tally struct {
	seeds, terms, entries, snapshots, starts, reloads, backups, exposed int
	struck                                                              map[string]int
	simulated                                                           time.Duration
	// slowest is the recovery that came closest to its bound.
	slowest struct {
		share float64
		took  time.Duration
		seed  uint64
	}
}

func (t *tally) add(s *storm) {
	if t.seeds++; t.seeds == 1 {
		t.struck = map[string]int{}
	}
	t.simulated += s.Elapsed()
	t.terms += len(s.oracle.leaders)
	t.entries += len(s.oracle.history)
	t.snapshots += len(s.oracle.snapshots) / (1 + s.setup.services)
	t.starts += s.starts
	t.reloads += s.reloads
	if s.vault != nil {
		t.backups++
	}
	for kind, count := range s.struck {
		t.struck[kind] += count
	}
	t.exposed += s.exposed
	if share := s.recovery.Seconds() / s.recoveryBound().Seconds(); share > t.slowest.share {
		t.slowest.share, t.slowest.took, t.slowest.seed = share, s.recovery, s.setup.Seed
	}
}

func (t *tally) details() string {
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(t.struck)) {
		faults = append(faults, fmt.Sprint(name, " ", t.struck[name]))
	}
	return fmt.Sprintf("faults: %s\ndamaged members restarted: %d\nstorms with a backup: %d\nslowest healed majority: %v, %.0f%% of its bound (seed %d)",
		cmp.Or(strings.Join(faults, ", "), "none"), t.exposed, t.backups, t.slowest.took.Round(time.Millisecond), 100*t.slowest.share, t.slowest.seed)
}

// trial stands in for a subtest, which a panic would end the whole campaign in, and which -v would print two lines for.
type trial struct {
	testing.TB
	failure  string
	cleanups []func()
}

func (t *trial) Helper()          {}
func (t *trial) Failed() bool     { return t.failure != "" }
func (t *trial) FailNow()         { t.Errorf("failed"); runtime.Goexit() }
func (t *trial) Cleanup(f func()) { t.cleanups = append(t.cleanups, f) }

func (t *trial) Fatalf(format string, args ...any) {
	t.Errorf(format, args...)
	t.FailNow()
}

func (t *trial) Errorf(format string, args ...any) {
	t.failure = cmp.Or(t.failure, fmt.Sprintf(format, args...))
}

func (t *trial) run(body func()) {
	t.guard(body)
	for _, cleanup := range slices.Backward(t.cleanups) {
		t.guard(cleanup)
	}
}

func (t *trial) guard(step func()) {
	var done sync.WaitGroup
	done.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				t.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
		}()
		step()
	})
	done.Wait()
}

func TestATrialKeepsItsFirstFailureAndCleansUp(t *testing.T) {
	for want, body := range map[string]func(*trial){
		"first":       func(v *trial) { v.Errorf("first"); v.FailNow(); panic("not reached") },
		"panic: boom": func(*trial) { panic("boom") },
	} {
		verdict, cleaned := &trial{TB: t}, false
		verdict.Cleanup(func() { cleaned = true })
		verdict.run(func() { body(verdict) })
		require.Contains(t, verdict.failure, want)
		require.True(t, cleaned)
	}
}
