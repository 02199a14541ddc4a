package archive

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

// requestTemplates holds every request of the control protocol that is made within a session, but for
// the answer to a challenge and the close, which are not put to an archive's authorisation service.
var requestTemplates = []int{
	4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
	50, 51, 52, 53, 54, 55, 56, 57, 61, 62, 63, 64, 65, 66, 67, 68, 104, 105, 107,
}

// TestEachClientAgainstEachServer makes each server copy from the other, so replication runs both ways.
func TestEachClientAgainstEachServer(t *testing.T) {
	java, skein, another := newSite(t).startJava(t), newSite(t).startGo(t), newSite(t).startGo(t)

	t.Run("java client/java server", func(t *testing.T) {
		runJavaSuite(t, java, skein)
		var seen []int
		for _, line := range java.process.Lines() {
			if text, ok := strings.CutPrefix(line, "template "); ok {
				template, _ := strconv.Atoi(text)
				seen = append(seen, template)
			}
		}
		assert.Subset(t, seen, requestTemplates, "the suite covers every request")
	})
	t.Run("java client/go server", func(t *testing.T) { runJavaSuite(t, skein, java) })
	t.Run("go client/java server", func(t *testing.T) { runGoSuite(t, java, skein, allCases...) })
	t.Run("go client/go server", func(t *testing.T) { runGoSuite(t, skein, java, allCases...) })
	t.Run("go client/two go servers", func(t *testing.T) { runGoSuite(t, skein, another, replicateCases) })
}

func runJavaSuite(t *testing.T, target, peer *site) {
	args := []string{
		target.aeronDir, target.controlEndpoint, target.responseEndpoint, peer.aeronDir, peer.controlEndpoint, peer.responseEndpoint,
	}
	for _, port := range testenv.Ports(t, 8) {
		args = append(args, strconv.Itoa(port))
	}
	suite := testenv.Java(t, "archive.Suite", nil, args...)
	cases := 0
	for line := suite.ReadLine(); line != "done"; line = suite.ReadLine() {
		verdict, rest, _ := strings.Cut(line, " ")
		if name, detail, _ := strings.Cut(rest, ": "); verdict == "PASS" || verdict == "FAIL" {
			cases++
			t.Run(name, func(t *testing.T) { assert.Equal(t, "PASS", verdict, detail) })
		}
	}
	require.NoError(t, suite.Wait())
	assert.Greater(t, cases, 50)
}

type cases map[string]func(*session)

var allCases = []cases{controlCases, recordCases, replayCases, catalogCases, replicateCases}

func runGoSuite(t *testing.T, target, peer *site, groups ...cases) {
	for _, group := range groups {
		for _, name := range slices.Sorted(maps.Keys(group)) {
			t.Run(name, func(t *testing.T) {
				s := target.open(t)
				s.peer = peer
				group[name](s)
			})
		}
	}
}
