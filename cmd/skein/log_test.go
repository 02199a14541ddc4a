package main

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func oneMember(t *testing.T) string {
	members := "0"
	for range 5 {
		members += "," + testenv.Endpoint(t)
	}
	return members
}

// servers are the commands that run until they are stopped, by a line that each logs at the start.
func servers(t *testing.T) map[string][]string {
	return map[string][]string{
		"media driver is running": {"driver"},
		"archive is running":      {"archive", "serve", "--dir", t.TempDir()},
		"backup is running":       {"backup", "run", "--dir", t.TempDir(), "--endpoints", testenv.Endpoint(t), "--json"},
		"waiting for services":    {"node", "--dir", t.TempDir(), "--members", oneMember(t)},
	}
}

func startServer(t *testing.T, command []string, flags ...string) *testenv.Process {
	return testenv.Start(t, slices.Concat([]string{testenv.Binary(t, "./cmd/skein")}, command, flags, []string{"-Daeron.dir=" + testenv.ShmDir(t)})...)
}

func TestEveryServerLogsAsJSONWhenAsked(t *testing.T) {
	t.Setenv("SKEIN_LOG_FORMAT", "json")
	for line, command := range servers(t) {
		p := startServer(t, command)
		assert.Contains(t, p.AwaitLine(line), `"level":"INFO"`)
		require.NoError(t, p.Stop())
		assert.NotContains(t, p.Output(), "unknown setting")
		for _, line := range p.Lines() {
			assert.True(t, json.Valid([]byte(line)), line)
		}
	}
}

func TestAMembersJSONLogNamesItsRoleAndEachStepOfAnElection(t *testing.T) {
	p := testenv.Start(t, testenv.Binary(t, "./examples/echo"), "--dir", t.TempDir(), "--members", oneMember(t),
		"--log-format", "json", "--log-level", "debug", "-Daeron.dir="+testenv.ShmDir(t))
	assert.Contains(t, p.AwaitLine(`"msg":"serving"`), `"role":"leader"`)
	require.NoError(t, p.Stop())
	for _, want := range []string{`"msg":"starting"`, `"state":"LEADER_READY"`, `"msg":"stopping"`, `"msg":"stopped"`} {
		assert.Contains(t, p.Output(), want)
	}
}

func TestTheLogHasMicrosecondsAndOnlyTheLevelsAskedFor(t *testing.T) {
	for _, level := range []string{"info", "warn"} {
		p := startServer(t, []string{"driver"}, "--log-level", level, "-Daeron.misspelt=1")
		assert.Regexp(t, `^\S+ \d\d:\d\d:\d\d\.\d{6} WARN `, p.AwaitLine("unknown setting"))
		require.NoError(t, p.Stop())
		assert.Equal(t, level == "info", strings.Contains(p.Output(), "INFO"), p.Output())
	}
}

func TestABadLogSettingIsRefused(t *testing.T) {
	for _, name := range []string{"level", "format"} {
		p := startServer(t, []string{"driver"}, "--log-"+name, "xml")
		require.Error(t, p.Wait())
		assert.Contains(t, p.Output(), fmt.Sprintf(`skein.log.%s="xml": must be one of`, name))
	}
}
