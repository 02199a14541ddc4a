package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// ErrReload is how a module ends when the member has another snapshot to start from.
// [github.com/skein/skein/cluster.Start] then starts the module and the services again.
var ErrReload = errors.New("reloading from another snapshot")

const purgedAdvice = "seed this member with skein backup restore --join"

const (
	progressInterval = 5 * time.Second
	// strandedPatience is how long a member that has no snapshot to start from waits to be offered one.
	strandedPatience = 30 * time.Second
)

// behindError says that a peer's log no longer reaches back to what this member needs.
type behindError struct {
	peer *peer
	// beyond is what a snapshot's position must exceed to be of use.
	beyond int64
}

func (e *behindError) Error() string {
	return fmt.Sprintf("member %d's log does not reach back far enough, so this member needs a snapshot beyond %d", e.peer.ID, e.beyond)
}

// checkReach fails with a behindError before the follower tries what cannot work. Asking the leader's archive
// takes time, so it does that only when there is cause, and for a log that is empty, whose copy would begin anywhere.
func (f *follower) checkReach(afterFailure bool) error {
	m, start := f.m, int64(0)
	if f.leader.isKin() {
		start = f.leader.pulse.logStart
	}
	if (m.ledger.end == 0 || m.ledger.recordingID == none) && f.terms.LogPosition > 0 || afterFailure && !f.leader.isKin() {
		s, err := m.openSource(f.leader)
		if err != nil {
			return err
		}
		defer s.close()
		log, err := s.describe(f.r, f.terms.LeaderRecordingID)
		if err != nil {
			return fmt.Errorf("member %d's archive: %w", f.leader.ID, err)
		}
		if start = log.StartPosition; m.ledger.recordingID == none && start <= m.ledger.end {
			return m.keeper.expect(f.r, log)
		}
	}
	if start > m.ledger.end {
		return &behindError{f.leader, start - 1}
	}
	return nil
}

// rejoin starts afresh from the snapshot of any Skein peer, or else of a Java leader.
func (m *Module) rejoin(r *routine.Routine, behind *behindError) error {
	m.enter(Follower, FollowerLogReplication)
	from := behind.peer
	offer := &from.pulse.holdings
	if donor := m.donor(behind.beyond); donor != nil {
		from, offer = donor, &donor.pulse.holdings
	} else if !from.isKin() {
		from.answer = nil
		m.peers.listen(func(*peer, any) error { return nil })
		m.peers.inquire(from)
		if err := r.Until("its snapshot to be named", m.cfg.joinTimeout(), func() bool { return from.answer != nil }); err != nil {
			return fmt.Errorf("%w: %w: %s", behind, err, purgedAdvice)
		}
		offer = from.answer
	}
	m.peers.listen(nil)
	if !m.canStartFrom(&offer.snapshot, behind.beyond) {
		return fmt.Errorf("%w, and no member offers one: ask the leader for a snapshot", behind)
	}
	return m.seed(r, from, *offer)
}

// rescue finds a snapshot for a member that cannot start from its own files, or else gives the cause.
func (m *Module) rescue(r *routine.Routine, cause error) error {
	if len(m.peers.all) == 0 {
		return cause
	}
	m.errors.Warn(m.now, fmt.Errorf("looking for a peer's snapshot: %w", cause))
	for giveUp := m.now.Add(strandedPatience); m.now.Before(giveUp); {
		if from := m.donor(m.ledger.start - 1); from != nil {
			err := m.seed(r, from, from.pulse.holdings)
			if isFinal(err) {
				return err
			}
			m.errors.Warn(m.now, err)
			if renewed := m.supplied.Add(strandedPatience); renewed.After(giveUp) {
				giveUp = renewed
			}
		}
		if err := r.Sleep(m.cfg.StatusInterval); err != nil {
			return err
		}
	}
	return fmt.Errorf("%w; no other member supplied a snapshot within %v", cause, strandedPatience)
}

// helpStranded asks for a snapshot when a member has lost its own, and has purged its log beyond the leader's.
func (l *leader) helpStranded() {
	m := l.m
	stranded := func(p *peer) bool {
		start := p.pulse.logStart
		return m.isLiveKin(p) && start > max(p.pulse.snapshot.LogPosition, 0) && start > m.holdings().snapshot.LogPosition
	}
	if !m.now.Before(l.nextHelp) && slices.ContainsFunc(m.peers.all, stranded) && m.requestSnapshot() {
		l.nextHelp = m.now.Add(strandedPatience / 3)
	}
}

// donor picks a Skein peer that has a snapshot beyond a position. Chance keeps a faulty one from being asked for ever.
func (m *Module) donor(beyond int64) *peer {
	all := m.peers.all
	for i, first := 0, m.env.Rand.IntN(len(all)); i < len(all); i++ {
		if p := all[(first+i)%len(all)]; m.isLiveKin(p) && m.canStartFrom(&p.pulse.snapshot, beyond) {
			return p
		}
	}
	return nil
}

