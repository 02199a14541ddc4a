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
	return errors.As(err, new(fatalError)) || errors.Is(err, routine.ErrInterrupted) || errors.Is(err, ErrShutdown)
}

// restraint keeps a member that fails at leading or following from doing so again at once,
// so that its trouble does not become the cluster's.
type restraint struct {
	standAfter, followAfter time.Time
	// giveWayUntil holds for longer than standAfter, but only while the others are a majority by themselves.
	giveWayUntil time.Time
	failures     int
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
		m.errors.Warn(m.now, fmt.Errorf("new election: %w", err))
		m.leaderID = none
		m.enter(Follower, ElectionInit)
	}
}

// round always ends with the reason for the next one.
func (m *Module) round(r *routine.Routine, held *restraint) error {
	// Votes compare logs, so the log stands still from here until there is a leader.
	if err := m.ledger.settle(r); err != nil {
		return fatal(err)
	}
	m.applier.forgetBeyond(m.ledger.end)

	result, err := newElection(m, r, held).run()
	if err != nil {
		return err
	}
	if result.leader == nil {
		if err = newLeader(m, r, result.term).run(); isFinal(err) {
			m.takeLeave()
		}
	} else {
		err = newFollower(m, r, result.leader, result.terms).run()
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
	switch {
	case led && (errors.Is(reason, errStalled) || !served && !errors.Is(reason, errSuperseded)):
		h.standAfter = m.now.Add(3 * m.cfg.ElectionTimeout)
		h.giveWayUntil = m.now.Add(2 * deferenceBallots * m.cfg.ElectionTimeout)
	case served || errors.Is(reason, errSuperseded):
		h.failures = 0
	case !led:
		h.followAfter = m.now.Add(min(time.Duration(h.failures)*m.cfg.StatusInterval, m.cfg.ElectionTimeout))
		h.failures++
	}
}
