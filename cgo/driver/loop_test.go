package driver_test

import (
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func TestIdleLoopSleeps(t *testing.T) {
	t.Parallel()
	n := invoked(t)
	connect(t, n, n)
	var passes atomic.Int64
	start := time.Now()
	n.run(func() int { passes.Add(1); return 0 })
	time.Sleep(300 * time.Millisecond)
	// About one pass in 10 ms is due. A slow machine makes fewer.
	assert.Less(t, passes.Load(), time.Since(start).Milliseconds())
}

func TestNoWakeIsLost(t *testing.T) {
	t.Parallel()
	for _, oldKernel := range []bool{false, true} {
		d := startInvoked(t)
		d.SleepWithoutTimers()
		if oldKernel {
			d.SleepAsOnOldKernels()
		}
		start := time.Now()
		d.Wait(300 * time.Microsecond)
		assert.Less(t, time.Since(start), testenv.Patience, "a time-out under a millisecond must still end")

		const rounds = 2000
		var asked atomic.Int64
		answered := make(chan struct{})
		go func() {
			for seen := int64(0); seen < rounds; {
				if d.Wait(time.Hour); asked.Load() > seen {
					seen++
					answered <- struct{}{}
				}
			}
		}()
		ctx := testenv.Context(t)
		for range rounds {
			asked.Add(1)
			d.Wake()
			select {
			case <-answered:
			case <-ctx.Done():
				require.FailNow(t, "the loop slept through a wake")
			}
		}
	}
}

// The window is a small part of the data, so it must reopen hundreds of times with no timer to help.
func TestSocketsAloneKeepAStreamMoving(t *testing.T) {
	t.Parallel()
	from, to := invoked(t, "aeron.term.buffer.length=64k"), invoked(t, "aeron.rcv.initial.window.length=8k")
	x := &transfer{link: connect(t, from, to), messages: messages()}
	to.run(func() int { to.SleepWithoutTimers(); return x.poll() })
	from.run(func() int { from.SleepWithoutTimers(); return x.offer() })
	eventually(t, x.isDone)
	assert.Zero(t, x.wrong.Load())
}

func TestCommandsCompleteWithoutTimersAndAreAnnounced(t *testing.T) {
	t.Parallel()
	n := invoked(t)
	var notices, clients atomic.Int64
	n.run(func() int {
		n.SleepWithoutTimers()
		if n.Notified() {
			notices.Add(1)
		}
		clients.Store(int64(n.Clients()))
		return 0
	})
	for want := range int64(2) {
		before := notices.Load()
		_, err := n.client.AddPublication(testenv.Context(t), udp(testenv.Endpoint(t)), streamID)
		require.NoError(t, err)
		eventually(t, func() bool { return notices.Load() > before && clients.Load() == want+1 })
		n.connect(t, n.Dir())
	}
}

func TestAPassAllocatesNothing(t *testing.T) {
	d := startInvoked(t)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		d.Wake()
		d.Wait(time.Second)
		_ = d.Receive() + d.Send() + d.Conduct() + d.Clients()
		assert.False(t, d.Notified())
	}))
}

func TestUseDuringAndAfterCloseIsHarmless(t *testing.T) {
	t.Parallel()
	running := testenv.EmbeddedDriver(t)
	var users sync.WaitGroup
	users.Go(func() {
		for range 10_000 {
			running.Wake()
			running.Offload()
		}
	})
	assert.Zero(t, running.Receive()+running.Send()+running.Conduct(), "it is not invoked")
	require.NoError(t, running.Close())
	users.Wait()

	d := startInvoked(t)
	require.NoError(t, d.Close())
	d.Wait(time.Hour)
	d.Wake()
	assert.Zero(t, d.Receive()+d.Send()+d.Conduct()+d.Clients())
	assert.False(t, d.Notified())
}

func TestAdoptedClientOutlivesAFreezeAndStillCloses(t *testing.T) {
	n := invoked(t, "aeron.client.liveness.timeout=1s")
	ctx := testenv.Context(t)
	own, err := aeron.Connect(ctx, aeron.Config{Dir: n.Dir(), DriverTimeout: time.Second, InProcess: true, OnCommand: n.Wake})
	require.NoError(t, err)
	defer own.Close()
	var clients atomic.Int64
	n.run(func() int {
		n.Adopt(own.ID())
		clients.Store(int64(n.Clients()))
		return 0
	})
	adopted := &node{Driver: n.Driver, client: own}
	l := connect(t, adopted, adopted)

	freeze := exec.CommandContext(ctx, "sh", "-c", "kill -STOP $PPID; sleep 1.5; kill -CONT $PPID")
	require.NoError(t, freeze.Run())
	eventually(t, func() bool { return n.client.Err() != nil })
	l.check(t)
	connect(t, adopted, adopted)
	require.NoError(t, own.Close())
	eventually(t, func() bool { return clients.Load() == 0 })
}
