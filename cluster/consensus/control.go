package consensus

import (
	"errors"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
)

// The values of the control toggle, a counter that tools flip from neutral to ask the leader for something.
const (
	toggleInactive = iota
	toggleNeutral
	toggleSuspend
	toggleResume
	toggleSnapshot
	toggleShutdown
	toggleAbort
)

// obey acts on the control toggle. The toggle returns to neutral when the action is committed and done.
func (l *leader) obey() {
	m, toggle := l.m, l.m.counters.toggle
	if l.actionEnd != none {
		if m.applier.restingAt(l.actionEnd) && l.stopAt == none {
			l.actionEnd = none
			toggle.Set(toggleNeutral)
			m.showSuspension()
		}
		return
	}
	switch request, suspended := toggle.Get(), m.state.suspended; {
	case m.transfer != nil:
	case request == toggleNeutral:
		if l.snapshotIsDue() {
			m.requestSnapshot()
		}
	case request == toggleSuspend && !suspended:
		l.appendAction(clustermsg.ClusterActionSuspend)
	case request == toggleResume && suspended:
		l.appendAction(clustermsg.ClusterActionResume)
	case request == toggleSnapshot && !suspended:
		l.appendAction(clustermsg.ClusterActionSnapshot)
	case request == toggleShutdown && !suspended:
		l.appendAction(clustermsg.ClusterActionSnapshot)
		l.stopAt = l.actionEnd
	case request == toggleAbort:
		l.actionEnd = l.log.position()
		l.stopAt = l.actionEnd
	default:
		toggle.Set(toggleNeutral)
	}
}

func (l *leader) appendAction(action clustermsg.ClusterAction) {
	request := clustermsg.ClusterActionRequest{LeadershipTermID: l.term, Timestamp: l.log.now, Action: action}
	request.LogPosition = l.log.positionAfter(request.EncodedLength())
	if l.log.appendEntry(&request) {
		l.actionEnd = l.log.position()
	}
}

func (m *Module) showSuspension() {
	if m.state.suspended {
		m.counters.state.Set(moduleSuspended)
	} else {
		m.counters.state.Set(moduleActive)
	}
}

// requestSnapshot is the toggle's SNAPSHOT, from a client.
func (m *Module) requestSnapshot() bool {
	return m.counters.toggle.CompareAndSet(toggleNeutral, toggleSnapshot)
}

// terminate stops the whole cluster at stopAt.
func (l *leader) terminate() error {
	m := l.m
	order := (&clustermsg.TerminationPosition{LeadershipTermID: l.term, LogPosition: l.stopAt}).Append(nil)
	// The order is repeated, since a follower that has to rejoin meanwhile forgets it.
	var next time.Time
	remind := func() {
		l.announceCommit()
		if m.now.Before(next) {
			return
		}
		next = m.now.Add(m.cfg.HeartbeatInterval)
		for _, f := range l.followers {
			if !f.terminated {
				f.peer.send(order)
			}
		}
	}
	if err := l.lead("the last entry to be applied", func() bool { remind(); return m.applier.restingAt(l.stopAt) }); err != nil {
		return err
	}
	// From here on followers leave, so their silence is no reason for an election.
	l.ending = true
	if err := m.stopServices(l.r, l.stopAt, remind); err != nil {
		return err
	}
	err := l.r.Until("the followers to stop", m.cfg.TerminationTimeout, func() bool {
		remind()
		for _, f := range l.followers {
			if !f.terminated {
				return false
			}
		}
		return true
	})
	if errors.Is(err, routine.ErrTimeout) {
		m.errors.Warn(m.now, err)
	}
	return m.shutDown(l.stopAt)
}

// stopServices has the services stop at position, and calls meanwhile at each poll until they have.
func (m *Module) stopServices(r *routine.Routine, position int64, meanwhile func()) error {
	m.counters.state.Set(moduleTerminating)
	m.services.stopping = true
	order := clustermsg.ServiceTerminationPosition{LogPosition: position, AckRequired: true}
	if err := m.services.tell(r, order.Append(nil)); err != nil {
		return fatal(err)
	}
	err := r.Until("the services to stop", max(m.cfg.TerminationTimeout, clusterenv.ArchiveTimeout), func() bool {
		meanwhile()
		return m.services.allAcked()
	})
	return fatal(err)
}

func (m *Module) shutDown(position int64) error {
	if err := m.ledger.terms.EndTerm(m.term, position); err != nil {
		return fatal(err)
	}
	m.log.Info("shut down", "position", position)
	return ErrShutdown
}

// describeMembers answers a tool's query.
func (m *Module) describeMembers(query clustermsg.ClusterMembersQuery) []byte {
	if !query.Extended {
		return (&clustermsg.ClusterMembersResponse{
			CorrelationID: query.CorrelationID, LeaderMemberID: m.leaderID, ActiveMembers: []byte(m.cfg.Members.String()),
		}).Append(nil)
	}
	response := clustermsg.ClusterMembersExtendedResponse{
		CorrelationID: query.CorrelationID, CurrentTimeNs: m.now.UnixNano(), LeaderMemberID: m.leaderID, MemberID: int32(m.cfg.ID),
	}
	for _, member := range m.cfg.Members {
		mark, heard := logMark{none, none}, time.Unix(0, none)
		if member.ID == m.cfg.ID {
			mark, heard = m.ledger.mark(), m.now
		} else if m.leader != nil {
			f := m.leader.progressOf(m.peers.find(int32(member.ID)))
			mark, heard = f.report, f.heard
		}
		response.ActiveMembers = append(response.ActiveMembers, clustermsg.ClusterMembersExtendedResponseActiveMember{
			LeadershipTermID: mark.term, LogPosition: mark.position, TimeOfLastAppendNs: heard.UnixNano(), MemberID: int32(member.ID),
			IngressEndpoint: []byte(member.Ingress), ConsensusEndpoint: []byte(member.Consensus), LogEndpoint: []byte(member.Log),
			CatchupEndpoint: []byte(member.Catchup), ArchiveEndpoint: []byte(member.Archive),
		})
	}
	return response.Append(nil)
}

// snapshotIsDue applies the leader's schedule. A log that has not grown needs no snapshot.
func (l *leader) snapshotIsDue() bool {
	cfg, state := l.m.cfg, l.m.state
	if cfg.SnapshotBytes == 0 && cfg.SnapshotInterval == 0 || !l.accepting() {
		return false
	}
	grown := l.log.position() - state.snapshotAt
	aged := l.log.now-state.snapshotTime >= int64(cfg.SnapshotInterval/cfg.TimeUnit)
	return cfg.SnapshotBytes > 0 && grown >= cfg.SnapshotBytes || cfg.SnapshotInterval > 0 && grown > 0 && aged
}
