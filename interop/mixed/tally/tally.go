// Package tally is a service whose state shows any event that is lost, repeated or reordered.
// interop/java/mixed/Tally.java is its twin: given one log, the two print the same lines and write the same snapshots.
package tally

import (
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/skein/skein/cluster/service"
)

// A client's message is an operation, a number and any padding. Each is answered with the State.
const (
	// Add counts if its number is the next, so it may be sent twice. The first starts a timer that sets itself
	// again each time it fires, and offers a service message.
	Add = iota
	// Relay, with a number other than 0, has service messages offer their successors without pause.
	// Any snapshot then holds one that is pending.
	Relay
	// Spoil, with a number other than 0, makes snapshots fail.
	Spoil
)

// ReportInterval is the number of Adds from one printed state to the next.
const ReportInterval = 50

const tickInterval = 20 * time.Millisecond

var order = binary.LittleEndian

// State is a reply, and a snapshot.
type State struct {
	Added int64
	// Digest covers every event, with its time and its position in the log.
	Digest int64
	// Ticks counts timers. Offered and Heard count service messages as they leave and as they come back.
	Ticks, Offered, Heard int64
	Opened, Closed        int64
	// Faults counts timers and service messages that came out of turn.
	Faults            int64
	Relaying, Spoiled int64
}

// Request encodes a client's message.
func Request(operation, number int64, padding int) []byte {
	message := order.AppendUint64(order.AppendUint64(nil, uint64(operation)), uint64(number))
	for i := range padding {
		message = append(message, byte(number)+byte(i))
	}
	return message
}

// Service implements [service.Service].
type Service struct {
	// Out gets the printed lines.
	Out io.Writer

	state   State
	cluster *service.Cluster
}

// Start prints the state that the member starts from.
func (s *Service) Start(c *service.Cluster) error {
	s.cluster = c
	s.print("start")
	return nil
}

// Apply takes a client's message or the service's own.
func (s *Service) Apply(c *service.Cluster, m *service.Message) (err error) {
	state := &s.state
	for _, b := range m.Data {
		state.Digest = state.Digest*31 + int64(b)
	}
	first := int64(order.Uint64(m.Data))
	s.note(first)
	if m.Session == nil {
		s.expect(&state.Heard, first)
		if state.Relaying != 0 && state.Heard == state.Offered {
			return s.offer()
		}
		return nil
	}
	switch number := int64(order.Uint64(m.Data[8:])); {
	case first == Relay:
		state.Relaying, err = number, s.offer()
	case first == Spoil:
		state.Spoiled = number
	case number == state.Added+1:
		if state.Added++; number == 1 {
			err = c.ScheduleTimer(1, c.Time().Add(tickInterval))
		}
		if number%ReportInterval == 0 {
			s.print("report")
		}
	}
	m.Reply(s.encode())
	return err
}

// TimerFired sets the next timer.
func (s *Service) TimerFired(c *service.Cluster, id int64) error {
	s.note(id)
	if !s.expect(&s.state.Ticks, id) {
		return nil
	}
	if err := c.ScheduleTimer(id+1, c.Time().Add(tickInterval)); err != nil {
		return err
	}
	return s.offer()
}

// SessionOpened counts the session.
func (s *Service) SessionOpened(_ *service.Cluster, session *service.Session) error {
	s.note(session.ID())
	s.state.Opened++
	return nil
}

// SessionClosed counts the session.
func (s *Service) SessionClosed(_ *service.Cluster, session *service.Session, reason service.CloseReason) error {
	s.note(session.ID()*4 + int64(reason))
	s.state.Closed++
	return nil
}

// Snapshot writes the State as one message.
func (s *Service) Snapshot(w *service.SnapshotWriter) error {
	if s.state.Spoiled != 0 {
		s.print("spoiled")
		return fmt.Errorf("snapshot %d is spoiled", s.state.Spoiled)
	}
	s.print("snapshot")
	return w.WriteMessage(s.encode())
}

// Restore reads the State.
func (s *Service) Restore(r *service.SnapshotReader) error { return binary.Read(r, order, &s.state) }

func (s *Service) offer() error {
	s.state.Offered++
	return s.cluster.Offer(order.AppendUint64(nil, uint64(s.state.Offered)))
}

func (s *Service) note(value int64) {
	for _, v := range []int64{value, s.cluster.Time().UnixMilli(), s.cluster.LogPosition()} {
		s.state.Digest = s.state.Digest*31 + v
	}
}

func (s *Service) expect(count *int64, number int64) bool {
	if number != *count+1 {
		s.state.Faults++
		return false
	}
	*count++
	return true
}

func (s *Service) encode() []byte {
	message, _ := binary.Append(nil, order, s.state) // State has a fixed size.
	return message
}

// print writes "tally EVENT POSITION STATE SESSION...".
func (s *Service) print(event string) {
	var sessions strings.Builder
	for session := range s.cluster.Sessions() {
		fmt.Fprint(&sessions, " ", session.ID())
	}
	_, _ = fmt.Fprintf(s.Out, "tally %s %d %x%s\n", event, s.cluster.LogPosition(), s.encode(), &sessions)
}
