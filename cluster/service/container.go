package service

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	controlBatch = 16 << 10
	// rollCallPatience is how long a client with no room for its replies may hold up a handover.
	rollCallPatience = 100 * time.Millisecond
)

// Seat is a service's place in its member. [github.com/skein/skein/cluster.Start] fills it in.
type Seat struct {
	// ID is the service's number in its member, from 0.
	ID int
	// Alone says that the member has no other service, which would share this one's timers.
	Alone bool
	// Silent keeps the service from replying, as when another one does.
	Silent bool
	// Name goes into the mark file. The default is the service's type.
	Name string
	// Skip lists the log positions at which the entries end that the service is not to be told of.
	Skip []int64
	// Reloaded says that the service has run before in this process.
	Reloaded bool
}

// PanicError is how a member ends when its service panics. The log is intact, so a mended service can start from it.
type PanicError struct {
	// Value is what the service panicked with.
	Value any
	// LogPosition is where the entry that was being applied ends.
	LogPosition int64
	// Skippable says that the entry caused the call. Restore, Start and background work have no entry to skip.
	Skippable bool
	// Stack is the goroutine's at the panic.
	Stack []byte
}

// Error gives the position, the ways out and the stack.
func (e *PanicError) Error() string {
	advice := "The log is intact: start again with a mended service"
	if e.Skippable {
		advice += fmt.Sprintf(", or with skein.skip.positions=%d on every member", e.LogPosition)
	}
	return fmt.Sprintf("the service panicked at log position %d: %v\n%s\n%s", e.LogPosition, e.Value, advice, e.Stack)
}

// Container runs one service beside a consensus module. It is driven by
// [github.com/skein/skein/cluster.Start] or by the simulator.
type Container struct {
	cfg     Seat
	id      int32
	env     *clusterenv.Env
	service Service
	cluster Cluster
	now     time.Time

	mark    *markfile.File
	errors  *markfile.Errors
	timings *clusterenv.Timings
	archive *clusterenv.Archive
	routine *routine.Routine
	closers []func()

	// The module's orders that are still to be carried out.
	control    *stream.Inbox
	invitation *clustermsg.JoinLog
	stopAt     *clustermsg.ServiceTerminationPosition
	ackAt      int64
	nextAckID  int64

	commit, role stream.CounterInfo
	feed         *feed
	reader       *stream.Reader
	// fed is how much of the log has been read. It can be past the last entry, by padding or by a message's first fragments.
	fed                       int64
	failures                  int
	message                   Message
	snapshotDue, snapshotting bool
	// skips is what remains of Seat.Skip, in order. skipped is the last position that matched.
	skips   []int64
	skipped int64
	// restored is the digest of what a reloaded service was given.
	restored int64
	// halt ends the routine after the current entry.
	halt error

	replies replies

	used, running, stopped, closing bool
}

// NewContainer claims the service's mark file. The rest of the start happens while polling.
func NewContainer(s Service, seat Seat, env clusterenv.Env) (_ *Container, err error) {
	if s == nil {
		return nil, errors.New("the service is nil")
	}
	if seat.ID < 0 || seat.ID >= clusterenv.MaxServices {
		return nil, fmt.Errorf("aeron.cluster.service.id is %d, but must be from 0 to %d", seat.ID, clusterenv.MaxServices-1)
	}
	k := &Container{cfg: seat, id: int32(seat.ID), env: &env, service: s, ackAt: clusterenv.None, skipped: clusterenv.None}
	k.skips = slices.Compact(slices.Sorted(slices.Values(seat.Skip)))
	k.cluster = Cluster{container: k, memberID: clusterenv.None, unit: time.Millisecond}
	k.cluster.proxy.cluster = &k.cluster
	k.replies.header = new(clustermsg.SessionMessageHeader).Append(nil)
	k.reader = stream.NewReader(nil, k.apply)
	k.mark, err = env.OpenMark(markfile.Container, clustermark.MarkFileHeader{
		MemberID: clusterenv.None, ServiceID: k.id, IngressStreamID: clusterenv.None,
		ServiceName: []byte(cmp.Or(seat.Name, fmt.Sprintf("%T", s))),
	})
	if err != nil {
		return nil, err
	}
	k.errors = k.mark.Errors()
	if k.archive, err = env.ConnectArchive(k.id, fmt.Sprintf("service-%d", k.id)); err != nil {
		return nil, errors.Join(err, k.mark.Close())
	}
	k.routine = routine.Start(k.run)
	return k, nil
}

