package clustertool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
)

const (
	pollPause   = 2 * time.Millisecond
	answerBatch = 64 << 10
)

var (
	// ErrNotRunning says that a verb needs a running member or backup.
	ErrNotRunning = errors.New("not running")
	// ErrNotLeader says that the member does not lead, or has yet to finish its election.
	ErrNotLeader = errors.New("not the leader")
)

// live is a connection to the driver of a running member or backup.
type live struct {
	*Component
	client   *aeron.Client
	counters stream.Counters
}

// checkRunning comes before any use of the driver's directory, which may have passed to another member.
func (t *Tool) checkRunning(owner *Component) error {
	if !owner.Active {
		return fmt.Errorf("%s is %w in %q", owner.name(), ErrNotRunning, t.Dir)
	}
	return nil
}

// withLive gives body at most the time-out.
func (t *Tool) withLive(ctx context.Context, kind markfile.Kind, body func(context.Context, *live) error) error {
	owner, err := t.owner()
	switch {
	case err != nil:
		return err
	case owner.mark.Kind != kind:
		return fmt.Errorf("%q belongs to a %v, and this verb is for a %v", t.Dir, owner.mark.Kind, kind)
	}
	if err := t.checkRunning(owner); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, t.Timeout, fmt.Errorf("timed out after %v", t.Timeout))
	defer cancel()
	// A member that stops takes its embedded driver along. Its counters then read as gone, which says enough.
	client, err := aeron.Connect(ctx, aeron.Config{Dir: owner.AeronDir, Name: "cluster-tool", OnError: func(error) {}})
	if err != nil {
		return fmt.Errorf("reach %s: %w", owner.name(), err)
	}
	defer client.Close()
	return body(ctx, &live{owner, client, client.Counters()})
}

func await(ctx context.Context, what string, check func() (bool, error)) error {
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w waiting for %s", context.Cause(ctx), what)
		case <-time.After(pollPause):
		}
	}
}

// counter is one of the cluster's counters.
type counter struct {
	all  stream.Counters
	info stream.CounterInfo
}

// counter finds a counter that reads as gone if there is none.
func (l *live) counter(typeID int32) counter {
	info, found := clusterenv.FindCounter(l.counters, typeID, l.ClusterID)
	if !found {
		info.ID = clusterenv.None
	}
	return counter{l.counters, info}
}

func (c counter) get() (value int64, exists bool) {
	return c.all.Value(c.info.ID, c.info.RegistrationID)
}

func (c counter) is(wanted int64) bool {
	value, exists := c.get()
	return exists && value == wanted
}

func (c counter) swap(old, value int64) bool {
	return c.all.CompareAndSet(c.info.ID, c.info.RegistrationID, old, value)
}

func (l *live) leads() bool {
	return l.counter(clusterenv.CounterRole).is(int64(consensus.Leader)) &&
		l.counter(clusterenv.CounterElectionState).is(int64(consensus.ElectionClosed))
}

// IsLeader prints the answer, and fails with ErrNotLeader unless the member leads and serves.
func (t *Tool) IsLeader(ctx context.Context) error {
	return t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error {
		// A leader that stands still leaves its counters as they were, long after the others have replaced it.
		if l.leads() {
			if _, err := l.ask(ctx); err != nil {
				return err
			}
		}
		leads := l.leads()
		err := t.Print(map[string]bool{"leader": leads}, func(w io.Writer) { console.Row(w, leads) })
		if err == nil && !leads {
			err = fmt.Errorf("%s is %w", l.name(), ErrNotLeader)
		}
		return err
	})
}

// Membership is one member's view of the cluster.
type Membership struct {
	MemberID int32 `json:"memberId"`
	// LeaderID is -1 while the member knows of no leader.
	LeaderID int32    `json:"leaderMemberId"`
	Election string   `json:"electionState"`
	State    string   `json:"moduleState"`
	Commit   int64    `json:"commitPosition"`
	Members  []Member `json:"activeMembers"`
}

// Member has -1 for what is not known. Only a leader hears from the others all the time.
type Member struct {
	ID          int32  `json:"id"`
	TermID      int64  `json:"leadershipTermId"`
	LogPosition int64  `json:"logPosition"`
	SilentNanos int64  `json:"silentNs"`
	Ingress     string `json:"ingressEndpoint"`
	Consensus   string `json:"consensusEndpoint"`
	Log         string `json:"logEndpoint"`
	Catchup     string `json:"catchupEndpoint"`
	Archive     string `json:"archiveEndpoint"`
}

