package mixed

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/mixed/tally"
)

const (
	burst = 10
	// maxPadding makes some messages longer than a frame.
	maxPadding = 3000
	// resendAfter also keeps a leader that has lost its followers appending.
	resendAfter = 200 * time.Millisecond
)

var errLost = errors.New("an acknowledged message was lost")

// writer adds numbers to a tally in bursts, and sends again what is not acknowledged.
type writer struct {
	t    *testing.T
	stop func()

	mu sync.Mutex
	// seen has the latest reply, and order, if set, goes out with every burst.
	seen  progress
	order []byte
}

type progress struct {
	state            tally.State
	leader, sessions int
	// doubts counts the changes of leader that the client did not hide.
	doubts int
	// ended is why the last session did.
	ended error
}

func newWriter(t *testing.T) *writer {
	w := &writer{t: t, stop: func() {}}
	t.Cleanup(w.disconnect)
	return w
}

// connect starts a new session through any of the members.
func (w *writer) connect(members []*member) {
	w.disconnect()
	var endpoints []string
	for _, m := range members {
		endpoints = append(endpoints, fmt.Sprint(m.id, "=", m.ingress))
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil && !errors.Is(w.progress().ended, errLost) {
			err := w.useSession(ctx, strings.Join(endpoints, ","))
			w.update(func() { w.seen.ended = err })
		}
	})
	w.stop = func() { cancel(); running.Wait() }
}

func (w *writer) disconnect() { w.stop() }

func (w *writer) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *writer) progress() (p progress) {
	w.update(func() { p = w.seen })
	return p
}

func (w *writer) useSession(ctx context.Context, endpoints string) error {
	c, err := client.Connect(ctx, client.Config{
		Endpoints: endpoints, AttemptTimeout: 5 * time.Second, NewLeaderTimeout: testenv.Patience / 2, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	defer c.Close()
	w.update(func() { w.seen.sessions++ })
	for ctx.Err() == nil {
		err := w.exchange(ctx, c)
		if errors.Is(err, client.ErrLeaderChanged) {
			w.update(func() { w.seen.doubts++ })
		} else if err != nil && !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return ctx.Err()
}

func (w *writer) exchange(ctx context.Context, c *client.Client) error {
	ctx, cancel := context.WithTimeout(ctx, resendAfter)
	defer cancel()
	var messages [][]byte
	var acked int64
	w.update(func() {
		if acked = w.seen.state.Added; w.order != nil {
			messages = append(messages, w.order)
		}
	})
	last := acked + burst
	for number := acked + 1; number <= last; number++ {
		messages = append(messages, tally.Request(tally.Add, number, int(number*number*97%maxPadding)))
	}
	for _, message := range messages {
		if err := c.Send(ctx, message); err != nil {
			return err
		}
	}
	for acked < last {
		reply, err := c.Receive(ctx, nil)
		if err != nil {
			return err
		}
		var state tally.State
		if _, err := binary.Decode(reply.Data, binary.LittleEndian, &state); err != nil || state.Added < acked {
			return errors.Join(fmt.Errorf("%w: member %d has %d of %d", errLost, c.LeaderID(), state.Added, acked), err)
		}
		acked = state.Added
		w.update(func() { w.seen.state, w.seen.leader = state, c.LeaderID() })
	}
	return nil
}

// await waits for a reply that passes the test.
func (w *writer) await(what string, test func(tally.State) bool) {
	w.t.Helper()
	for giveUp := time.Now().Add(testenv.Patience); ; time.Sleep(5 * time.Millisecond) {
		p := w.progress()
		require.NotErrorIs(w.t, p.ended, errLost)
		if test(p.state) {
			return
		}
		require.False(w.t, time.Now().After(giveUp), "timed out waiting for %s: %+v, %v", what, p, p.ended)
	}
}

// advance waits until the messages, the timer and the service messages have all moved on.
func (w *writer) advance() {
	w.t.Helper()
	before := w.progress().state
	w.await("the cluster to serve", func(now tally.State) bool {
		return now.Added > before.Added+2*burst && now.Ticks > before.Ticks+1 && now.Heard > before.Heard+1
	})
}

// set sends an operation until the field that it sets has the value.
func (w *writer) set(operation, value int64) {
	w.t.Helper()
	w.update(func() { w.order = tally.Request(operation, value, 0) })
	w.await("a setting", func(s tally.State) bool {
		return map[int64]int64{tally.Relay: s.Relaying, tally.Spoil: s.Spoiled}[operation] == value
	})
	w.update(func() { w.order = nil })
}
