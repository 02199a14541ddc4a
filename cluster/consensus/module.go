package consensus

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermark"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/votefile"
)

const none = clusterenv.None

// choreInterval is the pace of work that no message waits for.
const choreInterval = 10 * time.Millisecond

// Module is one member's consensus module. It is driven by
// [github.com/skein/skein/cluster.Start] or by the simulator, from one goroutine at a time.
type Module struct {
	cfg *settings
	env *clusterenv.Env
	log *slog.Logger
	now time.Time

	mark     *markfile.File
	errors   *markfile.Errors
	archive  *clusterenv.Archive
	counters counters
	closers  []func()

	ledger   *ledger
	voter    voter
	state    *state
	peers    *peers
	services *services
	applier  *applier
	door     *door
	kin      *kin
	keeper   *keeper
	digests  digests
	amnesia  amnesia
	damage   damage
	// clerk writes the small files that change seldom.
	clerk host.Worker

	// rounds recovers, and then elects, leads and follows. Until recovered, only it runs.
	rounds    *routine.Routine
	recovered bool
	// leader is set while this member leads a term, even before it serves.
	leader *leader
	// follower is set while this member follows a term.
	follower *follower
	// leaderID is the member that this one leads as or follows, or none.
	leaderID int32
	term     int64
	// restarted holds until the member first serves. followed says that it has joined a leader's log since its start,
	// so the cluster has been up, and its clients may still be there.
	restarted, followed bool

	// source is set while the member reads a peer's archive, and seeding is the position of the snapshot that it
	// fetches there, or none. adopting says that the fetched files are replacing its own.
	source   *source
	seeding  int64
	adopting bool
	// supplied is when a mend or one of the first few fetches last advanced.
	supplied time.Time
	fetches  int

	// transfer is the request once it is under way.
	transferRequest atomic.Pointer[transfer]
	transfer        *transfer
	leaving         atomic.Bool
	// left is closed, and hasLeft set, once a member that is leaving has nothing more to hand over.
	left    chan struct{}
	hasLeft bool

	// awake is when the module was last polled after a stall, before which a peer's silence proves nothing.
	awake      time.Time
	nextChores time.Time
	failure    error

	statusMu sync.Mutex
	status   Status
	// staged holds what changes seldom, which publishStatus completes. Only the polling goroutine uses it.
	staged Status
}

// New claims the cluster directory and opens its files. The rest of the start happens while polling.
func New(cfg Config, seat Seat, env clusterenv.Env) (_ *Module, err error) {
	m := &Module{env: &env, leaderID: none, term: none, seeding: none, restarted: true, damage: damage{position: none}}
	m.left = make(chan struct{})
	m.digests = digests{m: m, latestAt: none, ownOddAt: none}
	if m.cfg, err = resolve(cfg, seat); err != nil {
		return nil, err
	}
	m.log = env.Log
	m.mark, err = env.OpenMark(markfile.ConsensusModule, clustermark.MarkFileHeader{
		MemberID: int32(seat.ID), ServiceID: none, IngressStreamID: env.IngressStream,
		IngressChannel: []byte(m.cfg.ingress.String()), ServicesClusterDir: []byte(env.Dir), Authenticator: m.cfg.authenticatorName(),
	})
	if err != nil {
		return nil, err
	}
	m.errors = m.mark.Errors()
	defer func() {
		if err != nil {
			err = errors.Join(err, m.Close())
		}
	}()
	m.clerk = env.NewWorker()
	m.atClose(m.clerk.Close)
	if m.amnesia.active, err = votefile.Recovering(env.Disk, env.Dir); err != nil {
		return nil, err
	}
	if m.keeper, err = openKeeper(m); err != nil {
		return nil, err
	}
	m.atClose(m.keeper.routine.Stop)
	if m.voter.file, err = votefile.Open(env.Env, env.Dir, m.mark.CandidateTermID(), !seat.UnsyncedFiles); err != nil {
		return nil, err
	}
	if m.archive, err = env.ConnectArchive(none, "consensus-module"); err != nil {
		return nil, err
	}
	m.atClose(func() { _ = m.archive.Close() }) // Nothing is stored through the session.
	if m.ledger, err = openLedger(m.env, m.archive, m.cfg); err != nil {
		return nil, err
	}
	m.state = newState(m.cfg, env.AppVersion)
	m.applier = newApplier(m)
	m.rounds = routine.Start(m.run)
	m.publishStatus()
	return m, nil
}

