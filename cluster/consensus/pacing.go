package consensus

import "time"

const (
	// A majority may spend one part in paceShare of its time idle for a laggard's sake, and paceBurst at a stretch.
	paceShare = 4
	paceBurst = 200 * time.Millisecond
	// paceStall is how long a laggard may stand still before it is no longer waited for.
	paceStall = 100 * time.Millisecond
)

// pacer keeps a follower that is a little slower within reach of the live log. The log moves at the pace of
// the fastest follower, a receiver drops what is more than half a term ahead of its readers, and a sender resends
// only five eighths of a term. A follower that drops out of that must catch up from the archive, which costs every
// member more than a short wait. A follower that stays much slower uses up the allowance, and is left behind.
type pacer struct {
	allowance time.Duration
	last      time.Time
	idle      bool
}

// ingressLimit is the log position from which clients' messages must wait, to be called once in each poll.
func (l *leader) ingressLimit() int64 {
	now, position, termLength := l.m.now, l.log.position(), int64(l.m.ledger.shape.termLength)
	slowest := l.commit
	for _, f := range l.followers {
		inReach := f.report.term == l.term && f.catchup.endpoint == "" && position-f.report.position < termLength/8*5
		if inReach && now.Sub(f.advanced) < paceStall {
			slowest = min(slowest, f.report.position)
		}
	}
	return l.pacer.limit(now, position, l.commit, slowest, termLength)
}

func (p *pacer) limit(now time.Time, position, commit, slowest, termLength int64) int64 {
	elapsed := min(now.Sub(p.last), paceBurst*paceShare)
	if p.allowance += elapsed / paceShare; p.idle {
		p.allowance -= elapsed
	}
	if p.allowance, p.last = min(max(p.allowance, 0), paceBurst), now; p.allowance == 0 {
		slowest = commit
	}
	// The last eighth of the receiver's half term is for the longest message. The limit moves in steps,
	// or else a laggard's trickle of reports would keep the majority from ever being seen idle.
	limit := (slowest + termLength/8*3) &^ (termLength/16 - 1)
	p.idle = position >= limit && commit >= position
	return limit
}
