package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/internal/testenv"
)

// frugal keeps a member's memory and files small.
var frugal = map[string]string{
	"aeron.term.buffer.length": "256k", "aeron.ipc.term.buffer.length": "256k", "aeron.archive.segment.file.length": "1m",
}

var await = testenv.Await

// transcript is a log that can be searched while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// site is a cluster of members in this process, each on its own embedded driver.
type site struct {
	t       *testing.T
	list    consensus.Members
	members []*member
	log     transcript
}

// member outlasts restarts, and cfg may be changed between them.
type member struct {
	*cluster.Member
	site  *site
	cfg   cluster.Config
	diary *diary
	// hooks go to each new diary.
	hooks hooks
}

// onLoopback makes a member of every five ports.
func onLoopback(ports []int) (list consensus.Members) {
	for own := range slices.Chunk(ports, 5) {
		at := func(i int) string { return fmt.Sprint("127.0.0.1:", own[i]) }
		list = append(list, consensus.Member{ID: len(list), Ingress: at(0), Consensus: at(1), Log: at(2), Catchup: at(3), Archive: at(4)})
	}
	return list
}

// clusterOfOne finds free ports for the example.
func clusterOfOne() (members, ingress string, release func()) {
	ports, release, err := rig.Ports(5)
	check(err)
	list := onLoopback(ports)
	return list.String(), list.IngressEndpoints(), release
}

// planSite starts nothing.
func planSite(t *testing.T, count int, adjust ...func(*member)) *site {
	s := &site{t: t, list: onLoopback(testenv.Ports(t, 5*count))}
	for id := range count {
		m := &member{site: s, cfg: cluster.Config{
			ID: id, Members: s.list.String(), Dir: t.TempDir(), AeronDir: filepath.Join(testenv.ShmDir(t), "driver"),
			Properties: maps.Clone(frugal), Logger: slog.New(slog.NewTextHandler(io.MultiWriter(&s.log, t.Output()), nil)),
		}}
		m.cfg.Consensus = consensus.Config{
			ElectionTimeout: 400 * time.Millisecond, StatusInterval: 20 * time.Millisecond, SessionTimeout: testenv.Patience,
			AuthoriseSnapshot: func([]byte) bool { return true },
		}
		for _, change := range adjust {
			change(m)
		}
		s.members = append(s.members, m)
	}
	return s
}

func startSite(t *testing.T, count int, adjust ...func(*member)) *site {
	s := planSite(t, count, adjust...)
	s.start()
	return s
}

// startOne is for tests that need no more than one member, and runs them in parallel.
func startOne(t *testing.T, adjust ...func(*member)) (*site, *member) {
	t.Parallel()
	s := startSite(t, 1, adjust...)
	return s, s.members[0]
}

func property(name, value string) func(*member) {
	return func(m *member) { m.cfg.Properties[name] = value }
}

func (s *site) start() {
	s.t.Helper()
	for _, m := range s.members {
		m.start()
	}
	s.leader()
}

func (s *site) restart() {
	s.t.Helper()
	var all sync.WaitGroup
	for _, m := range s.members {
		all.Go(func() { assert.NoError(s.t, m.Close()) })
	}
	all.Wait()
	s.start()
}

func (m *member) tryStart() error {
	t := m.site.t
	m.diary = &diary{hooks: m.hooks}
	cfg := m.cfg
	if cfg.Service == nil {
		cfg.Service = m.diary
	}
	started, err := cluster.Start(testenv.Context(t), cfg)
	if err == nil {
		m.Member = started
		t.Cleanup(func() { _ = started.Close() }) // Tests that care have checked the result.
	}
	return err
}

func (m *member) start() {
	m.site.t.Helper()
	require.NoError(m.site.t, m.tryStart())
}

func (m *member) stop() {
	m.site.t.Helper()
	require.NoError(m.site.t, m.Close())
}

func (m *member) running() bool { return !isClosed(m.Done()) }

// failure waits for the member to stop by itself.
func (m *member) failure() error {
	m.site.t.Helper()
	await(m.site.t, "the member to stop", func() bool { return !m.running() })
	return m.Close()
}

func (m *member) leads() bool {
	status := m.Status()
	return m.running() && status.Role == consensus.Leader && status.Election == consensus.ElectionClosed
}

func (s *site) leader() (leader *member) {
	s.t.Helper()
	await(s.t, "a leader", func() bool {
		if i := slices.IndexFunc(s.members, (*member).leads); i >= 0 {
			leader = s.members[i]
		}
		return leader != nil
	})
	return leader
}

