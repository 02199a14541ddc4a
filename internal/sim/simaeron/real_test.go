package simaeron_test

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

func TestTheRealDriverKeepsTheContract(t *testing.T) {
	driver := testenv.StockDriver(t,
		fmt.Sprint("aeron.timer.interval=", timerInterval), fmt.Sprint("aeron.publication.linger.timeout=", linger),
		fmt.Sprint("aeron.image.liveness.timeout=", imageTimeout),
		fmt.Sprint("aeron.term.buffer.length=", termLength), fmt.Sprint("aeron.ipc.term.buffer.length=", termLength))
	// The cases mostly sleep, so they all run at once, each on a stream of its own.
	var running sync.WaitGroup
	for i, clause := range contract {
		running.Go(func() {
			t.Run(clause.name, func(t *testing.T) {
				r := &rig{T: t, streamID: int32(100 + i), sleep: time.Sleep, endpoint: func() string { return testenv.Endpoint(t) }}
				r.connect = func() (stream.Client, func()) {
					client, err := aeron.Connect(t.Context(), aeron.Config{Dir: driver.Dir()})
					require.NoError(t, err)
					closeClient := func() { require.NoError(t, client.Close()) }
					t.Cleanup(closeClient)
					return native.Streams(client), closeClient
				}
				r.Client, _ = r.connect()
				clause.check(r)
			})
		})
	}
	running.Wait()

	observed, err := markfile.DriverErrors(disk.OS, driver.Dir())
	require.NoError(t, err)
	require.Contains(t, markfile.Report(observed), "clashing sessionId=5")
}
