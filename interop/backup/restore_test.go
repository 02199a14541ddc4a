package backup

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
)

// moment is a point in a cluster's history.
type moment struct {
	backup.Report
	state tally
}

// history is a stopped backup with a moment before its one snapshot, one after it, and its end.
type history struct {
	dir                string
	early, late, final moment
}

func makeHistory(t *testing.T) (h history) {
	s := startSite(t, goKind, 1)
	h.dir = t.TempDir()
	running := runBackup(t, s, h.dir)
	for snapshots, m := range []*moment{&h.early, &h.late, &h.final} {
		if m == &h.late {
			s.feed(10)
			s.snapshot()
		}
		s.feed(100)
		*m = moment{awaitBackup(t, s, h.dir, min(snapshots, 1)), s.want}
		time.Sleep(2 * time.Millisecond)
	}
	require.NoError(t, running.Stop())
	s.killAll()
	return h
}

// damaged copies the backup, and flips one bit of the frame at a position in a snapshot or in the log.
func (h history) damaged(t *testing.T, kind recordinglog.Type, position int64) string {
	dir := filepath.Join(t.TempDir(), "copy")
	require.NoError(t, os.CopyFS(dir, os.DirFS(h.dir)))
	entries, err := recordinglog.Read(disk.OS, filepath.Join(dir, "cluster"))
	require.NoError(t, err)
	archive, err := recorded.Open(filepath.Join(dir, "archive"))
	require.NoError(t, err)
	// The one term comes first, and then the service's snapshot.
	r, err := archive.Recording(entries[kind].RecordingID)
	require.NoError(t, err)
	path := filepath.Join(dir, "archive", segment.Name(r.RecordingID, r.Base(position)))
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	data[position-r.Base(position)+40] ^= 1
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return dir
}

func requireVerifyFails(t *testing.T, dir, problem string, position int64) {
	t.Helper()
	output, err := skein(t, "backup", "verify", dir)
	require.ErrorContains(t, err, "exit status 1")
	assert.Contains(t, output, problem)
	assert.Regexp(t, fmt.Sprintf(`restores to position +%d\n`, position), output)
}

func TestRestore(t *testing.T) {
	h := makeHistory(t)
	end, err := backup.Verify(t.Context(), backup.Files{Dir: h.dir})
	require.NoError(t, err)

	t.Run("to a position inside an entry, before the snapshot", func(t *testing.T) {
		requireRestores(t, goKind, h.dir, h.early.state, fmt.Sprint("--position=", h.early.Position+40))
	})
	t.Run("to a time after the snapshot", func(t *testing.T) {
		requireRestores(t, goKind, h.dir, h.late.state, "--time", h.late.Time.Format(time.RFC3339Nano))
	})
	t.Run("to an earlier point, which the old backup then refuses to follow", func(t *testing.T) {
		s := newSite(t, goKind, 1)
		s.restore(h.dir, []int{0}, "--new-cluster", fmt.Sprint("--position=", h.late.Position))
		s.startAll()
		s.want = h.late.state
		s.feed(110)
		running := runBackup(t, s, h.dir)
		require.Error(t, running.Wait())
		assert.Contains(t, running.Output(), "does not continue this backup")
	})
	t.Run("to the end, which the old backup goes on from", func(t *testing.T) {
		s, dir := newSite(t, goKind, 1), filepath.Join(t.TempDir(), "copy")
		require.NoError(t, os.CopyFS(dir, os.DirFS(h.dir)))
		s.restore(dir, []int{0}, "--new-cluster")
		s.startAll()
		runBackup(t, s, dir)
		assert.Greater(t, awaitBackup(t, s, dir, 1).Term, int64(backup.DefaultTermJump))
	})

	t.Run("round damage before the snapshot", func(t *testing.T) {
		dir := h.damaged(t, recordinglog.Term, h.early.Position)
		requireVerifyFails(t, dir, "checksum mismatch", end.Position)
		requireRestores(t, goKind, dir, h.final.state)
	})
	t.Run("round a damaged snapshot", func(t *testing.T) {
		dir := h.damaged(t, recordinglog.Snapshot, 0)
		requireVerifyFails(t, dir, "is not whole", end.Position)
		requireRestores(t, goKind, dir, h.final.state)
	})
	t.Run("up to damage after the snapshot only when told to", func(t *testing.T) {
		dir := h.damaged(t, recordinglog.Term, h.late.Position)
		requireVerifyFails(t, dir, "checksum mismatch", h.late.Position)
		_, err := backup.Restore(t.Context(), backup.RestoreConfig{From: backup.Files{Dir: dir}, To: []string{t.TempDir()}, Purpose: backup.NewCluster})
		require.ErrorIs(t, err, backup.ErrDamaged)
		requireRestores(t, goKind, dir, h.late.state, fmt.Sprint("--position=", h.late.Position))
	})

	t.Run("interrupted leaves nothing that a member starts on", func(t *testing.T) {
		for _, kind := range bothKinds {
			s := newSite(t, kind, 1)
			ctx, cancel := context.WithCancel(t.Context())
			from := backup.Files{Dir: h.dir, Progress: func(int64, int64) {
				if _, err := os.Stat(filepath.Join(s.dirs[0], "archive")); err == nil {
					cancel()
				}
			}}
			cfg := backup.RestoreConfig{From: from, To: s.dirs, Purpose: backup.NewCluster}
			_, err := backup.Restore(ctx, cfg)
			require.ErrorIs(t, err, context.Canceled)
			_, err = backup.Restore(t.Context(), cfg)
			require.ErrorContains(t, err, "unfinished restore")
			s.startAll()
			s.members[0].AwaitLine("unknown recording")
			s.killAll()
		}
	})

	t.Run("refusals", func(t *testing.T) {
		fresh := filepath.Join(t.TempDir(), "fresh")
		for want, args := range map[string][]string{
			"is not empty":                {h.dir, "--new-cluster", "--to", fresh, "--to", h.dir},
			"a directory of its own":      {h.dir, "--new-cluster", "--to", fresh, "--to", fresh + "/"},
			"(--new-cluster) or Join":     {h.dir, "--to", fresh},
			"is beyond the backup":        {h.dir, "--join", "--to", fresh, "--position=999999999"},
			"there is nothing to restore": {h.dir, "--join", "--to", fresh, "--time=2001-01-01T00:00:00Z"},
			"only for a new cluster":      {h.dir, "--join", "--to", fresh, "--term-jump=5"},
			"must be like":                {h.dir, "--join", "--to", fresh, "--time=noon"},
			"is not a backup's directory": {t.TempDir(), "--join", "--to", fresh},
		} {
			output, err := skein(t, append([]string{"backup", "restore"}, args...)...)
			require.Error(t, err, want)
			assert.Contains(t, output, want)
			assert.NoDirExists(t, fresh)
		}
	})
}
