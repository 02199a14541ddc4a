package cluster_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/service"
)

// hooks run before the diary's own work, which an error leaves undone.
type hooks struct {
	apply    func(request string) error
	snapshot func(*service.SnapshotWriter) error
	restore  func(*service.SnapshotReader) error
	// hoards keeps the earlier entries through a Restore, which is a mistake.
	hoards bool
}

// diary is a service that does what each message says, and whose state is a list of entries.
type diary struct {
	hooks

	mu      sync.Mutex
	entries []string
	// restored is what came from a snapshot, and events are the calls that are no part of the state.
	restored, events []string
}

func (d *diary) note(list *[]string, texts ...string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*list = append(*list, texts...)
}

func (d *diary) read(list *[]string) []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(*list)
}

func (d *diary) await(t *testing.T, want ...string) {
	t.Helper()
	await(t, fmt.Sprint("the entries ", want), func() bool { return len(d.read(&d.entries)) >= len(want) })
	require.Equal(t, want, d.read(&d.entries))
}

func (d *diary) awaitEvent(t *testing.T, format string, args ...any) {
	t.Helper()
	event := fmt.Sprintf(format, args...)
	await(t, event, func() bool { return slices.Contains(d.read(&d.events), event) })
}

func (d *diary) Apply(c *service.Cluster, m *service.Message) error {
	if d.apply != nil {
		if err := d.apply(string(m.Data)); err != nil {
			return err
		}
	}
	verb, rest, _ := strings.Cut(string(m.Data), " ")
	number, _ := strconv.Atoi(rest)
	switch verb {
	case "add":
		d.note(&d.entries, rest)
		m.Reply([]byte("added"))
	case "offer":
		m.Reply([]byte("offered"))
		return c.Offer([]byte(rest))
	case "timer":
		m.Reply([]byte("scheduled"))
		return c.ScheduleTimer(int64(number), c.Time().Add(time.Duration(number)*time.Millisecond))
	case "cancel":
		m.Reply([]byte("cancelled"))
		return c.CancelTimer(int64(number))
	case "principal":
		m.Reply(m.Session.Principal())
	case "time":
		m.Reply([]byte(c.Time().Format(time.RFC3339Nano)))
	case "reply":
		m.Reply(make([]byte, number))
	case "flood":
		for i := range number {
			m.Reply(fmt.Appendf(nil, "%30000d", i))
		}
	case "close":
		m.Reply([]byte("goodbye"))
		return m.Session.Close()
	default:
		return errors.New("unknown request " + verb)
	}
	return nil
}

func (d *diary) TimerFired(_ *service.Cluster, id int64) error {
	d.note(&d.entries, fmt.Sprint("timer ", id))
	return nil
}

func (d *diary) SessionOpened(_ *service.Cluster, s *service.Session) error {
	d.note(&d.events, fmt.Sprint("session ", s.ID(), " opened"))
	return nil
}

func (d *diary) SessionClosed(_ *service.Cluster, s *service.Session, reason service.CloseReason) error {
	d.note(&d.events, fmt.Sprint("session ", s.ID(), " ", reason))
	return nil
}

func (d *diary) RoleChanged(_ *service.Cluster, leader bool) {
	d.note(&d.events, fmt.Sprint("leader ", leader))
}

func (d *diary) Stop(*service.Cluster) { d.note(&d.events, "stopped") }

func (d *diary) Snapshot(w *service.SnapshotWriter) error {
	if d.snapshot != nil {
		if err := d.snapshot(w); err != nil {
			return err
		}
	}
	return json.NewEncoder(w).Encode(d.read(&d.entries))
}

func (d *diary) Restore(r *service.SnapshotReader) error {
	if d.restore != nil {
		if err := d.restore(r); err != nil {
			return err
		}
	}
	var entries []string
	err := json.NewDecoder(r).Decode(&entries)
	d.mu.Lock()
	if !d.hoards {
		d.entries = nil
	}
	d.mu.Unlock()
	d.note(&d.entries, entries...)
	d.note(&d.restored, entries...)
	return err
}

// gate holds up the callbacks that pass through it, until it is opened.
type gate struct {
	reached, opened chan struct{}
	reach, open     func()
}

func newGate() *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{})}
	g.reach, g.open = sync.OnceFunc(func() { close(g.reached) }), sync.OnceFunc(func() { close(g.opened) })
	return g
}

func (g *gate) pass() {
	g.reach()
	<-g.opened
}

// holding is an apply hook that stops at one request.
func (g *gate) holding(request string) func(string) error {
	return func(got string) error {
		if got == request {
			g.pass()
		}
		return nil
	}
}

func (g *gate) awaitReached(t *testing.T) {
	t.Helper()
	await(t, "the callback", func() bool { return isClosed(g.reached) })
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