func (s *site) followers() []*member {
	leader := s.leader()
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == leader })
}

func (s *site) awaitLog(text string) {
	s.t.Helper()
	await(s.t, "the log to say "+text, func() bool { return strings.Contains(s.log.String(), text) })
}

// awaitEntries waits until the diary of every running member holds just these.
func (s *site) awaitEntries(want ...string) {
	s.t.Helper()
	for _, m := range s.members {
		if m.running() {
			m.diary.await(s.t, want...)
		}
	}
}

// attach joins the member's driver as another client.
func (m *member) attach() *aeron.Client {
	t := m.site.t
	c, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: m.AeronDir(), Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = c.Close() }) // The driver may have gone first.
	return c
}

// The values of the control toggle.
const (
	toggleNeutral  = 1
	toggleSnapshot = 4
	toggleShutdown = 5
)

func (m *member) toggle(action int64) {
	c := m.attach()
	defer c.Close()
	await(m.site.t, "the control toggle", func() bool {
		toggle, _ := clusterenv.FindCounter(c.Counters(), clusterenv.CounterControlToggle, 0)
		return c.Counters().CompareAndSet(toggle.ID, toggle.RegistrationID, toggleNeutral, action)
	})
}

// user is a client that speaks to diaries.
type user struct {
	*client.Client
	site *site
}

func (s *site) clientConfig(adjust ...func(*client.Config)) client.Config {
	cfg := client.Config{Endpoints: s.list.IngressEndpoints(), ConnectTimeout: testenv.Patience, Logger: testenv.Logger(s.t)}
	cfg.Driver.Properties = map[string]string{"aeron.term.buffer.length": "256k"}
	for _, change := range adjust {
		change(&cfg)
	}
	return cfg
}

func (s *site) tryConnect(adjust ...func(*client.Config)) (*user, error) {
	c, err := client.Connect(testenv.Context(s.t), s.clientConfig(adjust...))
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(func() { _ = c.Close() }) // The session may have ended already.
	return &user{c, s}, nil
}

func (s *site) connect(adjust ...func(*client.Config)) *user {
	s.t.Helper()
	u, err := s.tryConnect(adjust...)
	require.NoError(s.t, err)
	return u
}

func (u *user) send(request string) {
	u.site.t.Helper()
	require.NoError(u.site.t, u.Send(testenv.Context(u.site.t), []byte(request)))
}

func (u *user) receive() (string, error) {
	reply, err := u.Receive(testenv.Context(u.site.t), nil)
	return string(reply.Data), err
}

func (u *user) call(request string) string {
	u.site.t.Helper()
	u.send(request)
	reply, err := u.receive()
	require.NoError(u.site.t, err)
	return reply
}

func (u *user) add(entries ...string) {
	u.site.t.Helper()
	for _, entry := range entries {
		require.Equal(u.site.t, "added", u.call("add "+entry))
	}
}

// awaitNewLeader takes the error that a change of leader brings, unless the old one handed over.
func (u *user) awaitNewLeader() {
	t, leader := u.site.t, u.site.leader()
	t.Helper()
	await(t, "the client to follow the new leader", func() bool {
		follows := u.LeaderID() == leader.cfg.ID
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		if _, err := u.Receive(ctx, nil); !errors.Is(err, client.ErrLeaderChanged) {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}
		return follows
	})
}

// awaitClosure reads to the end of the session, and returns the cluster's reason.
func (u *user) awaitClosure() string {
	u.site.t.Helper()
	for {
		if _, err := u.receive(); err != nil {
			var closure *client.ClusterError
			require.ErrorAs(u.site.t, err, &closure)
			return closure.Error()
		}
	}
}

// requestSnapshot asks again while the last action is still finishing.
func (u *user) requestSnapshot() {
	u.site.t.Helper()
	await(u.site.t, "the leader to accept a snapshot request", func() bool {
		err := u.Snapshot(testenv.Context(u.site.t))
		if refusal := new(client.ClusterError); errors.As(err, &refusal) && refusal.Code == "ERROR" {
			return false
		}
		require.NoError(u.site.t, err)
		return true
	})
}

// snapshot waits until every running member has stored one more.
func (u *user) snapshot() {
	u.site.t.Helper()
	var before []int64
	for _, m := range u.site.members {
		before = append(before, m.Status().Snapshots)
	}
	u.requestSnapshot()
	for i, m := range u.site.members {
		await(u.site.t, "the snapshot", func() bool { return !m.running() || m.Status().Snapshots > before[i] })
	}
}
