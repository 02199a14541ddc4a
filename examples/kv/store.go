package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/skein/skein/cluster/service"
)

// request and reply travel as JSON, which is easy to read and not fast.
type request struct {
	// Client is the id that the verb "hello" gave. Number counts that client's requests from 1, one at a time.
	Client, Number int64

	Verb, Key string
	// Old is what cas expects to find.
	Old, Value string
	// TTL is how long a new value lives, or zero for ever.
	TTL time.Duration
}

type reply struct {
	// Client and Number are the request's, or for "hello" the new id and zero.
	Client, Number int64
	// Value is what the key held before the request.
	Value string
	Error string
}

var (
	errNotFound = errors.New("not found")
	errExists   = errors.New("already exists")
	errDiffers  = errors.New("the value differs")
)

type entry struct {
	Key, Value string
	// Timer is the id of the timer that removes the entry at Expires, or zero.
	Timer   int64     `json:",omitzero"`
	Expires time.Time `json:",omitzero"`
}

type store struct {
	entries map[string]entry
	// expiring holds the key of each timer.
	expiring map[int64]string
	callers  callers
	// serial numbers the requests. Log positions would not do: they start again in a cluster seeded from a snapshot.
	serial int64
}

func newStore() *store {
	return &store{entries: map[string]entry{}, expiring: map[int64]string{}, callers: callers{}}
}

func (s *store) Apply(c *service.Cluster, m *service.Message) error {
	var (
		r      request
		answer reply
	)
	s.serial++
	switch err := json.Unmarshal(m.Data, &r); {
	case err != nil:
		answer.Error = err.Error()
	case r.Verb == "hello":
		answer = s.callers.admit(s.serial)
	default:
		answer = s.callers.once(r, s.serial, func() (string, error) { return s.execute(c, r) })
	}
	data, err := json.Marshal(answer)
	m.Reply(data)
	return err
}

func (s *store) execute(c *service.Cluster, r request) (previous string, err error) {
	old, found := s.entries[r.Key]
	// A request can reach the log just ahead of a timer that is due.
	if old.Timer != 0 && !c.Time().Before(old.Expires) {
		old, found = entry{}, false
	}
	switch _, known := operands[r.Verb]; {
	case !known:
		err = fmt.Errorf("unknown verb %.20q", r.Verb)
	case r.TTL < 0:
		err = fmt.Errorf("the time to live is %v, but must not be negative", r.TTL)
	case r.Verb == "add" && found:
		err = errExists
	case r.Verb == "add" || r.Verb == "set":
		err = s.set(c, r)
	case !found:
		err = errNotFound
	case r.Verb == "cas" && old.Value != r.Old:
		err = errDiffers
	case r.Verb == "cas":
		err = s.set(c, r)
	case r.Verb == "del":
		err = s.remove(c, r.Key)
	}
	return old.Value, err
}

func (s *store) set(c *service.Cluster, r request) error {
	err := s.remove(c, r.Key)
	e := entry{Key: r.Key, Value: r.Value}
	if r.TTL > 0 {
		// A serial is never used twice, so a timer that is cancelled too late cannot hit a newer value.
		e.Timer, e.Expires = s.serial, c.Time().Add(r.TTL)
		err = errors.Join(err, c.ScheduleTimer(e.Timer, e.Expires))
	}
	s.insert(e)
	return err
}

func (s *store) insert(e entry) {
	if s.entries[e.Key] = e; e.Timer != 0 {
		s.expiring[e.Timer] = e.Key
	}
}

func (s *store) remove(c *service.Cluster, key string) error {
	timer := s.entries[key].Timer
	if delete(s.entries, key); timer == 0 {
		return nil
	}
	delete(s.expiring, timer)
	return c.CancelTimer(timer)
}

func (s *store) TimerFired(_ *service.Cluster, id int64) error {
	if key, found := s.expiring[id]; found {
		delete(s.entries, key)
		delete(s.expiring, id)
	}
	return nil
}

// Snapshot writes a line with the serial, one with the clients and one for each entry. They are sorted, so that every
// member writes the same bytes. The cluster saves the timers.
func (s *store) Snapshot(w *service.SnapshotWriter) error {
	out := json.NewEncoder(w)
	if err := errors.Join(out.Encode(s.serial), out.Encode(s.callers.byAge())); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(s.entries)) {
		if err := out.Encode(s.entries[key]); err != nil {
			return err
		}
	}
	return nil
}

// Restore replaces whatever the store holds.
func (s *store) Restore(r *service.SnapshotReader) error {
	*s = *newStore()
	in := json.NewDecoder(r)
	var known []caller
	if err := errors.Join(in.Decode(&s.serial), in.Decode(&known)); err != nil {
		return err
	}
	for _, c := range known {
		s.callers[c.Last.Client] = c
	}
	for {
		var e entry
		if err := in.Decode(&e); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		s.insert(e)
	}
}
