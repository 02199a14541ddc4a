package tool

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/mixed/tally"
)

// runJava runs one of Java's tools, which must succeed.
func (m *member) runJava(class string, args ...string) string {
	m.t.Helper()
	process := testenv.Java(m.t, class, harness.Properties{
		"aeron.dir":                              m.properties["aeron.dir"],
		"aeron.cluster.tool.timeout":             "60s",
		"aeron.archive.control.channel":          "aeron:ipc",
		"aeron.archive.control.response.channel": "aeron:ipc",
	}, args...)
	require.NoError(m.t, process.Wait(), "%v: %s", args, process.Output())
	return process.Output()
}

func (m *member) clusterTool(verb string, more ...string) string {
	m.t.Helper()
	return m.runJava("io.aeron.cluster.ClusterTool", append([]string{m.clusterDir(), verb}, more...)...)
}

func TestJavasClusterToolWorksOnASkeinMember(t *testing.T) {
	m := startMember(t, false)
	k := m.tool()
	m.add(10)
	assert.Equal(t, strconv.Itoa(m.process.Pid()), m.clusterTool("pid"))
	assert.Regexp(t, `(?s)Type: CONSENSUS_MODULE.*memberId=0.*Type: CONTAINER.*tally.Service`, m.clusterTool("describe"))
	assert.Regexp(t, `leaderMemberId=0, memberId=0, activeMembers=.*`+m.ingress[2:], m.clusterTool("list-members"))
	m.clusterTool("is-leader")
	assert.Contains(t, m.runJava("io.aeron.cluster.NodeControl", "REPLICATE_STANDBY_SNAPSHOT"), "toggled successfully")
	k.await("node control toggle 2 is not supported", "errors")

	assert.Contains(t, m.clusterTool("suspend"), "SUSPEND applied successfully")
	k.await("SUSPENDED", "list-members")
	assert.Contains(t, m.clusterTool("resume"), "RESUME applied successfully")
	m.add(10)
	assert.Contains(t, m.clusterTool("snapshot"), "SNAPSHOT applied successfully")
	older := decode[clustertool.Recovery](k, "recovery-plan").Snapshot
	require.NotNil(t, older)
	assert.Regexp(t, fmt.Sprintf(`(?s)Cluster Session: clusterSessionId=%d .*Timer:.*recordingId=%d`, m.client.SessionID(), older.Module),
		m.clusterTool("describe-latest-cm-snapshot"))
	assert.Contains(t, m.clusterTool("recovery-plan", "1"), fmt.Sprint("logPosition=", older.LogPosition))

	m.call(tally.Spoil, 1, 0)
	k.fails("snapshot")
	m.call(tally.Spoil, 0, 0)
	k.await("snapshot 1 is spoiled", "errors")
	m.add(10)
	m.clusterTool("shutdown")
	require.NoError(t, m.process.Wait())
	newest := decode[clustertool.Recovery](k, "recovery-plan").Snapshot
	last := m.stateAt(newest.LogPosition)

	assert.Contains(t, m.clusterTool("describe"), "Type: CONSENSUS_MODULE")
	assert.Contains(t, m.clusterTool("recording-log"), fmt.Sprint("logPosition=", newest.LogPosition))
	assert.Contains(t, m.clusterTool("invalidate-latest-snapshot"), "true")
	// Java's tool fails where a service has both a mark file and a link to one.
	require.NoError(t, os.Remove(filepath.Join(m.clusterDir(), "cluster-mark-service-0.dat")))
	m.properties["aeron.cluster.mark.file.dir"] = t.TempDir()
	m.start()
	assert.FileExists(t, filepath.Join(m.properties["aeron.cluster.mark.file.dir"], "cluster-mark.dat"))
	m.add(1)
	assert.Equal(t, fmt.Sprint(older.LogPosition), strings.Fields(m.lines("start")[0])[2])
	assert.Equal(t, last, m.stateAt(newest.LogPosition))

	m.call(tally.Spoil, 2, 0)
	k.fails("snapshot")
	k.await("snapshot 2 is spoiled", "errors")
	assert.Regexp(t, `(?s)service=0 failed to take snapshot.*Aeron driver error log.*snapshot 2 is spoiled`, m.clusterTool("errors"))
	m.clusterTool("abort")
	require.NoError(t, m.process.Wait())

	m.clusterTool("seed-recording-log-from-snapshot")
	m.start()
	assert.Equal(t, []string{"0", last}, strings.Fields(m.lines("start")[0])[2:4])
}

var (
	counterLine = regexp.MustCompile(`(?m)^ *\d+: +([-\d,]+) - (.*)$`)
	// particulars are the parts of a label that differ between any two processes or releases.
	particulars = regexp.MustCompile(` (version|commit|pid|member|threshold)=[^ ]*|(?:name|sourceIdentity|sessionId)=[^ ]*`)
)

// clusterCounters is what Java's AeronStat shows of counter types 200 to 249, by label.
func (m *member) clusterCounters() map[string]int64 {
	m.t.Helper()
	counters := map[string]int64{}
	for _, line := range counterLine.FindAllStringSubmatch(m.runJava("io.aeron.samples.AeronStat", "watch=false", `type=^2[0-4]\d$`), -1) {
		value, err := strconv.ParseInt(strings.ReplaceAll(line[1], ",", ""), 10, 64)
		require.NoError(m.t, err)
		counters[particulars.ReplaceAllString(line[2], "")] = value
	}
	return counters
}

func TestAeronStatShowsTheSameCountersForBothKindsOfMember(t *testing.T) {
	var labels [][]string
	onEachKind(t, func(t *testing.T, m *member) {
		m.add(10)
		taken := m.snapshot()
		m.add(1)
		counters := m.clusterCounters()
		labels = append(labels, slices.Sorted(maps.Keys(counters)))
		for name, value := range map[string]int64{
			"Consensus Module state": 1, "Cluster node role": 2, "Cluster election state": 17, "Cluster election count": 1,
			"Cluster control toggle": 1, "Node control toggle": 1, "Cluster snapshot count": 1, "Cluster Errors": 0,
		} {
			assert.Equal(t, value, counters[name+" - clusterId=0"], name)
		}
		assert.Greater(t, counters["Cluster commit-pos: - clusterId=0"], taken.LogPosition)
		for label, value := range counters {
			if strings.Contains(label, " in ns") {
				assert.Positive(t, value, label)
				assert.Less(t, value, int64(testenv.Patience), label)
			}
		}
	})
	if len(labels) == 2 {
		assert.Equal(t, labels[1], labels[0])
	}
}
