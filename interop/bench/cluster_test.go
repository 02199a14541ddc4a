package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// invented has a cell in which one Java profile has the best p50, and another the best p99.
func invented() (*results, cell) {
	c := (&setup{name: "synced", table: "Synced", cells: []cell{atRate(10_000)}}).placedCells()[0]
	var r results
	for system, runs := range map[string][][2]float64{
		"skein":                {{30, 180}, {900, 9000}, {20, 170}},
		"skein+aeronmd":        {{50, 100}},
		"java":                 {{500, 5000}},
		"java-backoff":         {{80, 90}},
		"java-yield":           {{65, 400}},
		"java-invoker":         {{50, 200}, {70, 200}},
		"java-invoker+aeronmd": {{100, 1234}},
		"java+skein-driver":    {{10, 10}},
	} {
		for _, run := range runs {
			figures := load.Figures{P50Micros: run[0], P99Micros: run[1], LadderMicros: [len(load.Ladder)]float64{run[0], run[1]}}
			r.add(c, reading{Cell: c.id(), System: system, Figures: figures})
		}
	}
	return &r, c
}

func execute(args ...string) (string, error) {
	var out strings.Builder
	root := rootCommand()
	root.SetArgs(args)
	root.SetOut(&out)
	err := root.Execute()
	return out.String(), err
}

func TestSavedResultsGiveMediansAgainstTheBestJavaAtEachFigure(t *testing.T) {
	r, _ := invented()
	dir := t.TempDir()
	require.NoError(t, r.save(filepath.Join(dir, "results.json")))
	out, err := execute("report", "--plots", dir, filepath.Join(dir, "results.json"))
	require.NoError(t, err)
	require.Contains(t, out, "| at 10,000 a second: p50 | 30 µs | 60 µs | 2.00x | java-invoker | 3, 2 |\n")
	require.Contains(t, out, "| at 10,000 a second: p99 | 180 µs | 90 µs | 0.50x | java-backoff | 3, 1 |\n")
	require.Contains(t, out, "| at 10,000 a second: p99 | 100 µs | 1,230 µs | 12.34x | java-invoker+aeronmd | 1, 1 |\n")
	require.Contains(t, out, "| Synced | Skein | Java on skein driver |\n|---|---|---|\n| at 10,000 a second: p50 | 30 µs | 10 µs |\n")
	for _, name := range []string{"latency-percentiles.svg", "latency-load.svg"} {
		svg, err := os.ReadFile(filepath.Join(dir, name))
		require.NoError(t, err)
		require.Contains(t, string(svg), "best Java")
	}
}

func TestOnlyJavaProfilesThatAreWellBeatenDropOut(t *testing.T) {
	r, c := invented()
	out := slices.DeleteFunc(slices.Clone(allSystems), func(sys system) bool { return r.contends(c, sys, 1.1) })
	require.Equal(t, []string{"java"}, namesOf(out))
	require.False(t, r.contends(c, chooseSystems([]string{"java-yield"})[0], 1.05))
}

func TestEachCellGetsTheFiguresOfItsOwnPhase(t *testing.T) {
	s, setup := clusterSuite{length: time.Second, warmUp: 4 * time.Second}, clusterSetups([]string{"32", "1024"}, nil, []int{1000})[0]
	phases, shown := s.phases(&setup, true, setup.cells)
	var measured []string
	for _, i := range shown {
		measured = append(measured, phases[i])
	}
	require.Equal(t, []string{"32:65536:0:1", "1024:4096:0:1", "32:1:0:1", "32:65536:1000:2"}, measured)
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	for _, flag := range []string{"--sizes=8", "--sizes-8192=x", "--rates=0", "--rounds=0", "--margin=0.5", "--time=0s", "--cells=(", "--hosts=a,b", "--systems=c", "--once=c"} {
		_, err := execute("cluster", flag)
		name, _, _ := strings.Cut(flag, "=")
		require.ErrorContains(t, err, name)
	}
}

func TestEverySystemAndItsDriverAndClientGetTheSharedSettings(t *testing.T) {
	for _, sys := range allSystems {
		member, client := new(clusterSuite).kinds(&setup{members: 3, syncLevel: 1, mtu: 8192}, sys)
		require.Equal(t, "1", member.Properties["aeron.archive.file.sync.level"], sys.name)
		require.Equal(t, "8192", member.Properties["aeron.mtu.length"], sys.name)
		require.Equal(t, "8192", client.Properties["aeron.mtu.length"], sys.name)
		if sys.kind.Driver != nil {
			require.Equal(t, "8192", member.Driver["aeron.mtu.length"], sys.name)
		}
	}
}

func TestOnlyTheBenchmarksLinkRaftAndPlots(t *testing.T) {
	list := exec.Command("go", "list", "-deps", "./archive/...", "./backup/...", "./cgo/...", "./cluster/...", "./cmd/...", "./examples/...")
	list.Dir = testenv.Root()
	packages, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "cobra")
	require.NotRegexp(t, "hashicorp/raft|gonum", string(packages))
}

// smoke runs cells for a moment. It checks that each system gives a figure, and never how good that is.
func smoke(t *testing.T, hosts []string, cells string, names ...string) {
	t.Helper()
	testenv.Jar(t)
	java, err := rig.Tree(testenv.Root()).JavaCommand("java", rig.QuickStart...)
	require.NoError(t, err)
	s := clusterSuite{
		systemNames: names, hostTexts: hosts, cellPattern: cells, out: filepath.Join(t.TempDir(), "results.json"),
		// Threads that yield starve on a busy machine.
		defines: []string{"peer.idle=backoff", "aeron.shared.idle.strategy=backoff"},
		rounds:  1, margin: 1, length: 100 * time.Millisecond, warmUp: 100 * time.Millisecond, patience: 2 * testenv.Patience,
		programs: harness.Programs{Java: java, Skein: testenv.Binary(t, "./cmd/skein"), Echo: testenv.Binary(t, "./examples/echo")},
		peer:     testenv.Binary(t, "./interop/bench/benchpeer"),
	}
	require.NoError(t, s.checkFlags())
	setups := append(clusterSetups(nil, nil, nil), interfaceSetups()...)
	require.NoError(t, s.runRounds(t.Context(), setups))
	require.Empty(t, s.results.Failures)
	for _, name := range names {
		require.True(t, slices.ContainsFunc(s.results.Readings, func(s reading) bool {
			return s.System == name && s.PerSecond > 0 && s.LadderMicros[0] == s.P50Micros
		}), name)
	}
}

func TestSmokeOverHosts(t *testing.T) {
	var hosts []string
	for _, host := range testenv.Network(t, 4).Hosts {
		prefix := host.Command("env").Args
		hosts = append(hosts, host.IP+"="+strings.Join(prefix, " "))
	}
	smoke(t, hosts, "^unsynced/one$", "skein", "java+skein-driver", "raft")
}

func TestSmokeOfInterfaces(t *testing.T) {
	smoke(t, nil, "^(callers/64|sessions/100)$", "skein")
	smoke(t, nil, "^udp/one$", "skein+aeronmd", "java-invoker+aeronmd16")
}
