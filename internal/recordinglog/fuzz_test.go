package recordinglog_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/sim"
)

func FuzzOpen(f *testing.F) {
	for _, entries := range []recordinglog.Entries{
		{{TermID: 3, LogPosition: -1, ServiceID: -1}},
		{
			{Type: recordinglog.StandbySnapshot, RecordingID: 1, Endpoint: "standby:9000"},
			{Type: recordinglog.Snapshot, RecordingID: 2, LogPosition: 64},
			{Type: recordinglog.Snapshot, RecordingID: 3, LogPosition: 64, ServiceID: -1},
			{LogPosition: -1, ServiceID: -1}, {TermID: 1, TermBase: 96, LogPosition: -1, ServiceID: -1},
		},
	} {
		fsys := fuzztest.Disk(f, nil)
		require.NoError(f, entries.Replace(fsys, "/"))
		sound, err := disk.ReadFile(fsys, "/"+recordinglog.Name)
		require.NoError(f, err)
		fuzztest.Seed(f, sound, 192)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		env := sim.New(sim.DefaultConfig(0)).AddHost("host").Start().Env("member")
		env.Disk = fuzztest.Disk(t, map[string][]byte{recordinglog.Name: data})
		var log *recordinglog.Log
		var err error
		fuzztest.Bounded(t, len(data), func() { log, err = recordinglog.Open(env, "/", true) })
		if err != nil {
			require.ErrorContains(t, err, recordinglog.Name)
			return
		}
		if plan, err := log.Plan(1); err == nil && plan.Snapshots != nil {
			require.Len(t, plan.Snapshots.Services, 1)
		}
		before := len(log.Entries())
		if log.EnsureTerm(recordinglog.TermStart{TermID: 5, Base: 128, End: recordinglog.None}) != nil {
			require.Len(t, log.Entries(), before)
		}
		require.LessOrEqual(t, len(log.Entries()), before+recordinglog.MaxSkippedTerms+1)
		require.NoError(t, log.Close())
		stored, err := recordinglog.Read(env.Disk, "/")
		require.NoError(t, err)
		require.ElementsMatch(t, log.Entries()[:min(len(stored), 100)], stored[:min(len(stored), 100)])
		require.Len(t, stored, len(log.Entries()))
	})
}
