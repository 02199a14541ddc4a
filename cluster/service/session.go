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

	// Replies are gathered, gatherSize at a time, only while the service sends many and each one quickly,
	// so that they do not wait behind a slow service's callbacks.
	gatherSize  = 16 << 10
	gatherCount = 8
	gatherPace  = 5 * time.Microsecond
)

// Session is a client's session. It is open from its entry in the log until its closing entry.
type Session struct {
	cluster   *Cluster
	id        int64
	principal []byte
	egress    clusterenv.Egress
	// listed says that the session is in replies.waiting, and congested that its client has had no room.
	listed, congested bool
}

// replies is a container's way out to its clients.
type replies struct {
	header []byte
	// connecting lacks publications, waiting has a backlog, and evicted is yet to be reported to the module.
	connecting, waiting []*Session
	evicted             []int64

	gathering bool
	// sent counts the replies since the poll at lastPoll.
	sent     int
	lastPoll time.Time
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
	k := c.container
	header := k.replies.header
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderLeadershipTermIDOffset:], uint64(c.term))
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderClusterSessionIDOffset:], uint64(s.id))
	binary.LittleEndian.PutUint64(header[fields+clustermsg.SessionMessageHeaderTimestampOffset:], uint64(c.timestamp))
	if k.replies.sent++; k.replies.gathering {
		s.egress.Queue(header, data)
	} else if err := s.egress.Send(header, data); err != nil {
		k.evict(s, err)
	}
	if backlog := s.egress.Backlog(); backlog > 0 && !s.listed || backlog >= gatherSize {
		s.tend()
	}
}

func (s *Session) tend() {
	k := s.cluster.container
	if !s.listed {
		s.listed = true
		k.replies.waiting = append(k.replies.waiting, s)
	}
	if !s.congested && s.egress.Backlog() >= gatherSize {
		k.flush(s)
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
	s.cluster.container.flush(s)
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
		k.replies.connecting = append(k.replies.connecting, s)
	}
}

// evict gives up on a client, and has its session closed so that it knows.
func (k *Container) evict(s *Session, cause error) {
	k.errors.Warn(k.now, fmt.Errorf("closing session %d: %w", s.id, cause))
	s.egress.Disconnect()
	k.replies.evicted = append(k.replies.evicted, s.id)
}

func (k *Container) flush(s *Session) int {
	sent, err := s.egress.Poll(k.now)
	if err != nil {
		k.evict(s, err)
	}
	if congested := s.egress.Backlog() > 0; congested != s.congested || congested && sent > 0 {
		s.congested = congested
		k.env.Gauge.SetCongested(s.id, congested, sent > 0)
	}
	return sent
}

// unanswered lists the sessions whose replies are waiting, or were dropped without the module knowing yet.
func (r *replies) unanswered() []int64 {
	ids := slices.Clone(r.evicted)
	for _, s := range r.waiting {
		ids = append(ids, s.id)
	}
	return ids
}

// judgePace decides from the last poll's replies whether to gather this one's. Polls without any do not count,
// since commits come in bursts.
func (r *replies) judgePace(now time.Time) {
	if r.sent > 0 {
		r.gathering = r.sent >= gatherCount && now.Sub(r.lastPoll) < time.Duration(r.sent)*gatherPace
	}
	r.sent, r.lastPoll = 0, now
}

// pollSessions follows each turn of the service, so it also runs while a callback waits.
func (k *Container) pollSessions() (work int) {
	r := &k.replies
	if len(r.connecting)+len(r.waiting)+len(r.evicted) == 0 {
		return 0
	}
	r.connecting = slices.DeleteFunc(r.connecting, func(s *Session) bool {
		work += k.flush(s)
		return !s.egress.IsOpen() || s.egress.Publication() != nil
	})
	r.waiting = slices.DeleteFunc(r.waiting, func(s *Session) bool {
		work += k.flush(s)
		s.listed = s.congested
		return !s.listed
	})
	r.evicted = slices.DeleteFunc(r.evicted, func(id int64) bool { return !errors.Is(k.cluster.proxy.closeSession(id), ErrRetry) })
	return work
}
