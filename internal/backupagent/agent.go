// Package backupagent copies a cluster's committed log and its snapshots into a local archive.
// It is a polled state machine, and runs unchanged in the simulator.
package backupagent

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	none          = clusterenv.None
	choreInterval = 10 * time.Millisecond
)

// The types of a backup's counters, as Java's tools know them.
const (
	CounterState     = 208
	CounterPosition  = 209
	CounterNextQuery = 210
	CounterErrors    = 211
	CounterSnapshots = 240
)

// Agent is one backup. It belongs to one goroutine, except for Status.
type Agent struct {
	cfg Config
	env *clusterenv.Env
	now time.Time
	r   *routine.Routine

	mark     *markfile.File
	archive  *clusterenv.Archive
	counters struct{ state, position, nextQuery, errors, snapshots stream.Counter }
	closers  []func()
	store    *store
	asker    *asker
	// tether is the hold on the source of the moment, or nil.
	tether *tether
	// shorter holds when each member was first found with less log than the backup, and in what term.
	shorter map[[2]int64]time.Time

	// passedOver counts the members that have been tried since the last one that was copied from.
	passedOver int

	ready      bool
	nextChores time.Time
	failure    error

	staged   Status
	statusMu sync.Mutex
	status   Status
}

// Claim takes the cluster directory. It comes before the local archive starts, which would change a member's
// files if it had been pointed at them.
func Claim(env clusterenv.Env) (*markfile.File, error) {
	if _, err := readNote(&env); err != nil {
		return nil, err
	}
	return env.OpenMark(markfile.Backup, clustermark.MarkFileHeader{MemberID: none, ServiceID: none, IngressStreamID: none})
}

// New takes over the result of Claim. The rest of the start happens while polling.
func New(cfg Config, env clusterenv.Env, mark *markfile.File) (_ *Agent, err error) {
	a := &Agent{cfg: cfg, env: &env, mark: mark, shorter: map[[2]int64]time.Time{}}
	a.staged = Status{Source: none, Leader: none, Term: none, Position: none, Snapshot: none}
	defer func() {
		if err != nil {
			err = errors.Join(err, a.Close())
		}
	}()
	if a.archive, err = env.ConnectArchive(none, "cluster-backup"); err != nil {
		return nil, err
	}
	a.atClose(func() { _ = a.archive.Close() }) // Nothing is stored through the session.
	if a.store, err = openStore(a); err != nil {
		return nil, err
	}
	a.r = routine.Start(a.run)
	a.publish()
	return a, nil
}

// Poll does what can be done at once. An error is final.
func (a *Agent) Poll(now time.Time) (int, error) {
	if a.failure != nil {
		return 0, a.failure
	}
	a.now = now
	work, err := a.archive.Poll(now)
	if err != nil {
		return work, a.LoseArchive(err)
	}
	if a.asker != nil {
		work += a.asker.poll()
	}
	if a.tether != nil {
		work += a.tether.poll()
	}
	more, done, err := a.r.Poll(now)
	if done {
		return work, a.fail(err)
	}
	if !now.Before(a.nextChores) {
		a.nextChores = now.Add(choreInterval)
		a.mark.Poll(now)
		if err := a.env.Streams.Err(); err != nil {
			return work, a.fail(err)
		}
		a.showProgress()
	}
	return work + more, nil
}

// LoseArchive ends the backup because its local archive has gone, and returns the error to stop with.
func (a *Agent) LoseArchive(cause error) error {
	return a.fail(fmt.Errorf("%w: %w", ErrLocalArchive, cause))
}

// fail puts a closed client before whatever that has broken.
func (a *Agent) fail(err error) error {
	if closed := a.env.Streams.Err(); closed != nil {
		err = fmt.Errorf("%w: %w", ErrAeronClosed, closed)
	}
	a.failure = err
	a.mark.Errors().Record(a.now, err)
	a.tell(Failed, err)
	return err
}

