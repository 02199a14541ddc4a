package backup

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABackupThatBeginsWithASnapshotOfAnEarlierTermSeedsACluster(t *testing.T) {
	t.Parallel()
	s, dir := startSite(t, goKind, 1), t.TempDir()
	s.feed(20)
	s.snapshot()
	s.killAll()
	s.startAll()
	s.feed(20)

	running := runBackup(t, s, dir)
	require.Positive(t, awaitBackup(t, s, dir, 1).Term)
	require.NoError(t, running.Stop())
	s.killAll()
	requireRestores(t, goKind, dir, s.want)
}
