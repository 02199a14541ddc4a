package consensus

import "time"

const (
	// A leader may spend one part in paceShare of its time waiting for laggards, and paceBurst at a stretch.
	paceShare = 4
	paceBurst = 200 * time.Millisecond
	// paceStall is how long a laggard may stand still before it is no longer waited for.
	paceStall = 100 * time.Millisecond
)

// pacer keeps a follower that is briefly behind within reach of the live log. The log moves at the pace of
// the fastest follower and can resend only half a term, and a follower that drops out of that must catch up
// from the archive, which costs every member more than a short wait. A follower that stays slow uses up the
// allowance, and is left behind.
type pacer struct {
	allowance time.Duration
	last      time.Time
	waiting   bool
}

// ingressLimit is the log position from which clients' messages must wait, to be called once in each poll.
func (l *leader) ingressLimit() int64 {
	p, now := &l.pacer, l.m.now
	elapsed := min(now.Sub(p.last), paceBurst*paceShare)
	if p.allowance += elapsed / paceShare; p.waiting {
		p.allowance -= elapsed
	}
	p.allowance, p.last = min(max(p.allowance, 0), paceBurst), now

	position, reach := l.log.position(), int64(l.m.ledger.shape.termLength/2)
	limit := position + reach
	for _, f := range l.followers {
		// Only a follower beyond the majority can hold the log back here, since the others hold back the commit.
		lagging := f.report.term == l.term && f.report.position < l.commit && f.catchup.endpoint == ""
		if lagging && p.allowance > 0 && now.Sub(f.advanced) < paceStall && position-f.report.position < reach+reach/4 {
			limit = min(limit, f.report.position+reach)
		}
	}
	p.waiting = position >= limit
	return limit
}
