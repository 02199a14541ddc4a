package mixed

import (
	"archive/zip"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/interop/mixed/tally"
)

var writeFixture = flag.String("write-fixture", "", "write testdata/`NAME`.zip, with Java if NAME starts with java")

// pack shuts the cluster down at a snapshot that holds an open session, a timer and a service message.
func (s *site) pack() view {
	s.t.Helper()
	s.set(tally.Relay, 1)
	packed := s.shutDown().view
	require.NotEmpty(s.t, packed.sessions)
	require.Greater(s.t, packed.state.Offered, packed.state.Heard)
	return packed
}

// unpack starts from what pack left. The timer and the service messages move on only if they were restored,
// and the old sessions close only if the module knows them.
func (s *site) unpack(packed view) {
	s.t.Helper()
	s.update(func() { s.seen.state = packed.state })
	s.start(s.members)
	for _, m := range s.members {
		require.Equal(s.t, packed, m.origin(), "member %d", m.id)
	}
	s.set(tally.Relay, 0)
	s.await("the old sessions to close", func(now tally.State) bool {
		return now.Closed >= packed.state.Opened && now.Opened > packed.state.Opened
	})
}

func TestDirectoriesGoFromJavaToSkeinAndBack(t *testing.T) {
	t.Parallel()
	s := startSite(t, java, java, java)
	for _, next := range []kind{skein, java, skein} {
		packed := s.pack()
		for _, m := range s.members {
			m.kind = next
		}
		s.unpack(packed)
	}
}

func TestAMixedClusterShutsDownAtOneSnapshot(t *testing.T) {
	eachPairing(t, func(_ *testing.T, s *site, odd *member, rest []*member) {
		s.start(s.members, appoint(odd.id))
		packed := s.pack()
		odd.kind, rest[0].kind = rest[0].kind, odd.kind
		s.unpack(packed)
	})
}

func TestMembersAreReplacedOneAtATimeUnderOneSession(t *testing.T) {
	t.Parallel()
	s := startSite(t, java, java, java)
	sessions := s.progress().sessions
	for _, next := range []kind{skein, java} {
		s.snapshot()
		s.agree()
		for _, m := range append(s.others(s.leader()), s.leader()) {
			taken := events(m.service(), "snapshot")
			m.stop()
			m.kind = next
			m.start()
			s.agree()
			require.Equal(t, taken[len(taken)-1].view, m.origin())
		}
	}
	require.Equal(t, sessions, s.progress().sessions, "the session ended: %v", s.progress().ended)
}

// A fixture is one member's directory, with two terms and a snapshot in each. Its comment is the last snapshot's line.
// Fixtures are never rewritten: a change of format adds one.
func TestStoredDirectoriesOpen(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/*.zip")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			fixture, err := zip.OpenReader(path)
			require.NoError(t, err)
			defer fixture.Close()
			packed, ok := parseEvent(fixture.Comment)
			require.True(t, ok)

			s := newSite(t, skein)
			only := s.members[0]
			require.NoError(t, os.CopyFS(only.dir, fixture))
			s.unpack(packed.view)

			// From the log alone, the member must come to the same state where the snapshot was taken.
			only.kill()
			forgetSnapshots(t, only)
			s.start(s.members)
			require.Zero(t, only.origin().position)
			require.Contains(t, events(only.service(), "snapshot"), packed)
		})
	}
}

func forgetSnapshots(t *testing.T, m *member) {
	t.Helper()
	const entryLength, typeOffset = 64, 44
	path := filepath.Join(m.clusterDir(), recordinglog.Name)
	entries, err := os.ReadFile(path)
	require.NoError(t, err)
	var terms []byte
	for entry := range slices.Chunk(entries, entryLength) {
		if recordinglog.Type(entry[typeOffset]) == recordinglog.Term {
			terms = append(terms, entry...)
		}
	}
	require.NoError(t, os.WriteFile(path, terms, 0o644))
}

func TestWriteFixture(t *testing.T) {
	if *writeFixture == "" {
		t.Skip("needs -write-fixture")
	}
	s := newSite(t, skein)
	only := s.members[0]
	if strings.HasPrefix(*writeFixture, "java") {
		only.kind = java
	}
	s.start(s.members)
	s.unpack(s.pack())
	service := only.service()
	s.pack()

	file, err := os.OpenFile(filepath.Join("testdata", *writeFixture+".zip"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	require.NoError(t, err)
	defer func() { assert.NoError(t, file.Close()) }()
	fixture := zip.NewWriter(file)
	for _, line := range service.Lines() {
		if e, ok := parseEvent(line); ok && e.name == "snapshot" {
			require.NoError(t, fixture.SetComment(line))
		}
	}
	require.NoError(t, fixture.AddFS(os.DirFS(only.dir)))
	require.NoError(t, fixture.Close())
}
