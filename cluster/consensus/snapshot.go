package consensus

import (
	"errors"
	"fmt"
	"math"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// takeSnapshot waits for the services' snapshots at position, adds the module's own and lists the set.
// A failure anywhere voids the set, and the member carries on.
func (m *Module) takeSnapshot(r *routine.Routine, position int64) error {
	state := m.state
	m.counters.state.Set(moduleSnapshot)
	acks, err := m.services.awaitAcks(r, position)
	if err != nil {
		return err
	}
	set := recordinglog.SnapshotSet{TermID: state.term, TermBase: state.termBase, LogPosition: position, Timestamp: state.snapshotTime}
	digests := []int64{none}
	for id, ack := range acks {
		if ack.RelevantID == none {
			err = errors.Join(err, fmt.Errorf("service=%d failed to take snapshot", id))
		}
		set.Services = append(set.Services, ack.RelevantID)
		digests = append(digests, ack.digest)
	}
	if err == nil {
		set.Module, err = m.archive.TakeSnapshot(r, m.env.ModuleSnapshotStream, func(w *clusterenv.SnapshotWriter) error {
			defer func() { digests[0] = w.Digest() }()
			return state.save(w, position, func(err error) { m.errors.Record(m.now, err) })
		})
	}
	if err == nil {
		err = m.keeper.list(r, set)
	}
	switch {
	case isFinal(err):
		return err
	case err != nil:
		m.errors.Record(m.now, fmt.Errorf("failed to take snapshot at %d: %w", position, err))
		// Should the disk be too full for the list, they are still deleted.
		if err := m.keeper.condemn(r, set.Services...); isFinal(err) {
			return err
		}
	default:
		m.digests.noteOwn(position, digests)
		m.staged.Snapshots++
		increment(m.counters.snapshots)
		m.log.Info("snapshot taken", "position", position)
	}
	state.snapshotDue = false
	m.counters.state.Set(moduleActive)
	return nil
}

// save writes the state in Java's format. The services are at rest, so nothing changes while it waits.
func (s *state) save(w *clusterenv.SnapshotWriter, position int64, complain func(error)) error {
	marker := clustermsg.SnapshotMarker{
		TypeID: clusterenv.ModuleSnapshot, LogPosition: position, LeadershipTermID: s.term,
		TimeUnit: clusterenv.UnitCode(s.cfg.TimeUnit), AppVersion: s.appVersion,
	}
	var out []byte
	write := func(message interface{ Append([]byte) []byte }, payload []byte) {
		out = append(message.Append(out[:0]), payload...)
		_ = w.Write(out) // The error is final, so WriteMarked returns it.
	}
	for id := range s.outboxes {
		if box := &s.outboxes[id]; box.next <= box.lastLogged {
			complain(fmt.Errorf("service %d has sent %d fewer messages than the log holds: it is not deterministic", id, box.lastLogged+1-box.next))
			box.next = box.lastLogged + 1
		}
	}
	return w.WriteMarked(marker, func() {
		module := clustermsg.ConsensusModule{NextSessionID: s.nextSessionID}
		if len(s.outboxes) > 0 {
			first := s.outboxes[0].tracker(0)
			module.NextServiceSessionID, module.LogServiceSessionID = first.NextServiceSessionID, first.LogServiceSessionID
			module.PendingMessageCapacity = first.PendingMessageCapacity
		}
		write(&module, nil)
		// A leader alone may have been asked to close a session. The services' digests cover which are open.
		w.Undigested(func() {
			for _, c := range s.sessions {
				write(&clustermsg.ClusterSession{
					ClusterSessionID: c.id, CorrelationID: c.correlationID, OpenedLogPosition: c.openedAt, TimeOfLastActivity: none,
					CloseReason: c.closeReason, ResponseStreamID: c.responseStream, ResponseChannel: []byte(c.responseChannel),
				}, nil)
			}
		})
		var saved clustermsg.Timer
		for _, t := range s.timers.sorted() {
			saved.CorrelationID, saved.Deadline = t.id, t.deadline
			write(&saved, nil)
		}
		for id := range s.outboxes {
			write(s.outboxes[id].tracker(id), nil)
			header := clustermsg.SessionMessageHeader{LeadershipTermID: s.term, Timestamp: math.MaxInt64}
			for number, payload := range s.outboxes[id].pending() {
				header.ClusterSessionID = number
				write(&header, payload)
			}
		}
	})
}

func (o *outbox) tracker(serviceID int) *clustermsg.PendingMessageTracker {
	return &clustermsg.PendingMessageTracker{
		NextServiceSessionID: o.next, LogServiceSessionID: o.lastLogged,
		PendingMessageCapacity: int32(o.waiting.Size()), ServiceID: int32(serviceID),
	}
}

func (s *state) load(snapshot *clusterenv.SnapshotReader) error {
	unit, err := snapshot.ReadMarked(clusterenv.ModuleSnapshot, s.appVersion, s.loadEntry)
	if err != nil {
		return err
	}
	if unit != s.cfg.TimeUnit {
		return fmt.Errorf("incompatible time unit: %v snapshot=%v", s.cfg.TimeUnit, unit)
	}
	for id := range s.outboxes {
		if box := &s.outboxes[id]; box.next != box.lastLogged+int64(box.waiting.Len())+1 {
			return fmt.Errorf("snapshot has incorrect pending message state for serviceId=%d", id)
		}
	}
	return nil
}

func (s *state) loadEntry(template int, entry []byte) (err error) {
	switch template {
	case clustermsg.ConsensusModuleID:
		var module clustermsg.ConsensusModule
		_, err = module.Decode(entry)
		s.nextSessionID = module.NextSessionID
		// Snapshots from before there were trackers hold the first service's numbers only here.
		if len(s.outboxes) > 0 && module.NextServiceSessionID < 0 && module.NextServiceSessionID > math.MinInt64 {
			s.outboxes[0].next, s.outboxes[0].lastLogged = module.NextServiceSessionID, module.LogServiceSessionID
		}
	case clustermsg.ClusterSessionID:
		var saved clustermsg.ClusterSession
		_, err = saved.Decode(entry)
		s.addSession(&session{
			id: saved.ClusterSessionID, correlationID: saved.CorrelationID, openedAt: saved.OpenedLogPosition,
			responseStream: saved.ResponseStreamID, responseChannel: string(saved.ResponseChannel), closeReason: saved.CloseReason,
		})
	case clustermsg.TimerID:
		var saved clustermsg.Timer
		_, err = saved.Decode(entry)
		s.timers.schedule(saved.CorrelationID, saved.Deadline)
	case clustermsg.PendingMessageTrackerID:
		var saved clustermsg.PendingMessageTracker
		if _, err := saved.Decode(entry); err != nil {
			return err
		}
		box, err := s.outbox(int64(saved.ServiceID))
		if err != nil {
			return err
		}
		box.next, box.lastLogged = saved.NextServiceSessionID, saved.LogServiceSessionID
	case clustermsg.SessionMessageHeaderID:
		header, ok := clusterenv.PeekSessionMessage(entry)
		if !ok {
			return clusterenv.ErrSessionHeader
		}
		box, err := s.outbox(serviceOfMessage(header.ClusterSessionID))
		if err != nil {
			return err
		}
		box.waiting.Push(entry[clusterenv.SessionHeaderLength:], nil)
	}
	return err
}
