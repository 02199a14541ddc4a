package backupagent

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
)

// eagerInterval is the time between queries while an answer would confirm log, or bring an awaited snapshot.
const eagerInterval = 250 * time.Millisecond

// tether is the backup's hold on one member: a session with its archive, and a replay of its log.
type tether struct {
	a      *Agent
	store  *store
	source *archiveclient.Client
	// answer is the member's latest, and sourceEnd how far it had recorded the log then.
	answer    *answer
	sourceEnd int64

	feed *feed
	// recording is the local archive's request to record the feed.
	recording *clusterenv.Watch
	// broken is the first failure that came between the routine's own requests.
	broken error
	// moved is when the log last grew, or last had no reason to.
	moved time.Time
}

func newTether(a *Agent, first *answer) (*tether, error) {
	members, err := consensus.ParseMembers(string(first.ClusterMembers))
	if err != nil {
		return nil, fmt.Errorf("the answer of member %d: %w", first.MemberID, err)
	}
	member, found := members.Find(int(first.MemberID))
	if !found {
		return nil, fmt.Errorf("member %d is not in its own list, %q", first.MemberID, members.String())
	}
	t := &tether{a: a, store: a.store, answer: first}
	t.source, err = archiveclient.New(a.env.Streams, archiveclient.Config{
		RequestChannel: a.cfg.ArchiveRequests.With(channel.Endpoint, member.Archive).String(), RequestStreamID: a.env.ArchiveStream,
		ResponseChannel: a.cfg.ArchiveAnswers.String(), MessageTimeout: a.cfg.ResponseTimeout,
		Credentials: a.cfg.Credentials, Name: "cluster-backup",
		OnError: func(err *archiveclient.Error) { t.breakWith(fmt.Errorf("cluster archive error: %w", err)) },
	})
	return t, err
}

func (t *tether) breakWith(err error) { t.broken = cmp.Or(t.broken, err) }

func (t *tether) poll() int {
	work, err := t.source.Poll(t.a.now)
	t.breakWith(err)
	if t.feed != nil {
		work += t.feed.poll()
	}
	if s := t.store; s.counter != nil && t.broken == nil {
		before := s.end
		if err := s.refresh(); err != nil {
			t.breakWith(cmp.Or(t.recording.Err, err))
		}
		if s.end > before || s.end >= t.sourceEnd {
			t.moved = t.a.now
		}
	}
	return work
}

// await is a wait that ends when the tether breaks.
func (t *tether) await(what string, timeout time.Duration, met func() bool) error {
	return t.a.r.Await(what, timeout, func() (bool, error) {
		if met() {
			return true, nil
		}
		return false, t.broken
	})
}

func (t *tether) run() error {
	a := t.a
	err := t.measure()
	if err == nil {
		err = t.join()
	}
	if err == nil {
		a.env.Log.Info("copying", "source", t.answer.MemberID, "term", t.answer.LastLeadershipTermID, "from", t.store.end, "to", t.sourceEnd)
	}
	for err == nil {
		err = t.cycle()
	}
	if isFinal(err) || errors.Is(err, errMoveOn) {
		return err
	}
	return fmt.Errorf("member %d: %w", t.answer.MemberID, err)
}

// measure follows each answer.
func (t *tether) measure() (err error) {
	a, r := t.a, t.answer
	a.staged.Source, a.staged.Leader, a.staged.Term = int(r.MemberID), int(r.LeaderMemberID), r.LastLeadershipTermID
	end, err := clusterenv.Result(a.r, t.source.MaxRecordedPosition(r.LogRecordingID))
	if err != nil {
		return fmt.Errorf("the archive of member %d: %w", r.MemberID, err)
	}
	t.sourceEnd = end
	a.showProgress()
	a.tell(Answered, nil)
	return nil
}

