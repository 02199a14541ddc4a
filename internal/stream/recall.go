package stream

import "github.com/skein/skein/internal/frame"

// Recaller is a Publication that can read its own log back, which spares its writer a copy of each message.
type Recaller interface {
	// Recall copies the stream from a position to its end. If the driver may have wiped the first part, the copy
	// starts later, and not always at a frame. What an IPC subscriber has read is wiped, so IPC gives nothing.
	Recall(from int64) (start int64, frames []byte)
}

// Recall includes what has been gathered.
func (b *Batch) Recall(from int64) (start int64, frames []byte) {
	start = b.Publication.Position()
	if r, ok := b.Publication.(Recaller); ok {
		start, frames = r.Recall(min(from, start))
	}
	return start, append(frames, b.block...)
}

// Recollection is a copy of the end of a publication's stream, which outlives the publication.
type Recollection struct {
	start      int64
	frames     []byte
	termLength int32
}

// Recollect copies as much as p still holds from a position on.
func Recollect(p Publication, from int64) Recollection {
	r := Recollection{start: p.Position(), termLength: p.Info().TermLength}
	if recaller, ok := p.(Recaller); ok {
		r.start, r.frames = recaller.Recall(from)
	}
	return r
}

// Messages calls each with the whole messages from a frame's position on. If the copy does not go back that far,
// they begin with its first term.
func (r *Recollection) Messages(from int64, each func(message []byte)) {
	if mask := int64(r.termLength - 1); from < r.start {
		from = (r.start + mask) &^ mask
	}
	if from >= r.start+int64(len(r.frames)) {
		return
	}
	reader := Reader{position: from, maxMessage: frame.MaxMessageLength(r.termLength), handler: func(message []byte, _ *Reader) Action {
		each(message)
		return Continue
	}}
	reader.walk(r.frames[from-r.start:])
}
