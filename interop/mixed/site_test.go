package mixed

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
	"github.com/skein/skein/interop/mixed/tally"
)

// site is a cluster of tally members, and a client that never stops writing to it.
type site struct {
	t       *testing.T
	members []*member
	*writer
}

// newSite starts nothing.
func newSite(t *testing.T, kinds ...kind) *site {
	t.Helper()
	testenv.Jar(t)
	testenv.Binary(t, "./interop/mixed/member")
	s := &site{t: t}
	var list []string
	for id, kind := range kinds {
		var endpoints []string
		for _, port := range testenv.Ports(t, 5) {
			endpoints = append(endpoints, fmt.Sprint("127.0.0.1:", port))
		}
		list = append(list, fmt.Sprint(id, ",", strings.Join(endpoints, ",")))
		s.members = append(s.members, &member{
			t: t, id: id, kind: kind, dir: t.TempDir(),
			ingress: endpoints[0], consensus: endpoints[1], log: endpoints[2], archive: endpoints[4],
		})
	}
	for _, m := range s.members {
		m.settings = harness.Merge(quick, harness.Properties{
			"aeron.cluster.members": strings.Join(list, "|"), "aeron.cluster.member.id": strconv.Itoa(m.id),
		})
	}
	s.writer = newWriter(t)
	return s
}

// startSite returns once every member is applying the client's messages.
func startSite(t *testing.T, kinds ...kind) *site {
	t.Helper()
	s := newSite(t, kinds...)
	s.start(s.members)
	return s
}

// start starts members when none is running.
func (s *site) start(members []*member, settings ...harness.Properties) {
	s.t.Helper()
	for _, m := range members {
		m.start(settings...)
	}
	s.reconnect()
	s.agree()
}

// reconnect is for when the next leader may be one that has just started, and so closes every session.
func (s *site) reconnect() {
	s.t.Helper()
	for _, m := range s.running() {
		m.awaitServing()
	}
	s.connect(s.running())
}

func (s *site) running() []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m.running == nil })
}

func (s *site) leader() *member { return s.members[s.progress().leader] }

func (s *site) others(excluded ...*member) []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return slices.Contains(excluded, m) })
}

// agree waits until every running member serves and has applied a message that is not yet sent.
// All that any member ever printed for one position must be the same.
func (s *site) agree() {
	s.t.Helper()
	s.advance()
	reports := int(s.progress().state.Added)/tally.ReportInterval + 1
	for _, m := range s.running() {
		m.awaitServing()
		m.await(fmt.Sprint("report ", reports), func() bool {
			lines := events(m.service(), "report")
			return len(lines) > 0 && lines[len(lines)-1].state.Added >= int64(reports*tally.ReportInterval)
		})
	}
	type moment struct {
		name   string
		number int64
	}
	first := map[moment]event{}
	for _, m := range s.members {
		for _, process := range m.history {
			for _, e := range slices.Concat(events(process, "report"), events(process, "snapshot"), events(process, "start")) {
				key := moment{"position", e.position}
				if e.name == "report" {
					key = moment{"message", e.state.Added}
				}
				if _, seen := first[key]; !seen {
					first[key] = e
				}
				require.Equal(s.t, first[key].view, e.view, "member %d differs at %v", m.id, key)
				require.Zero(s.t, e.state.Faults, "member %d had a timer or a service message out of turn", m.id)
			}
		}
	}
}

// snapshot returns once every running member has taken and listed one.
func (s *site) snapshot() {
	s.t.Helper()
	var counts []int64
	for _, m := range s.running() {
		counts = append(counts, m.awaitValue("the snapshot count", clusterenv.CounterSnapshots, atLeast(0)))
	}
	s.leader().toggle(toggleSnapshot)
	for i, m := range s.running() {
		m.awaitValue("a snapshot", clusterenv.CounterSnapshots, atLeast(counts[i]+1))
	}
}

// shutDown stops the cluster at a snapshot, with the client's session open, and returns that snapshot.
func (s *site) shutDown() event {
	s.t.Helper()
	s.leader().toggle(toggleShutdown)
	var last []event
	for _, m := range s.running() {
		service := m.service()
		m.awaitExit()
		taken := events(service, "snapshot")
		require.NotEmpty(s.t, taken, "member %d", m.id)
		last = append(last, taken[len(taken)-1])
		assert.Equal(s.t, last[0], last[len(last)-1], "member %d stopped elsewhere", m.id)
	}
	s.disconnect()
	return last[0]
}
