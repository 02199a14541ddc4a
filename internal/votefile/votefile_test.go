package votefile_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/filetest"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/internal/votefile"
)

func open(t *testing.T, env host.Env, dir string, markTermID int64) *votefile.File {
	t.Helper()
	f, err := votefile.Open(env, dir, markTermID, true)
	require.NoError(t, err)
	return f
}

func TestJavaAndGoWriteTheSameFile(t *testing.T) {
	ours, theirs := t.TempDir(), t.TempDir()
	f := open(t, filetest.RealEnv(), ours, votefile.None)
	require.True(t, f.Raise(votefile.Vote{TermID: 3, Timestamp: 4, LogPosition: 5}))
	require.NoError(t, f.Close())
	java := testenv.Java(t, "files.VoteFile", nil, ours, "6", "7", "8")
	require.NoError(t, java.Wait())
	require.Contains(t, java.Lines(), "vote 3 4 5")

	require.NoError(t, testenv.Java(t, "files.VoteFile", nil, theirs, "6", "7", "8").Wait())
	vote, err := votefile.Read(disk.OS, theirs)
	require.NoError(t, err)
	require.Equal(t, votefile.Vote{TermID: 6, Timestamp: 7, LogPosition: 8}, vote)
	a, _ := os.ReadFile(filepath.Join(ours, votefile.Name))
	b, _ := os.ReadFile(filepath.Join(theirs, votefile.Name))
	require.Len(t, a, len(b))
	require.Equal(t, b[:128], a[:128])
}

func TestTheMarkFilesTermStandsInOnlyBeforeTheFirstVote(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	f := open(t, env, dir, 7)
	require.False(t, f.Raise(votefile.Vote{TermID: 7}))
	require.NoError(t, f.Close())
	f = open(t, env, dir, 9)
	require.EqualValues(t, 7, f.Vote().TermID)
	require.NoError(t, f.Close())
}

func TestAFlushedVoteSurvivesAPowerCutAtAnyPoint(t *testing.T) {
	filetest.CutEverywhere(t, func(w *sim.World, p *sim.Process) func(host.Env) {
		durable := int64(votefile.None)
		if f, err := votefile.Open(p.Env("votes"), "/", votefile.None, true); err == nil {
			for term := range int64(3) {
				f.Raise(votefile.Vote{TermID: term, LogPosition: term})
				if w.RunUntil(time.Second, func() bool { done, _ := f.Flushed(); return done }) {
					durable = term
				}
			}
		}
		return func(env host.Env) {
			vote := open(t, env, "/", votefile.None).Vote()
			assert.GreaterOrEqual(t, vote.TermID, durable)
			assert.Equal(t, vote.TermID, vote.LogPosition)
		}
	})
}

func TestAFailedSyncIsFinal(t *testing.T) {
	w := sim.New(sim.DefaultConfig(0))
	h := w.AddHost("host")
	f := open(t, h.Start().Env("votes"), "/", votefile.None)
	h.Disk.SetHook(func(simdisk.Op, string) error { return syscall.EIO })
	for term := range int64(2) {
		f.Raise(votefile.Vote{TermID: term})
		w.Run(time.Second)
		done, err := f.Flushed()
		require.False(t, done)
		require.ErrorIs(t, err, syscall.EIO)
		h.Disk.SetHook(nil)
	}
}

func TestADamagedFileIsRefusedRatherThanForgotten(t *testing.T) {
	env, dir := filetest.RealEnv(), t.TempDir()
	require.NoError(t, open(t, env, dir, 1).Close())
	path := filepath.Join(dir, votefile.Name)
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	for length := range 64 {
		require.NoError(t, os.WriteFile(path, whole[:length], 0o600))
		_, err := votefile.Open(env, dir, votefile.None, true)
		require.ErrorContains(t, err, "is damaged", "cut to %d bytes", length)
	}
}

func TestAFlushedVoteSurvivesAPowerCutAfterAKillDuringCreation(t *testing.T) {
	for calls, killed := 0, true; killed; calls++ {
		w := sim.New(sim.DefaultConfig(0))
		h, left := w.AddHost("host"), calls
		h.Disk.SetHook(func(simdisk.Op, string) error {
			if left--; left < 0 {
				h.Crash()
				return simdisk.ErrDead
			}
			return nil
		})
		_, err := votefile.Open(h.Start().Env("first"), "/", votefile.None, true)
		killed = err != nil
		h.Disk.SetHook(nil)
		f := open(t, h.Start().Env("second"), "/", votefile.None)
		f.Raise(votefile.Vote{TermID: 5})
		require.True(t, w.RunUntil(time.Second, func() bool { done, _ := f.Flushed(); return done }))
		h.Disk.DropUnsynced()
		h.Crash()
		require.EqualValues(t, 5, open(t, h.Start().Env("third"), "/", votefile.None).Vote().TermID, "killed at call %d", calls)
	}
}

func TestAVoteAfterCloseIsNotFlushed(t *testing.T) {
	f := open(t, filetest.RealEnv(), t.TempDir(), votefile.None)
	require.NoError(t, f.Close())
	f.Raise(votefile.Vote{TermID: 1})
	done, err := f.Flushed()
	require.False(t, done)
	require.ErrorIs(t, err, os.ErrClosed)
}
