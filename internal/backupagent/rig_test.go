package backupagent

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

var (
	seeds = flag.Int("seeds", 3, "how many seeds the random test runs")
	trace = flag.Bool("trace", false, "print the trace")
)

const (
	// patience is simulated time.
	patience   = 2 * time.Minute
	termLength = 64 << 10
)

var place = backupdir.In("/data")

// chatter is a service that keeps its own log growing, with messages of one to three fragments.
type chatter struct{}

func (chatter) Apply(*service.Cluster, *service.Message) error { return nil }
func (chatter) Restore(*service.SnapshotReader) error          { return nil }

func (chatter) Snapshot(w *service.SnapshotWriter) error {
	_, err := w.Write(make([]byte, 5*termLength))
	return err
}

func (chatter) TermStarted(c *service.Cluster, _ int64, _ int) error {
	return c.ScheduleTimer(1, c.Time())
}

func (chatter) TimerFired(c *service.Cluster, _ int64) error {
	return errors.Join(c.Offer(make([]byte, c.LogPosition()*7%4000)), c.ScheduleTimer(1, c.Time().Add(40*time.Millisecond)))
}

// rig is a simulated cluster with a backup on a host of its own.
type rig struct {
	*sim.World
	t         *testing.T
	list      consensus.Members
	members   []*member
	consensus consensus.Config
	secret    []byte
	// committed is the furthest that any member has applied.
	committed int64

	vault   *sim.Host
	cfg     Config
	process *sim.Process
	agent   *Agent
	archive *sim.Agent
	events  []Event
}

type member struct {
	*sim.Host
	id       int
	process  *sim.Process
	module   *consensus.Module
	counters stream.Counters
	service  *sim.Agent
}

func newRig(t *testing.T, seed uint64, members int, adjust ...func(*rig)) *rig {
	t.Parallel()
	world := sim.DefaultConfig(seed)
	if *trace {
		world.Trace = os.Stdout
	}
	r := &rig{World: sim.New(world), t: t}
	t.Cleanup(r.Close)
	r.vault = r.AddHost("vault")
	r.consensus = consensus.Config{
		HeartbeatTimeout: 2 * time.Second, AnonymousClients: true, AllowedHosts: []string{"vault"},
		LogChannel: fmt.Sprint("aeron:udp?term-length=", termLength),
	}
	own := channel.UDP().With(channel.Endpoint, "vault:9000")
	r.cfg = Config{
		Answers: own.With(channel.TermLength, "64k"), ArchiveAnswers: own.With(channel.TermLength, "64k"), Replays: own,
		ArchiveRequests: channel.UDP().With(channel.TermLength, "64k"), ArchiveDir: place.Archive,
		Credentials: archiveclient.StaticCredentials(nil), Source: Any,
		Interval: 2 * time.Second, ResponseTimeout: 2 * time.Second, ProgressTimeout: 10 * time.Second, CoolDown: 250 * time.Millisecond,
	}
	for _, change := range adjust {
		change(r)
	}
	r.addCluster("n", members)
	return r
}

// addCluster starts a cluster, and points the backup's next start at it.
func (r *rig) addCluster(prefix string, size int) {
	var list strings.Builder
	r.members, r.cfg.Endpoints, r.committed = nil, nil, 0
	for id := range size {
		name := fmt.Sprint(prefix, id)
		fmt.Fprintf(&list, "%d,%[2]s:9000,%[2]s:9001,%[2]s:9002,%[2]s:9003,%[2]s:9004|", id, name)
		r.members = append(r.members, &member{Host: r.AddHost(name), id: id})
		r.cfg.Endpoints = append(r.cfg.Endpoints, name+":9001")
	}
	var err error
	r.list, err = consensus.ParseMembers(list.String())
	require.NoError(r.t, err)
	r.startMembers()
	r.leader()
}

func envOf(p *sim.Process, name string) clusterenv.Env {
	return clusterenv.Env{Env: p.Env(name), Wiring: clusterenv.ReadWiring(props.New(nil)), Dir: place.Cluster}
}

func (r *rig) addArchive(p *sim.Process, cfg archiveserver.Config) *sim.Agent {
	cfg.Dir, cfg.SegmentLength, cfg.MaxIOLength = place.Archive, 2*termLength, 16<<10
	archive, err := archiveserver.New(cfg, p.Env("archive"))
	require.NoError(r.t, err)
	return p.Add("archive", archive)
}

func (r *rig) startMembers() {
	for _, m := range r.members {
		if m.up() {
			continue
		}
		m.process = m.Start()
		m.process.OnError = func(err error) { r.t.Errorf("%s stopped: %v", m.Name, err) }
		r.addArchive(m.process, archiveserver.Config{
			ControlChannel: "aeron:udp?endpoint=" + r.list[m.id].Archive, Secret: r.secret,
			AllowedHosts: append(r.list.Hosts(), r.consensus.AllowedHosts...),
		})
		env := envOf(m.process, "module")
		var err error
		m.module, err = consensus.New(r.consensus, consensus.Seat{ID: m.id, Members: r.list, Services: 1, Secret: r.secret}, env)
		require.NoError(r.t, err)
		m.counters = env.Streams.Counters()
		m.process.Add("module", m.module)
		container, err := service.NewContainer(chatter{}, service.Seat{Alone: true}, envOf(m.process, "service"))
		require.NoError(r.t, err)
		m.service = m.process.Add("service", container)
	}
}

func (m *member) up() bool { return m.process != nil && m.process.Alive() }

func (m *member) leads() bool {
	return m.up() && m.module.Status().Role == consensus.Leader && m.module.Status().Election == consensus.ElectionClosed
}

