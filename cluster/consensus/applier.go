package consensus

import (
	"fmt"
	"math"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	applyBatch = 1 << 20
	// replayAttempts is how often in a row a replay may fail without progress before the member stops.
	replayAttempts = 5
	replayPause    = 200 * time.Millisecond
)

// liveLog is a term's log from the position at which this member joined it.
type liveLog struct {
	position  int64
	channel   string
	sessionID int32
	role      Role
	startup   bool
	// A follower reads image. A leader has own, which applies what it appended and returns the position reached.
	image stream.Image
	own   func(limit int64) int64
	// release frees the stream, once no service can still be looking for it.
	release func()

	inviting, joined, withdrawn bool
}

// applier applies the committed log to the module's state and releases it to the services, each entry once.
// It replays the member's recording up to where the live log was joined, and then follows that. It carries on
// through elections, since nothing committed is ever taken back.
type applier struct {
	m       *Module
	routine *routine.Routine
	reader  *stream.Reader

	// committed may run ahead of the member's own log.
	committed int64
	// position is what the commit counter shows. On a follower it can fall between two fragments of a message;
	// reader and services then keep the first ones, whichever stream brings the rest.
	position  int64
	live      *liveLog
	replaying bool
	// roll is a leader's request, until the services have answered it.
	roll *rollCall
}

func newApplier(m *Module) *applier {
	a := &applier{m: m}
	a.routine = routine.Start(a.run)
	a.reader = stream.NewReader(nil, func(entry []byte, from *stream.Reader) stream.Action {
		if !a.apply(entry, from.Position()) {
			return stream.Break
		}
		return stream.Continue
	})
	return a
}

func (a *applier) startAt(position int64) {
	a.committed = position
	a.publish(position)
}

func (a *applier) commit(position int64) { a.committed = max(a.committed, position) }

// forgetBeyond keeps what one leader said from vouching for entries that come from the next.
func (a *applier) forgetBeyond(position int64) { a.committed = min(a.committed, position) }

// restingAt reports that everything up to position is applied, snapshots included.
func (a *applier) restingAt(position int64) bool {
	return a.position >= position && !a.m.state.snapshotDue && a.roll == nil
}

func (a *applier) offer(live *liveLog) { a.live = live }

func (a *applier) withdraw(live *liveLog) {
	a.live, live.withdrawn = nil, true
	if !live.inviting {
		live.release()
	}
}

func (a *applier) limit() int64 { return min(a.committed, a.m.ledger.end) }

func (a *applier) publish(position int64) {
	if position != a.position {
		a.position = position
		a.m.counters.commit.Set(position)
		a.routine.Worked(1)
	}
}

// apply reports whether the next entry may follow at once.
func (a *applier) apply(entry []byte, end int64) bool {
	m, suspended := a.m, a.m.state.suspended
	if err := m.state.apply(entry, end); err != nil {
		m.fail(fmt.Errorf("log entry ending at %d: %w", end, err))
		return false
	}
	if m.state.suspended != suspended {
		m.showSuspension()
	}
	return !m.state.snapshotDue
}

func (a *applier) run(r *routine.Routine) error {
	for failures := 0; ; {
		err := r.Until("a log to apply", routine.Forever, func() bool {
			return a.live != nil && (a.position == a.live.position || a.limit() >= a.live.position)
		})
		if err != nil {
			return err
		}
		before := a.position
		if before == a.live.position {
			err = a.followLive(a.live)
		} else {
			err = a.replay(a.live.position)
		}
		if err == nil || a.position > before {
			failures = 0
		}
		if err == nil {
			continue
		}
		if !isFinal(err) && a.m.canMend() {
			if err := a.m.awaitMending(r, err); err != nil {
				return err
			}
			continue
		}
		if failures++; isFinal(err) || failures == replayAttempts {
			return err
		}
		a.m.errors.Warn(a.m.now, err)
		if err := r.Sleep(replayPause); err != nil {
			return err
		}
	}
}

func (a *applier) replay(end int64) error {
	m := a.m
	a.replaying = true
	defer func() { a.replaying = false }()
	replay, err := m.archive.OpenReplay(a.routine, m.ledger.recordingID, a.position, end)
	if err != nil {
		return err
	}
	defer replay.Close()
	err = m.services.invite(a.routine, &clustermsg.JoinLog{
		LogPosition: a.position, MaxLogPosition: end, LogChannel: []byte(replay.Channel), LogStreamID: m.env.ReplayStream,
		LogSessionID: replay.Image.Info().SessionID, IsStartup: true, Role: int32(Follower),
	})
	if err != nil {
		return err
	}
	a.reader.Resume(replay.Image)
	return a.feed(func() (bool, error) {
		if a.read(end) > 0 || a.position == end {
			return a.position == end, nil
		}
		if err := replay.Err(); err != nil {
			return false, fmt.Errorf("replay the log from %d: %w", a.position, err)
		}
		return false, nil
	})
}

func (a *applier) followLive(live *liveLog) error {
	m := a.m
	live.inviting = true
	err := m.services.invite(a.routine, &clustermsg.JoinLog{
		LogPosition: live.position, MaxLogPosition: math.MaxInt64, LogChannel: []byte(live.channel), LogStreamID: m.env.LogStream,
		LogSessionID: live.sessionID, IsStartup: live.startup, Role: int32(live.role),
	})
	if live.inviting = false; live.withdrawn {
		live.release()
	}
	if err != nil || live.withdrawn {
		return err
	}
	live.joined = true
	if live.image != nil {
		a.reader.Resume(live.image)
	}
	return a.feed(func() (bool, error) {
		switch limit := a.limit(); {
		case live.withdrawn || a.roll != nil || limit <= a.position:
		case live.image != nil:
			a.read(limit)
		default:
			a.publish(live.own(limit))
		}
		return live.withdrawn, nil
	})
}

func (a *applier) read(limit int64) int {
	read := a.reader.Poll(limit, applyBatch)
	if read > 0 && a.m.failure == nil {
		a.publish(a.position + int64(read))
	}
	return read
}

// feed calls step until it is done, and stops for each snapshot that the log asks for, and for a roll call.
func (a *applier) feed(step func() (done bool, err error)) error {
	state := a.m.state
	for done := false; !done; {
		err := a.routine.Await("the log", routine.Forever, func() (_ bool, err error) {
			done, err = step()
			return done || state.snapshotDue || a.roll != nil, err
		})
		if err == nil && state.snapshotDue {
			err = a.m.takeSnapshot(a.routine, a.position)
		}
		if err == nil && a.roll != nil {
			err = a.roll.take(a.routine, a.m.services)
			a.roll = nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}
