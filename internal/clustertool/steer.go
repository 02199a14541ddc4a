package clustertool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/monitor"
)

// Action is a request to the leader, with its value on the control toggle.
type Action int64

// The actions. Shutdown takes a snapshot and then stops every member, and Abort only stops them.
const (
	neutral Action = 1 + iota
	Suspend
	Resume
	TakeSnapshot
	Shutdown
	Abort
)

func (a Action) String() string {
	names := []string{"INACTIVE", "NEUTRAL", "SUSPEND", "RESUME", "SNAPSHOT", "SHUTDOWN", "ABORT", "STANDBY_SNAPSHOT"}
	if a >= 0 && int(a) < len(names) {
		return names[a]
	}
	return strconv.FormatInt(int64(a), 10)
}

// Outcome is the result of an action that has been carried out.
type Outcome struct {
	Action   string `json:"action"`
	MemberID int32  `json:"memberId"`
	// Snapshot is the one that the action took, if any.
	Snapshot *Snapshot `json:"snapshot,omitempty"`
}

var (
	questions = map[Action]string{
		Suspend:  "Suspend the cluster. It will take no messages and fire no timers until it is resumed.",
		Shutdown: "Take a snapshot, and stop every member of the cluster.",
		Abort:    "Stop every member of the cluster, without a snapshot.",
	}
	summaries = map[Action]string{
		Suspend: "The cluster is suspended.", Resume: "The cluster has resumed.",
		Shutdown: "The leader has stopped.", Abort: "The leader has stopped.",
	}
)

// Steer asks the member, which must be the leader, for an action, and waits until that is done.
func (t *Tool) Steer(ctx context.Context, action Action) error {
	if question, asks := questions[action]; asks {
		// The user may take any time to answer, so the member is looked at again afterwards.
		err := t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error { return l.checkReady(ctx, action) })
		if err == nil {
			err = t.Confirm(question)
		}
		if err != nil {
			return err
		}
	}
	return t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error {
		if err := l.checkReady(ctx, action); err != nil {
			return err
		}
		outcome := Outcome{Action: action.String(), MemberID: l.MemberID}
		before, err := t.newestSnapshot()
		if err == nil {
			err = t.carryOut(ctx, l, action)
		}
		if err == nil && (action == TakeSnapshot || action == Shutdown) {
			outcome.Snapshot, err = t.snapshotSince(before)
		}
		if err != nil {
			return err
		}
		return t.Print(outcome, func(w io.Writer) {
			if s := outcome.Snapshot; s != nil {
				console.Row(w, fmt.Sprintf("Took a snapshot at log position %d.", s.LogPosition))
			}
			if summary, has := summaries[action]; has {
				console.Row(w, summary)
			}
		})
	})
}

func (l *live) checkLeads(ctx context.Context) error {
	if l.leads() {
		return nil
	}
	answer, err := l.ask(ctx)
	if err != nil || answer.LeaderMemberID == l.MemberID || answer.LeaderMemberID < 0 {
		return errors.Join(fmt.Errorf("%s is %w, or is in an election", l.name(), ErrNotLeader), err)
	}
	return fmt.Errorf("%s is %w: ask member %d", l.name(), ErrNotLeader, answer.LeaderMemberID)
}

func (l *live) checkReady(ctx context.Context, action Action) error {
	if err := l.checkLeads(ctx); err != nil {
		return err
	}
	needed := monitor.Active
	if action == Resume {
		needed = monitor.Suspended
	}
	if state, _ := l.counter(clusterenv.CounterModuleState).get(); monitor.ModuleState(state) != needed {
		return fmt.Errorf("%v needs the consensus module to be %v, but it is %v", action, needed, monitor.ModuleState(state))
	}
	return nil
}

func (t *Tool) carryOut(ctx context.Context, l *live, action Action) error {
	toggle, state := l.counter(clusterenv.CounterControlToggle), l.counter(clusterenv.CounterModuleState)
	// Java leaves SUSPEND on the toggle for as long as it is suspended.
	if !toggle.swap(int64(neutral), int64(action)) && (action != Resume || !toggle.swap(int64(Suspend), int64(Resume))) {
		pending, _ := toggle.get()
		return fmt.Errorf("%s is busy: its control toggle is %v", l.name(), Action(pending))
	}
	return await(ctx, fmt.Sprintf("%v, which may still happen", action), func() (bool, error) {
		if action == Shutdown || action == Abort {
			owner, err := t.owner()
			return err == nil && owner.mark.Activity.IsZero(), err
		}
		done := toggle.is(int64(neutral)) && state.is(int64(monitor.Active))
		if action == Suspend {
			done = state.is(int64(monitor.Suspended))
		}
		if !done && !l.leads() {
			return false, fmt.Errorf("%s stopped leading during %v, which may or may not have happened", l.name(), action)
		}
		return done, nil
	})
}

// newestSnapshot is nil when there is none.
func (t *Tool) newestSnapshot() (*Snapshot, error) {
	entries, err := t.entries()
	if set, found := entries.LatestSnapshots(entries.ServiceCount()); found {
		return snapshotOf(set), nil
	}
	return nil, err
}

// snapshotSince goes by the recording log, since the toggle comes back whether or not a snapshot succeeds.
func (t *Tool) snapshotSince(before *Snapshot) (*Snapshot, error) {
	after, err := t.newestSnapshot()
	if err == nil && (after == nil || before != nil && after.Module == before.Module) {
		err = errors.New("the snapshot failed: skein cluster errors has the cause")
	}
	return after, err
}
