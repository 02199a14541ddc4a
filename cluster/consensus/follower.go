package consensus

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
)

// errSuperseded matches news of a later term or of a leader that has stepped down: nothing has failed here.
var errSuperseded = errors.New("the term is over")

// follower follows one leader for one term. It first makes its log match the leader's up to the term's base.
// Only then does it enter the term, report positions in it, and believe what the leader calls committed.
type follower struct {
	m      *Module
	r      *routine.Routine
	leader *peer
	term   int64
	// terms is the leader's latest description of what follows the term asked about, as a rule this log's last.
	terms     clustermsg.NewLeadershipTerm
	asked     int64
	described bool

	heard time.Time
	// abandoned says that the leader has canvassed, and so leads no more.
	abandoned bool
	// commit is the highest true commit that the leader has announced.
	commit int64

	reported   int64
	nextReport time.Time

	// stopAt is where the leader has told the cluster to stop, or none.
	stopAt int64

	joining
	suspicion
}

func newFollower(m *Module, r *routine.Routine, leader *peer, terms clustermsg.NewLeadershipTerm) *follower {
	f := &follower{m: m, r: r, leader: leader, term: terms.LeadershipTermID, terms: terms, asked: terms.LogLeadershipTermID, heard: m.now, stopAt: none}
	f.noteCommit(terms.CommitPosition)
	return f
}

// run is told whether the last attempt to follow failed.
func (f *follower) run(afterFailure bool) error {
	m := f.m
	if err := clusterenv.CheckVersion(m.env.AppVersion, f.terms.AppVersion, "log"); err != nil {
		return fatal(err)
	}
	m.joinTerm(f.term, f.leader.id)
	m.follower = f
	defer func() { m.follower = nil }()
	m.peers.listen(f.hear)
	if err := f.checkReach(afterFailure); err != nil {
		return err
	}
	if err := f.match(); err != nil {
		return err
	}
	if err := m.ledger.beginTerm(f.r, f.term); err != nil {
		return err
	}
	defer f.leave()
	if err := f.join(); err != nil {
		return err
	}
	m.enter(Follower, ElectionClosed)
	if err := f.follow("the end of the term", func() bool { return f.stopAt != none && m.applier.restingAt(f.stopAt) }); err != nil {
		return err
	}
	return f.terminate()
}

// match cuts off what the leader's log does not have and copies whole terms from its archive,
// until this log is part of the leader's and reaches the base of the leader's term.
func (f *follower) match() error {
	log, vetted := f.m.ledger, int64(none)
	for log.term != f.term {
		if f.terms.LogLeadershipTermID != log.term {
			if err := f.ask(log.term); err != nil {
				return err
			}
		}
		t := f.terms
		if f.lacksNextTerm() {
			return &behindError{f.leader, f.m.applier.position}
		}
		if t.NextLeadershipTermID <= log.term || t.NextLeadershipTermID > f.term || t.NextTermBaseLogPosition > t.TermBaseLogPosition {
			return fmt.Errorf("member %d gave no usable successor of term %d: %+v", f.leader.ID, log.term, t)
		}
		var err error
		switch {
		case log.end > t.NextTermBaseLogPosition:
			err = f.truncate(t.NextTermBaseLogPosition)
		case log.end == t.TermBaseLogPosition:
			// A leader counts a follower as matched by the position in its last canvass.
			return f.r.Await("room to write to the leader", f.m.cfg.joinTimeout(), func() (bool, error) {
				return f.m.canvass(f.leader), f.checkLeader()
			})
		case log.end < t.NextTermBaseLogPosition && log.end == log.termBase && log.term > log.origin.term && log.term != vetted:
			vetted = log.term
			err = f.vetEmptyTerm()
		case log.end < t.NextTermBaseLogPosition:
			err = f.copy(t.NextTermBaseLogPosition)
		default:
			if err = log.beginTerm(f.r, t.NextLeadershipTermID); err == nil && t.NextLogPosition > log.end {
				err = f.copy(t.NextLogPosition)
			}
		}
		if err != nil {
			return err
		}
	}
	if log.termBase != f.terms.TermBaseLogPosition && log.end > log.termBase {
		return fatal(fmt.Errorf("term %d begins at %d on member %d, but at %d here: the logs are not of one cluster",
			f.term, f.terms.TermBaseLogPosition, f.leader.ID, log.termBase))
	}
	return nil
}

// lacksNextTerm reports that the leader's list of terms begins after this log's last, so that it cannot say where that
// ended. A Skein leader then names no term. Java names its own, which is right only while it has yet to list those
// that its election skipped.
func (f *follower) lacksNextTerm() bool {
	t, leader, own := &f.terms, f.leader, f.m.ledger.term
	if t.NextLeadershipTermID == none {
		return leader.isKin()
	}
	return t.NextLeadershipTermID > own+1 && (t.LogPosition > t.TermBaseLogPosition || !leader.claimed.IsZero() && leader.claim.term > own)
}

// vetEmptyTerm comes before entries are copied into a term that has none here. If the term begins later in the leader's
// list, those entries are an older term's, and no majority has entered this one or ever will. So it is forgotten,
// which keeps every member's list alike.
func (f *follower) vetEmptyTerm() error {
	log := f.m.ledger
	if err := f.ask(log.term - 1); err != nil {
		return err
	}
	if f.terms.NextLeadershipTermID != log.term || f.terms.NextTermBaseLogPosition <= log.termBase {
		return nil
	}
	log.forgetLastTerm()
	return log.fitTerms(f.r)
}

