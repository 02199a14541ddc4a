package sim_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

const link = "aeron:udp?endpoint=b:9000|term-length=64k"

// talker sends numbered messages of many sizes, or checks that they arrive in order.
type talker struct {
	t        *testing.T
	env      host.Env
	adding   stream.Pending[stream.Publication]
	joining  stream.Pending[stream.Subscription]
	pub      stream.Publication
	inbox    *stream.Inbox
	next, to uint64
}

func (a *talker) Close() error { return nil }

func (a *talker) Poll(time.Time) (work int, err error) {
	if a.joining != nil {
		if sub, done, _ := a.joining.Poll(); done && a.inbox == nil {
			a.inbox = stream.NewInbox(sub, a.onMessage)
		} else if done {
			work = a.inbox.Poll(4096)
		}
	} else if a.pub, _, _ = a.adding.Poll(); a.pub != nil && a.next < a.to {
		if _, err := a.pub.Offer(binary.LittleEndian.AppendUint64(nil, a.next), make([]byte, a.next*37%5000)); err == nil {
			a.next, work = a.next+1, 1
		}
	}
	return work, a.env.Streams.Err()
}

func (a *talker) onMessage(message []byte, _ *stream.Reader) stream.Action {
	require.Equal(a.t, a.next, binary.LittleEndian.Uint64(message))
	require.Len(a.t, message, int(8+a.next*37%5000))
	a.env.Log.Debug("received", "number", a.next)
	a.next++
	return stream.Continue
}

type scene struct {
	*sim.World
	a, b             *sim.Host
	sending, hearing *sim.Process
	sender, receiver *talker
}

func newScene(t *testing.T, cfg sim.Config) *scene {
	s := &scene{World: sim.New(cfg)}
	s.a, s.b = s.AddHost("a"), s.AddHost("b")
	s.sending, s.hearing = s.a.Start(), s.b.Start()
	s.sender, s.receiver = &talker{t: t, env: s.sending.Env("sender")}, &talker{t: t, env: s.hearing.Env("receiver")}
	s.sender.adding = s.sender.env.Streams.AddExclusivePublication(link, 1)
	s.receiver.joining = s.receiver.env.Streams.AddSubscription(link, 1)
	s.sending.Add("sender", s.sender)
	s.hearing.Add("receiver", s.receiver)
	require.True(t, s.RunUntil(time.Second, s.connected))
	return s
}

func (s *scene) connected() bool { return s.sender.pub != nil && s.sender.pub.IsConnected() }
func (s *scene) hasImage() bool  { return len(s.receiver.inbox.Readers()) > 0 }

func (s *scene) deliver(count uint64) bool {
	s.sender.to += count
	return s.RunUntil(time.Minute, func() bool { return s.receiver.next == s.sender.to })
}

func stormyTrace(t *testing.T, seed uint64) string {
	var trace strings.Builder
	cfg := sim.DefaultConfig(seed)
	cfg.Trace, cfg.Driver.BackPressure = &trace, 0.1
	s := newScene(t, cfg)
	s.Network.Loss, s.Network.Reorder = 0.1, 0.1
	s.After(10*time.Millisecond, func() { s.Cut(s.a, s.b) })
	s.After(2*time.Second, s.Heal)
	s.After(2100*time.Millisecond, func() { s.b.Pause(time.Second) })
	require.True(t, s.deliver(300), "seed %d", seed)
	return trace.String()
}

func TestAStreamSurvivesLossAndASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(10) {
		trace := stormyTrace(t, seed)
		require.Equal(t, trace, stormyTrace(t, seed))
		require.NotEqual(t, trace, stormyTrace(t, seed+100))
	}
}

func TestACrashIsNoticedOnlyByTimeOuts(t *testing.T) {
	for name, crash := range map[string]func(*scene) (func() bool, time.Duration){
		"receiver": func(s *scene) (func() bool, time.Duration) { s.b.Crash(); return s.connected, 5 * time.Second },
		"sender":   func(s *scene) (func() bool, time.Duration) { s.a.Crash(); return s.hasImage, 11 * time.Second },
		"driver": func(s *scene) (func() bool, time.Duration) {
			s.a.StopDriver()
			return s.sending.Alive, 10 * time.Second
		},
		"client": func(s *scene) (func() bool, time.Duration) {
			s.hearing.Kill()
			return s.connected, 10 * time.Second
		},
	} {
		s := newScene(t, sim.DefaultConfig(1))
		require.True(t, s.deliver(1))
		unnoticed, after := crash(s)
		s.Run(after - time.Second/4)
		require.True(t, unnoticed(), name)
		s.Run(2 * time.Second)
		require.False(t, unnoticed(), name)
	}
}

func TestALongPauseEndsAProcessAndAShortOneDoesNot(t *testing.T) {
	for _, pause := range []time.Duration{4 * time.Second, 15 * time.Second} {
		s := newScene(t, sim.DefaultConfig(1))
		s.a.Pause(pause)
		s.hearing.Pause(pause)
		s.Run(pause + time.Second)
		for _, p := range []*sim.Process{s.sending, s.hearing} {
			require.Equal(t, pause > 10*time.Second, strings.Contains(fmt.Sprint(p.Err()), "timed out"))
		}
	}
}

func TestWorkersKeepOrderFinishOnCloseAndDieWithTheirProcess(t *testing.T) {
	w := sim.New(sim.DefaultConfig(1))
	p := w.AddHost("a").Start()
	env := p.Env("worker")
	var ran []int
	start := func(worker host.Worker, n int) *host.Task {
		return host.Go(worker, func() error { ran = append(ran, n); return nil })
	}
	worker := env.NewWorker()
	first := start(worker, 1)
	start(worker, 2)
	require.True(t, w.RunUntil(time.Second, func() bool { return len(ran) == 1 }))
	require.True(t, first.Busy(), "a result is seen later than its effects")
	worker.Close()
	start(env.NewWorker(), 3)
	p.Kill()
	w.Run(time.Second)
	require.Equal(t, []int{1, 2}, ran)
}
