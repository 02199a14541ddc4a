package consensus

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/votefile"
)

// recover brings the module and its services to the latest snapshot, or to the start of the log.
// What follows is applied only once a leader says that it is committed.
func (m *Module) recover(r *routine.Routine) (err error) {
	if err := m.awaitVacancy(r); err != nil {
		return err
	}
	if err := m.addCounters(r); err != nil {
		return err
	}
	if m.services, err = openServices(m, r); err != nil {
		return err
	}
	plan, err := m.ledger.terms.Plan(m.cfg.Services)
	if err != nil {
		return err
	}
	if err := m.keeper.checkLog(r); err != nil {
		return err
	}
	if err := m.ledger.recover(r, plan); err != nil {
		return err
	}
	if err := m.keeper.recover(r); err != nil {
		return err
	}
	m.voter.recover(m.ledger.term)
	m.joinTerm(m.ledger.term, none)
	m.peers = newPeers(m)
	if m.kin, err = openKin(m, r); err != nil {
		return err
	}
	if err := m.restore(r, plan.Snapshots); err != nil {
		return err
	}
	if m.door, err = openDoor(m, r); err != nil {
		return err
	}
	if err := m.peers.open(r); err != nil {
		return err
	}
	m.counters.state.Set(moduleActive)
	m.recovered = true
	m.log.Info("recovered", "log_term", m.ledger.term, "snapshot", m.applier.position, "append", m.ledger.end)
	return nil
}

// restore loads the module's snapshot while the services load theirs. set is nil when there is none.
func (m *Module) restore(r *routine.Routine, set *recordinglog.SnapshotSet) error {
	start := clusterenv.Recovery{TermID: none}
	if set != nil {
		start = clusterenv.Recovery{TermID: set.TermID, LogPosition: set.LogPosition, Timestamp: set.Timestamp, Snapshots: set.Services}
	}
	if start.LogPosition < m.ledger.start || start.LogPosition > m.ledger.end {
		err := fmt.Errorf("recovery starts at log position %d, but the recorded log runs from %d to %d", start.LogPosition, m.ledger.start, m.ledger.end)
		if start.LogPosition > m.ledger.end && len(m.peers.all) > 0 {
			return m.fallBack(r, set, err)
		}
		return m.rescue(r, fmt.Errorf("%w: restore this member's directory, or empty it so that it rejoins from the other members", err))
	}
	if set == nil && m.cfg.Reloaded {
		return m.rescue(r, errors.New("this member has no sound snapshot: start it again, and it replays the whole log"))
	}
	if set == nil && m.ledger.end > 0 {
		// Damage can be mended once there is a leader.
		if err := m.checkFirstEntry(r); err != nil && (isFinal(err) || !m.canMend()) {
			return err
		}
	}
	m.applier.startAt(start.LogPosition)
	m.services.discardLeftovers()
	counter, err := m.env.PublishRecovery(r, start)
	if err != nil {
		return err
	}
	defer counter.Close()

	if set != nil {
		m.state.term, m.state.termBase = set.TermID, set.TermBase
		m.state.snapshotAt, m.state.snapshotTime = set.LogPosition, set.Timestamp
		if err := m.archive.LoadSnapshot(r, set.Module, m.state.load); err != nil {
			return fmt.Errorf("load the module's snapshot, recording %d: %w", set.Module, err)
		}
	}
	acks, err := m.services.awaitAcks(r, start.LogPosition)
	if err != nil {
		return err
	}
	for id, ack := range acks {
		if ack.RelevantID == none {
			err = errors.Join(err, fmt.Errorf("failed to start clustered service %d", id))
		}
		m.services.clientIDs = append(m.services.clientIDs, ack.RelevantID)
	}
	return err
}

// fallBack gives up a snapshot that the log no longer reaches, which shows that the member has lost what it acknowledged.
func (m *Module) fallBack(r *routine.Routine, set *recordinglog.SnapshotSet, cause error) error {
	m.errors.Record(m.now, fmt.Errorf("%w: this member has lost the end of its log, and gets it back from the others", cause))
	if err := r.Delegate(m.clerk, func() error { return votefile.MarkRecovering(m.env.Disk, m.env.Dir) }); err != nil {
		return err
	}
	m.ledger.terms.RetireSnapshots(set.TermID, set.LogPosition)
	return ErrReload
}

// checkFirstEntry refuses a log of another application version or time unit, as loading a snapshot does.
// Applying the log would be too late: a leader has by then committed an entry that stops the right application.
func (m *Module) checkFirstEntry(r *routine.Routine) error {
	replay, err := m.archive.OpenReplay(r, m.ledger.recordingID, 0, m.ledger.end)
	if err != nil {
		return err
	}
	defer replay.Close()
	var verdict error
	reader := stream.NewReader(replay.Image, func(entry []byte, from *stream.Reader) stream.Action {
		verdict = newState(m.cfg, m.env.AppVersion).apply(entry, from.Position())
		return stream.Break
	})
	err = r.Await("the log's first entry", clusterenv.ArchiveTimeout, func() (bool, error) {
		if reader.Poll(m.ledger.end, applyBatch) > 0 {
			return true, verdict
		}
		return false, replay.Err()
	})
	if err != nil {
		return fmt.Errorf("the log's first entry: %w", err)
	}
	return nil
}
