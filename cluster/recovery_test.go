package cluster_test

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/channel"
)

func TestRestartFromTheLogAndFromASnapshotPlusTheLog(t *testing.T) {
	for _, count := range []int{1, 3, 5} {
		t.Run(fmt.Sprint(count, " members"), func(t *testing.T) {
			t.Parallel()
			s := startSite(t, count)
			s.connect().add("a", "b")
			s.restart()
			s.awaitEntries("a", "b")

			u := s.connect()
			u.add("c")
			u.snapshot()
			u.add("d")
			s.restart()
			s.connect().add("e")
			s.awaitEntries("a", "b", "c", "d", "e")
			for _, m := range s.members {
				assert.Equal(t, []string{"a", "b", "c"}, m.diary.read(&m.diary.restored))
			}
		})
	}
}

func TestFiveMembersOutliveTwoLeadersWhichThenCatchUp(t *testing.T) {
	t.Parallel()
	s := startSite(t, 5)
	u := s.connect()
	u.add("a")
	var stopped []*member
	for _, entry := range []string{"b", "c"} {
		stopped = append(stopped, s.leader())
		s.leader().stop()
		u.awaitNewLeader()
		u.add(entry)
	}
	for _, m := range stopped {
		m.start()
	}
	s.awaitEntries("a", "b", "c")
}

func TestShutdownTakesASnapshotAndEndsEveryMemberWithoutAnError(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	s.connect().add("a")
	s.awaitEntries("a")
	s.leader().toggle(toggleShutdown)
	for _, m := range s.members {
		require.NoError(t, m.failure())
		m.diary.awaitEvent(t, "stopped")
	}
	s.start()
	for _, m := range s.members {
		assert.Equal(t, []string{"a"}, m.diary.read(&m.diary.restored))
	}
}

func TestAStreamSnapshotIsFarLongerThanATermAndMixesWithMessages(t *testing.T) {
	const length = 48<<20 + 17
	written, read := sha256.New(), sha256.New()
	var longest, got []byte
	s, m := startOne(t, func(m *member) {
		m.hooks.snapshot = func(w *service.SnapshotWriter) error {
			longest = bytes.Repeat([]byte{7}, w.MaxMessageLength())
			_, err := io.CopyN(io.MultiWriter(w, written), rand.NewChaCha8([32]byte{}), length)
			return errors.Join(err, w.WriteMessage(longest))
		}
		m.hooks.restore = func(r *service.SnapshotReader) error {
			_, err := io.CopyN(read, r, length)
			message, next := r.ReadMessage()
			got = bytes.Clone(message)
			return errors.Join(err, next)
		}
	})
	u := s.connect()
	u.add("a")
	u.snapshot()
	s.restart()
	m.stop()
	assert.Equal(t, written.Sum(nil), read.Sum(nil))
	assert.Equal(t, longest, got)
	assert.Equal(t, []string{"a"}, m.diary.restored)
}

func halfWritten(w *service.SnapshotWriter) {
	_, _ = w.Write(make([]byte, 1<<20)) // Whether or not this fails, the snapshot is about to.
}

func TestASnapshotThatFailsIsNeverChosen(t *testing.T) {
	const termLength = 64 << 10
	nearTheEnd := channel.IPC().AtPosition(termLength<<31-4096, 0, termLength).String()
	for want, spoil := range map[string]func(*member){
		"out of ink": func(m *member) {
			m.hooks.snapshot = func(w *service.SnapshotWriter) error {
				halfWritten(w)
				return errors.New("out of ink")
			}
		},
		"message is 32769 bytes long": func(m *member) {
			m.hooks.snapshot = func(w *service.SnapshotWriter) error {
				_ = w.WriteMessage(make([]byte, w.MaxMessageLength()+1)) // Ignoring it must not save the snapshot.
				return nil
			}
		},
		"publication at max position: term-length=65536": func(m *member) {
			m.cfg.Properties["aeron.cluster.snapshot.channel"] = nearTheEnd
			m.hooks.snapshot = func(w *service.SnapshotWriter) error {
				halfWritten(w)
				return nil
			}
		},
	} {
		t.Run(want, func(t *testing.T) {
			s, m := startOne(t)
			u := s.connect()
			u.add("a")
			u.snapshot()
			spoil(m)
			s.restart()

			u = s.connect()
			u.add("b")
			u.requestSnapshot()
			s.awaitLog("service=0 failed to take snapshot")
			assert.Contains(t, s.log.String(), want)
			u.add("c")
			assert.Zero(t, m.Status().Snapshots)

			s.restart()
			s.awaitEntries("a", "b", "c")
			assert.Equal(t, []string{"a"}, m.diary.read(&m.diary.restored))
		})
	}
}

func TestASnapshotThatPanicsIsNeverChosenAndCanBeSkipped(t *testing.T) {
	s, m := startOne(t, func(m *member) {
		m.hooks.snapshot = func(w *service.SnapshotWriter) error {
			halfWritten(w)
			panic("a bug")
		}
	})
	u := s.connect()
	u.add("a")
	go func() { _ = u.Snapshot(t.Context()) }() // The member may stop before it answers.
	var cause *service.PanicError
	require.ErrorAs(t, m.failure(), &cause)
	assert.True(t, cause.Skippable)

	m.cfg.SkipPositions = []int64{cause.LogPosition}
	s.start()
	s.connect().add("b")
	s.awaitEntries("a", "b")
	assert.Empty(t, m.diary.read(&m.diary.restored))
	assert.Zero(t, m.Status().Snapshots)
}

