package consensus

import (
	"errors"
	"fmt"
	"time"
)

// suspicion is a follower's doubt about its leader. Doubt alone changes nothing: the follower keeps its log and
// keeps reporting until a majority shares it, so a member with a bad link or a stall of its own disturbs nobody.
type suspicion struct {
	suspects bool
	// verdict is set once a majority has given the leader up.
	verdict error
	// pulsed says that the leader has pulsed as such. A Java leader never does, and is silent while it takes
	// a snapshot, so only the full heartbeat time-out applies to it.
	pulsed bool
	// refusals is the count of refused datagrams as of the leader's word at vouched.
	refusals int64
	vouched  time.Time
}

var (
	errLeaderRefuses = errors.New("the leader's host says that its port is closed")
	errLeaderSilent  = errors.New("a majority has lost the leader")
	errSteppedDown   = fmt.Errorf("%w: the leader has stepped down", errSuperseded)
)

func (f *follower) judgeLeader() {
	m, leader, heard := f.m, f.leader, f.heard
	leads := leader.leads(f.term)
	if f.pulsed = f.pulsed || leads; leads && leader.pulsed.After(heard) {
		heard = leader.pulsed
	}
	var refusals int64
	if m.env.Refusals != nil && leader.address.IsValid() {
		refusals = m.env.Refusals(leader.address)
	}
	if !heard.Equal(f.vouched) {
		f.vouched, f.refusals = heard, refusals
	}
	var doubt error
	switch {
	case f.stopAt != none:
	case refusals > f.refusals:
		doubt = errLeaderRefuses
	case f.pulsed && !leads:
		doubt = errSteppedDown
	case f.pulsed && m.isSilent(heard):
		doubt = errLeaderSilent
	}
	f.suspects = doubt != nil
	if f.suspects && m.peers.isMajority(f.sharesDoubt) {
		f.verdict = doubt
	}
}

// sharesDoubt leaves out members that could not help to elect another leader.
func (f *follower) sharesDoubt(p *peer) bool {
	if p == f.leader || p.isRecovering() {
		return false
	}
	return f.m.isRecent(p.canvassed) || f.m.isLiveKin(p) && p.pulse.term == f.term && p.pulse.is(pulseSuspects)
}