// ask has the leader describe the term after another.
func (f *follower) ask(term int64) error {
	m := f.m
	var next time.Time
	f.asked, f.described = term, false
	return f.r.Await("the leader to describe its log", m.cfg.joinTimeout(), func() (bool, error) {
		if !f.described && !m.now.Before(next) {
			next = m.now.Add(m.cfg.StatusInterval)
			m.canvassAs(f.leader, term)
			f.r.Worked(1)
		}
		return f.described, f.checkLeader()
	})
}

func (f *follower) truncate(position int64) error {
	m := f.m
	m.enter(Follower, FollowerLogReplication)
	if err := f.r.Await("the replay of the log to end", routine.Forever, func() (bool, error) {
		return !m.applier.replaying, f.checkLeader()
	}); err != nil {
		return err
	}
	if position < m.applier.position {
		return fatal(fmt.Errorf("member %d's log lacks entries from %d to %d that this member has applied: a majority has lost data. "+
			"To adopt the leader's log restart this member, after emptying its directory if it has a snapshot beyond there",
			f.leader.ID, position, m.applier.position))
	}
	m.log.Warn("cutting off entries that were never committed", "from", position, "to", m.ledger.end, "term", m.ledger.term)
	m.applier.forgetBeyond(position)
	// An interrupted truncation would leave the log's end unknown, so other news waits.
	m.peers.listen(nil)
	defer m.peers.listen(f.hear)
	err := m.ledger.truncate(f.r, position)
	if m.noticeDamage(); m.damage.position >= m.ledger.end {
		m.damage.position = none
	}
	return err
}

// copy extends the log's last term up to stop, from the leader's archive.
func (f *follower) copy(stop int64) error {
	m, log := f.m, f.m.ledger
	m.enter(Follower, FollowerLogReplication)
	params := m.copyParams(f.leader, stop)
	params.DstRecordingID = new(log.recordingID)
	log.copying = startCopy(m.archive, m.env, f.terms.LeaderRecordingID, f.leader.archiveChannel(), params)
	err := log.copying.await(f.r, log.end, m.cfg.joinTimeout(), func(position int64) error {
		// The older term tells the leader that this member is alive, and counts for nothing else.
		if !m.now.Before(f.nextReport) {
			f.report(log.term, position, 0)
		}
		return f.checkLeader()
	})
	if err == nil {
		m.peers.listen(nil)
		defer m.peers.listen(f.hear)
		err = fatal(log.settle(f.r))
	}
	if err == nil && (log.end != stop || log.start > m.applier.position) {
		err = fmt.Errorf("it runs from %d to %d", log.start, log.end)
	}
	if err != nil && !errors.Is(err, errSuperseded) {
		return fmt.Errorf("copy the log up to %d from member %d: %w", stop, f.leader.ID, err)
	}
	return err
}

func (f *follower) report(term, position int64, flags uint8) {
	m := f.m
	message := clustermsg.AppendPosition{LeadershipTermID: term, LogPosition: position, FollowerMemberID: int32(m.cfg.ID), Flags: flags}
	m.peers.out = message.Append(m.peers.out[:0])
	if f.leader.send(m.peers.out) {
		f.reported, f.nextReport = position, m.now.Add(m.cfg.HeartbeatInterval)
		f.r.Worked(1)
	}
}

func (f *follower) checkLeader() error {
	if f.abandoned {
		return errSteppedDown
	}
	if f.m.now.Sub(f.heard) > f.m.cfg.HeartbeatTimeout {
		return errors.New("leader heartbeat timeout")
	}
	return f.verdict
}

// noteCommit ignores values up to the term's base, which only release electing followers and commit nothing.
func (f *follower) noteCommit(position int64) {
	if position > f.terms.TermBaseLogPosition {
		f.commit = max(f.commit, position)
	}
}

func (f *follower) hear(from *peer, message any) error {
	term := int64(none)
	switch message := message.(type) {
	case *clustermsg.CommitPosition:
		term = message.LeadershipTermID
		// While electing, a Java leader sends these under its previous term.
		if from == f.leader {
			f.heard = f.m.now
		}
		if from == f.leader && term == f.term {
			f.noteCommit(message.LogPosition)
		}
	case *clustermsg.NewLeadershipTerm:
		if term = message.LeadershipTermID; from == f.leader && term == f.term {
			f.heard = f.m.now
			if message.LogLeadershipTermID == f.asked {
				f.terms, f.described = *message, true
			}
		}
	case *clustermsg.RequestVote:
		term = message.CandidateTermID
	case *clustermsg.CanvassPosition:
		// This one is kept from the election, since it may be the last word of a member that is going.
		f.abandoned = f.abandoned || from == f.leader && f.stopAt == none
	case *clustermsg.StopCatchup:
		if message.LeadershipTermID == f.term && int(message.FollowerMemberID) == f.m.cfg.ID {
			f.caughtUp = true
		}
	case *clustermsg.TerminationPosition:
		if message.LeadershipTermID == f.term {
			f.stopAt = message.LogPosition
		}
	}
	if term > f.term {
		return fmt.Errorf("%w: member %d is in term %d", errSuperseded, from.ID, term)
	}
	return nil
}

func (f *follower) terminate() error {
	m := f.m
	m.peers.listen(nil)
	if err := m.stopServices(f.r, f.stopAt, func() {}); err != nil {
		return err
	}
	ack := clustermsg.TerminationAck{LeadershipTermID: f.term, LogPosition: f.stopAt, MemberID: int32(m.cfg.ID)}
	f.leader.send(ack.Append(nil))
	return m.shutDown(f.stopAt)
}
