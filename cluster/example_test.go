package cluster_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/service"
)

// shouter replies with each message in capitals, and has no state to save.
type shouter struct{}

func (shouter) Apply(_ *service.Cluster, m *service.Message) error {
	m.Reply([]byte(strings.ToUpper(string(m.Data))))
	return nil
}

func (shouter) Snapshot(*service.SnapshotWriter) error { return nil }
func (shouter) Restore(*service.SnapshotReader) error  { return nil }

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "member")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	members, ingress, release := clusterOfOne() // "0,localhost:20000,localhost:20001,..." and "0=localhost:20000"
	defer release()

	member, err := cluster.Start(ctx, cluster.Config{ID: 0, Members: members, Dir: dir, Service: shouter{}})
	check(err)
	defer member.Close()

	client, err := cluster.Connect(ctx, ingress)
	check(err)
	defer client.Close()
	check(client.Send(ctx, []byte("hello")))
	reply, err := client.Receive(ctx, nil)
	check(err)
	fmt.Printf("%s\n", reply.Data)
	// Output: HELLO
}

func ExampleMain() {
	os.Exit(cluster.Main(cluster.Config{Service: shouter{}}))
}
