package consensus

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/routine"
)

// fatalError is one that another election cannot mend.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func fatal(err error) error {
	if err == nil {
		return nil
	}
	return fatalError{err}
}

func isFinal(err error) bool {
	return errors.As(err, new(fatalError)) || errors.Is(err, routine.ErrInterrupted) || errors.Is(err, ErrShutdown) ||
		errors.Is(err, ErrReload)
}

// restraint keeps a member that fails at leading or following from doing so again at once,
// so that its trouble does not become the cluster's.
type restraint struct {
	standAfter, followAfter time.Time
	// giveWayUntil holds for longer than standAfter, but only while the others are a majority by themselves.
	giveWayUntil time.Time
	failures     int
	// tried says that a round has ended since the start.
	tried bool
}

// run is the member's life: recovery, and then one round for each leader that it is or has.
func (m *Module) run(r *routine.Routine) error {
	if err := m.recover(r); err != nil {
		return err
	}
	var held restraint
	for {
		increment(m.counters.elections)
		err := m.round(r, &held)
		m.peers.listen(nil)
		if isFinal(err) {
			return err
		}
		if errors.Is(err, errHandedOver) || errors.Is(err, errSuperseded) && m.successor() != none {
			m.log.Info("the leader hands over", "term", m.term, "position", m.ledger.end)
		} else {
			m.errors.Warn(m.now, fmt.Errorf("new election: %w", err))
		}
		m.leaderID = none
		m.enter(Follower, ElectionInit)
		if err = m.betweenRounds(r, err); isFinal(err) {
			return err
		}
		m.errors.Warn(m.now, err)
	}
}

// betweenRounds brings the log to a stand, since votes compare logs, and repairs what ended the last round.
func (m *Module) betweenRounds(r *routine.Routine, reason error) error {
	if err := m.ledger.settle(r); err != nil {
		return fatal(err)
	}
	m.applier.forgetBeyond(m.ledger.end)
	// A copy into an empty log begins wherever its source does, and that may just have been purged.
	if m.ledger.start > m.applier.position {
		return ErrReload
	}
	if behind, ok := errors.AsType[*behindError](reason); ok {
		return m.rejoin(r, behind)
	}
	if job, ok := errors.AsType[*mendError](reason); ok {
		return m.mend(r, job)
	}
	return nil
}

// round always ends with the reason for the next one.
func (m *Module) round(r *routine.Routine, held *restraint) error {
	result, err := newElection(m, r, held).run()
	if err != nil {
		return err
	}
	if result.leader == nil {
		m.remember()
		if err = newLeader(m, r, result.term).run(); isFinal(err) || errors.Is(err, errHandedOver) {
			m.takeLeave()
		}
	} else {
		err = newFollower(m, r, result.leader, result.terms).run(held.failures > 0)
	}
	held.note(m, result.leader == nil, err)
	return err
}

// takeLeave tells the followers that their leader is going. The log's end of stream would too, but under load
// it waits behind entries that they have no room for until a commit comes.
func (m *Module) takeLeave() {
	for _, p := range m.peers.all {
		m.canvass(p)
	}
}

func (h *restraint) note(m *Module, led bool, reason error) {
	served := m.staged.Election == ElectionClosed
	h.tried = true
	switch {
	case led && (errors.Is(reason, errStalled) || errors.Is(reason, errRecordingStopped) || !served && !errors.Is(reason, errSuperseded)):
		h.standAfter = m.now.Add(3 * m.cfg.ElectionTimeout)
		h.giveWayUntil = m.now.Add(2 * deferenceBallots * m.cfg.ElectionTimeout)
	case served || errors.Is(reason, errSuperseded):
		h.failures = 0
	case !led:
		h.followAfter = m.now.Add(min(time.Duration(h.failures)*m.cfg.StatusInterval, m.cfg.ElectionTimeout))
		h.failures++
	}
}
