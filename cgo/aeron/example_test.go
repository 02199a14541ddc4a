package aeron_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
)

func Example() {
	if err := sayHello(context.Background()); err != nil {
		fmt.Println(err)
	}
	// Output: hello
}

func sayHello(ctx context.Context) error {
	// Any running driver will do. This one lives in the same process.
	d, err := driver.Start(driver.Config{Dir: fmt.Sprint("/dev/shm/aeron-example-", os.Getpid())})
	if err != nil {
		return err
	}
	defer d.Close()
	client, err := aeron.Connect(ctx, aeron.Config{Dir: d.Dir(), OnCommand: d.Wake})
	if err != nil {
		return err
	}
	defer client.Close()

	channel := aeron.IPC().With("term-length", "64k").String()
	sub, err := client.AddSubscription(ctx, channel, 1001)
	if err != nil {
		return err
	}
	pub, err := client.AddPublication(ctx, channel, 1001)
	if err != nil {
		return err
	}

	for {
		_, err := pub.Offer([]byte("hello"))
		if err == nil {
			break
		}
		if !errors.Is(err, aeron.ErrRetry) && !errors.Is(err, aeron.ErrNotConnected) {
			return err
		}
		time.Sleep(time.Millisecond)
	}

	show := func(m aeron.Message) aeron.Action {
		fmt.Printf("%s\n", m.Data)
		return aeron.Continue
	}
	for sub.PollMessages(show, 64<<10) == 0 && client.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	return client.Err()
}
