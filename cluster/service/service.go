// Package service is what a replicated service is written against.
//
// Every member runs its own copy of the service and gives it the same committed messages in the same order.
// The copies stay equal only if the service is deterministic: its state must follow from those messages
// alone, never from the wall clock, random numbers, map order, goroutines or its member's role.
//
// All callbacks run on one goroutine, which they must not leave locked to its thread. They may be slow:
// the member keeps its place in the cluster meanwhile. [Cluster] and [Session] are for use inside callbacks.
package service

import (
	"strconv"
	"time"
)

// Service is a replicated state machine. It may also implement [Starter], [SessionObserver], [TimerHandler],
// [RoleObserver], [TermObserver], [BackgroundWorker] and [Stopper].
type Service interface {
	// Apply takes one committed message. An error is counted and logged, and the next message follows.
	// A panic stops the member.
	Apply(c *Cluster, m *Message) error
	// Snapshot writes the whole state, as the same bytes on every member. An error voids the snapshot, and the member carries on.
	Snapshot(w *SnapshotWriter) error
	// Restore replaces the whole state with what Snapshot wrote. It is called before any message when the member
	// has a snapshot to start from, and again, between Stop and Start, if the member has fallen so far behind that
	// it takes another's. An error stops the member.
	Restore(r *SnapshotReader) error
}

// Message is a committed message. It is valid only during Apply.
type Message struct {
	// Data is read-only.
	Data []byte
	// Session is the sender, or nil when a service sent the message with [Cluster.Offer].
	Session *Session
}

// Reply sends data to the sender, if that is a client. See [Session.Send].
func (m *Message) Reply(data []byte) {
	if m.Session != nil {
		m.Session.Send(data)
	}
}

// Starter is told when the service is about to receive its first message, after any Restore.
type Starter interface {
	// Start's error stops the member.
	Start(c *Cluster) error
}

// SessionObserver is told of sessions as the log opens and closes them.
type SessionObserver interface {
	// SessionOpened comes before the session's first message.
	SessionOpened(c *Cluster, s *Session) error
	// SessionClosed comes after its last.
	SessionClosed(c *Cluster, s *Session, reason CloseReason) error
}

// TimerHandler receives the timers of [Cluster.ScheduleTimer].
type TimerHandler interface {
	// TimerFired gets the id that the timer was set with.
	TimerFired(c *Cluster, id int64) error
}

// RoleObserver is told when the member starts or stops leading. Members differ in this, so it must not
// touch replicated state.
type RoleObserver interface {
	// RoleChanged is not called for the first role, that of a follower.
	RoleChanged(c *Cluster, leader bool)
}

// TermObserver is told where in the log each leadership term begins.
type TermObserver interface {
	// TermStarted comes before the term's other entries, on every member and in every replay.
	TermStarted(c *Cluster, term int64, leaderID int) error
}

// BackgroundWorker is called between batches of messages, and at least every 10 ms while there are none.
// It must not touch replicated state.
type BackgroundWorker interface {
	// DoBackgroundWork reports whether it found any.
	DoBackgroundWork(now time.Time) bool
}

// Stopper is told when a member that has started stops, unless the service's own panic stopped it.
type Stopper interface {
	Stop(c *Cluster)
}

// CloseReason says why a session ended.
type CloseReason int32

// The reasons, with the values that the log holds.
const (
	ClosedByClient CloseReason = iota
	ClosedByService
	ClosedByTimeout
)

// String names the reason.
func (r CloseReason) String() string {
	switch r {
	case ClosedByClient:
		return "closed by the client"
	case ClosedByService:
		return "closed by the service"
	case ClosedByTimeout:
		return "timed out"
	}
	return "close reason " + strconv.Itoa(int(r))
}