// Poll does what can be done at once. An error is final; it is ErrShutdown after an orderly shutdown,
// and ErrReload when a new module is to take this one's place.
func (m *Module) Poll(now time.Time) (int, error) {
	if m.failure != nil {
		return 0, m.failure
	}
	if now.Sub(m.now) > m.cfg.FailoverTimeout/2 {
		m.awake = now
	}
	m.now = now
	m.counters.timings.Tick(now, m.state.snapshotDue)
	work, err := m.archive.Poll(now)
	if err != nil {
		m.fail(fmt.Errorf("local archive is not connected: %w", err))
		return work, m.failure
	}
	work += m.kin.poll() + m.source.poll()
	if m.recovered {
		work += m.peers.poll() + m.services.poll()
	} else {
		// A service that is loading a damaged snapshot is about to fail.
		m.noticeDamage()
	}
	work += m.drive(m.rounds)
	if m.recovered && !m.adopting {
		work += m.drive(m.applier.routine) + m.door.poll()
	}
	if m.leader != nil && m.leader.log != nil {
		m.leader.log.flush()
	}
	if !now.Before(m.nextChores) {
		m.nextChores = now.Add(choreInterval)
		m.doChores()
	}
	m.publishStatus()
	return work, m.failure
}

func (m *Module) drive(r *routine.Routine) int {
	if m.failure != nil {
		return 0
	}
	work, done, err := r.Poll(m.now)
	if done {
		m.fail(err)
	}
	return work
}

func (m *Module) doChores() {
	m.mark.Poll(m.now)
	if err := m.env.Streams.Err(); err != nil {
		m.fail(fmt.Errorf("unexpected Aeron close: %w", err))
	}
	m.tendTransfer()
	if m.kin != nil {
		m.peers.maintain()
		m.kin.react()
		m.digests.settleDisputes()
	}
	if !m.recovered {
		return
	}
	m.answerNodeToggle()
	m.noticeDamage()
	m.checkAmnesiaLifted()
	m.fail(m.services.checkAlive())
	// What is being fetched has no name yet, so the keeper would delete it.
	if m.seeding == none {
		m.drive(m.keeper.routine)
	}
}

// fail stops the module with its first error. A nil one is ignored.
func (m *Module) fail(err error) {
	if m.failure != nil || err == nil {
		return
	}
	m.failure = err
	if !errors.Is(err, ErrShutdown) && !errors.Is(err, ErrReload) {
		m.errors.Record(m.now, err)
	}
}

// Recovered reports that the module and its services have loaded their snapshots, and that its ports are bound.
func (m *Module) Recovered() bool { return m.recovered }

// Due says how soon a timer expires, so that a sleeping loop can wake for it.
func (m *Module) Due(now time.Time) time.Duration {
	if deadline, ok := m.state.timers.earliest(); ok && m.leader != nil && m.leader.accepting() && !m.leader.log.full {
		ticks := min(max(deadline, m.timestamp(now))-m.timestamp(now), int64(time.Second/m.cfg.TimeUnit))
		return time.Duration(ticks) * m.cfg.TimeUnit
	}
	return time.Second
}

func (m *Module) timestamp(now time.Time) int64 { return now.UnixNano() / int64(m.cfg.TimeUnit) }

// Status is safe from any goroutine.
func (m *Module) Status() Status {
	m.statusMu.Lock()
	defer m.statusMu.Unlock()
	return m.status
}

func (m *Module) publishStatus() {
	s := m.staged
	s.Term, s.LeaderID = m.term, int(m.leaderID)
	s.AppendPosition, s.CommitPosition = m.ledger.end, m.applier.position
	s.LogStart, s.Recovering = m.ledger.start, m.amnesia.active
	if s != m.status {
		m.statusMu.Lock()
		m.status = s
		m.statusMu.Unlock()
	}
}

func (m *Module) enter(role Role, state ElectionState) {
	if role == m.staged.Role && state == m.staged.Election {
		return
	}
	m.staged.Role, m.staged.Election = role, state
	m.counters.role.Set(int64(role))
	m.counters.election.Set(int64(state))
	m.log.Debug("election", "state", state, "term", m.term, "log_term", m.ledger.term,
		"append", m.ledger.end, "applied", m.applier.position)
	if state == ElectionClosed {
		m.restarted = false
		m.log.Info("serving", "role", role, "term", m.term, "leader", m.leaderID, "position", m.ledger.end)
	}
}

func (m *Module) joinTerm(term int64, leaderID int32) {
	m.term, m.leaderID = term, leaderID
	m.counters.term.Set(term)
}

func (m *Module) atClose(closer func()) { m.closers = append(m.closers, closer) }

// Close ends the log, so that followers elect at once, and waits until the module's files are written.
func (m *Module) Close() error {
	if m.mark == nil {
		return nil
	}
	if t := m.transferRequest.Swap(closedToTransfers); t != nil {
		t.done(ErrNotLeader)
	}
	m.noteLeft()
	if m.rounds != nil {
		m.rounds.Stop()
		m.applier.routine.Stop()
	}
	for _, closer := range slices.Backward(m.closers) {
		closer()
	}
	var errs []error
	if m.ledger != nil {
		errs = append(errs, m.ledger.terms.Close())
	}
	if m.voter.file != nil {
		errs = append(errs, m.voter.file.Close())
	}
	errs = append(errs, m.mark.Close())
	m.mark = nil
	if m.failure == nil {
		m.failure = errors.New("the consensus module is closed")
	}
	return errors.Join(errs...)
}
