package service_test

import (
	"encoding/json"
	"fmt"
	"log"
	"time"

	"github.com/skein/skein/cluster/clustertest"
	"github.com/skein/skein/cluster/service"
)

// reminder sends each message back to its sender a minute later.
type reminder struct {
	LastID int64
	Notes  map[int64]note
}

type note struct {
	SessionID int64
	Text      string
}

func (r *reminder) Apply(c *service.Cluster, m *service.Message) error {
	r.LastID++
	r.Notes[r.LastID] = note{m.Session.ID(), string(m.Data)}
	m.Reply([]byte("noted"))
	return c.ScheduleTimer(r.LastID, c.Time().Add(time.Minute))
}

func (r *reminder) TimerFired(c *service.Cluster, id int64) error {
	if s := c.Session(r.Notes[id].SessionID); s != nil {
		s.Send([]byte(r.Notes[id].Text))
	}
	delete(r.Notes, id)
	return nil
}

// The cluster saves sessions and timers itself.
func (r *reminder) Snapshot(w *service.SnapshotWriter) error { return json.NewEncoder(w).Encode(r) }
func (r *reminder) Restore(s *service.SnapshotReader) error  { return json.NewDecoder(s).Decode(r) }

// exampleT stands in for a test's *testing.T.
type exampleT struct{ *log.Logger }

func (exampleT) Helper()        {}
func (exampleT) Cleanup(func()) {}

func Example() {
	cluster := clustertest.New(exampleT{log.Default()}, func() *reminder { return &reminder{Notes: map[int64]note{}} })
	client := cluster.Connect()
	fmt.Printf("%s\n", client.Call([]byte("feed the cat")))
	cluster.Leader().Kill()
	fmt.Printf("%s\n", client.Receive())
	// Output:
	// noted
	// feed the cat
}
