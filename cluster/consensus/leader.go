package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
)

// errStalled is why a leader gives way to a member that may do better.
var errStalled = errors.New("the leader is making no progress")

// internalBatch bounds the timers, and each service's messages, that one poll appends.
const internalBatch = 256

// leader leads one term. It commits the term's first entry, and with it all earlier ones, before it applies
// them or serves a client.
type leader struct {
	m    *Module
	r    *routine.Routine
	term int64
	// base is where the term begins, and firstEnd where its first entry ends, or none until that is appended.
	base, firstEnd int64
	// commit is zero until the first entry is committed.
	commit  int64
	startup bool
	began   time.Time

	log       *logWriter
	followers []*progress
	ranked    []int64
	live      *liveLog
	sessions  *sessions
	pacer     pacer
	supply    supply

	// actionEnd is the end of a cluster action that is under way, or none. Nothing is appended behind one.
	actionEnd int64
	// stopAt is where the cluster is to stop, or none.
	stopAt int64
	ending bool

	// moved is when the term last made progress, or last had none to make.
	moved     time.Time
	lastMoved int64
	nextCheck time.Time
	nextHelp  time.Time
}

func newLeader(m *Module, r *routine.Routine, term int64) *leader {
	l := &leader{m: m, r: r, term: term, base: m.ledger.end, firstEnd: none, actionEnd: none, stopAt: none, startup: m.restarted && !m.followed, began: m.now, moved: m.now}
	for _, p := range m.peers.all {
		l.followers = append(l.followers, newProgress(p, m.now))
	}
	return l
}

func (l *leader) run() error {
	m := l.m
	m.joinTerm(l.term, int32(m.cfg.ID))
	m.leader = l
	defer l.resign()
	for _, step := range []func() error{l.openLog, l.awaitMatch, l.commitFirstEntry, l.applyLog, l.serve} {
		if err := step(); err != nil {
			return err
		}
	}
	return l.terminate()
}

func (l *leader) openLog() (err error) {
	m := l.m
	m.enter(Leader, LeaderInit)
	if l.log, err = openLogWriter(m, l.r, l.term); err != nil {
		return err
	}
	if err := m.ledger.beginTerm(l.r, l.term); err != nil {
		return err
	}
	info := l.log.pub.Info()
	return m.ledger.record(l.r, l.log.tagged.String(), archiveclient.Local, info.SessionID, shape{info.InitialTermID, info.TermLength, int32(info.MTU)}, nil)
}

// awaitMatch waits for a majority to enter the term. Any later leader then has the term in its own log,
// which is what makes it safe to write entries in it.
func (l *leader) awaitMatch() error {
	m := l.m
	m.enter(Leader, LeaderLogReplication)
	for _, f := range l.followers {
		f.heard = m.now
		if !f.peer.claimed.IsZero() {
			l.describeTerms(f)
		}
	}
	l.moved = m.now
	m.peers.listen(l.hear)
	matched := func(p *peer) bool { return l.progressOf(p).hasEntered(l.term, l.base) }
	if err := l.lead("a majority to match the log", func() bool { return m.peers.isMajority(matched) }); err != nil {
		return err
	}
	// A follower that joins before the first entry is spared a catch-up, so those about to get a moment.
	grace := m.now.Add(3 * m.cfg.StatusInterval)
	return l.lead("the other followers", func() bool {
		return !m.now.Before(grace) || !slices.ContainsFunc(l.followers, func(f *progress) bool {
			p := f.peer
			deaf := p.isKin() && p.pulse.promised < l.term
			return !p.claimed.IsZero() && p.claim.position == l.base && !matched(p) && !deaf
		})
	})
}

func (l *leader) commitFirstEntry() error {
	m := l.m
	return l.lead("the term's first entry to be committed", func() bool {
		if l.firstEnd == none {
			event := clustermsg.NewLeadershipTermEvent{
				LeadershipTermID: l.term, Timestamp: l.log.now, TermBaseLogPosition: l.base, LeaderMemberID: int32(m.cfg.ID),
				LogSessionID: l.log.pub.Info().SessionID, TimeUnit: clusterenv.UnitCode(m.cfg.TimeUnit), AppVersion: m.env.AppVersion,
			}
			event.LogPosition = l.log.positionAfter(event.EncodedLength())
			if end, ok := l.log.offer(event.Append(nil), nil); ok {
				l.firstEnd = end
				l.r.Worked(1)
			}
		}
		return l.commit > 0
	})
}

