package recordinglog_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/filetest"
	"github.com/skein/skein/internal/testenv"
)

const none = recordinglog.None

func open(t *testing.T, env host.Env, dir string) *recordinglog.Log {
	t.Helper()
	l, err := recordinglog.Open(env, dir, true)
	require.NoError(t, err)
	return l
}

func set(termID, base, position, firstRecording int64) recordinglog.SnapshotSet {
	return recordinglog.SnapshotSet{
		TermID: termID, TermBase: base, LogPosition: position, Timestamp: 5,
		Module: firstRecording, Services: []int64{firstRecording + 1, firstRecording + 2},
	}
}

func start(termID, base, end int64) recordinglog.TermStart {
	return recordinglog.TermStart{RecordingID: 7, TermID: termID, Base: base, End: end, Timestamp: 5}
}

// history is the same changes as Go calls and as steps of files.LogFile.
var history = []struct {
	apply func(*recordinglog.Log) error
	java  string
}{
	{func(l *recordinglog.Log) error { return l.EnsureTerm(start(1, 0, none)) }, "ensure,7,0,0,1,0,-1,5"},
	{
		func(l *recordinglog.Log) error { return l.AppendSnapshots(set(1, 0, 64, 10)) },
		"snapshot,12,1,0,64,5,1 snapshot,11,1,0,64,5,0 snapshot,10,1,0,64,5,-1",
	},
	{func(l *recordinglog.Log) error { return l.EnsureTerm(start(9, 128, 256)) }, "ensure,7,0,0,9,128,256,5"},
	{func(l *recordinglog.Log) error { return l.EnsureTerm(start(10, none, none)) }, "ensure,7,0,0,10,-1,-1,5"},
	{func(l *recordinglog.Log) error { return l.AppendTerm(7, 12, 512, 5) }, "term,7,12,512,5"},
	{func(l *recordinglog.Log) error { return l.AppendTerm(7, 11, 384, 5) }, "term,7,11,384,5"},
	{
		func(l *recordinglog.Log) error { return l.AppendSnapshots(set(11, 384, 448, 20)) },
		"snapshot,22,11,384,448,5,1 snapshot,21,11,384,448,5,0 snapshot,20,11,384,448,5,-1",
	},
	{func(l *recordinglog.Log) error { l.InvalidateSnapshots(11, 448); return nil }, "invalidate"},
	{
		func(l *recordinglog.Log) error { return l.AppendSnapshots(set(11, 384, 448, 30)) },
		"snapshot,32,11,384,448,5,1 snapshot,31,11,384,448,5,0 snapshot,30,11,384,448,5,-1",
	},
	{func(l *recordinglog.Log) error { return l.EndTerm(12, 640) }, "end,12,640"},
}

// describe prints what files.LogFile prints.
func describe(l *recordinglog.Log) (lines []string) {
	for _, e := range l.Entries() {
		lines = append(lines, fmt.Sprintf("entry %v %d %d %d %d %d %d %t",
			e.Type, e.RecordingID, e.TermID, e.TermBase, e.LogPosition, e.Timestamp, e.ServiceID, !e.Invalid))
	}
	latest := int64(none)
	if set, ok := l.LatestSnapshots(2); ok {
		latest = set.Services[1]
	}
	return append(lines, fmt.Sprint("latest ", latest))
}

func java(t *testing.T, dir, steps string) []string {
	t.Helper()
	process := testenv.Java(t, "files.LogFile", nil, append([]string{dir}, strings.Fields(steps)...)...)
	require.NoError(t, process.Wait())
	return process.Lines()
}

func TestJavaAndGoAgreeOnEveryChange(t *testing.T) {
	ours, theirs, steps := t.TempDir(), t.TempDir(), ""
	l := open(t, filetest.RealEnv(), ours)
	for _, step := range history {
		require.NoError(t, step.apply(l))
		steps += " " + step.java
	}
	require.NoError(t, l.Close())
	require.Equal(t, java(t, theirs, steps), describe(l))

	// Java adds what only it writes to our file, and we add to that.
	lines := java(t, ours, "standby,40,12,512,576,5,-1,200 term,7,13,640,5 term,7,14,700,5 remove,14,21")
	l = open(t, filetest.RealEnv(), ours)
	require.Equal(t, lines, describe(l))
	l.InvalidateTermsAfter(12)
	require.NoError(t, errors.Join(l.EnsureTerm(start(14, 608, none)), l.Close()))
	require.Equal(t, java(t, ours, ""), describe(l))
}

