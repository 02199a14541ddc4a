package recordinglog

import (
	"fmt"
	"slices"
)

// MaxSkippedTerms bounds the empty entries that one call adds, since term ids come from the network.
const MaxSkippedTerms = 1 << 20

// LastTerm returns the highest term.
func (l *Log) LastTerm() (Entry, bool) { return found(l.lastTerm()) }

// Term returns the entry of one term.
func (l *Log) Term(termID int64) (Entry, bool) { return found(l.term(termID)) }

// RecordingID names the log's recording, or is None before the first term.
func (l *Log) RecordingID() int64 {
	if last := l.lastTerm(); last != nil {
		return last.RecordingID
	}
	return None
}

// AppendTerm adds one term, and ends the term before it at base.
func (l *Log) AppendTerm(recordingID, termID, base, timestamp int64) error {
	if err := l.checkTerm(recordingID, termID, base); err != nil {
		return err
	}
	if l.term(termID) != nil {
		return fmt.Errorf("recording log already has term %d", termID)
	}
	l.appendTerm(recordingID, termID, base, timestamp)
	l.commit()
	return nil
}

// TermStart describes a term for EnsureTerm.
type TermStart struct {
	RecordingID, TermID, Timestamp int64
	// Base is where the term began. None means where the last term is known to have ended.
	Base int64
	// End is where the term ended, or None while it is open.
	End int64
	// FirstTermID and FirstBase say where the member's log begins. They matter only while it has no term.
	FirstTermID, FirstBase int64
}

// EnsureTerm makes the log reach a term: it ends the last one and gives each skipped term an empty entry,
// since members look up a term's successor to learn where it ended. A known term only has its End set.
// A given Base overrides the end that the last term was noted to have, for instance at a clean stop.
func (l *Log) EnsureTerm(t TermStart) error {
	last := l.lastTerm()
	next, skippedBase := max(t.FirstTermID, 0), t.FirstBase
	if last != nil {
		if t.Base == None {
			t.Base = last.LogPosition
		}
		next, skippedBase = last.TermID+1, t.Base
	}
	if last == nil || t.TermID >= next {
		if err := l.checkTerm(t.RecordingID, t.TermID, t.Base); err != nil {
			return err
		}
		if t.TermID-MaxSkippedTerms > next { // This way round it cannot overflow, whatever a damaged file holds.
			return fmt.Errorf("term %d skips more than %d terms after term %d", t.TermID, MaxSkippedTerms, next-1)
		}
		for id := next; id < t.TermID; id++ {
			l.appendTerm(t.RecordingID, id, skippedBase, t.Timestamp)
		}
		l.appendTerm(t.RecordingID, t.TermID, t.Base, t.Timestamp)
	}
	if t.End != None {
		return l.EndTerm(t.TermID, t.End)
	}
	l.commit()
	return nil
}

// EndTerm notes where a term ended. None opens it again.
func (l *Log) EndTerm(termID, position int64) error {
	term := l.term(termID)
	if term == nil {
		return fmt.Errorf("recording log has no term %d", termID)
	}
	l.setPosition(term, position)
	l.commit()
	return nil
}

// InvalidateTermsAfter forgets the terms above termID, for a log that is cut back to before they began.
// The newest goes first, so that a power cut leaves no gap.
func (l *Log) InvalidateTermsAfter(termID int64) {
	for i := len(l.entries) - 1; i >= 0 && l.entries[i].TermID > termID; i-- {
		if e := &l.entries[i]; e.isTerm() {
			l.invalidate(e, false)
			l.commit()
		}
	}
}

func (l *Log) checkTerm(recordingID, termID, base int64) error {
	if recordingID < 0 || termID < 0 || base < 0 {
		return fmt.Errorf("term %d needs a recording and a base position, but has recording %d and base %d",
			termID, recordingID, base)
	}
	// Java checks invalid terms too when it loads the file.
	if i := slices.IndexFunc(l.entries, func(e Entry) bool { return e.Type == Term }); i >= 0 {
		if known := l.entries[i].RecordingID; known != recordingID {
			return fmt.Errorf("term %d names recording %d, but the log is recording %d", termID, recordingID, known)
		}
	}
	return nil
}

func (l *Log) appendTerm(recordingID, termID, base, timestamp int64) {
	e := Entry{RecordingID: recordingID, TermID: termID, TermBase: base, LogPosition: None, Timestamp: timestamp, ServiceID: None}
	if before := l.term(termID - 1); before != nil {
		l.setPosition(before, base)
	}
	if after := l.term(termID + 1); after != nil {
		e.LogPosition = after.TermBase
	}
	l.insert(e)
}

// closeEarlierTerms finishes an append whose new entry survived a power cut while the patch before it did not.
func (l *Log) closeEarlierTerms() {
	for i := range l.entries {
		if e := &l.entries[i]; e.isTerm() && e.LogPosition == None {
			if after := l.term(e.TermID + 1); after != nil {
				l.setPosition(e, after.TermBase)
			}
		}
	}
}

// term searches forwards, since a term's entry comes before all of its snapshots.
func (l *Log) term(termID int64) *Entry {
	entries := l.ofTerm(termID)
	for i := range entries {
		if entries[i].isTerm() {
			return &entries[i]
		}
	}
	return nil
}

func (l *Log) lastTerm() *Entry {
	for end := len(l.entries); end > 0; {
		id := l.entries[end-1].TermID
		if term := l.term(id); term != nil {
			return term
		}
		end -= len(l.ofTerm(id))
	}
	return nil
}

func found(e *Entry) (Entry, bool) {
	if e == nil {
		return Entry{}, false
	}
	return *e, true
}