// Poll returns once the service's callbacks do. An error is final. After an ordered stop Poll does nothing more.
func (k *Container) Poll(now time.Time) (int, error) {
	k.now = now
	k.timings.Tick(now, k.snapshotting)
	work, err := k.archive.Poll(now)
	if err != nil {
		return work, fmt.Errorf("local archive is not connected: %w", err)
	}
	if k.control != nil {
		work += k.control.Poll(controlBatch)
	}
	k.replies.judgePace(now)
	k.mark.Poll(now)
	applied, done, err := k.routine.Poll(now)
	k.stopped = done && err == nil
	return work + applied + k.pollSessions(), err
}

// Started reports that the service has restored its state and told the module so.
func (k *Container) Started() bool { return k.running || k.stopped }

// Used reports that the service has been called, and so may hold state.
func (k *Container) Used() bool { return k.used }

// Stopped reports that the module has ordered a stop, and that it is done.
func (k *Container) Stopped() bool { return k.stopped }

func (k *Container) run(r *routine.Routine) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c := &k.cluster
			err = &PanicError{Value: cause, LogPosition: c.position, Skippable: c.proxy.replicated || k.snapshotting, Stack: debug.Stack()}
		}
		if err != nil && !k.closing {
			k.errors.Record(k.now, err)
		}
	}()
	if err = k.start(r); err == nil {
		err = k.follow(r)
	}
	k.stopService()
	return err
}

func (k *Container) start(r *routine.Routine) error {
	var recovery clusterenv.Recovery
	err := r.Await("the consensus module", routine.Forever, func() (found bool, err error) {
		recovery, found = k.env.FindRecovery()
		return found, k.env.Streams.Err()
	})
	if err == nil {
		err = k.connectModule(r)
	}
	if err != nil {
		return err
	}

	c := &k.cluster
	c.term, c.timestamp, c.position, k.fed = recovery.TermID, recovery.Timestamp, recovery.LogPosition, recovery.LogPosition
	k.env.Gauge.SetPosition(k.fed)
	k.skips = slices.DeleteFunc(k.skips, func(position int64) bool { return position <= k.fed })
	if err = k.restore(r, recovery); err != nil {
		// The module stops too when it hears this, and the cause is here.
		_ = k.ack(k.fed, clusterenv.None)
		return fmt.Errorf("failed to start service %d at log position %d: %w", k.id, k.fed, err)
	}
	k.running = true
	return k.ack(k.fed, k.env.Streams.ClientID())
}

func (k *Container) connectModule(r *routine.Routine) error {
	env := k.env
	k.commit, _ = clusterenv.FindCounter(env.Streams.Counters(), clusterenv.CounterCommitPosition, env.ClusterID)
	k.role, _ = clusterenv.FindCounter(env.Streams.Counters(), clusterenv.CounterRole, env.ClusterID)
	label := fmt.Sprintf("%s serviceId=%d", env.CounterLabel("Cluster Container Errors"), k.id)
	counter, err := env.AddCounter(r, clusterenv.CounterServiceErrors, env.ServiceCounterKey(k.id), label)
	if err != nil {
		return err
	}
	k.closers = append(k.closers, counter.Close)
	k.errors.SetCounter(counter)
	if k.timings, err = env.AddTimings(r, k.id, env.Monitoring.Service); err != nil {
		return err
	}
	k.closers = append(k.closers, k.timings.Close)

	sub, err := env.Subscribe(r, env.ControlChannel, env.ServiceStream)
	if err != nil {
		return err
	}
	k.closers = append(k.closers, sub.Close)
	k.control = stream.NewInbox(sub, k.hear)
	pub, err := env.Publish(r, env.ControlChannel, env.ModuleStream)
	if err != nil {
		return err
	}
	k.closers = append(k.closers, pub.Close)
	k.cluster.proxy.pub = pub
	return r.Until("the consensus module to subscribe", clusterenv.ArchiveTimeout, pub.IsConnected)
}