func (l *leader) applyLog() error {
	m := l.m
	m.enter(Leader, LeaderReplay)
	l.live = &liveLog{
		position: l.firstEnd, channel: l.log.spyChannel(), sessionID: l.log.pub.Info().SessionID,
		role: Leader, startup: l.startup, own: l.log.release, release: l.log.close,
	}
	m.applier.offer(l.live)
	l.moved = m.now
	return l.lead("the log to be applied", func() bool { return l.live.joined })
}

func (l *leader) serve() error {
	m := l.m
	m.enter(Leader, LeaderReady)
	l.sessions = openSessions(l)
	m.counters.toggle.Set(toggleNeutral)
	m.showSuspension()
	m.enter(Leader, ElectionClosed)
	logTimer, logMessage := l.log.appendTimer, l.log.appendServiceMessage
	handedOver := false
	err := l.lead("the end of the term", func() bool {
		l.obey()
		if t := m.transfer; t != nil && t.term == l.term && l.stopAt == none {
			handedOver = l.handOver(t)
		}
		if l.accepting() {
			work := m.state.timers.expire(l.log.now, internalBatch, logTimer)
			for i := range m.state.outboxes {
				work += m.state.outboxes[i].send(internalBatch, logMessage)
			}
			l.r.Worked(work)
		}
		return l.stopAt != none || handedOver
	})
	if handedOver {
		return errHandedOver
	}
	return err
}

// accepting reports whether entries may be appended now.
func (l *leader) accepting() bool {
	return l.sessions != nil && l.actionEnd == none && !l.m.state.suspended && l.m.transfer == nil
}

// lead does a leader's duties until done. Their own checks bound the wait.
func (l *leader) lead(what string, done func() bool) error {
	m := l.m
	return l.r.Await(what, routine.Forever, func() (bool, error) {
		if err := errors.Join(l.log.err, m.ledger.refresh()); err != nil {
			return false, err
		}
		l.log.tick(m.timestamp(m.now))
		l.advanceCommit()
		l.announceCommit()
		if !m.now.Before(l.nextCheck) {
			l.nextCheck = m.now.Add(choreInterval)
			if err := l.check(); err != nil {
				return false, err
			}
		}
		return done(), nil
	})
}

func (l *leader) check() error {
	m := l.m
	l.log.maintain()
	for _, f := range l.followers {
		l.serveCatchup(f)
	}
	// Followers leave once they have applied the last entry, which the leader may take longer to do.
	if len(l.followers) == 0 || l.stopAt != none && l.commit >= l.stopAt {
		return nil
	}
	// Until it has matched, a follower may be copying or replaying in silence, and its canvasses count as progress.
	timeout := m.cfg.HeartbeatTimeout
	if l.commit == 0 {
		if m.now.Sub(l.moved) > 2*m.cfg.joinTimeout() {
			return errors.New("no majority joined the term")
		}
		timeout = m.cfg.joinTimeout()
	}
	active := func(p *peer) bool {
		heard := l.progressOf(p).heard
		lost := p.isKin() && m.isSilent(heard) && m.isSilent(p.pulsed)
		return !lost && m.now.Sub(heard) <= timeout
	}
	l.logAttendance(active)
	if !m.peers.isMajority(active) {
		return errors.New("inactive follower quorum")
	}
	m.noticeDamage()
	if err := cmp.Or(m.checkDamage(), l.checkSupply(active)); err != nil {
		return err
	}
	l.helpStranded()
	if l.live == nil {
		return nil
	}
	return l.checkProgress()
}

// logAttendance counts no error, since members are also stopped on purpose.
func (l *leader) logAttendance(active func(*peer) bool) {
	for _, f := range l.followers {
		switch missed := !active(f.peer); {
		case missed == f.missed || l.stopAt != none:
		case missed:
			l.m.log.Warn("a follower is silent", "follower", f.peer.ID)
			f.missed = true
		default:
			l.m.log.Info("a follower is back", "follower", f.peer.ID)
			f.missed = false
		}
	}
}