// canStartFrom accepts a snapshot that is in this member's log, or else later than all that is committed in it.
// Either way the member forgets nothing that it has acknowledged.
func (m *Module) canStartFrom(set *recordinglog.SnapshotSet, beyond int64) bool {
	return set.LogPosition > max(beyond, 0) && len(set.Services) == m.cfg.Services && set.TermID >= m.ledger.firstTerm()
}

// hopefulFetches is how many attempts count as progress. On a full disk every one would advance, and then fail.
const hopefulFetches = 5

// seed copies a peer's snapshot, and its log up to there unless this member has that. Nothing of the member's own is
// given up until the copies are whole, and then in one step. Success is ErrReload.
func (m *Module) seed(r *routine.Routine, from *peer, offer holdings) (err error) {
	set := offer.snapshot
	m.seeding = set.LogPosition
	defer func() {
		m.seeding, m.staged.Fetched, m.staged.ToFetch = none, 0, 0
		if !isFinal(err) {
			err = fmt.Errorf("fetch member %d's snapshot at %d: %w", from.ID, set.LogPosition, err)
		}
	}()
	m.kin.announce()
	if err := errors.Join(m.keeper.findStrayCopies(r), m.keeper.sweep(r)); err != nil {
		return err
	}
	s, err := m.openSource(from)
	if err != nil {
		return err
	}
	defer s.close()

	ids, whole := set.Recordings(), !m.ledger.holds(set)
	if whole {
		ids = append(ids, offer.logRecording)
	}
	originals := make([]archiveclient.Recording, len(ids))
	for i, id := range ids {
		original := &originals[i]
		if *original, err = s.describe(r, id); err != nil {
			return err
		}
		if i > len(set.Services) {
			original.StopPosition = set.LogPosition
		}
		if original.StopPosition < original.StartPosition {
			return fmt.Errorf("recording %d is unfinished, or begins too late", id)
		}
		m.staged.ToFetch += original.StopPosition - original.StartPosition
	}
	if err := m.keeper.expect(r, originals...); err != nil {
		return err
	}
	m.fetches++
	m.log.Info("fetching a snapshot", "from", from.ID, "position", set.LogPosition, "bytes", m.staged.ToFetch)
	for i := range originals {
		if ids[i], err = m.fetch(r, from, &originals[i]); err != nil {
			// The peer cannot purge while it replays, so attempts that fail must leave it a gap.
			return cmp.Or(r.Sleep(2*keeperPace), fmt.Errorf("recording %d: %w", originals[i].ID, err))
		}
	}
	set.Module, set.Services = ids[0], ids[1:1+len(set.Services)]
	if whole {
		err = m.adopt(r, set, ids[len(ids)-1])
	} else {
		err = m.keeper.list(r, set)
	}
	return cmp.Or(fatal(err), ErrReload)
}

// fetch copies a recording up to its stop position, and returns the id of the copy.
func (m *Module) fetch(r *routine.Routine, from *peer, original *archiveclient.Recording) (int64, error) {
	c := startCopy(m.archive, m.env, original.ID, from.archiveChannel(), m.copyParams(from, original.StopPosition))
	before, nextReport := m.staged.Fetched, m.now.Add(progressInterval)
	err := c.await(r, original.StartPosition, m.cfg.joinTimeout(), func(position int64) error {
		fetched := before + position - original.StartPosition
		if fetched > m.staged.Fetched && m.fetches <= hopefulFetches {
			m.supplied = m.now
		}
		m.staged.Fetched = max(m.staged.Fetched, fetched)
		if m.now.After(nextReport) {
			nextReport = m.now.Add(progressInterval)
			m.log.Info("fetching a snapshot", "from", from.ID, "fetched", m.staged.Fetched, "bytes", m.staged.ToFetch)
		}
		return nil
	})
	if err = errors.Join(err, c.stop(r)); err != nil {
		return none, err
	}
	copied, err := m.archive.Describe(r, c.RecordingID)
	if err == nil && copied.StopPosition != original.StopPosition {
		err = fmt.Errorf("the copy ends at %d, not at %d", copied.StopPosition, original.StopPosition)
	}
	m.staged.Fetched = before + original.StopPosition - original.StartPosition
	return copied.ID, err
}

// adopt makes a fetched snapshot and log the member's only ones.
func (m *Module) adopt(r *routine.Routine, set recordinglog.SnapshotSet, logID int64) error {
	// From here the applier rests, since the log that it reads and the list that it adds to are going.
	m.adopting = true
	old := []int64{m.ledger.recordingID}
	for _, e := range m.ledger.terms.Entries() {
		if e.Type == recordinglog.Snapshot && (!e.Invalid || e.Retired) {
			old = append(old, e.RecordingID)
		}
	}
	if err := m.keeper.condemn(r, old...); err != nil {
		return err
	}
	if err := m.ledger.awaitTermsStored(r); err != nil {
		return err
	}
	return r.Delegate(m.clerk, func() error { return recordinglog.StartingAt(set, logID).Replace(m.env.Disk, m.env.Dir) })
}
