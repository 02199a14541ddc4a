package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/interop/harness"
)

// results is all that the cluster and interfaces suites measure, as it is saved.
type results struct {
	// Runs describes the command and the machine behind each file that these came from.
	Runs     []string  `json:"runs"`
	Cells    []cell    `json:"cells"`
	Readings []reading `json:"readings"`
	Failures []string  `json:"failures"`
}

type reading struct {
	Cell   string `json:"cell"`
	System string `json:"system"`
	Round  int    `json:"round"`
	load.Figures
}

// The names of figures.
const (
	perSecond = "messages a second"
	p50       = "p50"
	p99       = "p99"
	p999      = "p99.9"
)

// figure is one number that a reading has.
type figure struct {
	of     func(*reading) float64
	isRate bool
}

var figures = map[string]figure{
	perSecond: {of: func(s *reading) float64 { return s.PerSecond }, isRate: true},
	p50:       {of: func(s *reading) float64 { return s.P50Micros }},
	p99:       {of: func(s *reading) float64 { return s.P99Micros }},
	p999:      {of: func(s *reading) float64 { return s.P999Micros }},
}

// lead is how many times better a is than b.
func (f figure) lead(a, b float64) float64 {
	if f.isRate {
		return a / b
	}
	return b / a
}

// contest sets a way to run Skein against the best of some Java profiles.
type contest struct {
	subject, remark string
	isRival         func(system) bool
}

var contests = []contest{
	{"skein", "", func(s system) bool { return s.kind.Java && !s.kind.SkeinDriver }},
	{"skein+aeronmd", ", on stock drivers", func(s system) bool { return s.kind.Java && !s.kind.SkeinDriver && s.kind.Driver != nil }},
}

// score is the median of a system's runs. It has no runs if the system was not measured.
type score struct {
	system string
	median float64
	runs   int
}

func (r *results) score(c cell, f figure, system string) score {
	var values []float64
	id := c.id()
	for i := range r.Readings {
		if s := &r.Readings[i]; s.Cell == id && s.System == system {
			values = append(values, f.of(s))
		}
	}
	n := len(values)
	if n == 0 {
		return score{}
	}
	slices.Sort(values)
	return score{system, (values[(n-1)/2] + values[n/2]) / 2, n}
}

func (r *results) best(c cell, f figure, among func(system) bool) (best score) {
	for _, sys := range allSystems {
		if s := r.score(c, f, sys.name); among(sys) && s.runs > 0 && (best.runs == 0 || f.lead(s.median, best.median) > 1) {
			best = s
		}
	}
	return best
}

// contends is false for a Java profile that, as far as is known, is beaten by more than the margin at all of a cell's figures.
func (r *results) contends(c cell, sys system, margin float64) bool {
	isRival := false
	for _, contest := range contests {
		if !contest.isRival(sys) {
			continue
		}
		isRival = true
		for _, name := range c.Figures {
			f := figures[name]
			if own := r.score(c, f, sys.name); own.runs == 0 || f.lead(r.best(c, f, contest.isRival).median, own.median) <= margin {
				return true
			}
		}
	}
	return !isRival
}

func (r *results) add(c cell, readings ...reading) {
	if !slices.ContainsFunc(r.Cells, func(known cell) bool { return known.id() == c.id() }) {
		r.Cells = append(r.Cells, c)
	}
	r.Readings = append(r.Readings, readings...)
}

func (r *results) save(path string) error {
	text, err := json.Marshal(r)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o755)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// include adds the results in a file.
func (r *results) include(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var saved results
	if err := json.Unmarshal(text, &saved); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if len(saved.Readings) == 0 {
		return fmt.Errorf("%s holds no results", path)
	}
	for _, c := range saved.Cells {
		if err := checkAmong(path, c.Figures, []string{perSecond, p50, p99, p999}); err != nil {
			return err
		}
		r.add(c)
	}
	r.Runs, r.Readings, r.Failures = append(r.Runs, saved.Runs...), append(r.Readings, saved.Readings...), append(r.Failures, saved.Failures...)
	return nil
}

func describeRun(programs harness.Programs) string {
	var machine unix.Utsname
	_ = unix.Uname(&machine) // fails only for a bad pointer
	return fmt.Sprintf("`bench %s` at %s, with %d cores, Linux %s, %s, and Java Aeron %s on %s.",
		strings.Join(os.Args[1:], " "), time.Now().Format(time.DateTime), runtime.NumCPU(), unix.ByteSliceToString(machine.Release[:]),
		runtime.Version(), rig.JavaVersion, programs.Java[0])
}
