package clustertool

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/console"
)

func answering(t *testing.T, code int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		fmt.Fprint(w, body)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestLagIsMeasuredFromTheLatestLeaderOfTheSameCluster(t *testing.T) {
	member := func(cluster int, role string, term, commit int) string {
		return answering(t, http.StatusOK, fmt.Sprintf(`{"ready":true,"clusterId":%d,"role":%q,"leadershipTermId":%d,"commitPosition":%d}`, cluster, role, term, commit))
	}
	targets := []string{member(0, "leader", 2, 960), member(0, "leader", 1, 320), member(0, "follower", 2, 896), member(1, "follower", 1, 64)}
	var out strings.Builder
	require.NoError(t, Status(t.Context(), &console.Console{Out: &out, JSON: true}, targets, time.Minute))
	var seen []Sighting
	require.NoError(t, json.Unmarshal([]byte(out.String()), &seen))
	assert.Equal(t, []int64{0, 640, 64, -1}, []int64{seen[0].Lag, seen[1].Lag, seen[2].Lag, seen[3].Lag})
}

func TestWhateverATargetAnswersTakesOneEscapedLine(t *testing.T) {
	for want, target := range map[string]string{
		`election: a\x1b[2J\nb`:        answering(t, http.StatusOK, `{"role":"follower","electionState":"a\u001b[2J\nb"}`),
		`HTTP status 503: a\x1b[2J\nb`: answering(t, http.StatusServiceUnavailable, "a\x1b[2J\nb"),
		"election: CANVASS, recovering, fetched 1.0 KiB of 4.0 KiB, snapshots DIVERGED at 96": answering(t, http.StatusOK,
			`{"role":"follower","electionState":"CANVASS","recovering":true,"fetchedBytes":1024,"bytesToFetch":4096,"divergedPosition":96}`),
		"not a member's status":      "http://" + answering(t, http.StatusOK, "{}") + "/",
		"is not a cluster directory": t.TempDir(),
		"not a host:port":            "node0",
		"waiting for the services":   answering(t, http.StatusOK, `{"role":"follower","electionState":"INIT","moduleState":"INIT"}`),
	} {
		var out strings.Builder
		assert.ErrorIs(t, Status(t.Context(), &console.Console{Out: &out}, []string{target}, time.Minute), ErrNotReady)
		assert.Contains(t, out.String(), want)
		assert.Equal(t, 2, strings.Count(out.String(), "\n"))
	}
}
