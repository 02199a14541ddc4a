package consensus

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
)

// session is a client session whose opening is committed.
type session struct {
	id, correlationID, openedAt int64
	responseStream              int32
	responseChannel             string
	// principal is not in snapshots, so it is empty for a session that was loaded from one.
	principal []byte
	// closeReason is set when a service has asked for the session to be closed.
	closeReason clustermsg.CloseReason
}

// sessionWatcher is told of committed openings and closings.
type sessionWatcher interface {
	opened(*session)
	closed(*session, clustermsg.CloseReason)
}

// state is what the module keeps beside the services' own. It follows from the committed log and from what
// the services have asked for while applying it, so it is the same on every member at each snapshot.
// The exception is a close that only a leader's container asks for, to be rid of a client that it cannot reply to.
type state struct {
	cfg        *settings
	appVersion int32

	term, termBase int64
	suspended      bool
	// snapshotDue holds from a snapshot entry until that snapshot is done.
	snapshotDue bool
	// snapshotAt and snapshotTime are the end and the time of the last such entry, or else of the log's start.
	snapshotAt, snapshotTime int64

	// sessions is in order of id.
	sessions      []*session
	nextSessionID int64
	watcher       sessionWatcher

	timers   timers
	outboxes []outbox
}

func newState(cfg *settings, appVersion int32) *state {
	s := &state{cfg: cfg, appVersion: appVersion, term: none, nextSessionID: 1, timers: newTimers()}
	for id := range cfg.Services {
		s.outboxes = append(s.outboxes, newOutbox(id))
	}
	return s
}

func (s *state) findSession(id int64) (int, bool) {
	return slices.BinarySearchFunc(s.sessions, id, func(s *session, id int64) int { return cmp.Compare(s.id, id) })
}

func (s *state) addSession(added *session) {
	if i, found := s.findSession(added.id); !found {
		s.sessions = slices.Insert(s.sessions, i, added)
	}
	s.nextSessionID = max(s.nextSessionID, added.id+1)
}

// apply takes the committed entry that ends at end.
func (s *state) apply(entry []byte, end int64) error {
	if header, ok := clusterenv.PeekSessionMessage(entry); ok {
		if header.ClusterSessionID >= 0 {
			return nil
		}
		box, err := s.outbox(serviceOfMessage(header.ClusterSessionID))
		if err == nil {
			box.logged(header.ClusterSessionID)
		}
		return err
	}
	template, err := clusterenv.Template(entry)
	if err != nil {
		return err
	}
	switch template {
	case clustermsg.TimerEventID:
		var event clustermsg.TimerEvent
		if _, err = event.Decode(entry); err == nil {
			s.timers.logged(event.CorrelationID)
		}
	case clustermsg.SessionOpenEventID:
		err = s.applyOpen(entry, end)
	case clustermsg.SessionCloseEventID:
		err = s.applyClose(entry)
	case clustermsg.ClusterActionRequestID:
		err = s.applyAction(entry, end)
	case clustermsg.NewLeadershipTermEventID:
		err = s.applyTerm(entry)
	}
	return err
}

func (s *state) outbox(serviceID int64) (*outbox, error) {
	if serviceID < 0 || serviceID >= int64(len(s.outboxes)) {
		return nil, fmt.Errorf("serviceId=%d invalid for serviceCount=%d", serviceID, len(s.outboxes))
	}
	return &s.outboxes[serviceID], nil
}

func (s *state) applyOpen(entry []byte, end int64) error {
	var event clustermsg.SessionOpenEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	opened := &session{
		id: event.ClusterSessionID, correlationID: event.CorrelationID, openedAt: end,
		responseStream: event.ResponseStreamID, responseChannel: string(event.ResponseChannel),
		principal: slices.Clone(event.EncodedPrincipal), closeReason: clustermsg.CloseReasonNull,
	}
	s.addSession(opened)
	if s.watcher != nil {
		s.watcher.opened(opened)
	}
	return nil
}

func (s *state) applyClose(entry []byte) error {
	var event clustermsg.SessionCloseEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	if i, found := s.findSession(event.ClusterSessionID); found {
		closed := s.sessions[i]
		s.sessions = slices.Delete(s.sessions, i, i+1)
		if s.watcher != nil {
			s.watcher.closed(closed, event.CloseReason)
		}
	}
	return nil
}

func (s *state) applyAction(entry []byte, end int64) error {
	var request clustermsg.ClusterActionRequest
	if _, err := request.Decode(entry); err != nil {
		return err
	}
	switch request.Action {
	case clustermsg.ClusterActionSuspend:
		s.suspended = true
	case clustermsg.ClusterActionResume:
		s.suspended = false
	case clustermsg.ClusterActionSnapshot:
		if clusterenv.IsMemberSnapshot(&request) {
			s.snapshotDue, s.snapshotAt, s.snapshotTime = true, end, request.Timestamp
		}
	default:
	}
	return nil
}

func (s *state) applyTerm(entry []byte) error {
	var event clustermsg.NewLeadershipTermEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	if unit := clusterenv.Unit(event.TimeUnit); unit != s.cfg.TimeUnit {
		return fmt.Errorf("incompatible timestamp units: %v log=%v", s.cfg.TimeUnit, unit)
	}
	s.term, s.termBase = event.LeadershipTermID, event.TermBaseLogPosition
	s.snapshotTime = cmp.Or(s.snapshotTime, event.Timestamp)
	return clusterenv.CheckVersion(s.appVersion, event.AppVersion, "log")
}
