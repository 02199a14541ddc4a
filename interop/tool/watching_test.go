package tool

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
	"github.com/skein/skein/interop/mixed/tally"
)

// runSkein returns what the tool printed on its standard output.
func runSkein(t *testing.T, args ...string) ([]byte, error) {
	return exec.CommandContext(testenv.Context(t), testenv.Binary(t, "./cmd/skein"), args...).Output()
}

func status(t *testing.T, targets ...string) (seen []clustertool.Sighting, allReady bool) {
	t.Helper()
	out, err := runSkein(t, append([]string{"status", "--json"}, targets...)...)
	require.NoError(t, json.Unmarshal(out, &seen), "%s", out)
	return seen, err == nil
}

func awaitReady(t *testing.T, targets ...string) (seen []clustertool.Sighting) {
	t.Helper()
	testenv.Await(t, "every member to be ready", func() (ready bool) {
		seen, ready = status(t, targets...)
		return ready && !slices.ContainsFunc(seen, func(s clustertool.Sighting) bool { return s.Term != seen[0].Term })
	})
	return seen
}

// get gives code 0 while nothing listens.
func get(t *testing.T, address, path string) (code int, body string) {
	t.Helper()
	response, err := http.Get("http://" + address + path)
	if err != nil {
		return 0, ""
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func awaitCode(t *testing.T, address, path string, want int) {
	t.Helper()
	testenv.Await(t, fmt.Sprint(path, " to answer ", want), func() bool {
		code, _ := get(t, address, path)
		return code == want
	})
}

func (k tool) log(more ...string) (entries []clustertool.LogEntry) {
	k.t.Helper()
	for line := range strings.Lines(k.run("log", append(more, "--json")...)) {
		var e clustertool.LogEntry
		require.NoError(k.t, json.Unmarshal([]byte(line), &e))
		entries = append(entries, e)
	}
	return entries
}

func TestStatusStatAndLogReadEitherKindsDirectory(t *testing.T) {
	onEachKind(t, func(t *testing.T, m *member) {
		k := m.tool()
		const added = 70 // enough to cross terms and a segment
		m.add(added)
		taken := m.snapshot()

		s := awaitReady(t, m.dir)[0]
		assert.Equal(t, []any{"leader", int64(0), int32(0), int64(0), int64(1), int64(1)}, []any{s.Role, s.Term, s.LeaderID, s.Lag, s.Sessions, s.Snapshots})
		assert.GreaterOrEqual(t, min(s.Commit, s.Append), taken.LogPosition)

		for _, dir := range []string{m.dir, m.properties["aeron.dir"]} {
			out, err := runSkein(t, "stat", dir, "--json", "--type", fmt.Sprint(clusterenv.CounterSnapshots, ",0"), "--label", "(?i)snapshot")
			require.NoError(t, err)
			var counters []monitor.Counter
			require.NoError(t, json.Unmarshal(out, &counters))
			require.Len(t, counters, 1)
			assert.EqualValues(t, 1, counters[0].Value)
		}

		entries := k.log()
		byType := map[string][]clustertool.LogEntry{}
		for _, e := range entries {
			byType[e.Type] = append(byType[e.Type], e)
		}
		assert.Equal(t, "term", entries[0].Type)
		assert.Empty(t, byType["unknown"])
		assert.Equal(t, m.client.SessionID(), *byType["open"][0].SessionID)
		assert.Equal(t, taken.LogPosition, byType["action"][0].Position)
		require.Len(t, byType["message"], added)
		for i, e := range byType["message"] {
			assert.Equal(t, tally.Request(tally.Add, int64(i+1), (i+1)*397%4000), e.Data)
		}
		last := byType["message"][added-1]
		for _, from := range []int64{last.Position, last.Position - 1} {
			assert.Equal(t, []clustertool.LogEntry{last}, k.log("--from", fmt.Sprint(from), "--limit", "1"))
		}
		assert.Regexp(t, `\d+  20\d\d-\S+Z  term 0  message session=\d+ length=413  \\x00`, k.run("log"))
		assert.Contains(t, k.fails("log", "--from", "999999999"), "is not in the stored log")
		k.await("timer id=1", "log")
		k.await("service-message", "log")

		assert.Contains(t, k.fails("transfer"), map[bool]string{true: "is Java's", false: "no member can take over"}[m.java])

		m.call(tally.Spoil, 1, 0)
		k.fails("snapshot")
		testenv.Await(t, "the error to be counted", func() bool { return awaitReady(t, m.dir)[0].Errors.Services > 0 })
		k.run("abort", "--yes")
		require.NoError(t, m.process.Wait())
		seen, ready := status(t, m.dir)
		assert.False(t, ready)
		assert.Contains(t, seen[0].Failure, "member 0 is not running")
	})
}

func TestEndpointsFollowAClusterThroughLosingItsQuorum(t *testing.T) {
	var kinds []harness.Kind
	var addresses []string
	for range 3 {
		kind, address := harnesstest.Skein(), testenv.Endpoint(t)
		kind.Properties["skein.http.address"] = address
		kinds, addresses = append(kinds, kind), append(addresses, address)
	}
	c := harnesstest.Start(t, kinds...)
	seen := awaitReady(t, addresses...)
	leader := int(seen[0].LeaderID)
	for id, s := range seen {
		assert.Equal(t, []any{int32(id), int32(leader), id == leader}, []any{s.MemberID, s.LeaderID, s.Role == "leader"})
	}
	testenv.Await(t, "directory and endpoint to agree", func() bool {
		both := awaitReady(t, c.Dir(leader), addresses[leader])
		both[0].LogStart, both[0].DivergedAt = 0, 0 // which only the endpoint knows
		return *both[0].Report == *both[1].Report
	})

	_, metrics := get(t, addresses[leader], "/metrics")
	labels := fmt.Sprintf(`{cluster_id="0",member_id="%d"}`, leader)
	assert.Contains(t, metrics, "skein_leader"+labels+" 1\n")
	assert.Contains(t, metrics, fmt.Sprintf("skein_commit_position_bytes%s %d\n", labels, awaitReady(t, addresses[leader])[0].Commit))
	for _, growing := range []string{"driver_sent_bytes_total", "archive_written_bytes_total", "elections_total"} {
		assert.Regexp(t, "skein_"+growing+regexp.QuoteMeta(labels)+" [1-9]", metrics)
	}
	problems, err := promlint.New(strings.NewReader(metrics)).Lint()
	require.NoError(t, err)
	assert.Empty(t, problems)
	for _, page := range []string{"docs/operations.md", "packaging/alerts.yml"} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(), page))
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`\bskein_[a-z_]+[a-z]\b`).FindAllString(string(text), -1) {
			assert.Contains(t, metrics, "\n"+name+"{", "%s names a metric that does not exist", page)
		}
	}

	watch := testenv.Start(t, append([]string{testenv.Binary(t, "./cmd/skein"), "status", "--watch", "--interval", "50ms"}, addresses...)...)
	watch.AwaitLine("leader")
	survivor, follower := (leader+1)%3, (leader+2)%3
	c.Member(follower).Kill()
	c.Member(leader).Kill()
	watch.AwaitLine("connection refused")
	watch.AwaitLine("election: ")
	watch.Signal(syscall.SIGINT)
	require.NoError(t, watch.Wait())
	awaitCode(t, addresses[survivor], "/readyz", http.StatusServiceUnavailable)
	awaitCode(t, addresses[survivor], "/healthz", http.StatusOK)

	require.NoError(t, c.StartMember(testenv.Context(t), leader))
	awaitCode(t, addresses[survivor], "/readyz", http.StatusOK)
}
