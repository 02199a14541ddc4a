package load

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/cluster/client"
)

const (
	sendBatch = 256
	// timedTogether is how many replies to messages of one instant may share a reading of the clock, which costs
	// more than checking a reply does.
	timedTogether = 64
	// drainTime is how long after its end a phase waits for replies.
	drainTime = 3 * time.Second
	// longestSleep bounds how late an interruption is noticed.
	longestSleep = 20 * time.Millisecond
)

// Observer hears of a run's progress, on the run's own goroutine. Any of the functions may be nil.
type Observer struct {
	// OnLeader is called for the first leader and for each change.
	OnLeader func(id int)
	OnPhase  func(Phase)
	// OnProgress gets the figures of each Interval, and the number of the last message answered.
	OnProgress func(recent Figures, acked int64)
	Interval   time.Duration
	OnResult   func(Result)
}

// Link carries messages to an echo and back, in order. Its methods are those of [client.Session].
type Link interface {
	Offer(message []byte) error
	Poll(handler func(client.Message)) (work int, err error)
	Wait(timeout time.Duration)
	LeaderID() int
}

// Run connects to a cluster, and calls [Drive].
func Run(ctx context.Context, cfg client.Config, phases []Phase, observer Observer) ([]Result, error) {
	session, err := client.Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	results, err := Drive(ctx, session, phases, observer)
	// Drive has checked the replies, which say more than Close can.
	if closing := session.Close(); !errors.Is(closing, client.ErrOutcomeUnknown) {
		err = errors.Join(err, closing)
	}
	return results, err
}

// Drive goes through the phases. Cancelling ctx ends the current phase early, with its result,
// and skips the others. The error covers replies that were wrong or missing.
func Drive(ctx context.Context, session Link, phases []Phase, observer Observer) (results []Result, err error) {
	// The kernel may lengthen each sleep by the thread's timer slack, 50 µs, which would count as latency.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("set the timer slack: %w", err)
	}

	r := runner{session: session, observer: observer, epoch: time.Now(), latency: newHistogram(), recent: newHistogram()}
	r.onReply = r.check
	r.announceLeader()

	var failures []error
	for i := 0; i < len(phases) && err == nil && ctx.Err() == nil; i++ {
		err = r.run(ctx, phases[i])
		results, failures = append(results, r.result), append(failures, r.result.Err())
		if observer.OnResult != nil {
			observer.OnResult(r.result)
		}
	}
	if err == nil {
		err = errors.Join(failures...)
	}
	return results, err
}

// runner keeps times as offsets from epoch, which costs one clock read each.
type runner struct {
	session     Link
	observer    Observer
	onReply     func(client.Message)
	epoch       time.Time
	sent, acked int64
	leader      int
	// blocked says that the last offer was refused, so that only the cluster can end a sleep.
	blocked bool

	phase                                      Phase
	message                                    []byte
	sentBefore                                 int64
	resent                                     bool
	start, lastReply, longestGap, lastProgress time.Duration
	// untimed counts the replies that are not in the histogram yet, whose messages were all due at due.
	untimed int64
	due     time.Duration
	// recent holds the round trips since the last progress report, and latency those before.
	latency, recent *hdrhistogram.Histogram
	result          Result
}

func (r *runner) now() time.Duration { return time.Since(r.epoch) }

func (r *runner) run(ctx context.Context, phase Phase) (err error) {
	r.begin(phase)
	now, end := r.start, r.start+phase.Duration
	for err == nil && (now < end || (r.acked < r.sent && now < end+drainTime)) {
		if ctx.Err() != nil {
			end = min(end, now)
		}
		var work int
		work, err = r.exchange(now, now < end)
		if now = r.now(); work == 0 {
			r.session.Wait(r.sleepTime(now, end))
			now = r.now()
		}
		if r.observer.OnProgress != nil && now-r.lastProgress >= r.observer.Interval {
			r.observer.OnProgress(figuresOf(r.recent, now-r.lastProgress), r.acked)
			r.foldRecent(now)
		}
	}
	r.finish(now)
	return err
}

