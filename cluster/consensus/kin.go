package consensus

import (
	"fmt"
	"time"

	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// kinStreamOffset sets the stream of pulses apart from the consensus stream, whose endpoint it shares.
// A Java member has no subscriber to it, so its driver ignores it.
const kinStreamOffset = 10_000

// kin exchanges pulses with the other Skein members. It runs whatever the module is waiting for,
// so a member's silence here means that it is dead, frozen or cut off.
type kin struct {
	m     *Module
	inbox *stream.Inbox
	run   int64

	sent stance
	next time.Time
}

func openKin(m *Module, r *routine.Routine) (*kin, error) {
	k := &kin{m: m, run: 1 + m.env.Rand.Int64N(1<<62)}
	if len(m.peers.all) == 0 {
		return k, nil
	}
	sub, err := m.env.Subscribe(r, m.cfg.ownConsensus(), m.env.ConsensusStream+kinStreamOffset)
	if err != nil {
		return nil, err
	}
	m.atClose(sub.Close)
	k.inbox = stream.NewInbox(sub, k.hear)
	for _, p := range m.peers.all {
		p.pulses.wanted = true
	}
	m.peers.maintain()
	return k, nil
}

func (k *kin) poll() int {
	if k == nil || k.inbox == nil {
		return 0
	}
	work := k.inbox.Poll(inboxBatch)
	if work > 0 {
		k.react()
	}
	return work
}

// react judges the leader by the latest news, and sends a pulse if one is due.
func (k *kin) react() {
	m := k.m
	if m.follower != nil {
		m.follower.judgeLeader()
	}
	if k.inbox != nil && (m.stance() != k.sent || !m.now.Before(k.next)) {
		k.announce()
	}
}

func (k *kin) announce() {
	m := k.m
	own := pulse{
		version: pulseVersion, capabilities: pulseCapabilities, member: int64(m.cfg.ID), run: k.run,
		stance: m.stance(), holdings: m.holdings(), needs: m.needs(), holds: m.keeper.holds(), digests: m.digests.latest,
		claim: m.keeper.tellClaim(),
	}
	interval := min(m.cfg.HeartbeatInterval, m.cfg.FailoverTimeout/4)
	k.sent, k.next = own.stance, m.now.Add(interval)
	for _, p := range m.peers.all {
		own.echo = p.pulse.run
		m.peers.out = own.append(m.peers.out[:0])
		// A peer that is only just connecting should not have to wait for the next round of pulses.
		if !p.pulses.send(m.peers.out) && p.isKin() && !m.isSilent(p.pulsed) {
			k.next = m.now.Add(interval / 8)
		}
	}
}

func (k *kin) hear(message []byte, reader *stream.Reader) stream.Action {
	m := k.m
	if action, ok := m.peers.vet(nil, reader.Image()); !ok {
		return action
	}
	var heard pulse
	if err := heard.decode(message); err != nil {
		m.errors.Warn(m.now, fmt.Errorf("pulse from %s: %w", reader.Image().Info().SourceIdentity, err))
		return stream.Continue
	}
	from := m.peers.find(int32(heard.member))
	if from == nil {
		return stream.Continue
	}
	if m.noteWord(from); heard.run != from.pulse.run {
		k.next, from.back = m.now, time.Time{}
	}
	from.pulse, from.pulsed, from.foreign = heard, m.now, time.Time{}
	if heard.echo == k.run {
		from.noteTerm(heard.promised)
	}
	m.digests.note(from.ID, heard.digestAt, heard.digests)
	m.keeper.hearClaim(heard.claim)
	return stream.Continue
}

func (m *Module) stance() stance {
	s := stance{promised: m.voter.promised, term: m.term, leader: int64(m.leaderID), successor: none, digestAt: m.digests.latestAt}
	flag := func(bit int64, set bool) {
		if set {
			s.condition |= bit
		}
	}
	flag(pulseServing, m.staged.Election == ElectionClosed)
	flag(pulseMayLead, m.cfg.mayLead() && !m.leaving.Load())
	flag(pulseRecovering, m.amnesia.active)
	if f := m.follower; f != nil {
		flag(pulseSuspects, f.suspects)
		if f.leader.leads(f.term) {
			s.successor = f.leader.pulse.successor
		}
	} else if t := m.transfer; t != nil && t.target != nil && t.term == m.term {
		s.successor = int64(t.target.ID)
	}
	return s
}

func (m *Module) holdings() holdings {
	h := holdings{logRecording: m.ledger.recordingID, logStart: m.ledger.start, committed: m.applier.limit()}
	var found bool
	if h.snapshot, found = m.ledger.terms.LatestSnapshots(m.cfg.Services); !found || h.snapshot.LogPosition == m.digests.ownOddAt {
		h.snapshot.LogPosition = none
	}
	return h
}

// isSilent reports that nothing has been heard for the failover time-out, during all of which this member was listening.
func (m *Module) isSilent(heard time.Time) bool {
	return min(m.now.Sub(heard), m.now.Sub(m.awake)) > m.cfg.FailoverTimeout
}

// noteWord notices the end of a Skein member's silence, whichever side stood still or was cut off.
// The streams are reliable, so what it said meanwhile arrives then, as if it were news.
func (m *Module) noteWord(p *peer) {
	if p.isKin() && m.now.Sub(p.heard) > m.cfg.FailoverTimeout {
		p.back = m.now
	}
	p.heard = m.now
}

// isKin reports that the peer is a Skein member, or was when it was last heard.
func (p *peer) isKin() bool { return !p.pulsed.IsZero() && p.foreign.IsZero() }

func (m *Module) isLiveKin(p *peer) bool {
	return p.isKin() && m.now.Sub(p.pulsed) <= m.cfg.FailoverTimeout
}

// leads reports that the peer's last pulse came from the leader of a term.
func (p *peer) leads(term int64) bool {
	return !p.pulsed.IsZero() && p.pulse.term == term && p.pulse.leader == int64(p.ID)
}

func (p *peer) isRecovering() bool { return p.isKin() && p.pulse.is(pulseRecovering) }
