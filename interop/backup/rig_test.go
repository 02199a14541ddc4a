package backup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/backup"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/harness/harnesstest"
)

const (
	goKind   = "Go"
	javaKind = "Java"
)

var bothKinds = []string{goKind, javaKind}

// site is a cluster of tally members.
type site struct {
	t       *testing.T
	kind    string
	guarded bool
	list    consensus.Members
	dirs    []string
	members []*testenv.Process
	client  *client.Client
	// want is the state that the cluster should have.
	want tally
}

// newSite starts nothing.
func newSite(t *testing.T, kind string, size int) *site {
	s := &site{t: t, kind: kind, members: make([]*testenv.Process, size)}
	ports := testenv.Ports(t, 5*size)
	for id := range size {
		at := func(i int) string { return fmt.Sprint("127.0.0.1:", ports[5*id+i]) }
		s.list = append(s.list, consensus.Member{ID: id, Ingress: at(0), Consensus: at(1), Log: at(2), Catchup: at(3), Archive: at(4)})
		s.dirs = append(s.dirs, filepath.Join(t.TempDir(), "member"))
	}
	t.Cleanup(s.disconnect)
	return s
}

func startSite(t *testing.T, kind string, size int) *site {
	s := newSite(t, kind, size)
	s.startAll()
	return s
}

func driverDir(t *testing.T) string { return filepath.Join(testenv.ShmDir(t), "driver") }

func frugal(t *testing.T, more harness.Properties) harness.Properties {
	properties := harness.Merge(harnesstest.Java().Properties, harness.Properties{"aeron.dir": driverDir(t)}, more)
	delete(properties, "peer.threads")
	delete(properties, "peer.ingress")
	return properties
}

func self(t *testing.T, role string, args ...string) *testenv.Process {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role)
	return testenv.StartCmd(t, cmd)
}

func (s *site) start(id int) {
	properties, role := frugal(s.t, harness.Properties{"aeron.cluster.startup.canvass.timeout": "7s"}), "member"
	if s.kind == goKind {
		if s.guarded {
			role = "guarded member"
		}
		args := []string{"--id", strconv.Itoa(id), "--members", s.list.String(), "--dir", s.dirs[id]}
		s.members[id] = self(s.t, role, append(args, testenv.Defines(properties)...)...)
		return
	}
	if s.guarded {
		properties["aeron.cluster.authenticator.supplier"] = "backup.Challenger"
	}
	// Java takes a killed process's mark files for live ones for ten seconds.
	marks, _ := filepath.Glob(filepath.Join(s.dirs[id], "*", "*-mark*.dat"))
	for _, path := range marks {
		require.NoError(s.t, os.Remove(path))
	}
	s.members[id] = testenv.Java(s.t, "backup.TallyMember", properties, strconv.Itoa(id), s.list.String(), s.dirs[id])
}

func (s *site) startAll() {
	for id := range s.members {
		s.start(id)
	}
}

func (s *site) kill(ids ...int) {
	s.disconnect()
	for _, id := range ids {
		s.members[id].Kill()
	}
}

func (s *site) killAll() {
	for id := range s.members {
		s.kill(id)
	}
}

func (s *site) endpoints() string {
	var endpoints []string
	for _, m := range s.list {
		endpoints = append(endpoints, m.Consensus)
	}
	return strings.Join(endpoints, ",")
}

func (s *site) connect() *client.Client {
	s.t.Helper()
	if s.client == nil {
		var err error
		s.client, err = client.Connect(testenv.Context(s.t), client.Config{
			Endpoints: s.list.IngressEndpoints(), Credentials: []byte("guest"), ConnectTimeout: testenv.Patience, AttemptTimeout: 500 * time.Millisecond,
			Driver: driver.Config{Dir: driverDir(s.t)}, Logger: testenv.Logger(s.t),
		})
		require.NoError(s.t, err)
	}
	return s.client
}

func (s *site) disconnect() {
	if s.client != nil {
		_ = s.client.Close() // Its cluster may be gone.
	}
	s.client = nil
}