// ask puts a query on the stream that services use, and finds the answer among the module's messages to them.
func (l *live) ask(ctx context.Context) (answer clustermsg.ClusterMembersExtendedResponse, err error) {
	streams := native.Streams(l.client)
	sub, err := added(ctx, streams.AddSubscription(l.ControlChannel, l.ServiceStreamID))
	if err != nil {
		return answer, err
	}
	defer sub.Close()
	pub, err := added(ctx, streams.AddPublication(l.ControlChannel, l.ModuleStreamID))
	if err != nil {
		return answer, err
	}
	defer pub.Close()

	query := clustermsg.ClusterMembersQuery{CorrelationID: streams.NextCorrelationID(), Extended: true}
	var sent, answered bool
	inbox := stream.NewInbox(sub, func(message []byte, _ *stream.Reader) stream.Action {
		if _, err := answer.Decode(slices.Clone(message)); err == nil && answer.CorrelationID == query.CorrelationID {
			answered = true
			return stream.Break
		}
		return stream.Continue
	})
	err = await(ctx, l.name()+" to answer", func() (bool, error) {
		if !sent && len(sub.Images()) > 0 {
			_, err := pub.Offer(query.Append(nil), nil)
			sent = err == nil
		}
		inbox.Poll(answerBatch)
		return answered, streams.Err()
	})
	return answer, err
}

func added[T any](ctx context.Context, pending stream.Pending[T]) (value T, err error) {
	defer pending.Cancel()
	err = await(ctx, "the media driver", func() (done bool, err error) {
		value, done, err = pending.Poll()
		return done, err
	})
	return value, err
}

// ListMembers prints the members, and who leads.
func (t *Tool) ListMembers(ctx context.Context) error {
	return t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error {
		answer, err := l.ask(ctx)
		if err != nil {
			return err
		}
		election, _ := l.counter(clusterenv.CounterElectionState).get()
		state, _ := l.counter(clusterenv.CounterModuleState).get()
		m := Membership{
			MemberID: answer.MemberID, LeaderID: answer.LeaderMemberID,
			Election: consensus.ElectionState(election).String(), State: monitor.ModuleState(state).String(),
		}
		m.Commit, _ = l.counter(clusterenv.CounterCommitPosition).get()
		for _, a := range answer.ActiveMembers {
			silent := int64(clusterenv.None)
			if a.TimeOfLastAppendNs > 0 {
				silent = max(answer.CurrentTimeNs-a.TimeOfLastAppendNs, 0)
			}
			m.Members = append(m.Members, Member{
				a.MemberID, a.LeadershipTermID, a.LogPosition, silent, string(a.IngressEndpoint),
				string(a.ConsensusEndpoint), string(a.LogEndpoint), string(a.CatchupEndpoint), string(a.ArchiveEndpoint),
			})
		}
		return t.Print(m, m.write)
	})
}

func (m *Membership) write(w io.Writer) {
	console.Row(w, fmt.Sprintf("Member %d is %s, with its election %s and commit position %d.", m.MemberID, m.State, m.Election, m.Commit))
	console.Row(w)
	console.Row(w, "ID", "LEADER", "TERM", "POSITION", "SILENT", "INGRESS", "CONSENSUS", "LOG", "CATCHUP", "ARCHIVE")
	for _, a := range m.Members {
		leader := "-"
		if a.ID == m.LeaderID {
			leader = "yes"
		}
		console.Row(w, a.ID, leader, known(a.TermID, a.TermID), known(a.LogPosition, a.LogPosition),
			known(a.SilentNanos, time.Duration(a.SilentNanos).Round(time.Millisecond)), a.Ingress, a.Consensus, a.Log, a.Catchup, a.Archive)
	}
}

// BackupQuery prints when a backup will next ask the cluster for snapshots. A delay first sets that, from now.
func (t *Tool) BackupQuery(ctx context.Context, delay *time.Duration) error {
	return t.withLive(ctx, markfile.Backup, func(_ context.Context, l *live) error {
		deadline := l.counter(clusterenv.CounterBackupQueryDeadline)
		for {
			millis, exists := deadline.get()
			if !exists {
				return fmt.Errorf("the backup is %w on the media driver in %q", ErrNotRunning, l.AeronDir)
			}
			next := time.UnixMilli(millis)
			if delay != nil {
				if next = time.UnixMilli(time.Now().Add(*delay).UnixMilli()); !deadline.swap(millis, next.UnixMilli()) {
					continue
				}
			}
			return t.Print(map[string]time.Time{"nextQuery": next.UTC()}, func(w io.Writer) { console.Row(w, console.Clock(next)) })
		}
	})
}
