package archive_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// temporaryArchive stands in for an archive that is already running, such as `skein archive serve`.
func temporaryArchive(ctx context.Context) (client *aeron.Client, stop func()) {
	dir, err := os.MkdirTemp("", "archive-example")
	check(err)
	server, err := archive.StartServer(ctx, archive.ServerConfig{Dir: filepath.Join(dir, "archive"), AeronDir: filepath.Join(dir, "driver")})
	check(err)
	client, err = aeron.Connect(ctx, aeron.Config{Dir: server.AeronDir()})
	check(err)
	return client, func() { check(errors.Join(client.Close(), server.Close(), os.RemoveAll(dir))) }
}

func offer(publication *aeron.ExclusivePublication, text string) {
	for {
		_, err := publication.Offer([]byte(text))
		if !errors.Is(err, aeron.ErrRetry) && !errors.Is(err, aeron.ErrNotConnected) {
			check(err)
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Record a publication, and read it back.
func ExampleClient() {
	ctx := context.Background()
	driver, stop := temporaryArchive(ctx)
	defer stop()

	client, err := archive.Connect(ctx, driver, archive.ClientConfig{})
	check(err)
	defer client.Close()

	publication, err := driver.AddExclusivePublication(ctx, "aeron:ipc?term-length=64k", 1001)
	check(err)
	id, err := client.Record(ctx, publication.Info())
	check(err)
	offer(publication, "buy 100")
	offer(publication, "sell 40")
	check(client.AwaitRecorded(ctx, id, publication.Position()))

	for message, err := range client.Replay(ctx, id, "aeron:ipc", 1002, archive.ReplayParams{Position: archive.FromStart, Length: archive.ToEnd}) {
		check(err)
		fmt.Printf("%s, up to position %d\n", message.Data, message.Position)
	}
	for recording, err := range client.Recordings(ctx, 0) {
		check(err)
		fmt.Println("recording", recording.ID, "of stream", recording.StreamID, "is active:", recording.Active())
	}
	// Output:
	// buy 100, up to position 64
	// sell 40, up to position 128
	// recording 0 of stream 1001 is active: true
}

// Record whatever is published on a stream, and hear when each recording starts and stops.
func ExampleWatch() {
	ctx := context.Background()
	driver, stop := temporaryArchive(ctx)
	defer stop()
	client, err := archive.Connect(ctx, driver, archive.ClientConfig{})
	check(err)
	defer client.Close()

	watch := client.Watch()
	defer watch.Close()
	subscriptionID, err := client.StartRecording(ctx, "aeron:ipc", 1001, archive.Local, false)
	check(err)

	_, err = driver.AddExclusivePublication(ctx, "aeron:ipc?term-length=64k", 1001)
	check(err)
	signal, err := watch.Next(ctx)
	check(err)
	fmt.Println(signal.Kind, signal.RecordingID)

	check(client.StopRecordingSubscription(ctx, subscriptionID))
	signal, err = watch.Next(ctx)
	check(err)
	fmt.Println(signal.Kind, signal.RecordingID)
	// Output:
	// START 0
	// STOP 0
}

// A loop that must never wait makes its requests at once, and looks for the answers as it goes round.
func ExampleNewPoller() {
	driver, stop := temporaryArchive(context.Background())
	defer stop()

	poller, err := archive.NewPoller(driver, archive.ClientConfig{}, archive.PollerHandlers{})
	check(err)
	defer poller.Close()

	call := poller.StopPosition(42)
	for !call.Done() {
		_, err := poller.Poll(time.Now())
		check(err)
		time.Sleep(time.Millisecond) // The loop's other work goes here.
	}
	_, err = call.Result()
	fmt.Println(errors.Is(err, archive.CodeUnknownRecording))
	// Output: true
}

// Catch up from another host's archive, and carry on with the live stream.
func ExampleClient_ReplayMerge() {
	ctx := context.Background()
	driver, err := aeron.Connect(ctx, aeron.Config{})
	check(err)
	defer driver.Close()
	client, err := archive.Connect(ctx, driver, archive.ClientConfig{
		RequestChannel:  "aeron:udp?endpoint=prices.example:8010",
		ResponseChannel: "aeron:udp?endpoint=reader.example:0",
	})
	check(err)
	defer client.Close()

	for message, err := range client.ReplayMerge(ctx, archive.MergeParams{
		RecordingID:       7,
		Position:          archive.FromStart,
		ReplayDestination: "aeron:udp?endpoint=reader.example:0",
		LiveDestination:   "aeron:udp?endpoint=reader.example:9001|control=prices.example:9000",
	}) {
		check(err)
		fmt.Println(message.Position, message.Live)
	}
}