// exchange reports false if the session broke, as it can when the machine is busy enough to cause an election.
func (s *site) exchange(message []byte) (state tally, ok bool) {
	s.t.Helper()
	ctx := testenv.Context(s.t)
	err := s.connect().Send(ctx, message)
	var reply client.Message
	if err == nil {
		reply, err = s.client.Receive(ctx, nil)
	}
	if errors.Is(err, client.ErrLeaderChanged) || errors.Is(err, client.ErrClosed) {
		s.disconnect()
		return state, false
	}
	require.NoError(s.t, err)
	require.NoError(s.t, state.decode(reply.Data))
	return state, true
}

func (s *site) state() tally {
	s.t.Helper()
	for {
		if state, ok := s.exchange(nil); ok {
			return state
		}
	}
}

// feed adds messages of up to 24 KiB, so that most are in fragments and 90 of them fill a term buffer.
func (s *site) feed(count int) {
	s.t.Helper()
	for range count {
		before := s.want
		message := bytes.Repeat([]byte{byte(before.Hash), byte(before.Count), 7}, 1+int(before.Count*2741%8000))
		s.want.add(message)
		for state := before; state != s.want; {
			require.Equal(s.t, before, state)
			var ok bool
			if state, ok = s.exchange(message); !ok {
				state = s.state()
			}
		}
	}
}

func (s *site) snapshot() {
	s.t.Helper()
	require.Eventually(s.t, func() bool { return s.connect().Snapshot(testenv.Context(s.t)) == nil }, testenv.Patience, 20*time.Millisecond)
	s.state()
}

// skein runs the tool to its end.
func skein(t *testing.T, args ...string) (string, error) {
	output, err := exec.CommandContext(testenv.Context(t), testenv.Binary(t, "./cmd/skein"), args...).CombinedOutput()
	return string(output), err
}

func runBackup(t *testing.T, s *site, dir string, more ...string) *testenv.Process {
	return testenv.Start(t, slices.Concat([]string{
		testenv.Binary(t, "./cmd/skein"), "backup", "run", "--endpoints", s.endpoints(), "--dir", dir, "--json", "--status-interval=10ms",
		"-Daeron.dir=" + driverDir(t), "-Daeron.archive.segment.file.length=1m",
	}, more)...)
}

// sourceOf waits for a running backup to have a source.
func sourceOf(t *testing.T, running *testenv.Process) int {
	status := struct{ Source int }{-1}
	require.Eventually(t, func() bool {
		for _, line := range running.Lines() {
			_ = json.Unmarshal([]byte(line), &status) // Other lines are the log's.
		}
		return status.Source >= 0
	}, testenv.Patience, 10*time.Millisecond)
	return status.Source
}

// awaitBackup waits until a backup holds all that the cluster has answered so far, and that many snapshots.
func awaitBackup(t *testing.T, s *site, dir string, snapshots int) (report backup.Report) {
	t.Helper()
	time.Sleep(2 * time.Millisecond)
	now := time.Now()
	time.Sleep(2 * time.Millisecond)
	s.state()
	for ctx := testenv.Context(t); ; time.Sleep(50 * time.Millisecond) {
		report, err := backup.Verify(ctx, backup.Files{Dir: dir})
		if err == nil && report.Time.After(now) && len(report.Snapshots) >= snapshots {
			return report
		}
		require.NoError(t, ctx.Err(), "the backup has %+v: %v", report, err)
	}
}

// restore seeds the given members of a site.
func (s *site) restore(from string, ids []int, flags ...string) {
	s.t.Helper()
	args := append([]string{"backup", "restore", from}, flags...)
	for _, id := range ids {
		args = append(args, "--to", s.dirs[id])
	}
	output, err := skein(s.t, args...)
	require.NoError(s.t, err, output)
}

// requireRestores checks the state of a new one-member cluster, and that it goes on from there.
func requireRestores(t *testing.T, kind, from string, want tally, flags ...string) {
	t.Helper()
	s := newSite(t, kind, 1)
	s.restore(from, []int{0}, append(flags, "--new-cluster")...)
	s.startAll()
	require.Equal(t, want, s.state())
	s.want = want
	s.feed(3)
	s.killAll()
}
