package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/clusterenv"
)

// AnyMember lets the leader choose its successor.
const AnyMember = -1

var (
	// ErrNotLeader refuses a transfer on a member that is not serving as leader.
	ErrNotLeader = errors.New("this member is not the leader")
	// ErrNoSuccessor refuses a transfer when the member asked for, or every member, cannot take over.
	// Only a Skein member that is serving and may lead can.
	ErrNoSuccessor = errors.New("no member can take over")

	errTransferring = errors.New("a transfer is already under way, or the member is stopping")
	errHandedOver   = fmt.Errorf("%w: handed over", errSuperseded)
)

const (
	// transferCourtesy bounds the wait for what makes a transfer smoother but that it can do without.
	transferCourtesy = 100 * time.Millisecond
	// snapshotPatience bounds the wait for a snapshot that is under way, during which no member could serve.
	snapshotPatience = time.Minute
)

// transfer is a planned change of leader. The leader stops taking ingress, lets its log be committed and answered,
// and steps down. An ordinary election follows, in which the others let the successor go first.
type transfer struct {
	wanted int
	done   func(error)

	// target is nil when a member that is leaving has nobody to name.
	target *peer
	term   int64
	// since is when the current phase began.
	began, since          time.Time
	roll                  *rollCall
	farewell, steppedDown bool
}

// closedToTransfers stays in a closed module's slot, so that no request waits there for ever.
var closedToTransfers = new(transfer)

// Transfer asks the leader to hand over to a member, or to [AnyMember]. The channel gets one result,
// once the new leader serves. It is safe from any goroutine.
func (m *Module) Transfer(to int) <-chan error {
	result := make(chan error, 1)
	if !m.transferRequest.CompareAndSwap(nil, &transfer{wanted: to, done: func(err error) { result <- err }}) {
		result <- errTransferring
	}
	return result
}

// Leave is Transfer for a member that is about to close, which from now on neither stands nor takes over.
// Its log is committed first even if nobody can be named to take over, and a transfer that is under way ends first.
// The channel is closed when nothing is left to wait for. It may be called again.
func (m *Module) Leave() <-chan struct{} {
	m.leaving.Store(true)
	return m.left
}

// depart is the last transfer. Without it the others still elect a leader at once.
func (m *Module) depart() *transfer {
	return &transfer{wanted: AnyMember, done: func(err error) {
		if err != nil && !errors.Is(err, ErrNotLeader) && !errors.Is(err, ErrNoSuccessor) {
			m.log.Warn("stopping without a finished handover", "cause", err)
		}
		m.noteLeft()
	}}
}

func (m *Module) noteLeft() {
	if !m.hasLeft {
		m.hasLeft = true
		close(m.left)
	}
}

// answerNodeToggle takes what a tool asks of this member alone. The toggle returns to neutral when that is over.
func (m *Module) answerNodeToggle() {
	toggle := m.counters.nodeToggle
	switch request := toggle.Get(); {
	case request == toggleNeutral:
	case request >= clusterenv.TransferToggle+AnyMember:
		m.transferRequest.CompareAndSwap(nil, &transfer{wanted: int(request - clusterenv.TransferToggle), done: func(err error) {
			if err != nil {
				m.errors.Warn(m.now, fmt.Errorf("leadership transfer failed: %w", err))
			}
			toggle.Set(toggleNeutral)
		}})
	case request != toggleInactive:
		m.errors.Warn(m.now, fmt.Errorf("node control toggle %d is not supported: there are no standby snapshots, "+
			"and skein cluster validate-recording-log checks the recording log", request))
		fallthrough
	default:
		toggle.Set(toggleNeutral)
	}
}

// tendTransfer begins a transfer that has been asked for, and ends one that is over.
func (m *Module) tendTransfer() {
	if m.leaving.Load() && !m.hasLeft && m.transfer == nil {
		m.transferRequest.CompareAndSwap(nil, m.depart())
	}
	t := m.transferRequest.Load()
	if t == nil {
		return
	}
	var err error
	if m.transfer == nil {
		if err = m.beginTransfer(t); err == nil {
			return
		}
	} else if over, failure := m.transferOutcome(t); over {
		err = failure
	} else {
		return
	}
	m.transfer = nil
	m.transferRequest.Store(nil)
	t.done(err)
}

