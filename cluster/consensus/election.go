package consensus

import (
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
)

// deferenceBallots is how many election time-outs a member may wait for one with a longer log to win.
const deferenceBallots = 4

// successorTurns is the head start of a member that has been handed the lead.
const successorTurns = 5

// outcome is the end of an election: leader is nil when this member has won term.
type outcome struct {
	term   int64
	leader *peer
	terms  clustermsg.NewLeadershipTerm
}

// election finds a leader. It canvasses, and stands only when a majority is canvassing too and would vote
// for it, so a member that has merely lost touch does not unseat a healthy leader.
type election struct {
	m    *Module
	r    *routine.Routine
	held *restraint
	own  logMark

	began time.Time
	state ElectionState
	// deadline ends a nomination or a ballot.
	deadline time.Time
	nextSend time.Time
	ballots  int
	// majoritySince is when a majority that would vote for this member first showed itself.
	majoritySince time.Time
	// staleSince and staleLast bracket the time for which a leader below the voter's floor has been answering.
	staleSince, staleLast time.Time

	// reign and nextSeek are for a member with amnesia.
	reign    reign
	nextSeek time.Time

	// term is the one that this member stands in, and answers holds each vote on that.
	term    int64
	answers map[*peer]bool
	// owed is the candidate whose yes is still to be sent, and backed is its log.
	owed   *peer
	backed logMark

	result *outcome
}

func newElection(m *Module, r *routine.Routine, held *restraint) *election {
	for _, p := range m.peers.all {
		p.claimed = time.Time{}
	}
	return &election{m: m, r: r, held: held, own: m.ledger.mark(), began: m.now, answers: map[*peer]bool{}, backed: logMark{none, none}}
}

func (e *election) run() (outcome, error) {
	e.enter(Canvass, 0)
	e.m.peers.listen(e.hear)
	defer e.m.peers.listen(nil)
	if err := e.r.Await("a leader", routine.Forever, e.poll); err != nil {
		return outcome{}, err
	}
	e.m.peers.listen(nil)
	e.m.voter.promise(e.m.now, e.result.term, e.own.position, true)
	// The log is about to move, so a yes that was given for it must not be repeated.
	e.m.voter.votedFor = nil
	return *e.result, e.m.voter.awaitDurable(e.r)
}

func (e *election) enter(state ElectionState, lasting time.Duration) {
	role := Follower
	if state == CandidateBallot {
		role = Candidate
	}
	e.state, e.deadline, e.nextSend = state, e.m.now.Add(lasting), e.m.now
	e.m.enter(role, state)
	e.r.Worked(1)
}

func (e *election) poll() (bool, error) {
	stored, err := e.m.voter.durable()
	if err != nil || e.result != nil {
		return true, err
	}
	if stored && e.owed != nil && e.answer(e.owed, e.m.voter.promised, true) {
		// No member has more than the log that it has backed, so if that is its own it has forgotten nothing.
		if e.owed = nil; e.backed == e.own {
			e.m.remember()
		}
	}
	e.seekWord()
	expired := !e.m.now.Before(e.deadline)
	switch e.state {
	case Canvass:
		e.canvass()
		if e.mayStand() {
			e.enter(Nominate, e.backOff())
		}
	case Nominate:
		e.canvass()
		if !e.mayStand() {
			e.enter(Canvass, 0)
		} else if !e.m.now.Before(e.deadline.Add(e.turn())) {
			e.stand()
		}
	case CandidateBallot:
		e.tally(stored, expired)
	default:
		if expired {
			e.enter(Canvass, 0)
		}
	}
	return e.result != nil, nil
}

// tally starts the ballot's time only once the candidacy is stored. Late votes never count, however long this
// member was paused: their voter may have lost its disk since, and relies on that.
func (e *election) tally(stored, expired bool) {
	switch m := e.m; {
	case !stored:
		e.deadline = m.now.Add(m.cfg.ElectionTimeout)
	case expired:
		e.enter(Canvass, 0)
	case m.cfg.mayLead() && m.peers.isMajority(func(p *peer) bool { return e.answers[p] }) && e.mayBack(nil, e.own, e.term):
		e.result = &outcome{term: e.term}
	default:
		e.requestVotes()
	}
}

func (e *election) sendIsDue() bool {
	if e.m.now.Before(e.nextSend) {
		return false
	}
	e.nextSend = e.m.now.Add(e.m.cfg.StatusInterval)
	e.r.Worked(1)
	return true
}

func (e *election) canvass() {
	if e.sendIsDue() {
		for _, p := range e.m.peers.all {
			e.m.canvass(p)
		}
	}
}

// canvass tells a peer where this member's log ends. Java ignores the term field, so it carries the promised
// term, which lets a candidate choose one that can win.
func (m *Module) canvass(to *peer) (sent bool) { return m.canvassAs(to, m.ledger.term) }

