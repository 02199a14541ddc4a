package cluster

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/sim/filetest"
)

func TestAMemberIsUnhealthyOnlyOnceItsStampIsOld(t *testing.T) {
	dir := t.TempDir()
	mark, err := markfile.Open(filetest.RealEnv(), markfile.Config{
		Place: markfile.Place{Kind: markfile.ConsensusModule, Dir: dir}, Header: new(clustermark.MarkFileHeader).Append(nil),
	})
	require.NoError(t, err)
	later := time.Now().Add(time.Minute)
	assert.NoError(t, checkStamp(dir, time.Now()))
	assert.ErrorContains(t, checkStamp(dir, later), "stood still")
	require.NoError(t, mark.Close())
	assert.NoError(t, checkStamp(dir, later), "the module is being replaced")
}
