package tool

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/mixed/tally"
)

// member is a cluster of one that runs the tally service, with a client.
type member struct {
	t          *testing.T
	java       bool
	dir        string
	ingress    string
	properties harness.Properties

	process *testenv.Process
	client  *client.Client
	added   int64
}

func onEachKind(t *testing.T, test func(t *testing.T, m *member)) {
	t.Run("Skein", func(t *testing.T) { test(t, startMember(t, false)) })
	t.Run("Java", func(t *testing.T) { test(t, startMember(t, true)) })
}

func startMember(t *testing.T, java bool) *member {
	t.Helper()
	var endpoints []string
	for range 5 {
		endpoints = append(endpoints, testenv.Endpoint(t))
	}
	m := &member{t: t, java: java, dir: t.TempDir(), ingress: "0=" + endpoints[0]}
	// Small terms make the log wrap and its segments roll.
	m.properties = harness.Properties{
		"aeron.term.buffer.length":          "64k",
		"aeron.ipc.term.buffer.length":      "64k",
		"aeron.archive.segment.file.length": "128k",
		"aeron.archive.dir":                 filepath.Join(m.dir, "archive"),
		"aeron.archive.control.channel":     "aeron:udp?endpoint=" + endpoints[4],
		"aeron.archive.replication.channel": "aeron:udp?endpoint=127.0.0.1:0",
		"aeron.cluster.dir":                 m.clusterDir(),
		"aeron.cluster.members":             "0," + strings.Join(endpoints, ","),
		"aeron.cluster.log.channel":         "aeron:udp?term-length=64k",
		"aeron.cluster.ingress.channel":     "aeron:udp",
		"aeron.cluster.replication.channel": "aeron:udp?endpoint=127.0.0.1:0",
		"aeron.cluster.session.timeout":     "300s",
	}
	// Java's module and service would race to make it.
	require.NoError(t, os.MkdirAll(m.clusterDir(), 0o755))
	m.start()
	return m
}

func (m *member) clusterDir() string { return filepath.Join(m.dir, "cluster") }

// start returns once the member has opened the client's session.
func (m *member) start() {
	t := m.t
	t.Helper()
	m.properties["aeron.dir"] = filepath.Join(testenv.ShmDir(t), "driver")
	if m.java {
		m.process = testenv.Java(t, "mixed.Member", harness.Merge(m.properties, harness.Properties{
			"aeron.threading.mode": "SHARED", "aeron.archive.threading.mode": "SHARED",
		}), "module", "service")
	} else {
		m.process = testenv.Start(t, append([]string{testenv.Binary(t, "./interop/mixed/member")}, testenv.Defines(m.properties)...)...)
	}
	m.process.AwaitLine("tally start")
	c, err := client.Connect(testenv.Context(t), client.Config{
		Endpoints: m.ingress, IngressChannel: "aeron:udp?term-length=64k", ConnectTimeout: testenv.Patience, Logger: testenv.Logger(t),
	})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() }) // Its member has usually gone.
	m.client = c
}

func (m *member) call(operation, number int64, padding int) (state tally.State) {
	m.t.Helper()
	ctx := testenv.Context(m.t)
	require.NoError(m.t, m.client.Send(ctx, tally.Request(operation, number, padding)))
	reply, err := m.client.Receive(ctx, nil)
	require.NoError(m.t, err)
	_, err = binary.Decode(reply.Data, binary.LittleEndian, &state)
	require.NoError(m.t, err)
	return state
}

// add sends messages, some of several fragments, and checks that the service has every one so far.
func (m *member) add(n int) {
	m.t.Helper()
	for range n {
		m.added++
		require.Equal(m.t, m.added, m.call(tally.Add, m.added, int(m.added*397%4000)).Added)
	}
}

// lines are the service's own, as in "tally snapshot POSITION STATE SESSION...".
func (m *member) lines(event string) []string {
	return slices.DeleteFunc(slices.Clone(m.process.Lines()), func(line string) bool { return !strings.HasPrefix(line, "tally "+event) })
}

// stateAt is what the service held in its snapshot at a log position.
func (m *member) stateAt(position int64) string {
	m.t.Helper()
	prefix := fmt.Sprintf("snapshot %d ", position)
	require.NoError(m.t, m.process.Await(testenv.Context(m.t), prefix, func() bool { return len(m.lines(prefix)) > 0 }))
	return strings.Fields(m.lines(prefix)[0])[3]
}

// tool runs skein cluster on one directory.
type tool struct {
	t   *testing.T
	dir string
}

func (m *member) tool() tool { return tool{m.t, m.dir} }

func (k tool) try(verb string, more ...string) (stdout, stderr string, err error) {
	var out, errs strings.Builder
	cmd := exec.CommandContext(testenv.Context(k.t), testenv.Binary(k.t, "./cmd/skein"), append([]string{"cluster", verb, k.dir}, more...)...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	err = cmd.Run()
	return strings.TrimSpace(out.String()), errs.String(), err
}

func (k tool) run(verb string, more ...string) string {
	k.t.Helper()
	stdout, stderr, err := k.try(verb, more...)
	require.NoError(k.t, err, "%s: %s%s", verb, stdout, stderr)
	return stdout
}

// fails returns the message.
func (k tool) fails(verb string, more ...string) string {
	k.t.Helper()
	stdout, stderr, err := k.try(verb, more...)
	require.Error(k.t, err, "%s: %s", verb, stdout)
	return stderr
}

// await repeats a verb until it succeeds and prints text.
func (k tool) await(text, verb string) {
	k.t.Helper()
	require.Eventually(k.t, func() bool {
		stdout, _, err := k.try(verb)
		return err == nil && strings.Contains(stdout, text)
	}, testenv.Patience, 20*time.Millisecond, "%s never printed %q", verb, text)
}

func decode[T any](k tool, verb string, more ...string) (value T) {
	k.t.Helper()
	require.NoError(k.t, json.Unmarshal([]byte(k.run(verb, append(more, "--json")...)), &value))
	return value
}