func (r *rig) leader(not ...*member) (leader *member) {
	r.t.Helper()
	r.await("a leader", func() bool {
		i := slices.IndexFunc(r.members, func(m *member) bool { return m.leads() && !slices.Contains(not, m) })
		if i >= 0 {
			leader = r.members[i]
		}
		return i >= 0
	})
	return leader
}

// askForSnapshot does as the operator's tool does.
func (m *member) askForSnapshot() bool {
	const neutral, snapshot = 1, 4
	toggle, _ := clusterenv.FindCounter(m.counters, clusterenv.CounterControlToggle, 0)
	return m.counters.CompareAndSet(toggle.ID, toggle.RegistrationID, neutral, snapshot)
}

// snapshot returns the new snapshot's position.
func (r *rig) snapshot() (position int64) {
	leader := r.leader()
	taken := leader.module.Status().Snapshots
	r.await("the toggle", leader.askForSnapshot)
	r.await("a snapshot", func() bool { return leader.module.Status().Snapshots > taken })
	for _, e := range r.entries(leader.Host) {
		if e.Type == recordinglog.Snapshot {
			position = e.LogPosition
		}
	}
	return position
}

func (r *rig) startBackup() {
	r.process = r.vault.Start()
	r.process.OnError = func(error) {}
	env := envOf(r.process, "backup")
	mark, err := Claim(env)
	require.NoError(r.t, err)
	r.archive = r.addArchive(r.process, archiveserver.Config{})
	cfg := r.cfg
	cfg.Listener = func(e Event) { r.events = append(r.events, e) }
	r.agent, err = New(cfg, env, mark)
	require.NoError(r.t, err)
	r.process.Add("backup", r.agent)
}

// await also checks, after every event, that the backup claims nothing that no member has applied.
func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	if !r.within(patience, done) {
		var failures []error
		for _, e := range r.events {
			failures = append(failures, e.Err)
		}
		require.FailNow(r.t, "gave up waiting for "+what, "%v", errors.Join(failures...))
	}
}

func (r *rig) within(timeout time.Duration, done func() bool) bool {
	return r.RunUntil(timeout, func() bool {
		for _, m := range r.members {
			r.committed = max(r.committed, m.module.Status().CommitPosition)
		}
		if r.agent != nil && r.agent.tether != nil && r.agent.tether.recording != nil && r.process.Alive() {
			require.LessOrEqual(r.t, r.agent.Status().Position, r.committed)
		}
		return done()
	})
}

func (r *rig) pass(d time.Duration) { r.within(d, func() bool { return false }) }

// catchUp waits until the backup has all that is committed a moment from now.
func (r *rig) catchUp() {
	r.t.Helper()
	r.leader()
	r.pass(200 * time.Millisecond)
	target := r.committed
	r.await("the backup to catch up", func() bool {
		require.NoError(r.t, r.process.Err())
		return r.agent.Status().Position >= target
	})
}

func (r *rig) failure() error {
	r.t.Helper()
	r.await("the backup to stop", func() bool { return !r.process.Alive() })
	return r.process.Err()
}

func (r *rig) entries(h *sim.Host) []recordinglog.Entry {
	entries, err := recordinglog.Read(h.Disk.Mount(), place.Cluster)
	require.NoError(r.t, err)
	return entries
}

func (r *rig) recordings(h *sim.Host) (segment.Dir, *catalog.Catalog) {
	dir := segment.Dir{FS: h.Disk.Mount(), Path: place.Archive}
	c, err := catalog.Open(dir, catalog.Options{ReadOnly: true})
	require.NoError(r.t, err)
	return dir, c
}

func (r *rig) print(h *sim.Host, recordingID, from, to int64) (p backupdir.Print) {
	dir, c := r.recordings(h)
	recording, found := c.Get(recordingID)
	require.True(r.t, found)
	_, err := dir.Walk(recording.Layout, from, to, func(_ int64, f frame.Frame) bool { p.Add(f); return true })
	require.NoError(r.t, err)
	return p
}

// checkCopy compares the backup's log and terms with the leader's, and checks that it keeps no stray recording.
func (r *rig) checkCopy() {
	r.t.Helper()
	r.catchUp()
	r.await("a quiet moment", func() bool { return r.agent.Status().State == BackingUp && len(r.agent.store.scan.Terms) == 0 })
	leader, log, end := r.leader(), r.agent.store.log, r.agent.Status().Position
	theirs, own := r.entries(leader.Host), r.entries(r.vault)
	require.Equal(r.t, r.print(leader.Host, theirs[0].RecordingID, log.StartPosition, end), r.print(r.vault, log.ID, log.StartPosition, end))

	named := map[int64]bool{}
	var terms []int64
	for _, e := range own {
		if named[e.RecordingID] = true; e.Type == recordinglog.Term {
			terms = append(terms, e.TermID)
			require.LessOrEqual(r.t, e.TermBase, end)
		} else {
			require.LessOrEqual(r.t, e.LogPosition, end)
		}
	}
	require.Len(r.t, terms, int(leader.module.Status().Term-terms[0]+1), "every term is listed")
	last, _ := r.agent.store.terms.LastTerm()
	require.True(r.t, slices.ContainsFunc(theirs, func(e recordinglog.Entry) bool { return e.TermID == last.TermID && e.TermBase == last.TermBase }))
	_, c := r.recordings(r.vault)
	for recording := range c.All() {
		require.Equal(r.t, named[recording.RecordingID], recording.State == catalog.Valid, "recording %d", recording.RecordingID)
	}
}
