// Command echo is one member of a cluster that sends each message back to its sender, once a majority has it.
//
//	echo --id 0 --dir data --members 0,localhost:20000,localhost:20001,localhost:20002,localhost:20003,localhost:20004
package main

import (
	"os"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/service"
)

type echo struct{}

func (echo) Apply(_ *service.Cluster, m *service.Message) error {
	m.Reply(m.Data)
	return nil
}

// An echo has no state, so its snapshots are empty.
func (echo) Snapshot(*service.SnapshotWriter) error { return nil }
func (echo) Restore(*service.SnapshotReader) error  { return nil }

func main() {
	os.Exit(cluster.Main(cluster.Config{Service: echo{}}))
}
