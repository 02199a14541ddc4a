package clustersim

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
)

const listPath = clusterDir + "/" + recordinglog.Name

func TestAMemberThatHasLostItsListDoesNotHelpAShorterLogWin(t *testing.T) {
	play(t, 3, retaining, func(s *scene) {
		s.snapshot()
		s.pass(time.Second)
		forgetful, lagging := s.others(s.first)[0], s.others(s.first)[1]
		s.withholdLog(lagging)
		s.user.exchange(request{})
		s.first.Crash()
		forgetful.Crash()
		s.Network.Drop = nil
		old := s.recordings(forgetful)
		require.NoError(s.t, forgetful.Disk.Mount().Remove(listPath))
		forgetful.start()
		s.pass(10 * time.Second)
		require.Nil(s.t, s.leader())

		s.first.start()
		s.await("every member", s.settled)
		for range 3 {
			s.snapshot()
			s.pass(time.Second)
		}
		require.Subset(s.t, s.recordings(forgetful), old)
	})
}

// refusal starts a member that has been tampered with, and returns why it stopped.
func (s *scene) refusal(m *member) (cause error) {
	m.start()
	m.process.OnError = func(err error) { cause = err }
	s.await("the refusal", func() bool { return cause != nil })
	return cause
}

func TestALoneMemberThatHasLostItsListDoesNotStartEmpty(t *testing.T) {
	play(t, 1, nil, func(s *scene) {
		s.pass(time.Second)
		s.first.Crash()
		list, err := disk.ReadFile(s.first.Disk.Inspect(), listPath)
		require.NoError(s.t, err)
		require.NoError(s.t, disk.WriteAtomic(s.first.Disk.Mount(), listPath, nil))
		require.ErrorContains(s.t, s.refusal(s.first), "recording.log is missing or empty")
		require.NoError(s.t, disk.WriteAtomic(s.first.Disk.Mount(), listPath, list))
	})
}

func TestAnotherArchiveIsRefusedUntouched(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		m, other := s.others(s.first)[0], s.others(s.first)[1]
		// Logs that begin in the same millisecond look alike.
		s.pass(time.Second)
		other.wipe()
		s.restartWhole(other)
		s.snapshot()
		s.pass(time.Second)
		m.Crash()
		other.Crash()
		swap := func() {
			for _, name := range []string{listPath, clusterDir + "/" + clusterenv.RetentionName} {
				own, err := disk.ReadFile(m.Disk.Inspect(), name)
				theirs, err2 := disk.ReadFile(other.Disk.Inspect(), name)
				require.NoError(s.t, errors.Join(err, err2, disk.WriteAtomic(m.Disk.Mount(), name, theirs), disk.WriteAtomic(other.Disk.Mount(), name, own)))
			}
		}
		swap()
		require.ErrorContains(s.t, s.refusal(m), "check aeron.archive.dir")
		swap()
	})
}
