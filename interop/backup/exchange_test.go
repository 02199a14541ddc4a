package backup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

var admin = []string{"-Dskein.backup.credentials=admin", "-Dskein.backup.challenge.answer=secret"}

// The backup loses its source, which is the leader. Later the cluster is restored while one old member,
// which has more log than the backup, comes back with it.
func TestBackupRidesThroughFailoverAndOutranksASurvivor(t *testing.T) {
	for name, test := range map[string]struct {
		kind, other string
		stock       bool
	}{
		"Java cluster, embedded driver": {javaKind, goKind, false},
		"Go cluster, stock driver":      {goKind, javaKind, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, dir := newSite(t, test.kind, 3), t.TempDir()
			s.guarded = true
			s.startAll()
			s.feed(120)
			s.snapshot()
			flags := append([]string{"--source=leader"}, admin...)
			if test.stock {
				flags = append(flags, "--external-driver", "-Daeron.dir="+testenv.StockDriver(t).Dir())
			}
			running := runBackup(t, s, dir, flags...)
			s.feed(20)
			awaitBackup(t, s, dir, 1)

			lost := sourceOf(t, running)
			s.kill(lost)
			s.feed(20)
			s.snapshot()
			s.feed(20)
			s.start(lost)
			report := awaitBackup(t, s, dir, 2)
			assert.Positive(t, report.Term)
			assert.True(t, report.Checksummed)
			require.NoError(t, running.Stop())

			backedUp := s.want
			s.feed(10)
			survivor := s.connect().LeaderID()
			s.killAll()
			requireRestores(t, test.other, dir, backedUp)

			replaced := []int{(survivor + 1) % 3, (survivor + 2) % 3}
			for _, id := range replaced {
				require.NoError(t, os.RemoveAll(s.dirs[id]))
			}
			s.restore(dir, replaced, "--new-cluster")
			s.startAll()
			require.Equal(t, backedUp, s.state())
			s.want = backedUp
			s.feed(5)

			// Nothing commits now unless the survivor has taken on the restored log.
			s.kill(replaced[0])
			s.feed(5)
			s.killAll()
			alone := newSite(t, goKind, 1)
			alone.dirs[0] = s.dirs[survivor]
			// Its data gets a new id on purpose.
			require.NoError(t, os.Remove(filepath.Join(alone.dirs[0], "cluster", "cluster-mark.dat")))
			alone.startAll()
			require.Equal(t, s.want, alone.state())
		})
	}
}

func TestJavasBackupOfAGoClusterSeedsEitherKind(t *testing.T) {
	t.Parallel()
	s, dir := newSite(t, goKind, 3), t.TempDir()
	s.guarded = true
	s.startAll()
	s.feed(100)
	s.snapshot()
	leader := s.connect().LeaderID()
	s.disconnect()
	require.NoError(t, s.members[leader].Stop())
	s.start(leader)
	s.feed(20)

	running := testenv.Java(t, "backup.StockBackup", frugal(t, harness.Properties{
		"peer.credentials": "admin", "peer.answer": "secret", "aeron.cluster.backup.interval": "500ms", "aeron.cluster.backup.cool.down.interval": "100ms",
	}), s.endpoints(), dir, testenv.Endpoint(t))
	awaitBackup(t, s, dir, 1)
	s.snapshot()
	s.feed(20)
	report := awaitBackup(t, s, dir, 2)
	assert.False(t, report.Checksummed)
	running.Kill()
	for _, kind := range bothKinds {
		requireRestores(t, kind, dir, s.want)
	}

	// Skein's backup carries on in Java's directory.
	taken := runBackup(t, s, dir, admin...)
	s.feed(20)
	awaitBackup(t, s, dir, 2)
	require.NoError(t, taken.Stop())
	requireRestores(t, goKind, dir, s.want)
}

func TestSeedsOneMemberOfARunningCluster(t *testing.T) {
	t.Parallel()
	s, dir := startSite(t, goKind, 3), t.TempDir()
	s.feed(100)
	s.snapshot()
	running := runBackup(t, s, dir, "--from-snapshot")
	s.feed(5)
	assert.Positive(t, awaitBackup(t, s, dir, 1).Start)
	require.NoError(t, running.Stop())
	requireRestores(t, javaKind, dir, s.want)

	// A member also starts on the backup's own files.
	direct := newSite(t, javaKind, 1)
	require.NoError(t, os.CopyFS(direct.dirs[0], os.DirFS(dir)))
	direct.startAll()
	require.Equal(t, s.want, direct.state())
	direct.killAll()

	s.feed(20)
	leader := s.connect().LeaderID()
	lost := (leader + 1) % 3
	s.kill(lost)
	require.NoError(t, os.RemoveAll(s.dirs[lost]))
	s.restore(dir, []int{lost}, "--join")
	s.start(lost)
	s.members[lost].AwaitLine("serving")
	s.kill(leader)
	require.Equal(t, s.want, s.state(), "what came after the backup is kept")
	s.feed(5)
}