func (m *Module) canvassAs(to *peer, logTerm int64) (sent bool) {
	message := clustermsg.CanvassPosition{
		LogLeadershipTermID: logTerm, LogPosition: m.ledger.end, LeadershipTermID: m.voter.promised,
		FollowerMemberID: int32(m.cfg.ID), ProtocolVersion: protocolVersion,
	}
	m.peers.out = message.Append(m.peers.out[:0])
	return to.send(m.peers.out)
}

func (e *election) isCanvassing(p *peer) bool { return e.m.isRecent(p.claimed) }

func (m *Module) isRecent(canvass time.Time) bool {
	return !canvass.IsZero() && m.now.Sub(canvass) < m.canvassLife()
}

// canvassLife allows for a peer that canvasses at Java's default interval, and for a lost message or two.
func (m *Module) canvassLife() time.Duration {
	return 3 * max(m.cfg.StatusInterval, 100*time.Millisecond)
}

// mayBeOutdated is true of a canvass that could be older than a leader who now serves: it came in the backlog
// after a silence, or waited unread while its sender's pulses moved on.
func (m *Module) mayBeOutdated(p *peer) bool {
	content := m.isLiveKin(p) && p.pulse.term > m.term && p.pulse.leader != none && !p.pulse.is(pulseSuspects)
	return content || p.claimed.Sub(p.back) < m.canvassLife()
}

func (e *election) mayStand() bool {
	m, cfg := e.m, e.m.cfg
	if e.mustUnseat() {
		return true
	}
	if e.holdsBack() || !e.mayBack(nil, e.own, m.voter.seen+1) {
		return false
	}
	allHeard, outdone := true, false
	for _, p := range m.peers.all {
		allHeard = allHeard && e.isCanvassing(p)
		outdone = outdone || e.isCanvassing(p) && e.own.before(p.claim)
	}
	wouldVote := func(p *peer) bool {
		if m.mayBeOutdated(p) {
			return false
		}
		if p.isRecovering() {
			return e.isCanvassing(p) && !outdone && (allHeard || cfg.Bootstrap && e.own == emptyLog)
		}
		return e.isCanvassing(p) && !e.own.before(p.claim)
	}
	if !m.peers.isMajority(wouldVote) {
		e.majoritySince = time.Time{}
		return false
	}
	if e.majoritySince.IsZero() {
		e.majoritySince = m.now
	}

	// With synced logs any majority holds all that is committed. Otherwise a longer log may hold entries that
	// a majority once had, so it gets time to win, and at start-up time to appear. One that has had
	// its chance and could not serve would otherwise keep winning.
	doubtful := cfg.UnsyncedLog && !m.amnesia.active
	switch {
	case outdone && (doubtful || m.restarted && !e.held.tried):
		return m.now.Sub(e.majoritySince) >= deferenceBallots*cfg.ElectionTimeout
	case !allHeard && doubtful && m.restarted:
		return m.now.Sub(e.began) >= cfg.StartupCanvassTimeout
	}
	return true
}

// holdsBack reports that this member will not stand for now, whatever its log.
func (e *election) holdsBack() bool {
	m, others := e.m, 0
	for _, p := range m.peers.all {
		if p.voter && e.isCanvassing(p) && !p.isRecovering() {
			others++
		}
	}
	return !m.cfg.mayLead() || m.leaving.Load() || m.now.Before(e.held.standAfter) || m.now.Before(e.held.giveWayUntil) && others >= m.peers.quorum
}

// mustUnseat reports that the only leader to be had is one that this member has promised not to follow.
// Asking for votes in a higher term makes it step down.
func (e *election) mustUnseat() bool {
	timeout := e.m.cfg.ElectionTimeout
	return !e.staleLast.IsZero() && e.m.now.Sub(e.staleLast) < timeout && e.staleLast.Sub(e.staleSince) >= timeout
}

// backOff lets chance decide who stands after a failed ballot.
func (e *election) backOff() time.Duration {
	if e.ballots == 0 {
		return 0
	}
	return time.Duration(e.m.env.Rand.Int64N(int64(e.m.cfg.ElectionTimeout/2) + 1))
}

// turn lets the best placed member go first and at once in the first ballot. It changes as canvasses come in,
// and one that is about to come counts as better, so that two members seldom take the same turn.
func (e *election) turn() time.Duration {
	m, turns := e.m, 0
	if e.ballots > 0 {
		return 0
	}
	switch m.successor() {
	case int64(m.cfg.ID):
		return 0
	case none:
	default:
		turns = successorTurns
	}
	for _, p := range m.peers.all {
		ahead := e.own.before(p.claim) || p.claim == e.own && p.ID < m.cfg.ID
		if !e.isCanvassing(p) {
			ahead = m.isLiveKin(p) && p.pulse.is(pulseMayLead) && (p.pulse.is(pulseSuspects) || p.pulse.leader == none)
		}
		if ahead {
			turns++
		}
	}
	// A leader that has just started closes every session, so a member that has stayed up is the better choice.
	if m.restarted && e.own.position > 0 && len(m.peers.all) > 0 {
		turns += 3
	}
	return time.Duration(turns) * m.cfg.StatusInterval
}

