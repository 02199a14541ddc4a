package client_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/cluster/client"
)

func ExampleConnect_reconnect() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	c, err := client.Connect(ctx, client.Config{Endpoints: "0=localhost:20000,1=localhost:20100,2=localhost:20200", Reconnect: true})
	if err != nil {
		fmt.Println(err)
		return
	}
	defer c.Close()

	// An echo is safe to repeat, so a failed leader or a lost session only means asking again.
	var reply client.Message
	for again := true; again; again = errors.Is(err, client.ErrOutcomeUnknown) {
		if err = c.Send(ctx, []byte("hello")); err == nil {
			reply, err = c.Receive(ctx, nil)
		}
	}
	fmt.Println(string(reply.Data), err)
}
