package clustersim

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"github.com/skein/skein/cluster/service"
)

// request is a client's message, or the service's own.
type request struct {
	Number uint32
	// Length pads the message, Offer has the service send one of that length, and TimerMillis has it set a timer.
	Length, Offer, TimerMillis uint16
	// Rearm names one of a few timers that are replaced, or cancelled when TimerMillis is 0.
	Rearm uint8
	// From is the service that sent it.
	From         uint8
	CloseSession bool
}

var le = binary.LittleEndian

func (r request) encode() []byte {
	data, _ := binary.Append(make([]byte, 0, max(r.Length, 16)), le, r)
	for len(data) < int(r.Length) {
		data = append(data, filler[byte(len(data))+byte(r.Number):][:min(256, int(r.Length)-len(data))]...)
	}
	return data
}

var filler = func() (counting [512]byte) {
	for i := range counting {
		counting[i] = byte(i)
	}
	return counting
}()

func decode(data []byte) (r request) {
	_, _ = binary.Decode(data, le, &r) // A short message shows up as a wrong number.
	return r
}

// journal is a service that shows the oracle everything that it is given, and uses timers and its own messages.
// Its exported fields are its replicated state. All services of a member do the same, so each can follow the others.
type journal struct {
	oracle *oracle
	member *member
	id     int
	view   *service.Cluster

	Applied int
	Term    int64
	// Sessions holds the last message of each open session.
	Sessions map[int64]sent
	Timers   map[int64]bool
	Offered  uint32
	Arrived  []uint32
}

type sent struct {
	Number uint32
	Term   int64
}

func newJournal(m *member, id int) *journal {
	return &journal{
		oracle: &m.cluster.oracle, member: m, id: id,
		Sessions: map[int64]sent{}, Timers: map[int64]bool{}, Arrived: make([]uint32, m.cluster.setup.services),
	}
}

// alive is false when the power has failed in the middle of this poll.
func (j *journal) alive() bool { return j.member.up() && slices.Contains(j.member.services, j) }

func (j *journal) owesNothing() bool {
	return len(j.Sessions)+len(j.Timers) == 0 && slices.Min(j.Arrived) == j.Offered
}

func (j *journal) note(c *service.Cluster, kind string, id int64, data []byte) {
	j.oracle.checkEntry(j, entry{kind, c.LogPosition(), c.Time().UnixNano(), id, crc32.ChecksumIEEE(data)})
	j.Applied++
}

// expect fails the test even if every member agrees on the wrong thing.
func (j *journal) expect(ok bool, format string, args ...any) {
	if !ok && j.alive() {
		j.oracle.cluster.fail("%s: %s", j.member.Name, fmt.Sprintf(format, args...))
	}
}

func (j *journal) Apply(c *service.Cluster, m *service.Message) error {
	r := decode(m.Data)
	if m.Session == nil {
		j.note(c, "service message", 0, m.Data)
		j.Arrived[r.From]++
		j.expect(r.Number == j.Arrived[r.From], "service %d's message %d came in place of %d", r.From, r.Number, j.Arrived[r.From])
		return nil
	}
	id := m.Session.ID()
	j.note(c, "message", id, m.Data)
	last := j.Sessions[id]
	j.expect(r.Number == last.Number+1 || (r.Number > last.Number && j.Term > last.Term),
		"session %d: message %d in term %d came after %+v", id, r.Number, j.Term, last)
	j.Sessions[id] = sent{r.Number, j.Term}
	m.Reply(m.Data)
	return errors.Join(j.obey(c, m.Session, r), j.dawdle(j.member.applyTakes))
}

func (j *journal) obey(c *service.Cluster, session *service.Session, r request) (err error) {
	if r.Offer > 0 {
		j.Offered++
		if !j.member.wayward {
			err = c.Offer(request{Number: j.Offered, From: uint8(j.id), Length: r.Offer}.encode())
		}
	}
	if r.CloseSession {
		err = errors.Join(err, session.Close())
	}
	return errors.Join(err, j.setTimer(c, r))
}

func (j *journal) setTimer(c *service.Cluster, r request) error {
	services, deadline := len(j.Arrived), c.Time().Add(time.Duration(r.TimerMillis)*time.Millisecond)
	switch reused := -int64(r.Rearm); {
	case reused < 0 && services == 1 && r.TimerMillis == 0:
		delete(j.Timers, reused)
		return c.CancelTimer(reused)
	case reused < 0 && services == 1:
		j.Timers[reused] = true
		return c.ScheduleTimer(reused, deadline)
	case r.TimerMillis == 0:
		return nil
	}
	first := j.Applied * services
	for id := range services {
		j.Timers[int64(first+id)] = true
	}
	return c.ScheduleTimer(int64(first+j.id), deadline)
}

func (j *journal) TimerFired(c *service.Cluster, id int64) error {
	j.note(c, "timer", id, nil)
	// A timer that was already due when it was cancelled may still fire.
	j.expect(j.Timers[id] || id < 0, "timer %d fired although it is not set", id)
	delete(j.Timers, id)
	return nil
}

func (j *journal) SessionOpened(c *service.Cluster, s *service.Session) error {
	j.note(c, "open", s.ID(), s.Principal())
	j.Sessions[s.ID()] = sent{Term: j.Term}
	return nil
}

func (j *journal) SessionClosed(c *service.Cluster, s *service.Session, reason service.CloseReason) error {
	j.note(c, reason.String(), s.ID(), s.Principal())
	delete(j.Sessions, s.ID())
	return nil
}

func (j *journal) TermStarted(c *service.Cluster, term int64, leaderID int) error {
	j.note(c, "term", term, nil)
	j.expect(j.oracle.leaders[term] == leaderID, "the log names member %d as the leader of term %d", leaderID, term)
	j.Term = term
	return nil
}

func (j *journal) Start(c *service.Cluster) error {
	j.view = c
	return nil
}

func (j *journal) dawdle(span time.Duration) (err error) {
	clock := j.oracle.cluster
	for end := clock.Elapsed() + span; clock.Elapsed() < end && err == nil; {
		err = j.view.Idle()
	}
	return err
}

func (j *journal) Snapshot(w *service.SnapshotWriter) error {
	if err := j.dawdle(j.member.snapshotTakes); err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(w).Encode(j), j.member.snapshotFault)
}

func (j *journal) Restore(r *service.SnapshotReader) error {
	err := json.NewDecoder(r).Decode(j)
	j.member.restored = j.Applied
	return errors.Join(err, j.member.snapshotFault)
}