func (e *election) stand() {
	e.term = e.m.voter.seen + 1
	e.m.voter.promise(e.m.now, e.term, e.own.position, false)
	e.ballots++
	e.owed, e.staleLast = nil, time.Time{}
	clear(e.answers)
	e.enter(CandidateBallot, e.m.cfg.ElectionTimeout)
}

// requestVotes repeats itself because a Java member that still had a leader answers only the second request.
func (e *election) requestVotes() {
	if !e.sendIsDue() {
		return
	}
	m := e.m
	request := clustermsg.RequestVote{
		LogLeadershipTermID: e.own.term, LogPosition: e.own.position, CandidateTermID: e.term,
		CandidateMemberID: int32(m.cfg.ID), ProtocolVersion: protocolVersion,
	}
	m.peers.out = request.Append(m.peers.out[:0])
	for _, p := range m.peers.all {
		if _, answered := e.answers[p]; !answered {
			p.send(m.peers.out)
		}
	}
}

func (e *election) hear(from *peer, message any) error {
	m := e.m
	switch message := message.(type) {
	case *clustermsg.CanvassPosition:
		if !e.isCanvassing(from) && e.state != CandidateBallot {
			e.nextSend = m.now
		}
		from.claim, from.claimed = logMark{message.LogLeadershipTermID, message.LogPosition}, m.now
		term := max(message.LogLeadershipTermID, message.LeadershipTermID)
		m.voter.hearOf(term)
		from.noteTerm(term)
	case *clustermsg.RequestVote:
		from.noteTerm(message.CandidateTermID)
		e.consider(from, message)
	case *clustermsg.Vote:
		if e.state == CandidateBallot && message.CandidateTermID == e.term && int(message.CandidateMemberID) == m.cfg.ID {
			// Java answers a repeated request with no, even after yes.
			e.answers[from] = e.answers[from] || message.Vote
			from.claim, from.claimed = logMark{message.LogLeadershipTermID, message.LogPosition}, m.now
		}
	case *clustermsg.NewLeadershipTerm:
		from.noteTerm(message.LeadershipTermID)
		e.meet(from, message)
	}
	return nil
}

func (e *election) consider(candidate *peer, request *clustermsg.RequestVote) {
	v, term, claim := &e.m.voter, request.CandidateTermID, logMark{request.LogLeadershipTermID, request.LogPosition}
	v.hearOf(term)
	switch {
	case term == v.promised && v.votedFor == candidate:
		e.owed = candidate
	case term == v.promised && v.votedFor == nil && term != e.term:
		// It may have had this member's yes before a restart, and in Java a no would overwrite that.
	case term <= v.promised || claim.before(e.own):
		// One no vetoes a Java candidate, which would leave no leader at all if this member will not stand.
		if !e.holdsBack() && !e.m.amnesia.active {
			e.answer(candidate, term, false)
		}
	case !e.mayBack(candidate, claim, term):
	default:
		v.promise(e.m.now, term, e.own.position, true)
		v.votedFor, e.owed, e.backed = candidate, candidate, claim
		e.enter(FollowerBallot, e.m.cfg.ElectionTimeout)
	}
}

func (e *election) answer(candidate *peer, term int64, yes bool) bool {
	m := e.m
	vote := clustermsg.Vote{
		CandidateTermID: term, LogLeadershipTermID: e.own.term, LogPosition: e.own.position,
		CandidateMemberID: candidate.id, FollowerMemberID: int32(m.cfg.ID), Vote: yes,
	}
	m.peers.out = vote.Append(m.peers.out[:0])
	e.r.Worked(1)
	return candidate.send(m.peers.out)
}

func (e *election) meet(leader *peer, terms *clustermsg.NewLeadershipTerm) {
	m, term := e.m, terms.LeadershipTermID
	m.voter.hearOf(term)
	switch {
	case term < m.voter.floor:
		if m.now.Sub(e.staleLast) > m.cfg.ElectionTimeout {
			e.staleSince = m.now
		}
		e.staleLast = m.now
	case e.state == CandidateBallot && term < e.term, !e.mayFollow(leader, terms), m.now.Before(e.held.followAfter):
	case terms.LogLeadershipTermID != e.own.term:
		// It describes what follows another log's last term. A canvass gets this log's own answer.
		if e.state != Canvass {
			e.enter(Canvass, 0)
		}
	default:
		e.result = &outcome{term: term, leader: leader, terms: *terms}
		m.peers.listen(nil)
	}
}
