package archiveserver

import "github.com/skein/skein/internal/stream"

// extent is how far a replay goes, which changes as its recording grows and its counter moves.
type extent struct {
	recordingID int64
	// end only falls. The replay is over once it has sent every frame that starts below it.
	end int64
	// recorded is how much of the recording is safe to read. It follows source while that is set.
	recorded int64
	source   *recorder
	// bound is nil unless a counter limits the replay.
	bound *bound
}

// bound is another client's counter.
type bound struct {
	counters       stream.Counters
	id             int32
	registrationID int64
	value          int64
	gone           bool
}

func (b *bound) refresh() bool {
	if value, ok := b.counters.Value(b.id, b.registrationID); ok && !b.gone {
		b.value = value
	} else {
		b.gone = true
	}
	return !b.gone
}

// limit is the position up to which frames may be read now.
//
// A replay without a counter ends where the recording next stops. One with a counter waits there for an
// extension, as a backup does across a cluster's elections, unless the counter has gone beyond.
func (e *extent) limit(s *Server) int64 {
	if e.bound != nil && !e.bound.refresh() {
		e.end = min(e.end, e.bound.value)
	}
	if e.source != nil {
		if e.recorded = e.source.recorded; e.source.ended() {
			e.source = nil
		}
	}
	if e.bound == nil {
		if e.source == nil {
			e.end = min(e.end, e.recorded)
		}
		return e.recorded
	}
	if e.source == nil && e.bound.value > e.recorded && e.end > e.recorded {
		e.lookForExtension(s)
	}
	return min(e.recorded, e.bound.value)
}

func (e *extent) lookForExtension(s *Server) {
	if e.source = s.recorderOf(e.recordingID); e.source != nil {
		return
	}
	rec, _ := s.catalog.Get(e.recordingID)
	if rec.StopPosition > e.recorded {
		e.recorded = rec.StopPosition
	} else {
		e.end = e.recorded
	}
}
