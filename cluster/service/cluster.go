package service

import (
	"cmp"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// ErrInterrupted is returned by whatever was waiting when the member stopped.
var ErrInterrupted = routine.ErrInterrupted

// Cluster is a service's view of its member.
type Cluster struct {
	container *Container
	proxy     Proxy

	memberID int
	leader   bool
	// term, timestamp and position are those of the entry being applied.
	term, timestamp, position int64
	unit                      time.Duration

	// sessions is in order of id, and last is the latest one to be looked up.
	sessions []*Session
	last     *Session
}

// MemberID is -1 until the member has joined a term. It differs between members.
func (c *Cluster) MemberID() int { return c.memberID }

// IsLeader reports whether replies reach clients from this member. It differs between members.
func (c *Cluster) IsLeader() bool { return c.leader }

// Time is when the leader logged the current entry. It is the same on every member, unlike the wall clock.
// It can step back when a leader with a slower clock takes over.
func (c *Cluster) Time() time.Time { return time.Unix(0, c.timestamp*int64(c.unit)).UTC() }

// LogPosition is where the current entry ends. Positions start again in a cluster that is seeded from a snapshot.
func (c *Cluster) LogPosition() int64 { return c.position }

// Session returns an open session, or nil.
func (c *Cluster) Session(id int64) *Session {
	if c.last == nil || c.last.id != id {
		i, found := c.findSession(id)
		if !found {
			return nil
		}
		c.last = c.sessions[i]
	}
	return c.last
}

// Sessions yields the open sessions in order of id.
func (c *Cluster) Sessions() iter.Seq[*Session] { return slices.Values(c.sessions) }

func (c *Cluster) findSession(id int64) (int, bool) {
	return slices.BinarySearchFunc(c.sessions, id, func(s *Session, id int64) int { return cmp.Compare(s.id, id) })
}

// ScheduleTimer has [TimerHandler.TimerFired] called on every member, at one place in the log, once the
// deadline has passed. It replaces any timer with that id. A timer that is already due when it is replaced
// or cancelled may still fire, in place of its replacement.
func (c *Cluster) ScheduleTimer(id int64, deadline time.Time) error {
	return c.insist(func() error { return c.proxy.ScheduleTimer(id, deadline) })
}

// CancelTimer removes a timer, if there is one.
func (c *Cluster) CancelTimer(id int64) error {
	return c.insist(func() error { return c.proxy.CancelTimer(id) })
}

// Offer adds a message to the log, exactly once however leaders change. Every member must offer it alike.
func (c *Cluster) Offer(data []byte) error {
	return c.insist(func() error { return c.proxy.Offer(data) })
}

// Proxy has the requests in forms that do not wait.
func (c *Cluster) Proxy() *Proxy { return &c.proxy }

// Idle lets the member run for a moment. Call it between attempts at something that said [ErrRetry].
func (c *Cluster) Idle() error { return c.container.routine.Yield() }

func (c *Cluster) insist(attempt func() error) error {
	for {
		err := attempt()
		if err != nil && errors.Is(err, stream.ErrAdminAction) {
			err = attempt()
		}
		if err == nil || !errors.Is(err, ErrRetry) {
			// The callback may wait before its batch ends, and the loop must not sleep on this request.
			c.container.routine.Worked(1)
			return err
		}
		if err := c.Idle(); err != nil {
			return err
		}
	}
}