// checkProgress fails when the leader's own disk or service holds up every client, which a follower's cannot.
func (l *leader) checkProgress() error {
	m, timeout := l.m, l.m.cfg.HeartbeatTimeout
	if !l.live.joined {
		timeout = m.cfg.joinTimeout()
	}
	position := m.env.Gauge.Position(m.applier.position)
	if m.env.Gauge == nil && m.applier.roll != nil {
		// The applier waits for the services, whose progress then shows only in the room that they make.
		position = l.log.pub.Limit()
	}
	idle := l.live.joined && m.ledger.end == l.log.position() && position >= m.applier.position && m.applier.roll == nil
	if idle || m.state.snapshotDue || position != l.lastMoved {
		l.moved, l.lastMoved = m.now, position
	}
	if m.now.Sub(l.moved) > timeout {
		return fmt.Errorf("%w: its disk or its service has stood at %d for %v", errStalled, position, timeout)
	}
	return nil
}

func (l *leader) hear(from *peer, message any) error {
	f, term := l.progressOf(from), int64(none)
	switch message := message.(type) {
	case *clustermsg.AppendPosition:
		if term = message.LeadershipTermID; term <= l.term {
			l.takeReport(f, message)
		}
	case *clustermsg.CanvassPosition:
		if term = message.LogLeadershipTermID; term <= l.term {
			l.takeCanvass(f, logMark{term, message.LogPosition})
		}
	case *clustermsg.CatchupPosition:
		if message.LeadershipTermID == l.term {
			l.requestCatchup(f, message)
		}
	case *clustermsg.Vote:
		if message.CandidateTermID == l.term && from.claimed.IsZero() {
			l.takeCanvass(f, logMark{message.LogLeadershipTermID, message.LogPosition})
		}
	case *clustermsg.TerminationAck:
		f.terminated = f.terminated || message.LeadershipTermID == l.term
	case *clustermsg.RequestVote:
		term = message.CandidateTermID
	case *clustermsg.NewLeadershipTerm:
		term = message.LeadershipTermID
	case *clustermsg.CommitPosition:
		term = message.LeadershipTermID
	}
	if term > l.term && !l.ending {
		return fmt.Errorf("%w: member %d is in term %d", errSuperseded, from.ID, term)
	}
	return nil
}

// describeTerms tells a follower where the term after its last begins and ends, and how to join the live log.
// A Java follower that is past its election would take the log position in it for a commit, so it is only
// ever an answer.
func (l *leader) describeTerms(f *progress) {
	m := l.m
	message := clustermsg.NewLeadershipTerm{
		LogLeadershipTermID: f.peer.claim.term, NextLeadershipTermID: none, NextTermBaseLogPosition: none, NextLogPosition: none,
		LeadershipTermID: l.term, TermBaseLogPosition: l.base, LogPosition: l.log.position(), CommitPosition: l.commitFor(f),
		LeaderRecordingID: m.ledger.recordingID, Timestamp: m.timestamp(m.now), LeaderMemberID: int32(m.cfg.ID),
		LogSessionID: l.log.pub.Info().SessionID, AppVersion: m.env.AppVersion, IsStartup: l.startup && l.sessions == nil,
	}
	if f.peer.claim.term < l.term {
		next, found := m.ledger.terms.Term(f.peer.claim.term + 1)
		// A Skein member that is told of no next term starts from a snapshot.
		if found {
			message.NextLeadershipTermID, message.NextTermBaseLogPosition, message.NextLogPosition = next.TermID, next.TermBase, next.LogPosition
		} else if !f.peer.isKin() {
			m.errors.Warn(m.now, fmt.Errorf("member %d needs term %d, from before this member's log begins: seed it from a backup",
				f.peer.ID, f.peer.claim.term+1))
			return
		}
	}
	m.peers.out = message.Append(m.peers.out[:0])
	f.peer.send(m.peers.out)
}

func (l *leader) resign() {
	m := l.m
	m.peers.listen(nil)
	m.leader = nil
	m.counters.toggle.Set(toggleInactive)
	if l.sessions != nil {
		l.sessions.close()
	}
	m.state.timers.rewind()
	for i := range m.state.outboxes {
		m.state.outboxes[i].rewind()
	}
	for _, f := range l.followers {
		l.stopCatchup(f)
	}
	switch {
	case l.live != nil:
		m.applier.withdraw(l.live)
	case l.log != nil:
		l.log.close()
	}
}