func (m *Module) beginTransfer(t *transfer) error {
	l := m.leader
	if l == nil || l.sessions == nil || l.stopAt != none {
		return ErrNotLeader
	}
	able := slices.DeleteFunc(slices.Clone(l.followers), func(f *progress) bool {
		p := f.peer
		return t.wanted != AnyMember && t.wanted != p.ID ||
			!m.isLiveKin(p) || !p.pulse.is(pulseServing|pulseMayLead) || p.isRecovering() || p.pulse.term != l.term
	})
	switch {
	case len(able) > 0:
		t.target = slices.MaxFunc(able, func(a, b *progress) int { return cmp.Compare(a.report.position, b.report.position) }).peer
	case t.wanted == m.cfg.ID:
		return fmt.Errorf("%w: member %d leads already", ErrNoSuccessor, t.wanted)
	case t.wanted != AnyMember:
		return fmt.Errorf("%w: member %d is not a Skein member that is serving and may lead", ErrNoSuccessor, t.wanted)
	case !m.leaving.Load():
		return ErrNoSuccessor
	}
	t.term, t.began, t.since, m.transfer = l.term, m.now, m.now, t
	m.kin.react()
	return nil
}

func (m *Module) transferOutcome(t *transfer) (over bool, err error) {
	waited, patience := m.now.Sub(t.since), 2*m.cfg.ElectionTimeout
	switch {
	case !t.steppedDown && (m.leader == nil || m.leader.term != t.term):
		return true, ErrNotLeader
	case !t.steppedDown && !t.farewell && waited > patience:
		return true, fmt.Errorf("the log was not committed, applied and passed on within %v, so this member still leads", patience)
	case !t.steppedDown:
		return false, nil
	case t.target == nil:
		return true, nil
	case m.term > t.term && m.leaderID != none && m.leaderServes():
		if t.wanted != AnyMember && int(m.leaderID) != t.wanted {
			return true, fmt.Errorf("member %d was elected instead", m.leaderID)
		}
		return true, nil
	case m.leaving.Load() && !slices.ContainsFunc(m.peers.all, func(p *peer) bool { return m.isLiveKin(p) && p.pulse.is(pulseMayLead) }):
		return true, ErrNoSuccessor
	}
	return waited > patience, fmt.Errorf("no new leader was serving after %v", patience)
}

func (m *Module) leaderServes() bool {
	if f := m.follower; f != nil && f.leader.isKin() {
		return f.leader.leads(f.term) && f.leader.pulse.is(pulseServing)
	}
	return m.staged.Election == ElectionClosed
}

// handOver reports that the leader is ready to step down. After the farewell there is no way back,
// since clients then rely on nothing more being appended in this term.
func (l *leader) handOver(t *transfer) bool {
	m, end := l.m, l.log.position()
	hurried := m.now.Sub(t.since) > transferCourtesy
	if t.farewell {
		t.steppedDown = hurried || l.sessions.flushed()
		if t.steppedDown {
			t.since = m.now
		}
		return t.steppedDown
	}
	if m.state.snapshotDue && m.now.Sub(t.began) < snapshotPatience {
		t.since = m.now
	}
	if l.actionEnd != none || !m.applier.restingAt(end) {
		return false
	}
	if t.roll == nil {
		t.roll = &rollCall{position: l.log.entriesEnd}
		m.applier.roll = t.roll
	}
	if !t.roll.done || t.target != nil && l.inTerm(l.progressOf(t.target)) < end {
		return false
	}
	uninformed := t.target != nil && slices.ContainsFunc(m.peers.all, func(p *peer) bool {
		return m.isLiveKin(p) && p.pulse.is(pulseServing) && p.pulse.successor != int64(t.target.ID)
	})
	if uninformed && !hurried {
		return false
	}
	l.sessions.bidFarewell(t.roll)
	t.farewell, t.since = true, m.now
	l.r.Worked(1)
	return false
}

// successor is the member to which the last leader handed over, or none.
func (m *Module) successor() int64 {
	if own := m.stance(); own.successor != none {
		return own.successor
	}
	for _, p := range m.peers.all {
		if m.isLiveKin(p) && p.pulse.term == m.term && p.pulse.successor != none {
			return p.pulse.successor
		}
	}
	return none
}
