package client

import (
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/skein/skein/internal/testenv"
)

func TestReplyQueueKeepsOrderInBoundedSpace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q replyQueue
		var want []string
		most := 0
		t.Repeat(map[string]func(*rapid.T){
			"push": func(t *rapid.T) {
				want = append(want, rapid.String().Draw(t, "reply"))
				most = max(most, len(want))
				q.push(Message{Data: []byte(want[len(want)-1])})
			},
			"pop": func(t *rapid.T) {
				if require.Equal(t, len(want) == 0, q.empty()); len(want) > 0 {
					got, _ := q.pop(nil)
					require.Equal(t, want[0], string(got.Data))
					want = want[1:]
					require.LessOrEqual(t, max(len(q.front.entries), len(q.back.entries)), most)
				}
			},
		})
	})
}

func TestRepliesFromLoopbackMembersStayOnLoopback(t *testing.T) {
	local, err := addressTowards(t.Context(), []string{"localhost:9000", "127.0.0.1:9100"})
	require.NoError(t, err)
	require.Equal(t, netip.MustParseAddr("127.0.0.1"), local)
}

func TestOnlyAbandonedDriverDirsAreRemoved(t *testing.T) {
	parent := testenv.ShmDir(t)
	dir := func(name string) string { return filepath.Join(parent, name) }
	testenv.EmbeddedDriver(t, "aeron.dir="+dir(privateDirPrefix+"live"))
	require.NoError(t, os.Mkdir(dir(privateDirPrefix+"starting"), 0o700))
	for _, name := range []string{privateDirPrefix + "dead", "other"} {
		require.NoError(t, os.Mkdir(dir(name), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir(name), "cnc.dat"), nil, 0o600))
	}
	removeAbandonedDirs(parent)
	left, err := filepath.Glob(dir("*"))
	require.NoError(t, err)
	require.Equal(t, []string{dir("other"), dir(privateDirPrefix + "live"), dir(privateDirPrefix + "starting")}, left)
}
