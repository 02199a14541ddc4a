package cluster_test

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/testenv"
)

var thousands = flag.Bool("thousands", false, "look for leaks after thousands of sessions, snapshots and elections")

// holdings counts what a process with members and their clients holds, by kind.
type holdings map[string]int

const spares, workers = "descriptors of spare segments", "goroutines of workers"

var creator = regexp.MustCompile(`created by \S+`)

// numbers are left out of a kind's name, since they tell one thing of a kind from the next.
var numbers = regexp.MustCompile(`-?\d+`)

func (h holdings) add(kind string, count int) { h[numbers.ReplaceAllString(kind, "N")] += count }

func (h holdings) beyond(baseline holdings) holdings {
	excess := holdings{}
	for kind, count := range h {
		if count > baseline[kind] {
			excess[kind] = count - baseline[kind]
		}
	}
	return excess
}

// measure passes over the files and descriptors that go while it looks.
func measure(t *testing.T, drivers []*aeron.Client) holdings {
	h, stacks := holdings{}, make([]byte, 4<<20)
	for stack := range strings.SplitSeq(string(stacks[:runtime.Stack(stacks, true)]), "\n\n") {
		if strings.Contains(stack, "host.NewWorker") {
			h.add(workers, 1)
		} else {
			h.add("goroutines "+creator.FindString(stack), 1)
		}
	}
	open, err := filepath.Glob("/proc/self/fd/*")
	require.NoError(t, err)
	for _, descriptor := range open {
		if target, err := os.Readlink(descriptor); strings.HasSuffix(target, ".spare") {
			h.add(spares, 1)
		} else if err == nil {
			h.add("descriptors of "+target, 1)
		}
	}
	mapped, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	for line := range strings.Lines(string(mapped)) {
		if _, path, isFile := strings.Cut(line, " /"); isFile {
			h.add("mappings of /"+strings.TrimSpace(path), 1)
		}
	}
	for _, driver := range drivers {
		for counter := range driver.Counters().All() {
			h.add("counters named "+counter.Label, 1)
		}
		require.NoError(t, filepath.Walk(driver.Dir(), func(_ string, file fs.FileInfo, err error) error {
			if err == nil && !file.IsDir() {
				h.add("bytes of shared memory", int(file.Size()))
			}
			return nil
		}))
	}
	return h
}

// churn wears on members that are never restarted, since a restart would hide what they had leaked.
type churn struct {
	*site
	// shared is the driver of all clients.
	shared *aeron.Client
}

func (c *churn) open(ctx context.Context) (*client.Client, error) {
	// Going straight to the leader on one publication spares each session six log buffers.
	leader := max(c.members[0].Status().LeaderID, 0)
	return client.Connect(ctx, client.Config{
		Endpoints: c.list[leader : leader+1].IngressEndpoints(), Aeron: c.shared, SharedIngress: true, ConnectTimeout: testenv.Patience,
	})
}

// visit opens a session, has a reply from it and closes it. A busy machine may bring an election in between.
func (c *churn) visit(ctx context.Context) error {
	for {
		session, err := c.open(ctx)
		if err != nil {
			return err
		}
		if err = session.Send(ctx, []byte("time")); err == nil {
			_, err = session.Receive(ctx, nil)
		}
		if _ = session.Close(); err == nil || ctx.Err() != nil {
			return err
		}
	}
}

func (c *churn) sessions(count int) {
	var group errgroup.Group
	group.SetLimit(16)
	for range count {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(c.t.Context(), testenv.Patience)
			defer cancel()
			return c.visit(ctx)
		})
	}
	require.NoError(c.t, group.Wait())
}

func (c *churn) snapshot() {
	leader := c.leader()
	before := leader.Status().Snapshots
	leader.toggle(toggleSnapshot)
	await(c.t, "the snapshot", func() bool { return leader.Status().Snapshots > before || !leader.leads() })
}

func (c *churn) handOver() {
	await(c.t, "a handover", func() bool { return c.leader().Transfer(testenv.Context(c.t), consensus.AnyMember) == nil })
}

// stallLeader holds up the leader's service until it has given way.
func (c *churn) stallLeader() {
	session, err := c.open(testenv.Context(c.t))
	require.NoError(c.t, err)
	defer session.Close()
	leader := c.leader()
	term := leader.Status().Term
	await(c.t, "the leader to give way", func() bool {
		_ = session.Send(c.t.Context(), fmt.Append(nil, "add stall ", leader.cfg.ID, term)) // It fails as the leader changes.
		time.Sleep(50 * time.Millisecond)
		return c.leader().Status().Term > term
	})
}

func TestSessionsSnapshotsAndElectionsLeaveNothingBehind(t *testing.T) {
	// Each round has a snapshot and an election.
	sessions, rounds := 500, 10
	if *thousands {
		sessions, rounds = 10000, 2000
	}
	// What is let go is freed soon, and small files keep the snapshots small.
	prompt := []string{
		"aeron.term.buffer.length=64k", "aeron.ipc.term.buffer.length=64k", "aeron.publication.linger.timeout=50ms",
		"aeron.image.liveness.timeout=1s", "aeron.timer.interval=20ms",
	}
	s := startSite(t, 3, property("aeron.archive.segment.file.length", "64k"), func(m *member) {
		for _, setting := range prompt {
			name, value, _ := strings.Cut(setting, "=")
			m.cfg.Properties[name] = value
		}
		m.cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
		m.cfg.Consensus.HeartbeatTimeout, m.cfg.Consensus.SessionTimeout, m.cfg.Consensus.MaxSessions = 500*time.Millisecond, 3*time.Second, 200
		m.hooks.apply = func(request string) error {
			for strings.HasPrefix(request, "add stall") && m.leads() && request == fmt.Sprint("add stall ", m.cfg.ID, m.Status().Term) {
				time.Sleep(5 * time.Millisecond)
			}
			return nil
		}
	})
	shared, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: testenv.EmbeddedDriver(t, prompt...).Dir(), Logger: testenv.Logger(t)})
	require.NoError(t, err)
	defer shared.Close()
	drivers := []*aeron.Client{shared}
	for _, m := range s.members {
		drivers = append(drivers, m.attach())
	}
	c := &churn{s, shared}

	c.snapshot()
	c.stallLeader()
	var baseline holdings
	for latest := measure(t, drivers); !maps.Equal(latest, baseline); latest = measure(t, drivers) {
		baseline = latest
		time.Sleep(1500 * time.Millisecond)
	}
	// Whether a log has its next segment open depends on where it stands in this one.
	baseline[spares] = 2 * len(s.members)
	// An archive keeps as many workers as it has ever had recordings and replays at once.
	baseline[workers] += 3 * len(s.members)
	for round := range rounds {
		c.sessions(sessions / rounds)
		c.snapshot()
		if round%10 == 0 {
			c.stallLeader()
		} else {
			c.handOver()
		}
		// A request to close can be lost at a change of leader, and each leader starts the session time-out afresh.
		if round%200 == 199 {
			time.Sleep(s.members[0].cfg.Consensus.SessionTimeout + time.Second)
		}
	}
	t.Logf("after %d sessions, the leader has %+v", sessions, s.leader().Status())
	var excess holdings
	for deadline := time.Now().Add(testenv.Patience / 2); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if excess = measure(t, drivers).beyond(baseline); len(excess) == 0 {
			break
		}
	}
	require.Equal(t, holdings{}, excess, "held beyond the baseline")
}
