package clustertest_test

import (
	"fmt"
	"log"

	"github.com/skein/skein/cluster/clustertest"
	"github.com/skein/skein/cluster/service"
)

// counter replies to each message with how many there have been.
type counter struct{ count int }

func newCounter() *counter { return new(counter) }

func (s *counter) Apply(_ *service.Cluster, m *service.Message) error {
	s.count++
	m.Reply(fmt.Append(nil, s.count))
	return nil
}

func (s *counter) Snapshot(w *service.SnapshotWriter) error {
	_, err := fmt.Fprint(w, s.count)
	return err
}

func (s *counter) Restore(r *service.SnapshotReader) error {
	_, err := fmt.Fscan(r, &s.count)
	return err
}

// exampleT stands in for a test's *testing.T.
type exampleT struct{ *log.Logger }

func (exampleT) Helper()        {}
func (exampleT) Cleanup(func()) {}

func Example() {
	t := exampleT{log.Default()}
	cluster := clustertest.New(t, newCounter)
	client := cluster.Connect()
	fmt.Printf("at first: %s\n", client.Call(nil))

	cluster.Snapshot()
	leader := cluster.Leader()
	leader.Kill()
	fmt.Printf("under a new leader: %s\n", client.Call(nil))

	leader.Start()
	cluster.Settle()
	fmt.Println("on the old leader:", leader.Service.count)
	// Output:
	// at first: 1
	// under a new leader: 2
	// on the old leader: 2
}
