package mixed

import (
	"context"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
)

func awaitServing(t *testing.T, aeronDir string) {
	client, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: aeronDir, DriverTimeout: testenv.Patience})
	require.NoError(t, err)
	defer client.Close()
	testenv.Await(t, "the election to end", func() bool {
		counter, found := clusterenv.FindCounter(client.Counters(), clusterenv.CounterElectionState, 0)
		state, _ := client.Counters().Value(counter.ID, counter.RegistrationID)
		return found && state == int64(consensus.ElectionClosed)
	})
}

// Unlike the tally's client, the checking load keeps hundreds of messages in flight, and the logs are compared.
// Skein's members keep their own term lengths, which differ from Java's here.
func TestLeadersAreKilledUnderHeavyLoad(t *testing.T) {
	t.Parallel()
	java := harnesstest.Java(harness.Properties{"aeron.cluster.startup.canvass.timeout": "6s"})
	skein := harness.Kind{Properties: harness.Properties{"aeron.cluster.leader.heartbeat.timeout": "3s"}}
	for name, kinds := range map[string][]harness.Kind{"one Skein": {skein, java, java}, "one Java": {java, skein, skein}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			patiently := func() context.Context { return harnesstest.Context(t) }
			cluster := harnesstest.Start(t, kinds...)
			load, err := cluster.StartLoad(kinds[0], "24-8192:200:1000:600")
			require.NoError(t, err)
			// outrun waits until every member has recorded 2 MB more than the leader has now.
			outrun := func(leader int) {
				held, err := cluster.ReadLog(leader, math.MaxInt64)
				require.NoError(t, err)
				_, err = cluster.AwaitLogs(patiently(), held.Through+500)
				require.NoError(t, err)
			}
			leader, err := load.AwaitLeader(patiently(), 0)
			require.NoError(t, err)
			for range 3 {
				outrun(leader)
				// A Java member that wins before it has finished its first election closes every session.
				for id := range kinds {
					awaitServing(t, cluster.AeronDir(id))
				}
				leaders := load.Leaders()
				fallen := leaders[len(leaders)-1]
				cluster.Member(fallen).Kill()
				leader, err = load.AwaitLeader(patiently(), len(leaders))
				require.NoError(t, err)
				require.NoError(t, cluster.StartMember(patiently(), fallen))
				outrun(leader)
			}
			require.NoError(t, load.Interrupt())
			results, err := load.Results(patiently(), 1)
			require.NoError(t, err)
			_, err = cluster.AwaitLogs(patiently(), results[0].Acked)
			require.NoError(t, err)
			t.Logf("%d messages; the leaders were %v", results[0].Acked, load.Leaders())
		})
	}
}
