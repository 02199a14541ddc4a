package tool

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// nodeFile is a cluster of one, as an editor on Windows saves it.
func nodeFile(t *testing.T) (path, dir, ingress string) {
	dir, ingress = t.TempDir(), testenv.Endpoint(t)
	text := fmt.Sprintf("\ufeff# One file serves both processes.\n"+`
aeron.dir = %[1]s/driver
aeron.term.buffer.length = 256k
aeron.ipc.term.buffer.length = 256k
aeron.archive.dir = %[2]s/archive
aeron.archive.threading.mode = SHARED
aeron.cluster.dir : %[2]s/cluster
aeron.cluster.members = 0, %[3]s, %[4]s, \
                        %[5]s, %[6]s, %[7]s |
aeron.cluster.idle.strategy = org.agrona.concurrent.SleepingMillisIdleStrategy
aeron.cluster.service.class.name = mixed.Tally
`, testenv.ShmDir(t), dir, ingress, testenv.Endpoint(t), testenv.Endpoint(t), testenv.Endpoint(t), testenv.Endpoint(t))
	path = filepath.Join(dir, "node.properties")
	require.NoError(t, os.WriteFile(path, []byte(strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
	return path, dir, "0=" + ingress
}

func TestNodeServesJavasStockContainer(t *testing.T) {
	testenv.Jar(t)
	file, dir, ingress := nodeFile(t)
	address := testenv.Endpoint(t)
	m := &member{t: t, dir: dir}
	start := func() (node *testenv.Process) {
		node = testenv.Start(t, testenv.Binary(t, "./cmd/skein"), "node", file, "--http", address)
		awaitCode(t, address, "/healthz", http.StatusOK)
		awaitCode(t, address, "/readyz", http.StatusServiceUnavailable)
		m.process = testenv.Java(t, "io.aeron.cluster.service.ClusteredServiceContainer", nil, file)
		awaitCode(t, address, "/readyz", http.StatusOK)
		c, err := client.Connect(testenv.Context(t), client.Config{Endpoints: ingress, Logger: testenv.Logger(t)})
		require.NoError(t, err)
		m.client = c
		return node
	}
	node := start()
	m.add(10)
	taken := m.snapshot()
	m.add(10)
	require.NoError(t, m.client.Close())
	assert.NotContains(t, node.Output(), "unknown setting")
	require.NoError(t, node.Stop())
	require.NoError(t, m.process.Wait(), "the service stops with its module")

	node = start()
	assert.Contains(t, m.process.AwaitLine("tally start"), fmt.Sprint("tally start ", taken.LogPosition, " "))
	m.add(1)
	require.NoError(t, m.client.Close())
	m.tool().run("shutdown", "--yes")
	require.NoError(t, node.Wait())
}

func TestAGoServiceBesideNodeHasEndpointsOfItsOwn(t *testing.T) {
	file, _, _ := nodeFile(t)
	address := testenv.Endpoint(t)
	node := testenv.Start(t, testenv.Binary(t, "./cmd/skein"), "node", file, "--http", address)
	awaitCode(t, address, "/healthz", http.StatusOK)
	service := func(address string) *testenv.Process {
		return testenv.Start(t, testenv.Binary(t, "./examples/echo"), "--external-module", file, "-Daeron.cluster.service.class.name=", "--http", address)
	}
	clash := service(address)
	require.Error(t, clash.Wait())
	assert.Regexp(t, "skein.http.address: .*address already in use", clash.Output())

	address = testenv.Endpoint(t)
	service(address).AwaitLine("waiting for the consensus module")
	awaitCode(t, address, "/readyz", http.StatusOK)
	awaitCode(t, address, "/status", http.StatusNotFound)
	_, metrics := get(t, address, "/metrics")
	assert.Contains(t, metrics, `skein_ready{cluster_id="0"} 1`)
	require.NoError(t, node.Stop())
}

// The names are all those with which Java's driver, archive and module load a class.
func TestNodeRefusesEveryClassThatItCannotRun(t *testing.T) {
	file, _, _ := nodeFile(t)
	for name := range strings.FieldsSeq(`
		CongestionControl.supplier unicast.FlowControl.supplier multicast.FlowControl.supplier driver.termination.validator
		SendChannelEndpoint.supplier ReceiveChannelEndpoint.supplier unicast.flow.control.strategy multicast.flow.control.strategy
		conductor.idle.strategy sender.idle.strategy receiver.idle.strategy shared.idle.strategy sharednetwork.idle.strategy
		archive.authenticator.supplier archive.authorisation.service.supplier archive.record.checksum archive.replay.checksum
		cluster.authenticator.supplier cluster.authorisation.service.supplier cluster.clock cluster.consensus.module.extension
		cluster.idle.strategy cluster.timer.service.supplier`) {
		node := testenv.Start(t, testenv.Binary(t, "./cmd/skein"), "node", file, "-Daeron."+name+"=com.example.Own")
		require.Error(t, node.Wait(), name)
		assert.Contains(t, node.Output(), "aeron."+name+`="com.example.Own": must be`)
	}
}

// As in a StatefulSet: names appear one by one, and a killed member's name leads elsewhere when it returns.
func TestProcessesFindAPeerThatComesLateOrMoves(t *testing.T) {
	echo := testenv.Binary(t, "./examples/echo")
	testenv.Binary(t, "./cmd/skein")
	if !testenv.InOwnNetwork(t, `ip link set lo up; f=$(mktemp); mount --bind "$f" /etc/hosts; rm "$f"`) {
		return
	}
	hosts := make([]string, 3)
	publish := func(id int, host string) {
		hosts[id] = ""
		if host != "" {
			hosts[id] = fmt.Sprintf("%s member%d.test\n", host, id)
		}
		require.NoError(t, os.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n"+strings.Join(hosts, "")), 0o600))
	}
	var list string
	var dirs, shm, addresses []string
	for id := range 3 {
		list += fmt.Sprintf("%[1]d,%[2]s:20000,%[2]s:20001,%[2]s:20002,%[2]s:20003,%[2]s:20004|", id, fmt.Sprintf("member%d.test", id))
		dirs, shm, addresses = append(dirs, t.TempDir()), append(shm, testenv.ShmDir(t)), append(addresses, fmt.Sprint("127.0.0.1:940", id))
	}
	members := make([]*testenv.Process, 3)
	start := func(id int, host string) {
		publish(id, host)
		members[id] = testenv.Start(t, append([]string{echo, "--id", fmt.Sprint(id), "--members", list, "--dir", dirs[id], "--http", addresses[id]},
			testenv.Defines(harness.Properties{
				"aeron.dir": shm[id], "skein.anonymous.clients": "true", "aeron.cluster.leader.heartbeat.timeout": "2s",
			})...)...)
		awaitCode(t, addresses[id], "/healthz", http.StatusOK)
	}
	for id := range 3 {
		start(id, fmt.Sprint("127.0.0.1", id))
	}
	moved := int(awaitReady(t, addresses...)[0].LeaderID)
	others := []string{addresses[(moved+1)%3], addresses[(moved+2)%3]}

	publish(moved, "")
	members[moved].Kill()
	testenv.Await(t, "another leader", func() bool { return int(awaitReady(t, others...)[0].LeaderID) != moved })
	start(moved, "127.0.0.20")
	before := awaitReady(t, addresses...)[0]
	require.NotEqualValues(t, moved, before.LeaderID)

	// The next majority needs the member that moved.
	members[before.LeaderID].Kill()
	rest := []string{addresses[(before.LeaderID+1)%3], addresses[(before.LeaderID+2)%3]}
	testenv.Await(t, "a commit in a later term", func() bool {
		seen := awaitReady(t, rest...)
		return seen[0].Term > before.Term && min(seen[0].Commit, seen[1].Commit) > before.Commit
	})
}
