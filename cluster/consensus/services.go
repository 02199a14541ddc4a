package consensus

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const serviceBatch = 64 << 10

// services is the module's end of the streams to and from its containers, which may be Java's.
type services struct {
	m     *Module
	pub   stream.Publication
	inbox *stream.Inbox

	// acks holds each service's unread acknowledgements. Both sides number them alike, from 0.
	acks      [][]serviceAck
	nextAckID int64
	started   []bool
	// streams holds those on which a service has started. On a driver that has outlived an earlier module,
	// others can still hold requests that were meant for it.
	streams []stream.Image
	// invited says that the services have been told where to start, so a first acknowledgement can be genuine.
	invited bool

	// clientIDs names each service's client, whose heartbeat shows that the service lives.
	clientIDs  []int64
	heartbeats []stream.CounterInfo
	// stopping says that the services are expected to go.
	stopping bool
}

type serviceAck struct {
	clustermsg.ServiceAck
	// digest is that of the snapshot which a Go service acknowledges, or none.
	digest int64
	// unanswered is part of a Go service's answer to a roll call.
	unanswered []int64
}

func openServices(m *Module, r *routine.Routine) (*services, error) {
	s := &services{m: m, acks: make([][]serviceAck, m.cfg.Services), started: make([]bool, m.cfg.Services)}
	sub, err := m.env.Subscribe(r, m.env.ControlChannel, m.env.ModuleStream)
	if err != nil {
		return nil, err
	}
	m.atClose(sub.Close)
	s.inbox = stream.NewInbox(sub, s.hear)
	if s.pub, err = m.env.Publish(r, m.env.ControlChannel, m.env.ServiceStream); err != nil {
		return nil, err
	}
	m.atClose(s.pub.Close)
	return s, nil
}

func (s *services) poll() int { return s.inbox.Poll(serviceBatch) }

// discardLeftovers comes just before the services are told where to start.
func (s *services) discardLeftovers() {
	for !s.invited {
		s.invited = s.poll() == 0
	}
}

// isCurrent reports whether a message is meant for this run of the module.
func (s *services) isCurrent(template int, message []byte, image stream.Image) bool {
	if template == clustermsg.ClusterMembersQueryID || slices.Contains(s.streams, image) {
		return true
	}
	var ack clustermsg.ServiceAck
	if _, err := ack.Decode(message); err != nil || ack.AckID != 0 || !s.invited {
		return false
	}
	// The acknowledgement of a second container with one id is reported, but nothing else of it may count.
	if id := int(ack.ServiceID); id < 0 || id >= len(s.started) || s.started[id] {
		return true
	}
	s.streams = append(slices.DeleteFunc(s.streams, stream.Image.IsClosed), image)
	return true
}

func (s *services) hear(message []byte, from *stream.Reader) stream.Action {
	template, err := clusterenv.Template(message)
	if err == nil && s.isCurrent(template, message, from.Image()) {
		err = s.handle(template, message)
	}
	if err != nil && errors.As(err, new(fatalError)) {
		s.m.fail(err)
		return stream.Break
	}
	if err != nil {
		s.m.errors.Record(s.m.now, fmt.Errorf("request from a service: %w", err))
	}
	return stream.Continue
}

