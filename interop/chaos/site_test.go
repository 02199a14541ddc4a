package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

const (
	// patience bounds each return to service, and each member's return to the cluster.
	patience = testenv.Patience
	clock    = "15:04:05.000"

	ingressPort, archivePort = 20000, 20004
	clientIP                 = "192.0.2.100"

	// Short terms and segments make streams wrap and files roll under a modest load.
	segmentLength = 256 << 10
	diskSize      = "size=4g"
)

var smallTerms = harness.Properties{
	"aeron.term.buffer.length":     strconv.Itoa(segmentLength),
	"aeron.ipc.term.buffer.length": strconv.Itoa(segmentLength),
}

// besideJava shortens the time-outs that Java would spend most of a run in. Skein alone keeps its defaults.
var besideJava = harness.Properties{
	"aeron.cluster.leader.heartbeat.timeout":  "2s",
	"aeron.cluster.leader.heartbeat.interval": "100ms",
	"aeron.cluster.startup.canvass.timeout":   "4s",
}

// site is a cluster and its clients. The test's process must have network and mount namespaces of its own.
type site struct {
	t *testing.T
	// ctx ends with the first failure, and over is closed when the processes are to go.
	ctx        context.Context
	fail       context.CancelCauseFunc
	over       chan struct{}
	background sync.WaitGroup
	// evidence is the directory of logs, which a failure leaves behind.
	evidence string

	kv, skein  string
	java       []string
	properties harness.Properties
	ingress    string
	members    []*member

	random  *rand.Rand
	history *history
	// ballast counts the large writes that are still to be made.
	ballast   atomic.Int64
	restarts  atomic.Int64
	snapshots int
}

// startSite makes the first members Java's, and gives the last a driver in a process of its own.
func startSite(t *testing.T, seed uint64, members, javaMembers int) *site {
	s := &site{
		t: t, over: make(chan struct{}), random: rand.New(rand.NewPCG(seed, 0)), history: newHistory(),
		kv: testenv.Binary(t, "./examples/kv"), skein: testenv.Binary(t, "./cmd/skein"),
	}
	s.ctx, s.fail = context.WithCancelCause(t.Context())
	s.properties = harness.Merge(smallTerms, harness.Properties{
		"aeron.archive.segment.file.length": strconv.Itoa(segmentLength),
		"aeron.cluster.log.channel":         fmt.Sprint("aeron:udp?term-length=", segmentLength),
		"aeron.cluster.max.sessions":        "100",
	})
	var err error
	if javaMembers > 0 {
		s.properties = harness.Merge(s.properties, besideJava)
		s.java, err = rig.Tree(testenv.Root()).JavaCommand("java", rig.QuickStart...)
		require.NoError(t, err)
	}
	network := testenv.Network(t, members)
	joinNetwork(t, network)
	shm := testenv.ShmDir(t)
	var list, ingress []string
	for id, host := range network.Hosts {
		m := &member{
			site: s, id: id, host: host, dir: t.TempDir(), aeronDir: filepath.Join(shm, strconv.Itoa(id)),
			java: id < javaMembers, driverApart: id == members-1 && id >= javaMembers,
		}
		require.NoError(t, unix.Mount("tmpfs", m.dir, "tmpfs", 0, diskSize))
		t.Cleanup(func() { assert.NoError(t, unix.Unmount(m.dir, unix.MNT_DETACH)) })
		entry := strconv.Itoa(id)
		for port := ingressPort; port <= archivePort; port++ {
			entry += fmt.Sprint(",", host.IP, ":", port)
		}
		s.members, list, ingress = append(s.members, m), append(list, entry), append(ingress, fmt.Sprint(id, "=", host.IP, ":", ingressPort))
	}
	s.properties["aeron.cluster.members"], s.ingress = strings.Join(list, "|"), strings.Join(ingress, ",")

	s.evidence, err = os.MkdirTemp("", "skein-chaos-") //nolint:usetesting // it outlasts a failed test
	require.NoError(t, err)
	t.Cleanup(s.close)
	for _, m := range s.members {
		m.start()
	}
	return s
}

// joinNetwork puts this process, and so the clients, on the members' bridge.
func joinNetwork(t *testing.T, network *netns.Network) {
	_, err := network.Switch.Run("ip", "link", "add", "clients", "up", "master", "br0", "type", "veth",
		"peer", "name", netns.Interface, "netns", strconv.Itoa(os.Getpid()))
	require.NoError(t, err)
	require.NoError(t, exec.Command("ip", "address", "add", clientIP+"/24", "dev", netns.Interface).Run())
	require.NoError(t, exec.Command("ip", "link", "set", netns.Interface, "up").Run())
}

func (s *site) close() {
	s.fail(nil)
	close(s.over)
	s.background.Wait()
	if !s.t.Failed() && !*keep {
		assert.NoError(s.t, os.RemoveAll(s.evidence))
		return
	}
	assert.NoError(s.t, s.history.save(filepath.Join(s.evidence, "history.jsonl")))
	for _, m := range s.members {
		_ = os.Remove(m.filler()) // It is there only if the disk is full.
		assert.NoError(s.t, os.CopyFS(filepath.Join(s.evidence, fmt.Sprint("member", m.id)), os.DirFS(m.dir)))
	}
	s.t.Logf("the logs, the history and the members' files are in %s", s.evidence)
}

func (s *site) say(format string, args ...any) {
	line := time.Now().Format(clock) + " " + fmt.Sprintf(format, args...) + "\n"
	fmt.Fprint(s.t.Output(), line)
	s.failOn(appendTo(filepath.Join(s.evidence, "faults.log"), line))
}

// failOn fails the test from any goroutine. The test's own ends at its next wait.
func (s *site) failOn(err error) {
	if err != nil {
		s.t.Error(time.Now().Format(clock), err)
		s.fail(err)
	}
}

// must is for the test's goroutine.
func (s *site) must(err error) {
	if s.failOn(err); s.t.Failed() {
		s.t.FailNow()
	}
}

func (s *site) pause(d time.Duration) {
	select {
	case <-time.After(d):
	case <-s.ctx.Done():
	}
	s.must(nil)
}

// await polls until check has no complaint.
func (s *site) await(what string, check func() error) {
	for deadline := time.Now().Add(patience); ; s.pause(100 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			s.must(fmt.Errorf("waited %v for %s: %w", patience, what, err))
		}
	}
}

// awaitService waits until every client has had the answer to a new request.
func (s *site) awaitService() {
	from := s.history.now()
	s.await("the cluster to serve", func() error {
		if served := s.history.servedSince(from); served < clients {
			return fmt.Errorf("%d of %d clients were answered", served, clients)
		}
		return nil
	})
}