func TestAPowerCutAtAnyPointKeepsWhatWasFlushedAndLeavesNoHalfSet(t *testing.T) {
	filetest.CutEverywhere(t, func(w *sim.World, p *sim.Process) func(host.Env) {
		var durable []recordinglog.Entry
		l, err := recordinglog.Open(p.Env("log"), "/", true)
		for i := 0; err == nil && i < len(history) && p.Alive(); i++ {
			require.NoError(t, history[i].apply(l))
			if w.RunUntil(time.Second, func() bool { done, _ := l.Flushed(); return done }) {
				durable = slices.Clone(l.Entries())
			}
		}
		return func(env host.Env) {
			l := open(t, env, "/")
			for _, e := range durable {
				if term, ok := l.Term(e.TermID); e.Type == recordinglog.Term {
					assert.True(t, ok && term.TermBase == e.TermBase, "term %d", e.TermID)
				}
			}
			for _, e := range l.Entries() {
				if next, ok := l.Term(e.TermID + 1); ok && e.Type == recordinglog.Term {
					assert.Equal(t, next.TermBase, e.LogPosition, "end of term %d", e.TermID)
				}
			}
			assert.Len(t, slices.Collect(l.Snapshots(2)), len(slices.Collect(l.Snapshots(0))), "whole sets")
			for set := range l.Snapshots(2) {
				assert.Equal(t, []int64{set.Module + 1, set.Module + 2}, set.Services)
			}
		}
	})
}

func TestATornTailIsCutOffAndDamageIsRefused(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	l := open(t, env, dir)
	require.NoError(t, errors.Join(l.EnsureTerm(start(1, 64, none)), l.Close()))
	path := filepath.Join(dir, recordinglog.Name)
	whole, err := os.ReadFile(path)
	require.NoError(t, err)

	halfWritten := append(slices.Clone(whole[64:96]), make([]byte, 32)...)
	for _, tail := range [][]byte{whole[:40], make([]byte, 4096), halfWritten, append(make([]byte, 64), whole...)} {
		require.NoError(t, os.WriteFile(path, slices.Concat(whole, tail), 0o600))
		l = open(t, env, dir)
		require.NoError(t, errors.Join(l.AppendTerm(7, 2, 128, 5), l.Close()))
		l = open(t, env, dir)
		require.Len(t, l.Entries(), 3)
		require.NoError(t, l.Close())
	}

	whole[44] = 9
	require.NoError(t, os.WriteFile(path, whole, 0o600))
	_, err = recordinglog.Open(env, dir, true)
	require.ErrorContains(t, err, "unknown type 9")
}

func TestThePlanNamesTheLastTermAndTheNewestWholeSet(t *testing.T) {
	l := open(t, filetest.RealEnv(), t.TempDir())
	defer l.Close()
	plan, err := l.Plan(2)
	require.NoError(t, err)
	require.Equal(t, recordinglog.Plan{RecordingID: none, TermID: none}, plan)

	whole, short := set(1, 0, 64, 10), set(1, 0, 96, 20)
	short.Services = short.Services[:1]
	require.NoError(t, errors.Join(l.AppendSnapshots(whole), l.AppendSnapshots(short), l.EnsureTerm(start(2, 128, none))))
	plan, err = l.Plan(2)
	require.NoError(t, err)
	require.Equal(t, recordinglog.Plan{Snapshots: &whole, RecordingID: 7, TermID: 2, TermBase: 128}, plan)
	_, err = l.Plan(3)
	require.ErrorContains(t, err, "does not cover 3 services")
}

func TestASetIsFoundWhereRetiredOnesLay(t *testing.T) {
	l := open(t, filetest.RealEnv(), t.TempDir())
	defer l.Close()
	for _, position := range []int64{96, 96, 32, 128} {
		want := set(1, 0, position, 10)
		require.NoError(t, l.AppendSnapshots(want))
		require.Equal(t, []recordinglog.SnapshotSet{want}, slices.Collect(l.Snapshots(2)))
		require.True(t, l.InvalidateSnapshots(1, position))
		require.Empty(t, slices.Collect(l.Snapshots(2)))
	}
}

func TestBadChangesAreRefusedAndLeaveNoTrace(t *testing.T) {
	l := open(t, filetest.RealEnv(), t.TempDir())
	defer l.Close()
	require.NoError(t, l.AppendTerm(7, 0, 0, 5))
	before := describe(l)
	require.ErrorContains(t, l.AppendTerm(7, 0, 0, 5), "already has term 0")
	require.ErrorContains(t, l.AppendTerm(8, 1, 0, 5), "the log is recording 7")
	require.ErrorContains(t, l.EnsureTerm(start(1, none, none)), "needs a recording and a base")
	require.ErrorContains(t, l.EnsureTerm(start(1<<62, 64, none)), "skips more than")
	require.ErrorContains(t, l.EndTerm(3, 64), "no term 3")
	require.ErrorContains(t, l.AppendSnapshots(set(0, 0, 64, none)), "lacks a recording")
	require.Equal(t, before, describe(l))
}