func TestSurvivesKillNineInEveryState(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		kind  string
		stock bool
	}{
		"Go cluster, embedded driver": {goKind, false},
		"Java cluster, stock driver":  {javaKind, true},
	} {
		t.Run(name, func(t *testing.T) {
			s, dir, aeronDir, external := startSite(t, test.kind, 1), t.TempDir(), driverDir(t), "false"
			if test.stock {
				aeronDir, external = testenv.StockDriver(t).Dir(), "true"
			}
			for _, state := range []backup.State{
				backup.LiveLogReplay, backup.UpdateRecordingLog, backup.SnapshotRetrieve, backup.BackingUp,
				backup.LiveLogRecord, backup.UpdateRecordingLog, backup.BackupQuery, backup.ResetBackup,
			} {
				s.feed(30)
				s.snapshot()
				endpoints := s.endpoints()
				if state == backup.ResetBackup {
					endpoints = testenv.Endpoint(t)
				}
				require.ErrorContains(t, self(t, state.String(), endpoints, dir, aeronDir, external).Wait(), "killed", state)
			}
			running := runBackup(t, s, dir, "-Daeron.dir="+aeronDir, "--external-driver="+external)
			s.snapshot()
			s.feed(10)
			awaitBackup(t, s, dir, 1)
			running.Kill()
			requireRestores(t, goKind, dir, s.want)
		})
	}
}

func TestEndsWithAnErrorThatRetryingCannotMend(t *testing.T) {
	t.Parallel()
	for _, kind := range bothKinds {
		t.Run(kind, func(t *testing.T) {
			s := newSite(t, kind, 1)
			s.guarded = true
			s.startAll()
			s.feed(3)
			requireEnds := func(running *testenv.Process, text string) {
				t.Helper()
				require.ErrorContains(t, running.Wait(), "exit status 1")
				assert.Contains(t, running.Output(), "skein: "+text)
			}
			const rejected = "AUTHENTICATION_REJECTED: session failed authentication"
			requireEnds(runBackup(t, s, t.TempDir()), rejected)
			requireEnds(runBackup(t, s, t.TempDir(), "-Dskein.backup.credentials=admin", "-Dskein.backup.challenge.answer=guess"), rejected)

			dir, stock := t.TempDir(), testenv.StockDriver(t, "aeron.client.liveness.timeout=5s")
			onStock := []string{"-Daeron.dir=" + stock.Dir(), "--external-driver"}
			archive := testenv.Start(t, append([]string{testenv.Binary(t, "./cmd/skein"), "archive", "serve", "--dir", filepath.Join(dir, "archive")}, onStock...)...)
			archive.AwaitLine("archive is running")
			running := runBackup(t, s, dir, append(append(onStock, "--external-archive"), admin...)...)
			awaitBackup(t, s, dir, 0)
			archive.Kill()
			requireEnds(running, "local archive not connected")
			errors, _ := skein(t, "cluster", "errors", dir)
			assert.Contains(t, errors, "local archive not connected")

			running = runBackup(t, s, dir, append(onStock, admin...)...)
			awaitBackup(t, s, dir, 0)
			_ = stock.Stop() // Its status tells of the signal.
			requireEnds(running, "unexpected Aeron close")

			other := startSite(t, kind, 1)
			other.feed(8)
			before, err := backup.Verify(t.Context(), backup.Files{Dir: dir})
			require.NoError(t, err)
			requireEnds(runBackup(t, other, dir), "the cluster's log does not continue this backup")
			after, err := backup.Verify(t.Context(), backup.Files{Dir: dir})
			require.NoError(t, err)
			assert.Equal(t, before, after)
		})
	}
}

func TestAMemberChecksTheArchivesSecret(t *testing.T) {
	t.Setenv("SKEIN_ARCHIVE_SECRET", "sesame")
	s, dir := startSite(t, goKind, 1), t.TempDir()
	s.feed(1)
	wrong := runBackup(t, s, dir, "-Dskein.backup.credentials=barley")
	require.Error(t, wrong.Wait())
	assert.Contains(t, wrong.Output(), "session failed authentication")

	file := filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, []byte("sesame\n"), 0o600))
	runBackup(t, s, dir, "--credentials-file", file)
	assert.Positive(t, awaitBackup(t, s, dir, 0).Position)
}
