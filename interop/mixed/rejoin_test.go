package mixed

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/internal/votefile"
)

func TestAWipedMemberRejoinsFromAPurgedJavaLeaderAndJavaStartsOnItsFiles(t *testing.T) {
	t.Parallel()
	const segment = 256 << 10
	s := newSite(t, java, java, skein)
	leader, other, wiped := s.members[0], s.members[1], s.members[2]
	s.start(s.members, appoint(leader.id), patient)
	leader.awaitValue("a full segment", clusterenv.CounterCommitPosition, atLeast(segment))
	s.snapshot()
	wiped.kill()

	client := leader.attach()
	defer client.Close()
	operator, err := archive.Connect(testenv.Context(t), client, archive.ClientConfig{ResponseStreamID: 777})
	require.NoError(t, err)
	defer operator.Close()
	_, err = operator.PurgeSegments(testenv.Context(t), 0, segment)
	require.NoError(t, err)

	require.NoError(t, os.RemoveAll(wiped.dir))
	wiped.start(appoint(leader.id), patient)
	wiped.await("it to count again", func() bool { return wiped.printed("now counts towards a majority") })
	require.True(t, wiped.printed("fetching a snapshot"))
	other.kill()
	s.agree()
	require.NoFileExists(t, filepath.Join(wiped.clusterDir(), votefile.RecoveringName))

	wiped.stop()
	wiped.kind = java
	other.start(appoint(leader.id), patient)
	wiped.start(appoint(leader.id), patient)
	s.agree()
}
