package recordinglog_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/filetest"
)

func forgetRetired(l *recordinglog.Log) {
	for _, id := range slices.Clone(l.Retired()) {
		l.Forget(id)
	}
}

func TestJavaReadsAndExtendsAFileWithRetiredSetsAndReusedRoom(t *testing.T) {
	dir := t.TempDir()
	l := open(t, filetest.RealEnv(), dir)
	for term := range int64(4) {
		require.NoError(t, errors.Join(l.EnsureTerm(start(term, 64*term, none)), l.AppendSnapshots(set(term, 64*term, 64*term+32, 10+10*term))))
		forgetRetired(l)
		l.RetireSnapshots(term-1, 64*term-32)
	}
	require.NoError(t, l.Close())
	require.Equal(t, java(t, dir, ""), describe(l))

	lines := java(t, dir, "snapshot,52,3,192,256,5,1 snapshot,51,3,192,256,5,0 snapshot,50,3,192,256,5,-1 invalidate")
	l = open(t, filetest.RealEnv(), dir)
	defer l.Close()
	require.Equal(t, lines, describe(l))
	require.ElementsMatch(t, []int64{30, 31, 32}, l.Retired(), "what Java invalidates is kept")
}

func TestAPowerCutLeavesEachSetWholeOrRetiredOrInvalidAsItWasMeantToBe(t *testing.T) {
	steps := []func(*recordinglog.Log){
		func(l *recordinglog.Log) { _ = l.AppendSnapshots(set(0, 0, 32, 10)) },
		func(l *recordinglog.Log) { _ = l.AppendSnapshots(set(0, 0, 64, 20)) },
		func(l *recordinglog.Log) { l.RetireSnapshots(0, 32) },
		forgetRetired,
		func(l *recordinglog.Log) { _ = l.AppendSnapshots(set(0, 0, 96, 30)) },
		func(l *recordinglog.Log) { l.InvalidateSnapshots(0, 96) },
	}
	filetest.CutEverywhere(t, func(w *sim.World, p *sim.Process) func(host.Env) {
		done := 0
		l, err := recordinglog.Open(p.Env("log"), "/", true)
		for ; err == nil && done < len(steps); done++ {
			if steps[done](l); !w.RunUntil(time.Second, func() bool { flushed, _ := l.Flushed(); return flushed }) {
				break
			}
		}
		return func(env host.Env) {
			l := open(t, env, "/")
			var whole []int64
			for set := range l.Snapshots(2) {
				whole = append(whole, set.Recordings()...)
			}
			for _, e := range l.Entries() {
				kept := done >= len(steps)-1 && e.LogPosition == 96
				assert.Equal(t, !kept && !slices.Contains(whole, e.RecordingID), slices.Contains(l.Retired(), e.RecordingID), "%+v after %d steps", e, done)
			}
			assert.True(t, done < 2 || slices.Contains(whole, 20))
		}
	})
}

// BenchmarkListingASnapshot covers what a member's loop asks of the list for each snapshot, with all earlier ones kept.
func BenchmarkListingASnapshot(b *testing.B) {
	for _, kept := range []int64{10, 100_000} {
		b.Run(fmt.Sprint("kept=", kept), func(b *testing.B) {
			dir, entries := b.TempDir(), recordinglog.Entries{{RecordingID: 7, LogPosition: none, ServiceID: none}}
			for i := range kept {
				entries = append(entries, recordinglog.Entry{Type: recordinglog.Snapshot, LogPosition: 32 * i, ServiceID: recordinglog.ModuleID})
			}
			env := filetest.RealEnv()
			require.NoError(b, entries.Replace(env.Disk, dir))
			l, err := recordinglog.Open(env, dir, false)
			require.NoError(b, err)
			defer l.Close()
			for b.Loop() {
				if l.AppendSnapshots(set(0, 0, 32*kept, 10)) != nil || l.RecordingID() != 7 {
					b.Fatal("the set or the term is not listed")
				}
			}
		})
	}
}