func (k *Container) restore(r *routine.Routine, recovery clusterenv.Recovery) error {
	k.used = true
	if recovery.TermID != clusterenv.None {
		if int(k.id) >= len(recovery.Snapshots) {
			return fmt.Errorf("the snapshot is of %d services", len(recovery.Snapshots))
		}
		if err := k.archive.LoadSnapshot(r, recovery.Snapshots[k.id], k.loadSnapshot); err != nil {
			return fmt.Errorf("load the snapshot in recording %d: %w", recovery.Snapshots[k.id], err)
		}
	}
	if starter, ok := k.service.(Starter); ok {
		if err := starter.Start(&k.cluster); err != nil {
			return err
		}
	}
	if k.cfg.Reloaded {
		return k.checkRestored()
	}
	return nil
}

// hear skips what it does not know, since tools' answers share this stream.
func (k *Container) hear(message []byte, from *stream.Reader) stream.Action {
	template, err := clusterenv.Template(message)
	switch {
	case err != nil:
	case from.Image().Info().CorrelationID < k.commit.RegistrationID:
		// A stream that is older than the module's counters holds what a killed predecessor left unread.
	case template == clustermsg.JoinLogID:
		join := new(clustermsg.JoinLog)
		if _, err = join.Decode(slices.Clone(message)); err == nil {
			k.invitation = join
		}
	case template == clustermsg.ServiceTerminationPositionID:
		order := new(clustermsg.ServiceTerminationPosition)
		if _, err = order.Decode(message); err == nil {
			k.stopAt = order
		}
	case template == clustermsg.RequestServiceAckID:
		var request clustermsg.RequestServiceAck
		if _, err = request.Decode(message); err == nil {
			k.ackAt = request.LogPosition
		}
	}
	k.errors.Record(k.now, err)
	return stream.Continue
}

// ack may end with a trailer, which only Skein's module reads.
func (k *Container) ack(position, relevantID int64, trailer ...byte) error {
	ack := clustermsg.ServiceAck{LogPosition: position, Timestamp: k.cluster.timestamp, AckID: k.nextAckID, RelevantID: relevantID, ServiceID: k.id}
	k.nextAckID++
	return k.cluster.insist(func() error { return k.cluster.proxy.ack(&ack, trailer) })
}

// answerRollCall lets a leader that hands over tell each client that it has been sent every reply.
func (k *Container) answerRollCall(r *routine.Routine) error {
	position := k.ackAt
	k.ackAt = clusterenv.None
	k.pollSessions()
	err := r.Until("clients to read their replies", rollCallPatience, func() bool { return len(k.replies.unanswered()) == 0 })
	if err != nil && !errors.Is(err, routine.ErrTimeout) {
		return err
	}
	return k.ack(position, clusterenv.None, clusterenv.AppendUnanswered(nil, k.replies.unanswered())...)
}

func (k *Container) terminate() error {
	k.stopService()
	if !k.stopAt.AckRequired {
		return nil
	}
	return k.ack(k.fed, clusterenv.None)
}

func (k *Container) stopService() {
	if stopper, ok := k.service.(Stopper); ok && k.running {
		k.running = false
		stopper.Stop(&k.cluster)
	}
}

// Close ends any callback's wait with ErrInterrupted, stops the service and releases the mark file.
func (k *Container) Close() error {
	if k.closing {
		return nil
	}
	k.closing = true
	k.routine.Stop()
	k.setFeed(nil)
	k.disconnectAll()
	for _, closer := range slices.Backward(k.closers) {
		closer()
	}
	return errors.Join(k.archive.Close(), k.mark.Close())
}
