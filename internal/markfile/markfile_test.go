package markfile_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/archivemark"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/filetest"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/testenv"
)

func config(kind markfile.Kind, dir string) markfile.Config {
	header := (&clustermark.MarkFileHeader{MemberID: 1, AeronDirectory: []byte("/go")}).Append(nil)
	if kind == markfile.Archive {
		header = (&archivemark.MarkFileHeader{ArchiveID: 42, AeronDirectory: []byte("/go")}).Append(nil)
	}
	return markfile.Config{Place: markfile.Place{Kind: kind, Dir: dir}, Header: header}
}

func module(dir string) markfile.Config { return config(markfile.ConsensusModule, dir) }

func open(t *testing.T, env host.Env, cfg markfile.Config) *markfile.File {
	t.Helper()
	f, err := markfile.Open(env, cfg)
	require.NoError(t, err)
	return f
}

func read(t *testing.T, env host.Env, cfg markfile.Config) *markfile.Mark {
	t.Helper()
	mark, err := markfile.Read(env.Disk, cfg.Place)
	require.NoError(t, err)
	return mark
}

func run(w *sim.World, f *markfile.File, duration time.Duration) {
	for end := w.Elapsed() + duration; w.Elapsed() < end; w.Run(100 * time.Millisecond) {
		f.Poll(w.Now())
	}
}

func TestJavaReadsOurMarksAndErrors(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	for _, kind := range []markfile.Kind{markfile.ConsensusModule, markfile.Archive} {
		f := open(t, env, config(kind, dir))
		defer f.Close()
		for _, text := range []string{"odd length", "second", "odd length"} {
			f.Errors().Record(time.Now(), errors.New(text))
		}
		require.Eventually(t, func() bool {
			f.Poll(time.Now())
			return len(read(t, env, config(kind, dir)).Errors) == 2
		}, testenv.Patience, time.Millisecond)
	}
	java := testenv.Java(t, "files.Marks", nil, "read", dir)
	require.NoError(t, java.Wait())
	errorLog := `\s+2 observations .*\nodd length\s+1 observations .*\nsecond\s+2 distinct errors observed.`
	require.Regexp(t, fmt.Sprintf("cluster CONSENSUS_MODULE pid=%d member=1 term=-1 dir=/go%s", env.PID, errorLog), java.Output())
	require.Regexp(t, fmt.Sprintf("archive pid=%d id=42 dir=/go%s", env.PID, errorLog), java.Output())
}

func TestJavaAndSkeinKeepEachOtherOut(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	// A stamp from the future stays fresh however slowly Java starts.
	env.Now = func() time.Time { return time.Now().Add(time.Hour) }
	f := open(t, env, module(dir))
	refused := testenv.Java(t, "files.Marks", nil, "own", dir)
	require.Error(t, refused.Wait())
	require.Contains(t, strings.ToLower(refused.Output()), "active mark file detected")
	require.NoError(t, f.Close())

	java := testenv.Java(t, "files.Marks", nil, "own", dir)
	java.AwaitLine("ready")
	mark := read(t, env, module(dir))
	env.Now = func() time.Time { return mark.Activity }
	_, err := markfile.Open(env, module(dir))
	require.ErrorIs(t, err, markfile.ErrActive)

	_, err = markfile.Hold(env.Disk, module(dir).Place, mark.Activity)
	require.ErrorIs(t, err, markfile.ErrActive)

	// Seen from another container, the owner's process id means nothing.
	raw, err := os.OpenFile(mark.Path, os.O_RDWR, 0)
	require.NoError(t, err)
	_, err = raw.WriteAt([]byte{0xff, 0xff, 0xff, 0x7f}, 8+clustermark.MarkFileHeaderPIDOffset-clustermark.MarkFileHeaderVersionOffset)
	require.NoError(t, errors.Join(err, raw.Close()))
	_, err = markfile.Open(env, module(dir))
	require.ErrorIs(t, err, markfile.ErrActive)

	java.Kill()
	f = open(t, env, module(dir))
	require.NoError(t, f.Close())
	require.True(t, f.Previous().Foreign)
	require.EqualValues(t, 9, read(t, env, module(dir)).CandidateTermID)
	saved, _ := filepath.Glob(filepath.Join(dir, "CONSENSUS_MODULE-*-error.log"))
	require.Len(t, saved, 1)
	text, _ := os.ReadFile(saved[0])
	require.Regexp(t, "2 observations .*\njava.lang.Exception: seen by Java", string(text))
}

