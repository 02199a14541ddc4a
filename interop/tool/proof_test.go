package tool

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/offline"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/mixed/tally"
)

func faithful() *tally.Service { return &tally.Service{Out: io.Discard} }

// careless is a port that loses the end of one message.
type careless struct {
	tally.Service
	from int64
	done bool
}

func (s *careless) Apply(c *service.Cluster, m *service.Message) error {
	if !s.done && c.LogPosition() > s.from && len(m.Data) > 100 {
		s.done, m.Data = true, m.Data[:len(m.Data)-1]
	}
	return s.Service.Apply(c, m)
}

func fingerprint(t *testing.T, dir string) map[string][sha256.Size]byte {
	sums := map[string][sha256.Size]byte{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		sums[path] = sha256.Sum256(data)
		return err
	}))
	return sums
}

func TestAPortIsProvedAgainstALogThatJavaWrote(t *testing.T) {
	m := startMember(t, true)
	prove := func(cfg offline.Config) (offline.Report, error) {
		cfg.Dir, cfg.Logger = m.dir, testenv.Logger(t)
		return offline.Prove(t.Context(), cfg)
	}
	m.add(60)
	_, err := prove(offline.Config{Service: faithful()})
	require.ErrorIs(t, err, offline.ErrNothingToCompare)
	first := m.snapshot()
	m.add(60)
	report, err := prove(offline.Config{Service: faithful()})
	require.NoError(t, err, "beside the running member")
	assert.Equal(t, []int64{first.LogPosition}, report.Matched)
	second := m.shutDown()
	m.start()
	m.add(60)
	third := m.shutDown()
	before := fingerprint(t, m.dir)
	all := []int64{first.LogPosition, second.LogPosition, third.LogPosition}

	report, err = prove(offline.Config{Service: faithful()})
	require.NoError(t, err)
	assert.Equal(t, offline.Report{To: third.LogPosition, Matched: all}, report)

	report, err = prove(offline.Config{Service: faithful(), From: second.LogPosition})
	require.NoError(t, err)
	assert.Equal(t, offline.Report{From: second.LogPosition, To: third.LogPosition, Restored: true, Matched: all[1:]}, report)

	report, err = prove(offline.Config{Service: &careless{Service: *faithful(), from: first.LogPosition}})
	difference, differs := errors.AsType[*offline.DifferenceError](err)
	require.True(t, differs, err)
	assert.Equal(t, all[:1], report.Matched)
	assert.Equal(t, []int64{second.LogPosition, second.Services[0]}, []int64{difference.LogPosition, difference.RecordingID})
	assert.Zero(t, difference.Message)
	assert.Equal(t, 1, difference.Offset/8, "the digest is the second field")

	same := testenv.Start(t, testenv.Binary(t, "./interop/mixed/member"), "prove", "--dir", m.dir, "--json")
	require.NoError(t, json.Unmarshal([]byte(same.AwaitLine(`"matched"`)), &report))
	require.NoError(t, same.Wait())
	assert.Equal(t, all, report.Matched)
	other := testenv.Start(t, testenv.Binary(t, "./examples/echo"), "prove", "--dir", m.clusterDir())
	require.Error(t, other.Wait())
	assert.Contains(t, other.Output(), "which the service did not write")
	assert.Equal(t, 1, strings.Count(other.Output(), "differs in message 0"))

	assert.Equal(t, before, fingerprint(t, m.dir))
}
