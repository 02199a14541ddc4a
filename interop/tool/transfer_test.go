package tool

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness/harnesstest"
)

func TestTransferMovesTheLeaderOrSaysWhyNot(t *testing.T) {
	c := harnesstest.Start(t, harnesstest.Skein(), harnesstest.Skein(), harnesstest.Skein())
	dirs := []string{c.Dir(0), c.Dir(1), c.Dir(2)}
	first := awaitReady(t, dirs...)[0].LeaderID
	next := (first + 1) % 3
	assert.Contains(t, tool{t, dirs[next]}.fails("transfer"), fmt.Sprint("is not the leader: ask member ", first))
	k := tool{t, dirs[first]}
	assert.Contains(t, k.fails("transfer", "x"), "must be a member's id")
	assert.Contains(t, k.fails("transfer", "7"), "member 7 is not a Skein member that is serving")
	assert.Contains(t, k.fails("transfer", fmt.Sprint(first)), "leads already")

	done := decode[clustertool.Handover](k, "transfer", fmt.Sprint(next))
	assert.Equal(t, []int32{first, next}, []int32{done.From, done.To})
	seen := awaitReady(t, dirs...)[0]
	assert.Equal(t, []any{next, done.Term}, []any{seen.LeaderID, seen.Term})

	done = decode[clustertool.Handover](tool{t, dirs[next]}, "transfer")
	assert.NotEqual(t, next, done.To)
	assert.Equal(t, done.To, awaitReady(t, dirs...)[0].LeaderID)

	t.Log("a wiped member with nobody to catch up from shows that it is recovering")
	for id := range dirs {
		c.Member(id).Kill()
	}
	require.NoError(t, os.RemoveAll(dirs[0]))
	require.NoError(t, c.StartMember(testenv.Context(t), 0))
	testenv.Await(t, "its status", func() bool {
		seen, ready := status(t, dirs[0])
		return !ready && seen[0].Report != nil && seen[0].Recovering
	})
}