func TestAKilledOwnerIsReplacedAtOnceButALiveOneNever(t *testing.T) {
	w := sim.New(sim.DefaultConfig(0))
	h := w.AddHost("host")
	owner, env := h.Start(), h.Start().Env("rival")
	f := open(t, owner.Env("owner"), module("/a/b"))
	run(w, f, 30*time.Second)
	require.WithinDuration(t, w.Now(), read(t, env, module("/a/b")).Activity, 1100*time.Millisecond)
	require.Zero(t, testing.AllocsPerRun(10, func() { f.Poll(w.Now()) }))

	w.Run(time.Minute)
	_, err := markfile.Open(env, module("/a/b"))
	require.ErrorIs(t, err, markfile.ErrActive, "the owner has stalled, but is alive")
	run(w, f, time.Second)
	owner.Kill()
	hold, err := markfile.Hold(env.Disk, module("/a/b").Place, w.Now())
	require.NoError(t, err)
	_, err = markfile.Open(env, module("/a/b"))
	require.ErrorIs(t, err, markfile.ErrActive)
	require.NoError(t, hold.Close())
	f = open(t, env, module("/a/b"))
	require.True(t, f.Previous().Fresh(w.Now()))
	require.False(t, f.Previous().Foreign)
	require.NoError(t, f.Close())
	require.False(t, read(t, env, module("/a/b")).Fresh(w.Now()))
}

func TestOpensAfterAPowerCutAtAnyPoint(t *testing.T) {
	cfg := module("/cluster")
	cfg.MarkDir = "/marks"
	filetest.CutEverywhere(t, func(w *sim.World, p *sim.Process) func(host.Env) {
		if f, err := markfile.Open(p.Env("mark"), cfg); err == nil {
			f.Errors().Record(w.Now(), errors.New(strings.Repeat("long ", 500)))
			run(w, f, 2*time.Second)
		}
		return func(env host.Env) {
			assert.EqualValues(t, -1, open(t, env, cfg).CandidateTermID())
			assert.Equal(t, "/marks/cluster-mark.dat", read(t, env, cfg).Path)
		}
	})
}

func TestRestartsOnAFullDisk(t *testing.T) {
	h := sim.New(sim.DefaultConfig(0)).AddHost("host")
	env := h.Start().Env("mark")
	f := open(t, env, module("/c"))
	f.Errors().Record(env.Now(), errors.New("old"))
	require.NoError(t, f.Close())
	h.Disk.SetCapacity(h.Disk.Used())
	open(t, env, module("/c"))
	mark := read(t, env, module("/c"))
	require.True(t, mark.Fresh(env.Now()))
	require.Empty(t, mark.Errors)
}

func TestAModuleTakesOverFromABackupButNotTheReverse(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	require.NoError(t, open(t, env, config(markfile.Backup, dir)).Close())
	require.NoError(t, open(t, env, module(dir)).Close())
	_, err := markfile.Open(env, config(markfile.Backup, dir))
	require.ErrorContains(t, err, "belongs to a CONSENSUS_MODULE")
	require.NoError(t, open(t, env, module(dir)).Close(), "a refused start must give the lock back")
}

func TestReadsAFileWithoutAnSBEHeader(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	old := clustermark.MarkFileHeader{Version: 3 << 8, ComponentType: 1, CandidateTermID: 4, AeronDirectory: []byte("/old")}
	require.NoError(t, disk.WriteAtomic(env.Disk, filepath.Join(dir, "cluster-mark.dat"), old.AppendBody(nil)))
	mark := read(t, env, module(dir))
	require.EqualValues(t, 4, mark.CandidateTermID)
	var decoded clustermark.MarkFileHeader
	_, err := decoded.Decode(mark.Header)
	require.NoError(t, err)
	require.Equal(t, "/old", string(decoded.AeronDirectory))
}

func TestErrorsOutlastAFailingDiskAndSavedLogsAreBounded(t *testing.T) {
	w := sim.New(sim.DefaultConfig(0))
	h := w.AddHost("host")
	env := h.Start().Env("mark")
	for range 30 {
		f := open(t, env, module("/c"))
		h.Disk.SetHook(func(simdisk.Op, string) error { return syscall.EIO })
		f.Errors().Record(w.Now(), errors.New("first"))
		run(w, f, 2*time.Second)
		h.Disk.SetHook(nil)
		run(w, f, 2*time.Second)
		require.Regexp(t, "(?s)first.*update mark file", markfile.Report(read(t, env, module("/c")).Errors))
		require.NoError(t, f.Close())
	}
	names, err := env.Disk.List("/c")
	require.NoError(t, err)
	require.Len(t, names, 20+2)
}

func TestAFloodOfErrorsIsCountedButBoundedInMemoryAndInTheLog(t *testing.T) {
	var out bytes.Buffer
	sink, now := markfile.NewErrors(slog.New(slog.NewTextHandler(&out, nil)), 4096), time.Now()
	for range 100 {
		sink.Record(now, errors.New("same\nforged line"))
	}
	sink.Record(now.Add(time.Minute), errors.New("same\nforged line"))
	require.Regexp(t, `^[^\n]*"same forged line" times=1\n[^\n]*times=100\n$`, out.String())

	for i := range 10000 {
		sink.Warn(now, fmt.Errorf("distinct %d", i))
	}
	require.EqualValues(t, 10101, sink.Count())
	require.LessOrEqual(t, strings.Count(out.String(), "\n"), 22)
	total := 0
	for _, o := range sink.Observations() {
		total += o.Count
	}
	require.Equal(t, 10101, total)
	require.Less(t, len(sink.Observations()), 4096/32)
}
