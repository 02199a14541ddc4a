package consensus

import (
	"slices"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
)

// Followers need the commit only to apply the log and to open their windows, and each message wakes them,
// so it is held back until one of these is reached. The bytes are a quarter of Java's default window.
const (
	commitHoldTime  = 2 * time.Millisecond
	commitHoldBytes = 32 << 10
)

// progress is what a leader knows of one follower.
type progress struct {
	peer *peer
	// report is its last AppendPosition, unless it has canvassed since.
	report logMark
	// furthest holds the highest term and position that it has named while joining.
	furthest logMark
	// heard is when it last reported, and advanced when it last reported progress or had none to make.
	heard, advanced time.Time

	told   int64
	toldAt time.Time

	catchup    catchup
	terminated bool
	// missed says that its absence has been logged.
	missed bool
}

func newProgress(p *peer, now time.Time) *progress {
	return &progress{peer: p, report: logMark{none, none}, furthest: logMark{none, none}, heard: now, told: none}
}

func (l *leader) progressOf(p *peer) *progress {
	return l.followers[slices.Index(l.m.peers.all, p)]
}

// hasEntered reports that the follower has term in its list of terms. A Java follower also reports the term
// while it copies older ones, but then its last canvass was short of the base.
func (f *progress) hasEntered(term, base int64) bool {
	return f.report.term == term && f.report.position >= base && f.peer.claim.position >= base
}

func (l *leader) takeReport(f *progress, message *clustermsg.AppendPosition) {
	l.noteApproach(f, logMark{none, message.LogPosition})
	if message.LogPosition > f.report.position || message.LogPosition >= l.commit {
		f.advanced = l.m.now
	}
	f.report, f.heard = logMark{message.LeadershipTermID, message.LogPosition}, l.m.now
	l.finishCatchup(f, message.Flags&catchupFlag != 0)
}

// noteApproach counts only what a follower has not reached before, since one that fails starts again and again.
func (l *leader) noteApproach(f *progress, reached logMark) {
	// A tail beyond the base is about to be cut off.
	position := reached.position
	if position > l.base && l.firstEnd == none {
		position = none
	}
	if l.commit == 0 && (reached.term > f.furthest.term || position > f.furthest.position) {
		f.furthest, l.moved = logMark{max(reached.term, f.furthest.term), max(position, f.furthest.position)}, l.m.now
	}
}

// takeCanvass forgets the follower's position: its log is not known to match until it reports again.
func (l *leader) takeCanvass(f *progress, claim logMark) {
	m := l.m
	if l.commit == 0 {
		f.heard = m.now
	}
	l.noteApproach(f, claim)
	f.peer.claim, f.peer.claimed = claim, m.now
	f.report, f.told = logMark{none, none}, none
	l.stopCatchup(f)
	f.catchup.served = false
	l.describeTerms(f)
}

// majorityPosition is the highest position that this member and enough others, by their positionOf, all have.
func (l *leader) majorityPosition(positionOf func(*leader, *progress) int64) int64 {
	own, needed := l.m.ledger.end, l.m.peers.quorum-1
	if needed == 0 {
		return own
	}
	l.ranked = l.ranked[:0]
	for _, f := range l.followers {
		if f.peer.voter {
			l.ranked = append(l.ranked, positionOf(l, f))
		}
	}
	slices.Sort(l.ranked)
	return min(own, l.ranked[len(l.ranked)-needed])
}

// inTerm is the only kind of position that commits. A member that reports an older term may still vote with
// that term, and so help to elect a shorter log.
func (l *leader) inTerm(f *progress) int64 {
	if f.report.term != l.term {
		return none
	}
	return f.report.position
}

// replayedTo also counts a Java follower that this leader's catch-up replay has fed, and which reports its old
// term until it has applied this term's first entry.
func (l *leader) replayedTo(f *progress) int64 {
	if f.catchup.served {
		return f.report.position
	}
	return l.inTerm(f)
}

// advanceCommit commits nothing short of the term's first entry: until a majority holds that, a later leader
// could still replace older entries that a majority holds.
func (l *leader) advanceCommit() {
	if l.firstEnd == none {
		return
	}
	if position := l.majorityPosition((*leader).inTerm); position >= l.firstEnd && position > l.commit {
		l.commit = position
		l.m.applier.commit(position)
	}
}

// commitFor is the true commit once there is one. Before that it is a release value, without which a Java
// follower would wait for ever to finish copying, or to replay the entry that makes it report this term.
// A Go follower ignores values up to the base, and never earns a higher one.
func (l *leader) commitFor(f *progress) int64 {
	if l.commit > 0 {
		return l.commit
	}
	if l.firstEnd != none && f.report.term < l.term && l.replayedTo(f) >= l.firstEnd && l.majorityPosition((*leader).replayedTo) >= l.firstEnd {
		return l.firstEnd
	}
	return max(min(l.majorityPosition((*leader).inTerm), l.base), 0)
}

// announceCommit is also the leader's heartbeat.
func (l *leader) announceCommit() {
	m := l.m
	for _, f := range l.followers {
		position, held := l.commitFor(f), m.now.Sub(f.toldAt)
		pressing := position-f.told >= commitHoldBytes || held >= commitHoldTime || !l.accepting()
		if position > f.told && pressing || held >= m.cfg.HeartbeatInterval {
			message := clustermsg.CommitPosition{LeadershipTermID: l.term, LogPosition: position, LeaderMemberID: int32(m.cfg.ID)}
			m.peers.out = message.Append(m.peers.out[:0])
			if f.peer.send(m.peers.out) {
				f.told, f.toldAt = position, m.now
				l.r.Worked(1)
			}
		}
	}
}