func (s *services) handle(template int, message []byte) (err error) {
	state := s.m.state
	switch template {
	case clustermsg.SessionMessageHeaderID:
		header, ok := clusterenv.PeekSessionMessage(message)
		if !ok {
			return clusterenv.ErrSessionHeader
		}
		box, err := state.outbox(header.ClusterSessionID)
		if err != nil {
			return err
		}
		return fatal(box.add(message[clusterenv.SessionHeaderLength:]))
	case clustermsg.ScheduleTimerID:
		var request clustermsg.ScheduleTimer
		if _, err = request.Decode(message); err == nil {
			state.timers.schedule(request.CorrelationID, request.Deadline)
			err = fatal(state.timers.checkLimit(s.m.cfg.MaxTimers))
		}
	case clustermsg.CancelTimerID:
		var request clustermsg.CancelTimer
		if _, err = request.Decode(message); err == nil {
			state.timers.cancel(request.CorrelationID)
		}
	case clustermsg.CloseSessionID:
		var request clustermsg.CloseSession
		_, err = request.Decode(message)
		if i, found := state.findSession(request.ClusterSessionID); found && err == nil {
			state.sessions[i].closeReason = clustermsg.CloseReasonServiceAction
		}
	case clustermsg.ServiceAckID:
		var ack serviceAck
		var length int
		if length, err = ack.Decode(message); err == nil {
			ack.digest, ack.unanswered = clusterenv.ReadDigest(message[length:]), clusterenv.ReadUnanswered(message[length:])
			err = s.takeAck(ack)
		}
	case clustermsg.ClusterMembersQueryID:
		var query clustermsg.ClusterMembersQuery
		if _, err = query.Decode(message); err == nil {
			_, err = stream.Offer(s.pub, s.m.describeMembers(query), nil)
		}
	}
	return err
}

func (s *services) takeAck(ack serviceAck) error {
	id := int(ack.ServiceID)
	if id < 0 || id >= len(s.acks) {
		return fmt.Errorf("serviceId=%d invalid for serviceCount=%d", id, len(s.acks))
	}
	if ack.AckID == 0 && s.started[id] {
		return fmt.Errorf("%w: possible duplicate serviceId=%d", ErrDuplicateService, id)
	}
	s.started[id] = true
	s.acks[id] = append(s.acks[id], ack)
	return nil
}

// awaitAcks waits, for as long as the services live, until each has acknowledged position.
func (s *services) awaitAcks(r *routine.Routine, position int64) ([]serviceAck, error) {
	return s.awaitAcksBetween(r, position, position)
}

func (s *services) awaitAcksBetween(r *routine.Routine, position, limit int64) ([]serviceAck, error) {
	if err := r.Until("the services", routine.Forever, s.allAcked); err != nil {
		return nil, err
	}
	acks := make([]serviceAck, len(s.acks))
	for id := range s.acks {
		ack := s.acks[id][0]
		if ack.AckID != s.nextAckID || ack.LogPosition < position || ack.LogPosition > limit {
			return nil, fatal(fmt.Errorf("ack out of sequence: expected ackId=%d logPosition=%d, received %+v", s.nextAckID, position, ack.ServiceAck))
		}
		acks[id], s.acks[id] = ack, s.acks[id][1:]
	}
	s.nextAckID++
	return acks, nil
}

func (s *services) allAcked() bool {
	if !s.m.recovered {
		s.poll()
	}
	return !slices.ContainsFunc(s.acks, func(acks []serviceAck) bool { return len(acks) == 0 })
}

func (s *services) tell(r *routine.Routine, message []byte) error {
	if len(s.acks) == 0 {
		return nil
	}
	return r.Await("room to write to the services", routine.Forever, func() (bool, error) {
		_, err := s.pub.Offer(message, nil)
		if errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected) {
			return false, nil
		}
		return true, fatal(err)
	})
}

// invite moves the services to another stream of the log, once they have applied all that comes before it.
func (s *services) invite(r *routine.Routine, join *clustermsg.JoinLog) error {
	join.MemberID = int32(s.m.cfg.ID)
	if err := s.tell(r, join.Append(nil)); err != nil {
		return err
	}
	_, err := s.awaitAcks(r, join.LogPosition)
	return err
}

func (s *services) checkAlive() error {
	if s.stopping {
		return nil
	}
	counters := s.m.env.Streams.Counters()
	for id, clientID := range s.clientIDs {
		if id == len(s.heartbeats) {
			beat, _ := clusterenv.FindHeartbeat(counters, clientID)
			s.heartbeats = append(s.heartbeats, beat)
		}
		if clientID == s.m.env.Streams.ClientID() {
			continue
		}
		beat := s.heartbeats[id]
		if _, alive := counters.Value(beat.ID, beat.RegistrationID); !alive || beat.TypeID != clusterenv.CounterClientHeartbeat {
			return fmt.Errorf("the Aeron client in service closed unexpectedly: serviceId=%d", id)
		}
	}
	return nil
}