// cycle runs from one answer to the next, unless a term is to be listed first.
func (t *tether) cycle() error {
	a, s := t.a, t.store
	if err := t.update(); err != nil {
		return err
	}
	a.enter(BackingUp)
	a.counters.nextQuery.Set(a.now.Add(a.cfg.Interval).UnixMilli())
	soonest := a.now.Add(eagerInterval)
	err := t.await("the next query", routine.Forever, func() bool {
		// Tools bring the next query forward through its counter.
		return a.now.UnixMilli() >= a.counters.nextQuery.Get() || t.hasTermToList() || !a.now.Before(soonest) && t.hasQuestion()
	})
	if err = cmp.Or(err, t.broken); err != nil {
		return err
	}
	if t.hasTermToList() {
		return nil
	}
	if a.now.Sub(t.moved) > a.cfg.ProgressTimeout {
		return fmt.Errorf("progress has stalled at %d, behind %d", s.end, t.sourceEnd)
	}

	a.enter(BackupQuery)
	arrived := s.stored()
	next, err := t.askAgain()
	if err != nil {
		return err
	}
	t.answer = next
	if err := t.confirm(arrived); err != nil {
		return err
	}
	return t.measure()
}

// askAgain fails unless the member's commit counter still means what it did in the last answer.
func (t *tether) askAgain() (*answer, error) {
	next, err := t.a.asker.ask()
	switch last := t.answer; {
	case err != nil:
		return nil, err
	case next.MemberID != last.MemberID || next.LogRecordingID != last.LogRecordingID ||
		next.CommitPositionCounterID != last.CommitPositionCounterID || next.exact != last.exact || next.run != last.run:
		return nil, fmt.Errorf("%w: member %d has restarted", errMoveOn, last.MemberID)
	case !next.exact && next.LastLeadershipTermID != last.LastLeadershipTermID:
		return nil, fmt.Errorf("%w: member %d has been through an election", errMoveOn, last.MemberID)
	}
	return next, nil
}

// hasTermToList needs no further word from the source.
func (t *tether) hasTermToList() bool {
	s := t.store
	return t.answer.exact && len(s.scan.Terms) > 0 && s.scan.Terms[0].Proof <= s.stored()
}

func (t *tether) hasQuestion() bool {
	s := t.store
	return !t.answer.exact && s.stored() > s.note.Confirmed || max(s.scan.SnapshotAt, t.offered()) > t.a.staged.Snapshot
}

// confirm judges what had arrived before the latest query went out. A Java member's commit counter runs ahead
// while it replays its log in an election. So its log counts only when it has since answered in the same term,
// and when that term's leader is known to have had a majority: because it is the one that answers, or because
// it has written to the log. What comes before a snapshot or a term's first entry is committed in any case.
func (t *tether) confirm(arrived int64) error {
	s, r := t.store, t.answer
	s.note.Term = max(s.note.Term, r.LastLeadershipTermID)
	if !r.exact && !r.fromLeader() && arrived <= r.LastTermBaseLogPosition {
		proven := t.offered()
		if terms := s.scan.Terms; len(terms) > 0 {
			proven = max(proven, terms[len(terms)-1].Base)
		}
		arrived = min(arrived, proven)
	}
	return s.confirm(arrived)
}

// update lists the terms that have been confirmed, and the source's snapshot once the log has reached it.
func (t *tether) update() error {
	a, s := t.a, t.store
	if t.hasTermToList() {
		a.enter(UpdateRecordingLog)
		if err := t.confirm(s.stored()); err != nil {
			return err
		}
	}
	if position := t.offered(); position <= a.staged.Snapshot || position < s.log.StartPosition || position > s.committed() {
		return nil
	}
	a.enter(SnapshotRetrieve)
	set, err := t.fetchSnapshot()
	if a.staged.Fetched, a.staged.ToFetch = 0, 0; err != nil {
		return fmt.Errorf("fetch the snapshot at %d: %w", t.offered(), err)
	}
	a.enter(UpdateRecordingLog)
	if err := s.listSnapshot(set); err != nil {
		return err
	}
	a.counters.snapshots.Set(a.counters.snapshots.Get() + 1)
	a.env.Log.Info("snapshot stored", "position", set.LogPosition)
	return nil
}

func (t *tether) close() {
	t.store.counter = nil
	t.stopRecording(t.recording)
	t.closeFeed()
	_ = t.source.Close() // It always succeeds.
}

// stopRecording ends a subscription of the local archive, which may never have had an image.
func (t *tether) stopRecording(w *clusterenv.Watch) {
	if w == nil {
		return
	}
	if id, err := w.Call.Result(); err == nil {
		t.a.archive.StopRecordingSubscription(id)
	}
	w.Forget()
}
