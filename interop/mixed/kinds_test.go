package mixed

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// quick holds the settings that both implementations get. Small terms make streams wrap and segments roll.
var quick = harness.Properties{
	"aeron.term.buffer.length":                "256k",
	"aeron.ipc.term.buffer.length":            "256k",
	"aeron.archive.segment.file.length":       "256k",
	"aeron.cluster.log.channel":               "aeron:udp?term-length=256k",
	"aeron.cluster.ingress.channel":           "aeron:udp",
	"aeron.cluster.replication.channel":       "aeron:udp?endpoint=127.0.0.1:0",
	"aeron.cluster.leader.heartbeat.timeout":  "1500ms",
	"aeron.cluster.leader.heartbeat.interval": "50ms",
	"aeron.cluster.startup.canvass.timeout":   "3s",
	"aeron.cluster.election.timeout":          "400ms",
	"aeron.cluster.election.status.interval":  "20ms",
	"aeron.cluster.session.timeout":           "60s",
	// A busy machine must not look like a dead driver or client.
	"aeron.driver.timeout":              "60000",
	"aeron.client.liveness.timeout":     "60s",
	"aeron.publication.unblock.timeout": "90s",
}

// patient keeps a leader in place without its followers.
var patient = harness.Properties{"aeron.cluster.leader.heartbeat.timeout": "30s", "aeron.cluster.startup.canvass.timeout": "60s"}

// sleeping spares the cores that Java's default would spend on backing off.
const sleeping = "org.agrona.concurrent.SleepingMillisIdleStrategy"

// A kind starts the processes of one member. The last runs the service.
type kind func(m *member) []*testenv.Process

func java(m *member) []*testenv.Process {
	return []*testenv.Process{m.startJava("module", "service")}
}

func skein(m *member) []*testenv.Process {
	return []*testenv.Process{m.startGo()}
}

func goServiceUnderJava(m *member) []*testenv.Process {
	return []*testenv.Process{m.startJava("module"), m.startGo("--external-module")}
}

func javaServiceUnderGo(m *member) []*testenv.Process {
	return []*testenv.Process{m.startGo("--external-services"), m.startJava("service")}
}

func skeinOnJavaDriver(m *member) []*testenv.Process {
	if m.driver == nil {
		m.driver = testenv.JavaDriver(m.t, "aeron.shared.idle.strategy="+sleeping)
	}
	m.properties["aeron.dir"] = m.driver.Dir()
	return []*testenv.Process{m.startGo("--external-driver")}
}

func (m *member) startGo(flags ...string) *testenv.Process {
	command := []string{testenv.Binary(m.t, "./interop/mixed/member"), "--dir", m.dir, "--log-level", "debug"}
	return testenv.Start(m.t, slices.Concat(command, flags, testenv.Defines(m.properties))...)
}

func (m *member) startJava(parts ...string) *testenv.Process {
	// The module and the service would race to make it.
	require.NoError(m.t, os.MkdirAll(m.clusterDir(), 0o755))
	if m.killed {
		// Java would take a killed part's mark file for a live one's for ten seconds.
		marks := map[string][]string{
			"module": {"archive/archive-mark.dat", "cluster/cluster-mark.dat"}, "service": {"cluster/cluster-mark-service-0.dat"},
		}
		for _, part := range parts {
			for _, mark := range marks[part] {
				require.NoError(m.t, os.RemoveAll(filepath.Join(m.dir, mark)))
			}
		}
	}
	return testenv.Java(m.t, "mixed.Member", harness.Merge(m.properties, harness.Properties{
		"aeron.threading.mode":              "SHARED",
		"aeron.shared.idle.strategy":        sleeping,
		"aeron.archive.idle.strategy":       sleeping,
		"aeron.cluster.idle.strategy":       sleeping,
		"aeron.counters.buffer.length":      "1m",
		"aeron.archive.threading.mode":      "SHARED",
		"aeron.archive.dir":                 filepath.Join(m.dir, "archive"),
		"aeron.archive.control.channel":     "aeron:udp?endpoint=" + m.archive,
		"aeron.archive.replication.channel": "aeron:udp?endpoint=127.0.0.1:0",
		"aeron.cluster.dir":                 m.clusterDir(),
	}), parts...)
}

// appoint lets only that member stand for election.
func appoint(id int) harness.Properties {
	return harness.Properties{"aeron.cluster.appointed.leader.id": strconv.Itoa(id)}
}
