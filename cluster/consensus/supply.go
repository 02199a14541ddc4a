package consensus

import (
	"fmt"
	"slices"
	"time"
)

// supply is what a leader knows of its failures to replay its log.
type supply struct {
	// catchupFailed lasts until the next check. The fault may be the follower's.
	catchupFailed bool
	nextHandOver  time.Time
}

// hunger begins with the first failed replay since a follower reached position.
type hunger struct {
	position int64
	since    time.Time
}

// checkSupply makes way for another leader when followers starve: they stand still while replays keep failing.
// It does not write over what the disk cannot read, since the error may pass, and a write may need that very read.
func (l *leader) checkSupply(active func(*peer) bool) error {
	m, s := l.m, &l.supply
	unreadable := m.env.Mender != nil && m.env.Mender.ReadFailed()
	if !unreadable && !s.catchupFailed {
		return nil
	}
	s.catchupFailed = false
	// Only what is committed can be mended, so waiting does not help with damage beyond that.
	hopeless := m.damage.position >= l.commit && m.damage.met.After(l.began)
	var starved []*peer
	for _, f := range l.followers {
		if l.inTerm(f) >= l.log.position() || !active(f.peer) && !m.isLiveKin(f.peer) {
			continue
		}
		h, position := &f.catchup.hunger, max(f.report.position, f.peer.claim.position)
		if h.since.IsZero() || h.position != position {
			*h = hunger{position, m.now}
		}
		if hopeless || m.now.Sub(h.since) > m.cfg.joinTimeout() {
			starved = append(starved, f.peer)
		}
	}
	if len(starved) == 0 {
		return nil
	}
	fed := func(p *peer) bool { return active(p) && !slices.Contains(starved, p) }
	// A Java member cannot be handed the lead, but can win it.
	javaMayLead := m.cfg.AppointedLeader == nil && slices.ContainsFunc(l.followers, func(f *progress) bool {
		return !f.peer.isKin() && fed(f.peer) && l.inTerm(f) >= l.commit
	})
	reason := fmt.Errorf("%w: its archive cannot replay the log that member %d needs", errStalled, starved[0].ID)
	if !m.peers.isMajority(fed) || unreadable && javaMayLead {
		return reason
	}
	// The others still commit, so this member leads on unless one of them can take over.
	if unreadable && !m.now.Before(s.nextHandOver) {
		s.nextHandOver = m.now.Add(m.cfg.joinTimeout())
		m.errors.Warn(m.now, reason)
		m.Transfer(AnyMember)
	}
	return nil
}
