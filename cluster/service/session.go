package service

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
)

const (
	// maxBacklog is the most that waits for one client. Past it the service waits for stallTimeout at most.
	maxBacklog   = 64 << 20
	stallTimeout = time.Second
)

// Session is a client's session. It is open from its entry in the log until its closing entry.
type Session struct {
	cluster   *Cluster
	id        int64
	principal []byte
	egress    clusterenv.Egress
	// congested says that the session is in its container's list of those with a backlog.
	congested bool
}

// ID is unique for the life of the cluster.
func (s *Session) ID() int64 { return s.id }

// Principal is what the authenticator named the client. It is read-only.
func (s *Session) Principal() []byte { return s.principal }

// Send sends data to the client from the leader, and does nothing on the other members.
//
// It reports no outcome, since members would see different ones. Within a term the client receives every
// message in order, or its session is closed: what it has no room for waits, and its own messages are held
// back meanwhile. A session is closed for a message that is too long for its channel, or when 64 MiB are
// waiting and it takes none for a second.
func (s *Session) Send(data []byte) {
	if !s.egress.IsOpen() {
		return
	}
	c := s.cluster
	const fields = clustermsg.HeaderLength
	header := c.container.replyHeader
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderLeadershipTermIDOffset:], uint64(c.term))
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderClusterSessionIDOffset:], uint64(s.id))
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderTimestampOffset:], uint64(c.timestamp))
	if err := s.egress.Send(header, data); err != nil {
		c.container.evict(s, err)
	} else if s.egress.Backlog() > 0 {
		s.holdBack()
	}
}

func (s *Session) holdBack() {
	k := s.cluster.container
	if !s.congested {
		s.congested = true
		k.congested = append(k.congested, s)
		k.env.Gauge.SetCongested(s.id, true)
	}
	if s.egress.Backlog() <= maxBacklog {
		return
	}
	err := k.routine.Until("the client to read its replies", stallTimeout, func() bool { return s.egress.Backlog() <= maxBacklog })
	if err != nil && !errors.Is(err, ErrInterrupted) {
		k.evict(s, err)
	}
}

// Close asks the leader to close the session. Messages that are already in the log still arrive.
func (s *Session) Close() error {
	return s.cluster.insist(func() error { return s.cluster.proxy.CloseSession(s.id) })
}

func (k *Container) addSession(id int64, streamID int32, channel, principal []byte) (*Session, error) {
	c := &k.cluster
	i, found := c.findSession(id)
	if found {
		return nil, fmt.Errorf("clashing open clusterSessionId=%d", id)
	}
	s := &Session{cluster: c, id: id, principal: slices.Clone(principal), egress: clusterenv.Egress{Channel: string(channel), StreamID: streamID}}
	c.sessions = slices.Insert(c.sessions, i, s)
	if c.leader {
		k.connect(s)
	}
	return s, nil
}

func (k *Container) connect(s *Session) {
	if !k.cfg.Silent && s.egress.Connect(k.env.Streams) == nil {
		k.connecting = append(k.connecting, s)
	}
}

// evict gives up on a client, and has its session closed so that it knows.
func (k *Container) evict(s *Session, cause error) {
	k.errors.Warn(k.now, fmt.Errorf("closing session %d: %w", s.id, cause))
	s.egress.Disconnect()
	k.evicted = append(k.evicted, s.id)
}

// pollSessions also runs while a callback waits.
func (k *Container) pollSessions() (work int) {
	if len(k.connecting)+len(k.congested)+len(k.evicted) == 0 {
		return 0
	}
	poll := func(s *Session) {
		sent, err := s.egress.Poll(k.now)
		if work += sent; err != nil {
			k.evict(s, err)
		}
	}
	k.connecting = slices.DeleteFunc(k.connecting, func(s *Session) bool {
		poll(s)
		return !s.egress.IsOpen() || s.egress.Publication() != nil
	})
	k.congested = slices.DeleteFunc(k.congested, func(s *Session) bool {
		if poll(s); s.egress.Backlog() > 0 {
			return false
		}
		s.congested = false
		k.env.Gauge.SetCongested(s.id, false)
		return true
	})
	k.evicted = slices.DeleteFunc(k.evicted, func(id int64) bool { return !errors.Is(k.cluster.proxy.closeSession(id), ErrRetry) })
	return work
}
