package consensus

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

var errRecordingStopped = errors.New("log recording stopped")

// shape is what every publication of one log must share, since positions depend on it.
type shape struct{ initialTermID, termLength, mtu int32 }

// ledger is the member's stored log: one recording in its archive, and the list of the terms in it.
//
// A term is entered only when the log matches that term's leader up to the term's base. So two logs that
// end in the same term agree for as far as both go, which is what votes and truncation rely on.
type ledger struct {
	env     *clusterenv.Env
	archive *clusterenv.Archive
	cfg     *settings
	terms   *recordinglog.Log
	keeper  *keeper

	// recordingID is none until something is first recorded. Until then term is only in memory.
	recordingID    int64
	shape          shape
	term, termBase int64
	// end is how far the archive has reported the log to be stored.
	start, end int64
	// origin is the term and position at which a log without entries begins.
	origin logMark

	// recording or copying is what is extending the log, and counter shows the recording's progress.
	recording *clusterenv.Watch
	counter   *archiveclient.PositionCounter
	copying   *copying
}

func openLedger(env *clusterenv.Env, archive *clusterenv.Archive, cfg *settings) (*ledger, error) {
	terms, err := recordinglog.Open(env.Env, env.Dir, !cfg.UnsyncedFiles)
	if err != nil {
		return nil, err
	}
	return &ledger{env: env, archive: archive, cfg: cfg, terms: terms, recordingID: none, term: none, origin: logMark{term: none}}, nil
}

func (l *ledger) mark() logMark { return logMark{l.term, l.end} }

// firstTerm is the lowest that is listed, or none.
func (l *ledger) firstTerm() int64 {
	for _, e := range l.terms.Entries() {
		if e.Type == recordinglog.Term && !e.Invalid {
			return e.TermID
		}
	}
	return none
}

// holds reports that this log is the one in which a peer's snapshot was taken, as far as that snapshot.
func (l *ledger) holds(set recordinglog.SnapshotSet) bool {
	term, found := l.terms.Term(set.TermID)
	return found && l.start <= set.LogPosition && set.LogPosition <= l.end && (term.LogPosition == none || set.LogPosition <= term.LogPosition)
}

func (l *ledger) recover(r *routine.Routine, plan recordinglog.Plan) error {
	l.recordingID, l.term, l.termBase = plan.RecordingID, plan.TermID, plan.TermBase
	if set := plan.Snapshots; set != nil {
		l.origin = logMark{set.TermID, set.TermBase}
		l.start, l.end = set.LogPosition, set.LogPosition
	}
	if l.recordingID != none {
		// An archive that outlived the last module may still be recording for it.
		if _, err := clusterenv.Result(r, l.archive.StopRecording(l.recordingID)); err != nil {
			return fmt.Errorf("the log is recording %d: %w", l.recordingID, err)
		}
	}
	return l.settle(r)
}

// settle stops whatever is extending the log, and learns where it ends.
func (l *ledger) settle(r *routine.Routine) error {
	if err := errors.Join(l.stopRecording(r), l.stopCopying(r)); err != nil {
		return err
	}
	l.counter = nil
	if l.recordingID == none {
		return nil
	}
	for giveUp := r.Now().Add(clusterenv.ArchiveTimeout); r.Now().Before(giveUp); {
		recording, err := l.archive.Describe(r, l.recordingID)
		if err != nil {
			return err
		}
		if !recording.Active() {
			l.shape = shape{recording.InitialTermID, recording.TermLength, recording.MTU}
			l.start, l.end = recording.StartPosition, recording.StopPosition
			return l.fitTerms(r)
		}
		if err := r.Sleep(choreInterval / 10); err != nil {
			return err
		}
	}
	return fmt.Errorf("the log's recording did not stop within %v", clusterenv.ArchiveTimeout)
}

func (l *ledger) stopRecording(r *routine.Routine) error {
	w := l.recording
	if w == nil {
		return nil
	}
	defer w.Forget()
	l.recording = nil
	subscriptionID, err := clusterenv.Result(r, w.Call)
	if err == nil {
		_, err = clusterenv.Result(r, l.archive.StopRecordingSubscription(subscriptionID))
	}
	return unlessRefused(err)
}

func (l *ledger) stopCopying(r *routine.Routine) error {
	c := l.copying
	if c == nil {
		return nil
	}
	l.copying = nil
	err := c.stop(r)
	if l.recordingID == none {
		l.recordingID = c.RecordingID
	}
	return err
}

// unlessRefused drops the archive's answer that there was nothing to stop.
func unlessRefused(err error) error {
	if errors.As(err, new(*archiveclient.Error)) {
		return nil
	}
	return err
}

