package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/testenv"
)

func retaining(m *member) {
	m.cfg.Properties["skein.retain.snapshots"], m.cfg.Properties["skein.snapshot.every"] = "1", "512kb"
	// A member that has stopped holds the log back for this long.
	m.cfg.Consensus.HeartbeatTimeout = 2 * time.Second
}

// purgeBeyond sends what leaves no entry, until those members have dropped their logs up to a position.
func (u *user) purgeBeyond(position int64, members ...*member) {
	for _, m := range members {
		await(u.site.t, "a purge", func() bool {
			u.call("time " + strings.Repeat("x", 30_000))
			return m.Status().LogStart > position
		})
	}
}

func (m *member) awaitRejoined() {
	m.site.t.Helper()
	await(m.site.t, "the member to rejoin", func() bool {
		status := m.Status()
		return status.Election == consensus.ElectionClosed && !status.Recovering
	})
}

func TestAMemberBehindAPurgeRejoinsAndCarriesTheQuorum(t *testing.T) {
	for _, wiped := range []bool{true, false} {
		t.Run(fmt.Sprint("wiped=", wiped), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, 3, retaining)
			u, leader, followers := s.connect(), s.leader(), s.followers()
			u.add("before")
			u.snapshot()
			m := followers[0]
			m.stop()
			u.add("during")
			u.purgeBeyond(m.Status().AppendPosition, leader, followers[1])
			if wiped {
				require.NoError(t, os.RemoveAll(m.cfg.Dir))
			}
			m.start()
			m.awaitRejoined()
			require.Contains(t, s.log.String(), "fetching a snapshot")

			followers[1].stop()
			u.add("after")
			s.awaitEntries("before", "during", "after")
			segments, err := filepath.Glob(filepath.Join(leader.cfg.Dir, "archive", "*.rec"))
			require.NoError(t, err)
			require.Less(t, len(segments), 10)
		})
	}
}

func TestAServiceThatKeepsStateThroughARestoreIsStoppedUntilItStartsAfresh(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3, retaining)
	u, leader, followers := s.connect(), s.leader(), s.followers()
	u.add("before")
	u.snapshot()
	m := followers[0]
	m.stop()
	u.purgeBeyond(m.Status().AppendPosition, leader, followers[1])
	m.hooks.hoards = true
	m.start()
	require.ErrorContains(t, m.failure(), "Restore may have kept some earlier state")
	m.start()
	m.awaitRejoined()
	s.awaitEntries("before")
}

func TestADamagedSegmentIsMendedWhileTheOthersServe(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	u, m := s.connect(), s.followers()[0]
	u.add("first", "a needle", "last")
	s.awaitEntries("first", "a needle", "last")
	m.stop()
	spoil(t, filepath.Join(m.cfg.Dir, "archive", "0-0.rec"))
	m.start()
	u.add("later")
	s.awaitEntries("first", "a needle", "last", "later")
	require.Contains(t, s.log.String(), "mended the log")
}

func TestADamagedSnapshotIsReplacedWithoutARestart(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	u, m := s.connect(), s.followers()[0]
	u.add("a needle")
	u.snapshot()
	m.stop()
	spoil(t, filepath.Join(m.cfg.Dir, "archive", "1-0.rec"))
	m.start()
	u.add("later")
	s.awaitEntries("a needle", "later")
	require.True(t, m.running())
	require.Contains(t, s.log.String(), "is damaged in recording 1")
}

func spoil(t *testing.T, path string) {
	sound, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Contains(t, string(sound[:4096]), "needle")
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(sound), "needle", "noodle", 1)), 0o644))
}

func TestTransferMovesTheLeadToTheMemberAskedFor(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	u, from, to := s.connect(), s.leader(), s.followers()[1]
	require.ErrorIs(t, to.Transfer(testenv.Context(t), consensus.AnyMember), consensus.ErrNotLeader)
	require.ErrorIs(t, from.Transfer(testenv.Context(t), 9), consensus.ErrNoSuccessor)
	u.add("before")
	await(t, "the follower to be able", func() bool { return from.Transfer(testenv.Context(t), to.cfg.ID) == nil })
	require.True(t, to.leads())
	u.add("after")
	s.awaitEntries("before", "after")
}