func (a *Agent) run(r *routine.Routine) (err error) {
	if err := a.addCounters(r); err != nil {
		return err
	}
	if a.asker, err = openAsker(a); err != nil {
		return err
	}
	for {
		if err := a.store.settle(); err != nil {
			return err
		}
		a.ready = true
		err := a.followSource()
		if isFinal(err) {
			return err
		}
		a.enter(ResetBackup)
		// Passing over a member is routine, but passing over all of them again and again needs attention.
		if a.passedOver++; errors.Is(err, errMoveOn) && a.passedOver <= 2*len(a.cfg.Endpoints) {
			a.env.Log.Debug("backup", "event", err)
		} else {
			a.mark.Errors().Warn(a.now, err)
			a.tell(Failed, err)
		}
		if err := r.Sleep(a.cfg.CoolDown); err != nil {
			return err
		}
	}
}

func isFinal(err error) bool {
	return errors.As(err, new(finalError)) || errors.Is(err, routine.ErrInterrupted) ||
		errors.Is(err, archiveclient.CodeAuthenticationRejected) || errors.Is(err, archiveclient.CodeStorageSpace)
}

// followSource copies from the next member, and always ends with the reason for leaving it.
func (a *Agent) followSource() error {
	defer a.asker.hangUp()
	a.enter(BackupQuery)
	if err := a.asker.dialNext(); err != nil {
		return err
	}
	first, err := a.asker.ask()
	if err != nil {
		return err
	}
	if a.tether, err = newTether(a, first); err != nil {
		return err
	}
	defer func() {
		a.tether.close()
		a.tether, a.staged.Source = nil, none
	}()
	return a.tether.run()
}

func (a *Agent) addCounters(r *routine.Routine) error {
	c := &a.counters
	for _, wanted := range []struct {
		counter *stream.Counter
		typeID  int32
		name    string
	}{
		{&c.position, CounterPosition, "ClusterBackup live log position"},
		{&c.nextQuery, CounterNextQuery, "ClusterBackup next query deadline in ms"},
		{&c.errors, CounterErrors, "ClusterBackup Errors"},
		{&c.snapshots, CounterSnapshots, "ClusterBackup snapshots retrieved"},
		{&c.state, CounterState, "ClusterBackup State"},
	} {
		counter, err := a.env.AddCounter(r, wanted.typeID, a.env.CounterKey(), a.env.CounterLabel(wanted.name))
		if err != nil {
			return err
		}
		*wanted.counter = counter
		a.atClose(counter.Close)
	}
	a.mark.Errors().SetCounter(c.errors)
	return nil
}

func (a *Agent) enter(state State) {
	if a.staged.State = state; a.counters.state != nil {
		a.counters.state.Set(int64(state))
	}
	a.tell(StateChanged, nil)
}

func (a *Agent) showProgress() {
	if !a.ready {
		return
	}
	position := a.store.committed()
	if t := a.tether; t != nil {
		a.staged.Lag = max(t.sourceEnd-max(position, 0), 0)
	}
	if position == a.staged.Position {
		a.publish()
		return
	}
	a.staged.Position = position
	a.counters.position.Set(max(position, 0))
	a.tell(Progressed, nil)
}

func (a *Agent) tell(kind EventKind, err error) {
	a.publish()
	if a.cfg.Listener != nil {
		a.cfg.Listener(Event{Kind: kind, Status: a.staged, Err: err})
	}
}

func (a *Agent) publish() {
	if a.staged.Errors = a.mark.Errors().Count(); a.staged != a.status {
		a.statusMu.Lock()
		a.status = a.staged
		a.statusMu.Unlock()
	}
}

// Status is safe from any goroutine.
func (a *Agent) Status() Status {
	a.statusMu.Lock()
	defer a.statusMu.Unlock()
	return a.status
}

// Ready reports that the backup has bound its port and read its files.
func (a *Agent) Ready() bool { return a.ready }

func (a *Agent) atClose(closer func()) { a.closers = append(a.closers, closer) }

// Close stops copying, and waits until the backup's own files are written.
func (a *Agent) Close() (err error) {
	if a.staged.State == Closed {
		return nil
	}
	if a.r != nil {
		a.r.Stop()
	}
	a.enter(Closed)
	for _, closer := range a.closers {
		closer()
	}
	if a.store != nil {
		err = a.store.close()
	}
	if a.failure == nil {
		a.failure = errors.New("the backup is closed")
	}
	return errors.Join(err, a.mark.Close())
}