// fitTerms forgets terms that begin beyond the end of the log, as after a truncation or an unsynced power cut,
// and leaves the last one open.
func (l *ledger) fitTerms(r *routine.Routine) error {
	for l.termBase > l.end && l.term > l.origin.term {
		l.forgetLastTerm()
	}
	if last, ok := l.terms.LastTerm(); ok && last.LogPosition != none {
		if err := l.terms.EndTerm(last.TermID, none); err != nil {
			return err
		}
	}
	return l.storeTerm(r)
}

func (l *ledger) forgetLastTerm() {
	l.terms.InvalidateTermsAfter(l.term - 1)
	l.term, l.termBase = l.origin.term, l.origin.position
	if last, ok := l.terms.LastTerm(); ok {
		l.term, l.termBase = last.TermID, last.TermBase
	}
}

// beginTerm makes term the log's last, from the log's end. The log must be settled and match term's leader.
func (l *ledger) beginTerm(r *routine.Routine, term int64) error {
	if term > l.term {
		l.term, l.termBase = term, l.end
	}
	return l.storeTerm(r)
}

// storeTerm waits until the last term is on disk, if there is a recording for it to name.
func (l *ledger) storeTerm(r *routine.Routine) error {
	if l.recordingID != none && l.term != none {
		err := l.terms.EnsureTerm(recordinglog.TermStart{
			RecordingID: l.recordingID, TermID: l.term, Base: l.termBase, End: none,
			Timestamp:   r.Now().UnixNano() / int64(l.cfg.TimeUnit),
			FirstTermID: l.origin.term, FirstBase: l.origin.position,
		})
		if err != nil {
			return fatal(err)
		}
	}
	return l.awaitTermsStored(r)
}

func (l *ledger) awaitTermsStored(r *routine.Routine) error {
	return r.Await("the list of terms to be stored", routine.Forever, func() (bool, error) {
		done, err := l.terms.Flushed()
		return done, fatal(err)
	})
}

// record extends the log from a live stream that is at its end. Nothing may be acknowledged until it returns.
func (l *ledger) record(r *routine.Routine, channel string, source archiveclient.Source, sessionID int32, s shape, gone func() bool) error {
	if l.recordingID != none && s != l.shape {
		if err := l.reshape(r, s); err != nil {
			return err
		}
	}
	if l.recordingID == none {
		l.recording = l.archive.Watch(l.archive.StartRecording(channel, l.env.LogStream, source, true))
	} else {
		l.recording = l.archive.Watch(l.archive.ExtendRecording(l.recordingID, channel, l.env.LogStream, source, true))
	}
	counter, err := l.archive.AwaitRecording(r, l.recording, sessionID, gone)
	if err != nil {
		return fmt.Errorf("record the log: %w", err)
	}
	l.counter, l.recordingID, l.shape = counter, counter.RecordingID, s
	return l.storeTerm(r)
}

// reshape starts again when this member once began an empty log under other settings than the leader's.
func (l *ledger) reshape(r *routine.Routine, s shape) (err error) {
	if l.end > 0 || l.origin.term != none {
		return fatal(fmt.Errorf("the leader's log has %+v, but this member's has %+v: they are not of one cluster", s, l.shape))
	}
	if err := l.keeper.condemn(r, l.recordingID); err != nil {
		return err
	}
	l.recordingID = none
	if err := errors.Join(l.terms.Close(), l.env.Disk.Remove(filepath.Join(l.env.Dir, recordinglog.Name))); err != nil {
		return fatal(err)
	}
	terms, err := recordinglog.Open(l.env.Env, l.env.Dir, !l.cfg.UnsyncedFiles)
	if err == nil {
		l.terms = terms
	}
	return fatal(err)
}

// refresh moves end, and fails once the live recording has stopped.
func (l *ledger) refresh() error {
	position, active := l.counter.Get()
	if !active {
		return errors.Join(errRecordingStopped, l.recording.Err)
	}
	l.end = max(l.end, position)
	return nil
}

// truncate cuts a settled log back. Nothing of the member's own may be replaying it.
func (l *ledger) truncate(r *routine.Routine, position int64) error {
	if position <= l.start && l.keeper.Log != nil {
		l.keeper.forgetLog()
		if err := l.keeper.store(r); err != nil {
			return err
		}
	}
	l.archive.StopAllReplays(l.recordingID)
	w := l.archive.Watch(l.archive.Truncate(l.recordingID, position))
	defer w.Forget()
	_, err := clusterenv.Result(r, w.Call)
	if err == nil {
		err = r.Await("the cut segments to be deleted", clusterenv.ArchiveTimeout, func() (bool, error) {
			return w.Signalled(archiveclient.SignalDelete), w.Err
		})
	}
	if err != nil {
		return fmt.Errorf("truncate the log at %d: %w", position, err)
	}
	return fatal(l.settle(r))
}
