package consensus

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/votefile"
)

// unknownTerm is a peer's firstTerm until it has been heard.
const unknownTerm = math.MaxInt64

var emptyLog = logMark{term: none}

// amnesia is the state of a member whose directory is new, or whose log has lost its end. It may
// have given votes and acknowledgements that it has forgotten. Each of those is still known to the member that
// received it, so it acts only on the word of all the others, until its log is as good as a leader's.
type amnesia struct {
	active bool
	// lifting removes the mark from the directory.
	lifting *host.Task
}

// noteTerm keeps the first term that the peer names after this member's start. A forgotten vote for it was no higher.
func (p *peer) noteTerm(term int64) {
	if p.firstTerm == unknownTerm {
		p.firstTerm = term
	}
}

// remember ends the amnesia.
func (m *Module) remember() {
	if a := &m.amnesia; a.active {
		a.active = false
		a.lifting = host.Go(m.clerk, func() error { return votefile.ClearRecovering(m.env.Disk, m.env.Dir) })
		m.log.Info("this member now counts towards a majority", "term", m.term, "position", m.ledger.end)
	}
}

func (m *Module) checkAmnesiaLifted() {
	if a := &m.amnesia; a.lifting != nil && !a.lifting.Busy() {
		m.errors.Warn(m.now, a.lifting.Err())
		a.lifting = nil
	}
}

// mayBack reports whether this member may vote for a log in a term. candidate is nil for its own.
func (e *election) mayBack(candidate *peer, claim logMark, term int64) bool {
	if !e.m.amnesia.active {
		return true
	}
	// Only logs that never held anything show a new cluster. Equal ones may be equally short.
	absent, untouched := false, claim == emptyLog && e.own == emptyLog
	for _, p := range e.m.peers.all {
		switch {
		case p == candidate:
		case p.claimed.IsZero():
			absent = true
		case claim.before(p.claim) || p.firstTerm >= term:
			return false
		default:
			untouched = untouched && p.claim == emptyLog
		}
	}
	return !absent || untouched && e.m.cfg.Bootstrap
}

// reign brackets the time for which one established leader has been answering without a break.
type reign struct {
	term        int64
	since, last time.Time
}

// mayFollow reports that no forgotten vote can have elected a later leader than this one.
func (e *election) mayFollow(leader *peer, terms *clustermsg.NewLeadershipTerm) bool {
	m, term := e.m, terms.LeadershipTermID
	if !m.amnesia.active || m.voter.votedFor == leader && m.voter.promised == term ||
		!slices.ContainsFunc(m.peers.all, func(p *peer) bool { return p != leader && p.firstTerm > term }) {
		return true
	}
	// Failing that, time tells. Ballots expire, and a leader that outlasts its time-out without this member
	// has been followed by a majority since. Java 1.49.3 sends no commit position.
	established := terms.CommitPosition > terms.TermBaseLogPosition || terms.CommitPosition < 0 && terms.LogPosition > terms.TermBaseLogPosition
	r := &e.reign
	if !established || r.term != term || m.now.Sub(r.last) > max(m.cfg.ElectionTimeout, time.Second) {
		r.term, r.since = term, m.now
	}
	r.last = m.now
	return m.now.Sub(r.since) > m.cfg.HeartbeatTimeout+2*m.cfg.ElectionTimeout
}

// seekWord asks the Java members, which say nothing unasked while they follow, and tells the operator who is missing.
func (e *election) seekWord() {
	m := e.m
	if !m.amnesia.active || m.now.Before(e.nextSeek) {
		return
	}
	e.nextSeek = m.now.Add(m.cfg.ElectionTimeout / 2)
	var missing []int
	for _, p := range m.peers.all {
		if p.firstTerm == unknownTerm && m.now.Sub(e.began) >= m.cfg.ElectionTimeout/2 {
			m.peers.inquire(p)
			missing = append(missing, p.ID)
		}
	}
	if len(missing) > 0 && m.now.Sub(e.began) > m.cfg.joinTimeout() {
		m.errors.Warn(m.now, fmt.Errorf("waiting for members %v: this member's directory is new, so it does not vote without the word of all. "+
			"To start a new cluster without them, set skein.bootstrap=true", missing))
	}
}
