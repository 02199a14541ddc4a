package interop_test

import (
	"context"
	"errors"
	"math"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
)

// mixedSizes sends 24 B to 8 KB, 4 MB a second, until it is interrupted.
const mixedSizes = "24-8192:200:1000:600"

func TestJavaClientOutlivesASkeinLeader(t *testing.T) {
	survive(t, harnesstest.Skein(), harnesstest.Java(), killMember)
}

func TestSkeinClientOutlivesAJavaLeader(t *testing.T) {
	survive(t, harnesstest.Java(), harness.Kind{}, killMember)
}

func TestSkeinClusterOutlivesItsLeadersStockDriver(t *testing.T) {
	survive(t, harnesstest.OnStockDriver(harnesstest.Skein()), harness.Kind{}, killDriver)
}

func killMember(_ *testing.T, cluster *harness.Cluster, id int) { cluster.Member(id).Kill() }

func killDriver(t *testing.T, cluster *harness.Cluster, id int) {
	cluster.KillDriver(id)
	err := cluster.Member(id).Wait(harnesstest.Context(t))
	exit, exited := errors.AsType[*exec.ExitError](err)
	require.True(t, exited, "the member must fail without its driver: %v", err)
	require.Equal(t, 1, exit.ExitCode(), "it must report an error, not crash")
}

// survive fells the leader under load and brings it back. Every log must then hold every acknowledged message.
func survive(t *testing.T, member, client harness.Kind, fell func(*testing.T, *harness.Cluster, int)) {
	patiently := func() context.Context { return harnesstest.Context(t) }
	cluster := harnesstest.Start(t, member, member, member)
	// outrun waits until a member has recorded 4 MB more than the leader has now.
	outrun := func(id, leader int) {
		held, err := cluster.ReadLog(leader, math.MaxInt64)
		require.NoError(t, err)
		_, err = cluster.AwaitLog(patiently(), id, held.Through+1000)
		require.NoError(t, err)
	}
	load, err := cluster.StartLoad(client, mixedSizes)
	require.NoError(t, err)
	first, err := load.AwaitLeader(patiently(), 0)
	require.NoError(t, err)
	outrun(first, first)

	leaders := load.Leaders()
	fallen := leaders[len(leaders)-1]
	fell(t, cluster, fallen)
	next, err := load.AwaitLeader(patiently(), len(leaders))
	require.NoError(t, err)
	outrun(next, next)

	require.NoError(t, cluster.StartMember(patiently(), fallen))
	outrun(fallen, next)
	outrun(fallen, next)

	require.NoError(t, load.Interrupt())
	results, err := load.Results(patiently(), 1)
	require.NoError(t, err)
	require.Positive(t, results[0].LeaderChanges)
	_, err = cluster.AwaitLogs(patiently(), results[0].Acked)
	require.NoError(t, err)
	t.Logf("%d messages; the longest gap was %.0f ms", results[0].Acked, results[0].GapMillis)
}
