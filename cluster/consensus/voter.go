package consensus

import (
	"time"

	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/votefile"
)

// voter holds the member's promises. A promise is durable before anyone hears of it.
type voter struct {
	file *votefile.File
	// promised is the highest term that the member has stood, voted or followed in. It votes only above it.
	promised int64
	// floor is the lowest term whose leader it may follow: following an older one could commit entries that
	// a candidate it voted for lacks. A failed candidacy of its own binds nobody, so floor can trail promised.
	floor int64
	// votedFor has this member's vote in the promised term. It is nil when that is unknown, as after a restart.
	votedFor *peer
	// seen is the highest term heard of.
	seen int64
}

func (v *voter) recover(logTerm int64) {
	v.promised = max(v.file.Vote().TermID, logTerm)
	v.floor, v.seen = v.promised, v.promised
}

func (v *voter) hearOf(term int64) { v.seen = max(v.seen, term) }

// promise starts to store a term. binding rules out older leaders.
func (v *voter) promise(now time.Time, term, logPosition int64, binding bool) {
	if term > v.promised {
		v.promised, v.votedFor = term, nil
	}
	v.file.Raise(votefile.Vote{TermID: term, Timestamp: now.UnixMilli(), LogPosition: logPosition})
	v.hearOf(term)
	if binding {
		v.floor = max(v.floor, term)
	}
}

func (v *voter) durable() (bool, error) {
	done, err := v.file.Flushed()
	return done, fatal(err)
}

func (v *voter) awaitDurable(r *routine.Routine) error {
	return r.Await("the vote to be stored", routine.Forever, v.durable)
}