func TestClosingInterruptsASnapshotWhichIsNeverChosen(t *testing.T) {
	writing := newGate()
	writing.open()
	var outcome error
	s, m := startOne(t, func(m *member) {
		m.hooks.snapshot = func(w *service.SnapshotWriter) error {
			for writing.pass(); outcome == nil; time.Sleep(time.Millisecond) {
				_, outcome = w.Write(make([]byte, 32<<10))
			}
			return nil
		}
	})
	u := s.connect()
	u.add("a")
	u.requestSnapshot()
	writing.awaitReached(t)
	m.stop()
	require.ErrorIs(t, outcome, service.ErrInterrupted)
	assert.EqualError(t, outcome, "interrupted")

	m.hooks = hooks{}
	s.start()
	s.awaitEntries("a")
	assert.Empty(t, m.diary.read(&m.diary.restored))
}

func TestAFailedLoadStopsTheMemberWithTheCause(t *testing.T) {
	s, m := startOne(t)
	u := s.connect()
	u.add("a")
	u.snapshot()
	m.stop()

	unreadable := errors.New("unreadable")
	m.hooks.restore = func(*service.SnapshotReader) error { return unreadable }
	err := m.tryStart()
	assert.ErrorIs(t, err, unreadable)
	assert.ErrorContains(t, err, "load the snapshot in recording")

	m.hooks.restore = func(*service.SnapshotReader) error { panic("a bug") }
	var cause *service.PanicError
	require.ErrorAs(t, m.tryStart(), &cause)
	assert.False(t, cause.Skippable)
	assert.NotContains(t, cause.Error(), "skein.skip.positions")

	m.hooks = hooks{}
	s.start()
	s.awaitEntries("a")
}

func TestAServiceErrorIsLoggedAndTheNextMessageFollows(t *testing.T) {
	s, _ := startOne(t)
	u := s.connect()
	u.send("dance")
	u.add("a")
	s.awaitLog("service: unknown request dance")
}

func poisonous(request string) error {
	if request == "add poison" {
		panic("a bug")
	}
	return nil
}

// poison stops a majority or more with a panic, and the rest cleanly.
func poison(t *testing.T) (*site, *service.PanicError) {
	t.Parallel()
	s := startSite(t, 3, func(m *member) { m.hooks.apply = poisonous })
	u, leader := s.connect(), s.leader()
	u.add("a")
	u.send("add poison")
	var cause *service.PanicError
	require.ErrorAs(t, leader.failure(), &cause)
	for _, m := range s.members {
		if err := m.Close(); err != nil {
			assert.ErrorContains(t, err, fmt.Sprintf("the service panicked at log position %d: a bug", cause.LogPosition))
		}
	}
	return s, cause
}

func TestAMendedServiceReplaysTheEntryThatPanicked(t *testing.T) {
	s, cause := poison(t)
	assert.Contains(t, string(cause.Stack), "cluster_test.poisonous")
	for _, m := range s.members {
		m.hooks = hooks{}
	}
	s.start()
	s.connect().add("b")
	s.awaitEntries("a", "poison", "b")
}

func TestTheEntryThatPanickedCanBeSkippedUntilASnapshotCoversIt(t *testing.T) {
	s, cause := poison(t)
	assert.ErrorContains(t, cause, fmt.Sprint("skein.skip.positions=", cause.LogPosition))
	for _, m := range s.members {
		m.cfg.Properties["skein.skip.positions"] = fmt.Sprint(cause.LogPosition)
	}
	s.start()
	u := s.connect()
	u.add("b")
	s.awaitEntries("a", "b")
	s.awaitLog(fmt.Sprint("skipped the log entry ending at ", cause.LogPosition))

	u.snapshot()
	for _, m := range s.members {
		delete(m.cfg.Properties, "skein.skip.positions")
	}
	s.restart()
	s.connect().add("c")
	s.awaitEntries("a", "b", "c")
}

func TestAnotherAppVersionOrTimeUnitIsRefused(t *testing.T) {
	s, m := startOne(t, func(m *member) { m.cfg.AppVersion, m.cfg.Consensus.TimeUnit = 2, time.Microsecond })
	right := m.cfg
	refusal := func(change func()) error {
		defer func() { m.cfg = right }()
		change()
		if err := m.tryStart(); err != nil {
			return err
		}
		return m.failure()
	}
	for _, source := range []string{"log", "snapshot"} {
		u := s.connect()
		told, err := time.Parse(time.RFC3339Nano, u.call("time"))
		require.NoError(t, err)
		assert.WithinDuration(t, time.Now(), told, time.Hour)
		if source == "snapshot" {
			u.snapshot()
		}
		m.stop()
		assert.ErrorContains(t, refusal(func() { m.cfg.AppVersion = math.MaxUint8 }), "incompatible version: 255.0.1 "+source+"=2.0.1")
		assert.ErrorContains(t, refusal(func() { m.cfg.Consensus.TimeUnit = time.Nanosecond }), "1ns "+source+"=1µs")
		// A refused start must leave nothing behind that stops the right one.
		s.start()
	}
	s.connect().add("a")
}

func TestTimersAndServiceMessagesHappenOnceAcrossFailoverAndRestart(t *testing.T) {
	t.Parallel()
	s := startSite(t, 3)
	u := s.connect()
	u.call("timer 1")
	s.awaitEntries("timer 1")
	u.call("offer add a")
	first := s.leader()
	first.stop()
	u.awaitNewLeader()
	s.awaitEntries("timer 1", "a")
	first.start()
	s.awaitEntries("timer 1", "a")

	u.call("timer 2500")
	u.snapshot()
	s.restart()
	s.awaitEntries("timer 1", "a", "timer 2500")
	s.connect().call("offer add b")
	s.awaitEntries("timer 1", "a", "timer 2500", "b")
}
