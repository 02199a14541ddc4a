package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/testenv"
)

// tally keeps each message whole, and does not reply.
type tally struct {
	diary
}

func (s *tally) Apply(_ *service.Cluster, m *service.Message) error {
	if s.note(&s.entries, string(m.Data)); s.apply == nil {
		return nil
	}
	return s.apply(string(m.Data))
}

func TestSeveralServicesInOneMemberEachKeepTheirOwnState(t *testing.T) {
	second := new(tally)
	s, m := startOne(t, func(m *member) { m.cfg.MoreServices = []service.Service{second} })
	u := s.connect()
	u.call("offer add a")
	second.await(t, "offer add a", "add a")
	u.snapshot()
	u.add("b")

	second = new(tally)
	m.cfg.MoreServices = []service.Service{second}
	s.restart()
	s.awaitEntries("a", "b")
	second.await(t, "offer add a", "add a", "add b")
	assert.Equal(t, []string{"offer add a", "add a"}, second.read(&second.restored))
}

// beside is a service alone, to run beside m as another process would.
func (m *member) beside(serviceID int) *member {
	return &member{site: m.site, cfg: cluster.Config{
		ExternalModule: true, ServiceID: serviceID, Dir: m.cfg.Dir, AeronDir: m.cfg.AeronDir, Logger: m.cfg.Logger,
	}}
}

func startTogether(t *testing.T, parts ...*member) {
	t.Helper()
	var all sync.WaitGroup
	for _, part := range parts {
		all.Go(func() { assert.NoError(t, part.tryStart()) })
	}
	if all.Wait(); t.Failed() {
		t.FailNow()
	}
}

