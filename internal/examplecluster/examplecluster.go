// Package examplecluster gives the examples in other packages' documentation a real cluster to work on.
// It panics where a program would handle an error.
package examplecluster

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/rig"
)

// Counter is a service that replies to each message with how many there have been.
type Counter struct{ count int }

// Apply counts the message.
func (s *Counter) Apply(_ *service.Cluster, m *service.Message) error {
	s.count++
	m.Reply(fmt.Append(nil, s.count))
	return nil
}

// Snapshot writes the count.
func (s *Counter) Snapshot(w *service.SnapshotWriter) error {
	_, err := fmt.Fprint(w, s.count)
	return err
}

// Restore reads the count.
func (s *Counter) Restore(r *service.SnapshotReader) error {
	_, err := fmt.Fscan(r, &s.count)
	return err
}

// Cluster is one member that runs a Counter.
type Cluster struct {
	// Members is the member list, Ingress the endpoints for clients, and Dir the member's data.
	Members, Ingress, Dir string

	member  *cluster.Member
	release func()
}

// Start starts a cluster on free loopback ports.
func Start() *Cluster {
	ports, release, err := rig.Ports(5)
	Check(err)
	c := &Cluster{Members: "0", Ingress: fmt.Sprint("0=127.0.0.1:", ports[0]), release: release}
	for _, port := range ports {
		c.Members += fmt.Sprint(",127.0.0.1:", port)
	}
	c.Dir, err = os.MkdirTemp("", "example")
	Check(err)
	c.member, err = cluster.Start(context.Background(), cluster.Config{
		Members: c.Members, Dir: c.Dir, Service: new(Counter), Logger: slog.New(slog.DiscardHandler),
	})
	Check(err)
	return c
}

// Snapshot has a message counted, and then takes a snapshot.
func (c *Cluster) Snapshot(ctx context.Context) {
	client, err := cluster.Connect(ctx, c.Ingress)
	Check(err)
	defer client.Close()
	Check(client.Send(ctx, []byte("one more")))
	_, err = client.Receive(ctx, nil)
	Check(err)
	tool := clustertool.Tool{Console: console.Console{Out: io.Discard}, Timeout: time.Minute}
	tool.Dir, tool.ArchiveDir = recorded.MemberDirs(c.Dir, "")
	Check(tool.Steer(ctx, clustertool.TakeSnapshot))
}

// Close stops the member and removes its data.
func (c *Cluster) Close() {
	defer c.release()
	Check(c.member.Close())
	Check(os.RemoveAll(c.Dir))
}

// Check panics with any error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}
