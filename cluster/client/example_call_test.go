package client_test

import (
	"context"
	"fmt"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/examplecluster"
)

func Example() {
	ctx := context.Background()
	running := examplecluster.Start() // a service that counts messages
	defer running.Close()

	c, err := client.Connect(ctx, client.Config{Endpoints: running.Ingress})
	examplecluster.Check(err)
	defer c.Close()
	for range 2 {
		examplecluster.Check(c.Send(ctx, []byte("one more")))
		reply, err := c.Receive(ctx, nil)
		examplecluster.Check(err)
		fmt.Printf("%s\n", reply.Data)
	}
	// Output:
	// 1
	// 2
}
