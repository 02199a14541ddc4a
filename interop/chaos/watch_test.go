package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// status is what a member's counters say, be it Skein's or Java's.
type status struct {
	serving, leads bool
	commit         int64
}

// withCounters does nothing if the member's driver is not there.
func (m *member) withCounters(use func(*aeron.Counters)) {
	if !m.up() {
		return
	}
	ctx, cancel := context.WithTimeout(m.site.ctx, 200*time.Millisecond)
	defer cancel()
	if client, err := aeron.Connect(ctx, aeron.Config{Dir: m.aeronDir, OnError: func(error) {}}); err == nil {
		defer client.Close()
		use(client.Counters())
	}
}

func (m *member) status() (s status) {
	m.withCounters(func(counters *aeron.Counters) {
		value := func(typeID int32) (value int64) {
			if c, found := clusterenv.FindCounter(counters, typeID, 0); found {
				value, _ = counters.Value(c.ID, c.RegistrationID)
			}
			return value
		}
		s.serving = value(clusterenv.CounterElectionState) == int64(consensus.ElectionClosed)
		s.leads = s.serving && value(clusterenv.CounterRole) == int64(consensus.Leader)
		s.commit = value(clusterenv.CounterCommitPosition)
	})
	return s
}

// leader returns the member that has committed most of those that think they lead.
func (s *site) leader() (leader *member, commit int64) {
	s.await("a leader", func() error {
		for _, m := range s.members {
			if status := m.status(); status.leads && status.commit >= commit {
				leader, commit = m, status.commit
			}
		}
		if leader == nil {
			return errors.New("no member leads")
		}
		return nil
	})
	return leader, commit
}

// askForSnapshot does not wait for it.
func (m *member) askForSnapshot() {
	const neutral = 1
	m.withCounters(func(counters *aeron.Counters) {
		if toggle, found := clusterenv.FindCounter(counters, clusterenv.CounterControlToggle, 0); found {
			counters.CompareAndSet(toggle.ID, toggle.RegistrationID, neutral, int64(clustertool.TakeSnapshot))
		}
	})
}

// converge waits until every member serves and has committed something new. All then count as healthy.
func (s *site) converge() {
	s.awaitService()
	_, target := s.leader()
	for _, m := range s.members {
		// The log may be long, so the wait starts afresh while the member is short of the target and gaining.
		for reached, back := int64(0), false; !back; {
			s.pause(beat)
			s.await(fmt.Sprintf("%v to pass position %d", m, target), func() error {
				status := m.status()
				back = status.serving && status.commit > target
				if gained := status.commit > reached && status.commit <= target; !back && !gained {
					return fmt.Errorf("it has %+v", status)
				}
				reached = status.commit
				return nil
			})
		}
		m.mayEnd.Store(false)
	}
}

// compareSnapshots has every member take a snapshot at one position, and fails unless they are equal.
func (s *site) compareSnapshots() {
	_, before := s.leader()
	var (
		asked time.Time
		sets  []recordinglog.SnapshotSet
	)
	s.await("a snapshot on every member", func() error {
		// An election can swallow the request.
		if time.Since(asked) > 3*time.Second {
			leader, _ := s.leader()
			leader.askForSnapshot()
			asked = time.Now()
		}
		sets = nil
		for _, m := range s.members {
			_, set, err := m.stored()
			if sets = append(sets, set); err != nil {
				return err
			} else if set.LogPosition <= before || set.LogPosition != sets[0].LogPosition {
				return fmt.Errorf("%v has its latest at %d", m, set.LogPosition)
			}
		}
		return nil
	})
	var first serviceState
	for i, m := range s.members {
		state, err := m.readSnapshot(sets[i].Services[0])
		s.must(err)
		if i == 0 {
			first = state
		} else if !slices.Equal(first, state) {
			s.must(fmt.Errorf("%v and %v differ at position %d:\n%s", s.members[0], m, sets[0].LogPosition, first.difference(state)))
		}
	}
	s.snapshots++
}

// stored returns the recording of the member's log, and its latest snapshot, whose position is zero if it has none.
func (m *member) stored() (logID int64, latest recordinglog.SnapshotSet, err error) {
	entries, err := recordinglog.Read(disk.OS, m.clusterDir())
	if set, found := recordinglog.Entries(entries).LatestSnapshots(1); found {
		latest = set
	}
	return recordinglog.Entries(entries).RecordingID(), latest, err
}

// serviceState holds a snapshot's sessions, and then the lines that the service wrote.
type serviceState []string

func (s serviceState) difference(other serviceState) string {
	var text strings.Builder
	for sign, pair := range map[string][2]serviceState{"-": {s, other}, "+": {other, s}} {
		for _, item := range pair[0] {
			if !slices.Contains(pair[1], item) {
				fmt.Fprintf(&text, "%s %.200s\n", sign, item)
			}
		}
	}
	return text.String()
}

func (m *member) readSnapshot(recordingID int64) (state serviceState, err error) {
	archive, err := recorded.Open(m.archiveDir())
	if err != nil {
		return nil, err
	}
	recording, err := archive.Recording(recordingID)
	if err != nil {
		return nil, err
	}
	var text []byte
	read := func(in *clusterenv.SnapshotReader) error {
		_, err := in.ReadMarked(clusterenv.ServiceSnapshot, 0, func(_ int, session []byte) error {
			var saved clustermsg.ClientSession
			_, err := saved.Decode(session)
			state = append(state, fmt.Sprintf("session %d at %s", saved.ClusterSessionID, saved.ResponseChannel))
			return err
		})
		for err == nil {
			var message []byte
			message, err = in.Next()
			text = append(text, message...)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	}
	err = recorded.Run(m.site.ctx, func(r *routine.Routine) error { return recording.ReadSnapshot(r, read) })
	slices.Sort(state) // Java does not always keep its sessions in order of id.
	return append(state, strings.Split(string(text), "\n")...), err
}
