package service_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/clustertest"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
)

// script says what a witness does beside noting its calls. Any field may be nil.
type script struct {
	apply    func(*service.Cluster, *service.Message) error
	snapshot func(*service.SnapshotWriter) error
	restore  func(*service.SnapshotReader) error
	// always runs in every callback that is given the cluster, with what the witness notes.
	always func(c *service.Cluster, call string) error
}

// witness notes the calls that the log causes, with their positions, and apart from them the rest.
type witness struct {
	script
	calls, local []string
	positions    []int64
	background   int
}

func (s script) witness() *witness { return &witness{script: s} }

func (w *witness) note(c *service.Cluster, format string, args ...any) error {
	w.calls, w.positions = append(w.calls, fmt.Sprintf(format, args...)), append(w.positions, c.LogPosition())
	return w.do(c, w.calls[len(w.calls)-1])
}

func (w *witness) noteLocal(c *service.Cluster, call string) error {
	w.local = append(w.local, call)
	return w.do(c, call)
}

func (w *witness) do(c *service.Cluster, call string) error {
	if w.always == nil {
		return nil
	}
	return w.always(c, call)
}

func (w *witness) count(prefix string) int {
	return len(slices.DeleteFunc(slices.Clone(w.calls), func(call string) bool { return !strings.HasPrefix(call, prefix) }))
}

func (w *witness) Apply(c *service.Cluster, m *service.Message) error {
	err := w.note(c, "message %.10s", m.Data)
	if m.Reply(nil); w.apply != nil {
		err = errors.Join(err, w.apply(c, m))
	}
	return err
}

func (w *witness) Snapshot(out *service.SnapshotWriter) error {
	if w.snapshot == nil {
		return nil
	}
	return w.snapshot(out)
}

func (w *witness) Restore(in *service.SnapshotReader) error {
	if w.local = append(w.local, "restore"); w.restore == nil {
		return nil
	}
	return w.restore(in)
}

func (w *witness) TimerFired(c *service.Cluster, id int64) error { return w.note(c, "timer %d", id) }

func (w *witness) SessionOpened(c *service.Cluster, _ *service.Session) error {
	return w.note(c, "opened, %d open", len(slices.Collect(c.Sessions())))
}

func (w *witness) SessionClosed(c *service.Cluster, _ *service.Session, reason service.CloseReason) error {
	return w.note(c, "%v, %d open", reason, len(slices.Collect(c.Sessions())))
}

func (w *witness) TermStarted(c *service.Cluster, _ int64, _ int) error { return w.note(c, "term") }
func (w *witness) Start(c *service.Cluster) error                       { return w.noteLocal(c, "start") }
func (w *witness) Stop(c *service.Cluster)                              { _ = w.noteLocal(c, "stop") }

func (w *witness) RoleChanged(c *service.Cluster, leader bool) {
	_ = w.noteLocal(c, fmt.Sprint("leader ", leader))
}

func (w *witness) DoBackgroundWork(time.Time) bool {
	w.background++
	return false
}

type cluster = clustertest.Cluster[*witness]

// agreed returns the leader's witness, once every member has had the same calls at the same positions.
func agreed(t *testing.T, c *cluster) *witness {
	t.Helper()
	c.Settle()
	want := c.Leader().Service
	for _, m := range c.Members {
		require.Equal(t, want.calls, m.Service.calls)
		require.Equal(t, want.positions, m.Service.positions)
	}
	return want
}

func TestEveryMemberHearsOfSessionsMessagesAndTermsAlike(t *testing.T) {
	c := clustertest.New(t, script{apply: func(_ *service.Cluster, m *service.Message) error {
		if string(m.Data) == "close" {
			return m.Session.Close()
		}
		return nil
	}}.witness)
	polite, evicted, lost := c.Connect(), c.Connect(), c.Connect()
	polite.Close()
	c.Advance(time.Second)
	evicted.Call([]byte("close"))
	lost.Kill()
	c.Advance(15 * time.Second)
	assert.Equal(t, []string{
		"term", "opened, 1 open", "opened, 2 open", "opened, 3 open", "closed by the client, 2 open",
		"message close", "closed by the service, 1 open", "timed out, 0 open",
	}, agreed(t, c).calls)
	assert.ErrorContains(t, evicted.Err(), "SERVICE_ACTION")
}

func TestCallsThatDifferBetweenMembersCannotChangeTheLog(t *testing.T) {
	var refusals []error
	c := clustertest.Start(t, clustertest.Config{Members: 1}, script{always: func(c *service.Cluster, call string) error {
		if call == "start" || call == "stop" || strings.HasPrefix(call, "leader") {
			refusals = append(refusals, c.Offer(nil), c.ScheduleTimer(1, c.Time()), c.CancelTimer(1), c.Proxy().Claim(0, nil), c.Proxy().CloseSession(1))
		}
		return nil
	}}.witness)
	c.Snapshot()
	c.Restart()
	m := c.Members[0]
	c.Advance(time.Second)
	m.Stop()
	assert.Equal(t, []string{"restore", "start", "leader true", "stop"}, m.Service.local)
	assert.Positive(t, m.Service.background)
	for _, err := range refusals {
		assert.ErrorIs(t, err, service.ErrNotReplicated)
	}
}

