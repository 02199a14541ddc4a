package tool

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
	"github.com/skein/skein/interop/mixed/tally"
)

func (m *member) snapshot() *clustertool.Snapshot {
	m.t.Helper()
	return decode[clustertool.Outcome](m.tool(), "snapshot").Snapshot
}

func (m *member) shutDown() *clustertool.Snapshot {
	m.t.Helper()
	outcome := decode[clustertool.Outcome](m.tool(), "shutdown", "--yes")
	require.NoError(m.t, m.process.Wait())
	return outcome.Snapshot
}

func TestTheToolInspectsAndSteersARunningMember(t *testing.T) {
	onEachKind(t, func(t *testing.T, m *member) {
		k := m.tool()
		m.add(10)
		components := decode[[]clustertool.Component](k, "describe")
		require.Len(t, components, 2)
		for i, kind := range []string{"CONSENSUS_MODULE", "CONTAINER"} {
			c := components[i]
			assert.Equal(t, []any{kind, m.java, true, m.properties["aeron.dir"]}, []any{c.Type, c.Writer == "Java", c.Active, c.AeronDir})
		}
		assert.Equal(t, strconv.Itoa(m.process.Pid()), tool{t, m.clusterDir()}.run("pid"))
		assert.Equal(t, "true", k.run("is-leader"))
		assert.Regexp(t, `Member 0 is ACTIVE, with its election CLOSED(?s:.*)\n0 +yes .* `+m.ingress[2:], k.run("list-members"))
		assert.Contains(t, k.fails("backup-query"), "this verb is for a BACKUP")
		assert.Contains(t, k.fails("describe-latest-cm-snapshot"), "no valid snapshot")

		assert.Contains(t, k.fails("resume"), "to be SUSPENDED, but it is ACTIVE")
		for _, verb := range []string{"suspend", "shutdown", "abort"} {
			assert.Contains(t, k.fails(verb), "nothing was changed; pass --yes")
		}
		k.run("suspend", "--yes")
		assert.Equal(t, "SUSPENDED", decode[clustertool.Membership](k, "list-members").State)
		assert.Contains(t, k.fails("snapshot"), "to be ACTIVE, but it is SUSPENDED")
		k.run("resume")

		m.add(10)
		taken := m.snapshot()
		assert.NotEmpty(t, m.stateAt(taken.LogPosition))
		saved := decode[clustertool.ModuleSnapshot](k, "describe-latest-cm-snapshot")
		assert.Equal(t, []any{taken.LogPosition, "0.0.1", "1ms"}, []any{saved.LogPosition, saved.AppVersion, saved.TimeUnit})
		require.Len(t, saved.Sessions, 1)
		assert.Equal(t, m.client.SessionID(), saved.Sessions[0].ID)
		assert.Len(t, saved.Timers, 1)
		assert.Equal(t, taken, decode[clustertool.Recovery](k, "recovery-plan").Snapshot)
		assert.Contains(t, k.run("validate-recording-log"), "0 problems")
		assert.Regexp(t, fmt.Sprintf(`TERM +0 +0 +open +log(?s:.*)SNAPSHOT +0 +0 +%d +module`, taken.LogPosition), k.run("recording-log"))
		for _, verb := range []string{"invalidate-latest-snapshot", "seed-recording-log-from-snapshot"} {
			assert.Contains(t, k.fails(verb, "--yes"), "must be stopped")
		}

		m.call(tally.Spoil, 1, 0)
		assert.Contains(t, k.fails("snapshot"), "the snapshot failed")
		k.await("is spoiled", "errors")

		k.run("abort", "--yes")
		require.NoError(t, m.process.Wait())
		assert.Contains(t, k.fails("list-members"), "member 0 is not running")
		assert.Equal(t, taken, decode[clustertool.Recovery](k, "recovery-plan", "1").Snapshot)
	})
}

func TestAnOlderSnapshotAndTheLogRebuildTheStateOfAnInvalidatedOne(t *testing.T) {
	onEachKind(t, func(t *testing.T, m *member) {
		k := m.tool()
		m.add(20)
		older := m.snapshot()
		m.add(tally.ReportInterval)
		newest := m.shutDown()
		first, reports, last := m.stateAt(older.LogPosition), m.lines("report"), m.stateAt(newest.LogPosition)

		assert.Contains(t, k.fails("invalidate-latest-snapshot"), "pass --yes")
		assert.Equal(t, newest, decode[*clustertool.Snapshot](k, "invalidate-latest-snapshot", "--yes"))
		assert.Equal(t, older, decode[clustertool.Recovery](k, "recovery-plan").Snapshot)
		m.start()
		m.add(1)
		assert.Equal(t, []string{fmt.Sprint(older.LogPosition), first}, strings.Fields(m.lines("start")[0])[2:4])
		assert.Equal(t, reports, m.lines("report"))
		assert.Equal(t, last, m.stateAt(newest.LogPosition), "the replay takes that snapshot again")

		t.Log("a seed carries the state into a new log")
		seed := m.shutDown()
		last = m.stateAt(seed.LogPosition)
		k.run("sort-recording-log")
		original, err := os.ReadFile(filepath.Join(m.clusterDir(), "recording.log"))
		require.NoError(t, err)
		k.run("seed-recording-log-from-snapshot", "--yes")
		assert.Contains(t, k.fails("seed-recording-log-from-snapshot", "--yes"), "seeded already")
		assert.Contains(t, k.fails("invalidate-latest-snapshot", "--yes"), "could not rebuild its state")
		kept, err := os.ReadFile(filepath.Join(m.clusterDir(), "recording.log.bak"))
		require.NoError(t, err)
		assert.Equal(t, original, kept)
		m.start()
		m.add(1)
		assert.Equal(t, []string{"0", last}, strings.Fields(m.lines("start")[0])[2:4])
		assert.Less(t, m.snapshot().LogPosition, seed.LogPosition)
	})
}

func TestAMemberOnTrialVotesButNeverLeads(t *testing.T) {
	trial := harnesstest.Skein()
	trial.Properties = harness.Properties{"skein.never.lead": "true", "aeron.cluster.leader.heartbeat.timeout": "3s"}
	// With the other two on trial, any election must end with the Java member.
	c := harnesstest.Start(t, trial, trial, harnesstest.Java())
	tools := []tool{{t, c.Dir(0)}, {t, c.Dir(1)}, {t, c.Dir(2)}}
	check := func() {
		t.Helper()
		tools[2].await("true", "is-leader")
		for _, k := range tools[:2] {
			k.await("election CLOSED", "list-members")
			assert.EqualValues(t, 2, decode[clustertool.Membership](k, "list-members").LeaderID)
			assert.Contains(t, k.fails("is-leader"), "is not the leader")
			assert.Contains(t, k.fails("snapshot"), "is not the leader: ask member 2")
		}
	}
	check()

	// The two are a majority, and canvass for as long as Java takes to come back.
	c.Member(2).Kill()
	for _, k := range tools[:2] {
		k.await("election CANVASS", "list-members")
	}
	require.NoError(t, c.StartMember(testenv.Context(t), 2))
	check()
	stoppedAt := decode[clustertool.Outcome](tools[2], "shutdown", "--yes").Snapshot.LogPosition
	for id := range 2 {
		require.NoError(t, c.Member(id).Wait(testenv.Context(t)))
		assert.Equal(t, stoppedAt, decode[clustertool.Recovery](tools[id], "recovery-plan").ReplayFrom)
		assert.NotContains(t, c.Member(id).Tail(1000), "role=leader")
		assert.Contains(t, c.Member(id).Tail(1000), "role=follower")
	}
}