func (r *runner) begin(phase Phase) {
	if r.observer.OnPhase != nil {
		r.observer.OnPhase(phase)
	}
	r.phase, r.message, r.sentBefore = phase, make([]byte, phase.MaxSize), r.sent
	r.result = Result{Size: phase.Sizes, Window: phase.Window, Rate: phase.Rate}
	r.resent = false
	r.latency.Reset()
	r.start = r.now()
	r.lastReply, r.lastProgress, r.longestGap = r.start, r.start, 0
}

func (r *runner) foldRecent(now time.Duration) {
	r.latency.Merge(r.recent)
	r.recent.Reset()
	r.lastProgress = now
}

func (r *runner) finish(now time.Duration) {
	r.foldRecent(now)
	r.result.Figures = figuresOf(r.latency, now-r.start)
	r.result.GapMillis = math.Round(max(r.longestGap, now-r.lastReply).Seconds() * 1000)
	r.result.Acked, r.result.Unanswered = r.acked, r.sent-r.acked
}

func (r *runner) exchange(now time.Duration, sending bool) (work int, err error) {
	if sending {
		if work, err = r.send(now); err != nil {
			return 0, err
		}
	}
	polled, err := r.session.Poll(r.onReply)
	r.record()
	inDoubt := errors.Is(err, client.ErrLeaderChanged)
	if inDoubt || r.session.LeaderID() != r.leader {
		r.result.LeaderChanges++
		r.announceLeader()
	}
	if inDoubt {
		// What was in flight may be lost, so sending resumes after the last reply.
		r.sent, r.resent = r.acked, true
		return 1, nil
	}
	return work + polled, err
}

// send stamps each message with when it was due, so that a stall counts against all that it delays.
func (r *runner) send(now time.Duration) (count int, err error) {
	for due := now; count < sendBatch && r.sent-r.acked < r.phase.Window; count++ {
		if r.phase.Rate > 0 {
			if due = r.nextDue(); due > now {
				break
			}
		}
		message := r.message[:r.phase.sizeOf(r.sent+1)]
		stamp(message, r.sent+1, due)
		if err = r.session.Offer(message); err != nil {
			break
		}
		r.sent++
	}
	if r.blocked = errors.Is(err, client.ErrRetry); r.blocked {
		return count, nil
	}
	return count, err
}

func (r *runner) nextDue() time.Duration { return r.start + r.phase.due(r.sent-r.sentBefore) }

func (r *runner) sleepTime(now, end time.Duration) time.Duration {
	if now >= end && r.acked < r.sent {
		return longestSleep
	}
	if r.phase.Rate > 0 && !r.blocked && r.sent-r.acked < r.phase.Window {
		end = min(end, r.nextDue())
	}
	return min(end-now, longestSleep)
}

func (r *runner) check(reply client.Message) {
	sequence, intact := Sequence(reply.Data)
	if !intact || sequence != r.acked+1 || len(reply.Data) != r.phase.sizeOf(sequence) {
		// After a leader change, a message that was sent again may be answered twice.
		if !r.resent || sequence > r.acked || !intact {
			r.result.Wrong++
		}
		return
	}
	if due := dueOf(reply.Data); due != r.due || r.untimed == timedTogether {
		r.record()
		r.due = due
	}
	r.acked = sequence
	r.untimed++
}

// record times the latest replies by the last of them, which errs on the slow side.
func (r *runner) record() {
	if r.untimed == 0 {
		return
	}
	now := r.now()
	_ = r.recent.RecordValues(int64(min(max(now-r.due, 0), maxLatency)), r.untimed) // fails only out of range
	r.longestGap = max(r.longestGap, now-r.lastReply)
	r.lastReply, r.untimed = now, 0
}

func (r *runner) announceLeader() {
	if r.leader = r.session.LeaderID(); r.observer.OnLeader != nil {
		r.observer.OnLeader(r.leader)
	}
}