func TestTimersAndServiceMessagesComeOnceWhateverHappensToTheLeader(t *testing.T) {
	const burst = 100
	s := script{apply: func(c *service.Cluster, m *service.Message) (err error) {
		for i := 0; i < burst && m.Session != nil; i++ {
			// Together these are far more than the stream to the module holds, so the service has to wait.
			err = errors.Join(err, c.Offer(fmt.Appendf(nil, "own %-3000d", i)),
				c.ScheduleTimer(int64(i), c.Time().Add(time.Duration(i)*10*time.Microsecond)))
		}
		return err
	}}
	for seed := range uint64(4) {
		c := clustertest.Start(t, clustertest.Config{Seed: seed}, s.witness)
		leader := c.Leader()
		c.Connect().Call(nil)
		c.Await("some of the messages", func() bool { return leader.Service.count("message own") >= int(seed)*burst/4 })
		if seed%2 == 0 {
			leader.PowerCut()
		} else {
			c.Partition(leader)
		}
		c.Leader()
		c.Heal()
		leader.Start()
		for range 2 {
			c.Advance(time.Second)
			w := agreed(t, c)
			require.Equal(t, burst, w.count("timer"))
			require.Equal(t, burst, w.count("message own"))
			for i := range burst {
				require.Contains(t, w.calls, fmt.Sprint("timer ", i))
				require.Contains(t, w.calls, fmt.Sprintf("message own %-6d", i))
			}
			c.Restart()
		}
	}
}

func TestTheLastWordOnATimerCountsAlsoAfterASnapshot(t *testing.T) {
	var due, fired time.Time
	c := clustertest.New(t, script{always: func(c *service.Cluster, call string) error {
		switch call {
		case "message first":
			due = c.Time().Add(2 * time.Minute)
			soon := c.Time().Add(time.Minute)
			return errors.Join(c.ScheduleTimer(1, soon), c.ScheduleTimer(2, soon), c.ScheduleTimer(1, due))
		case "message second":
			return c.CancelTimer(2)
		case "timer 1":
			fired = c.Time()
		}
		return nil
	}}.witness)
	client := c.Connect()
	client.Call([]byte("first"))
	c.Snapshot()
	client.Call([]byte("second"))
	c.Restart()
	c.Advance(3 * time.Minute)
	assert.Equal(t, 1, agreed(t, c).count("timer"))
	assert.WithinRange(t, fired, due, due.Add(time.Second))
}

func TestASnapshotGivesBackMessagesWholeAndStreamsAsBytes(t *testing.T) {
	text := bytes.Repeat([]byte("0123456789"), 20_000)
	restored := 0
	c := clustertest.New(t, script{
		snapshot: func(w *service.SnapshotWriter) error {
			_, err := w.Write([]byte("head"))
			err = errors.Join(err, w.WriteMessage(nil), w.WriteMessage(text[:5000]))
			_, last := w.Write(text)
			return errors.Join(err, last)
		},
		restore: func(r *service.SnapshotReader) error {
			_, err := io.ReadFull(r, make([]byte, 2))
			for _, want := range []string{"ad", "", string(text[:5000])} {
				message, err := r.ReadMessage()
				assert.NoError(t, err)
				assert.Equal(t, want, string(message))
			}
			rest, last := io.ReadAll(r)
			assert.Equal(t, text, rest)
			_, end := r.ReadMessage()
			assert.Equal(t, io.EOF, end)
			restored++
			return errors.Join(err, last)
		},
	}.witness)
	c.Snapshot()
	c.Restart()
	assert.Equal(t, 3, restored)
}

func TestSkippingAnEntryKeepsItFromTheServiceAlone(t *testing.T) {
	for _, fatal := range []string{"opened, 1 open", "message a", "timer 1", "closed by the client, 0 open"} {
		t.Run(fatal, func(t *testing.T) {
			broken := false
			c := clustertest.Start(t, clustertest.Config{Members: 1, AllowFailures: true}, script{always: func(c *service.Cluster, call string) error {
				if broken && call == fatal {
					panic("a bug")
				} else if call == "message a" {
					return c.ScheduleTimer(1, c.Time())
				}
				return nil
			}}.witness)
			client, m := c.Connect(), c.Members[0]
			client.Call([]byte("a"))
			c.Advance(time.Second)
			client.Close()
			whole := agreed(t, c)
			c.Await("the closure", func() bool { return whole.count("closed") > 0 })

			broken = true
			m.Kill()
			m.Start()
			c.Await("the panic", func() bool { return !m.Running() })
			var cause *service.PanicError
			require.ErrorAs(t, m.Err(), &cause)
			at := slices.Index(whole.calls, fatal)
			assert.Equal(t, whole.positions[at], cause.LogPosition)
			assert.True(t, cause.Skippable)
			assert.NotContains(t, m.Service.local, "stop")

			c.Config.SkipPositions = []int64{cause.LogPosition, 32}
			c.Restart()
			want := slices.Delete(slices.Clone(whole.calls), at, at+1)
			assert.Equal(t, want, m.Service.calls[:len(want)])
			assert.Contains(t, c.Log(), "skein.skip.positions has 32, where no log entry ends")
		})
	}
}

func TestAServiceMessageThatNoLeaderCouldLogIsRefused(t *testing.T) {
	const longest = 8<<10 - 32
	cfg := clustertest.Config{Consensus: consensus.Config{LogChannel: "aeron:udp?term-length=64k"}}
	c := clustertest.Start(t, cfg, script{always: func(c *service.Cluster, call string) error {
		if call != "message go" {
			return nil
		}
		return errors.Join(c.Offer(make([]byte, longest+1)), c.Offer(bytes.Repeat([]byte("x"), longest)))
	}}.witness)
	c.Connect().Call([]byte("go"))
	c.Restart()
	c.Advance(time.Second)
	assert.Equal(t, 2, agreed(t, c).count("message"))
	assert.Contains(t, c.Log(), "a message of 8161 bytes is over the log's limit of 8160")
}