func TestDriverArchiveModuleAndServiceCanAllRunApart(t *testing.T) {
	t.Parallel()
	driver := testenv.EmbeddedDriver(t, "aeron.term.buffer.length=256k", "aeron.ipc.term.buffer.length=256k")
	s := planSite(t, 1, func(m *member) {
		m.cfg.AeronDir, m.cfg.ExternalArchive, m.cfg.ExternalServices = driver.Dir(), true, true
	})
	server, err := archive.StartServer(testenv.Context(t), archive.ServerConfig{Dir: t.TempDir(), AeronDir: driver.Dir(), ExternalDriver: true, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	module, alone := s.members[0], s.members[0].beside(0)

	startTogether(t, module, alone)
	s.connect().add("a")
	assert.Equal(t, -1, alone.Status().LeaderID)
	module.toggle(toggleShutdown)
	require.NoError(t, module.failure())
	require.NoError(t, alone.failure())

	startTogether(t, module, alone)
	assert.Equal(t, []string{"a"}, alone.diary.read(&alone.diary.restored))
	s.connect().add("b")
	alone.stop()
	assert.ErrorContains(t, module.failure(), "service closed unexpectedly")
	assert.NoDirExists(t, filepath.Join(module.cfg.Dir, "archive"))
}

func TestAMemberHasOneServiceOfItsOwnAndOneOutside(t *testing.T) {
	t.Parallel()
	own := new(tally)
	s := planSite(t, 1, func(m *member) { m.cfg.Service, m.cfg.ServiceCount = own, 2 })
	module, outside := s.members[0], s.members[0].beside(1)
	startTogether(t, module, outside)
	s.connect().add("a")
	own.await(t, "add a")
	module.stop()
	assert.Error(t, outside.failure())
}

func TestStartGivesUpOnAMissingServiceWithItsContext(t *testing.T) {
	t.Parallel()
	m := planSite(t, 1).members[0]
	cfg := m.cfg
	cfg.ExternalServices = true
	ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
	defer cancel()
	_, err := cluster.Start(ctx, cfg)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	m.start()
}

func TestTwoClustersShareOneDriverAndArchive(t *testing.T) {
	first, host := startOne(t)
	second := startSite(t, 1, func(m *member) {
		m.cfg.AeronDir, m.cfg.ExternalArchive = host.AeronDir(), true
		for name, value := range map[string]int{"id": 1, "service.stream.id": 204, "consensus.module.stream.id": 205} {
			m.cfg.Properties["aeron.cluster."+name] = fmt.Sprint(value)
		}
	})
	one, two := first.connect(), second.connect()
	one.add("one")
	two.add("two")
	two.snapshot()
	second.restart()
	one.add("more")
	first.awaitEntries("one", "more")
	second.awaitEntries("two")
	assert.Zero(t, host.Status().Snapshots)
}

func TestASecondMemberOnOneDirectoryIsRefusedAndTheFirstGoesOn(t *testing.T) {
	s, m := startOne(t, func(m *member) { m.cfg.AeronDir = "" })
	u := s.connect()
	u.add("a")
	rival := planSite(t, 1, func(rival *member) { rival.cfg.Dir = m.cfg.Dir }).members[0]
	err := rival.tryStart()
	assert.ErrorIs(t, err, markfile.ErrActive)
	assert.ErrorContains(t, err, m.cfg.Dir)

	rival.cfg.AeronDir = "" // The private driver is then the same one too.
	assert.ErrorIs(t, rival.tryStart(), markfile.ErrActive)
	u.add("b")
}

func TestMarkFilesGoWhereTheSettingsSay(t *testing.T) {
	marks, services := t.TempDir(), t.TempDir()
	_, m := startOne(t, property("aeron.cluster.mark.file.dir", marks), property("aeron.cluster.services.dir", services))
	assert.FileExists(t, filepath.Join(marks, "cluster-mark.dat"))
	assert.FileExists(t, filepath.Join(marks, "cluster-mark-service-0.dat"))
	assert.FileExists(t, filepath.Join(m.cfg.Dir, "cluster", "cluster-mark.lnk"))
	assert.FileExists(t, filepath.Join(services, "cluster-mark-service-0.lnk"))
}

// The tests below measure the whole process, so they do not run in parallel.

func descriptors(t *testing.T) int {
	open, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(open)
}

func TestCloseLeavesNoGoroutineDescriptorOrMapping(t *testing.T) {
	s := planSite(t, 3, guarded)
	life := func() {
		s.start()
		u := s.connect(as("admin", 2))
		u.add("a")
		u.snapshot()
		require.NoError(t, u.Close())
		for _, m := range s.members {
			m.stop()
		}
	}
	life() // The runtime keeps what it opens on first use.
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := descriptors(t)
	life()
	assert.LessOrEqual(t, descriptors(t), before)
	mapped, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	for _, m := range s.members {
		assert.NotContains(t, string(mapped), m.AeronDir())
		assert.NotContains(t, string(mapped), m.cfg.Dir)
		assert.NoDirExists(t, m.AeronDir())
	}
}

func TestSnapshotsAndSessionsLeaveNoCounterOrDescriptor(t *testing.T) {
	var failing atomic.Bool
	s := startSite(t, 1, property("aeron.publication.linger.timeout", "10ms"), func(m *member) {
		m.cfg.Consensus.IPCIngress = true
		m.hooks.snapshot = func(*service.SnapshotWriter) error {
			if failing.Load() {
				return errors.New("out of ink")
			}
			return nil
		}
	})
	m := s.members[0]
	c := m.attach()
	counters := func() int { return len(slices.Collect(c.Counters().All())) }
	round := func() {
		u := s.connect(overIPC(m), func(cfg *client.Config) { cfg.AeronDir, cfg.Aeron = "", c })
		u.requestSnapshot()
		u.add("a")
		require.NoError(t, u.Close())
	}
	round()
	baseCounters, baseDescriptors := counters(), descriptors(t)
	// More than the archive's limit on recordings at once, of each outcome.
	for i := range 44 {
		failing.Store(i%2 == 0)
		round()
	}
	await(t, "the counters and descriptors to go", func() bool { return counters() <= baseCounters && descriptors(t) <= baseDescriptors })
	assert.Greater(t, m.Status().Snapshots, int64(10))
}

// busy echoes, and turns each message into a timer request and a message of its own too.
type busy struct{ diary }

func (*busy) Apply(c *service.Cluster, m *service.Message) error {
	if m.Session == nil {
		return nil
	}
	m.Reply(m.Data)
	if err := c.ScheduleTimer(1, c.Time().Add(time.Hour)); err != nil {
		return err
	}
	return c.Offer(m.Data)
}

func TestARunningClusterAllocatesNothingPerMessage(t *testing.T) {
	for _, unsynced := range []bool{false, true} {
		t.Run(fmt.Sprint("unsynced=", unsynced), func(t *testing.T) {
			s := startSite(t, 3, property("aeron.archive.segment.file.length", "16m"), func(m *member) { m.cfg.Service, m.cfg.Unsynced = new(busy), unsynced })
			session, err := client.Open(testenv.Context(t), s.clientConfig())
			require.NoError(t, err)
			defer session.Close()
			message, replies := make([]byte, 2000), 0
			count := func(client.Message) { replies++ }
			// One at a time, so that a cost per pass or per batch shows too. Every eighth needs two frames.
			exchange := func(messages int) (allocations uint64) {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				for end := replies + messages; replies < end && err == nil; {
					length := 32
					if replies%8 == 0 {
						length = len(message)
					}
					for was, sent := replies, false; replies == was && err == nil; {
						sent = sent || session.Offer(message[:length]) == nil
						if _, err = session.Poll(count); replies == was {
							session.Wait(time.Millisecond)
						}
					}
				}
				runtime.ReadMemStats(&after)
				require.NoError(t, err)
				return after.Mallocs - before.Mallocs
			}
			// Buffers grow at first, and chores go by time. Even on a busy machine some short runs fall between those.
			const messages, long = 24, 24 / 8
			least := exchange(messages)
			for tries := 0; least >= long && tries < 300; tries++ {
				least = min(least, exchange(messages))
			}
			assert.Less(t, least, uint64(long), "allocations for %d messages", messages)
		})
	}
}
