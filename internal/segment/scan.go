package segment

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
)

const (
	scanLength = 256 << 10
	pageLength = disk.PageLength
)

// Walk shows visit each sound frame in [from, to) with its position, until visit returns false.
// It returns the position of the first frame that was not accepted, and a *DamageError if that is unsound.
func (d Dir) Walk(l Layout, from, to int64, visit func(position int64, f frame.Frame) bool) (end int64, err error) {
	r := d.NewReader(l, from)
	defer func() { err = errors.Join(err, r.Close()) }()
	var block []byte
	// Reads start small, since many walks want only a frame or two.
	for length := pageLength; from < to && err == nil; length = min(2*length, scanLength) {
		if block, err = r.Read(block, length, to); len(block) == 0 && err == nil {
			return from, r.Overrun(to)
		}
		for f := range Frames(block) {
			if !visit(from, f) {
				return from, nil
			}
			from += int64(f.Span())
		}
	}
	return from, err
}

// Overrun is the error for a read that came back empty although the recording goes on to end.
func (r *Reader) Overrun(end int64) error {
	return r.damage("the frame runs past the end of the recording at %d", end)
}

// walkSound is Walk for callers to whom damage is just the end.
func (d Dir) walkSound(l Layout, from, to int64, visit func(int64, frame.Frame) bool) (int64, error) {
	end, err := d.Walk(l, from, to, visit)
	return end, unlessDamage(err)
}

// CheckBoundary returns a *DamageError unless a frame's header lies at position.
func (d Dir) CheckBoundary(l Layout, position int64) error {
	l.Checksummed = nil
	r := d.NewReader(l, position)
	_, err := r.Read(nil, frame.HeaderLength, position+frame.HeaderLength)
	return errors.Join(err, r.Close())
}

// CheckStart returns an error unless a replay can begin at position. It is a *DamageError only if the recording
// is at fault, and not when the position lies within a sound frame.
func (d Dir) CheckStart(l Layout, position, stop int64) error {
	fault := d.CheckBoundary(l, position)
	if fault == nil {
		return nil
	}
	end, err := d.Walk(l, max(l.StartPosition, l.termStart(position)), stop, func(at int64, _ frame.Frame) bool { return at < position })
	if end > position {
		return errors.New(fault.Error())
	}
	return cmp.Or(err, fault)
}

// CheckEnd returns an error unless a recording that stops at stop could stop at position instead.
// The frame there may be damaged, since cutting it off is how such a recording is mended. If an earlier header is
// damaged too, nothing shows where frames begin, and the caller is believed.
func (d Dir) CheckEnd(l Layout, position, stop int64) error {
	from := max(l.StartPosition, l.termStart(position))
	if position == from || position == stop || d.CheckBoundary(l, position) == nil {
		return nil
	}
	l.Checksummed = nil
	_, err := d.Walk(l, from, position, func(int64, frame.Frame) bool { return true })
	if damage, ok := errors.AsType[*DamageError](err); ok && d.CheckBoundary(l, damage.Position) != nil {
		return nil
	}
	return err
}

// FindEnd finds where a recording that was never stopped ends, given the bases of its segments.
// It changes nothing. Frames below durable are known to have been synced, so a fault among them is damage
// for a replay to report, and not the end. A positive durable also shows that the writer synced, so that
// only its last write can be torn.
func (d Dir) FindEnd(l Layout, bases []int64, durable int64) (int64, error) {
	floor, synced := max(l.StartPosition, durable), durable > 0
	for _, base := range slices.Backward(bases) {
		if base != l.Base(base) {
			continue
		}
		from := max(base, floor)
		end, err := d.endFrom(l, from)
		if err == nil && synced {
			end, err = d.endBeyondDamage(l, end)
		}
		// A segment is named only once the one before it is complete.
		followsWhole := synced && slices.Contains(bases, base-int64(l.SegmentLength))
		if err != nil || end > from || from == floor || followsWhole {
			return end, err
		}
	}
	return floor, nil
}

func (d Dir) endFrom(l Layout, from int64) (int64, error) {
	last, torn := from, false
	end, err := d.walkSound(l, from, Onward, func(position int64, f frame.Frame) bool {
		checksummed, _ := l.Checksummed.At(position)
		last, torn = position, !checksummed && looksTorn(position, f)
		return true
	})
	if torn {
		return last, err
	}
	return end, err
}

// looksTorn judges a frame that need not have a checksum. Writes are lost by the page, so a torn frame
// runs into a page that holds only zeros.
func looksTorn(position int64, f frame.Frame) bool {
	if f.IsPadding() {
		return false
	}
	for offset := pageLength - int(position%pageLength); offset < f.Length(); offset += pageLength {
		if blank(f[offset:min(offset+pageLength, f.Length())]) {
			return !hasChecksum(f)
		}
	}
	return false
}

func hasChecksum(f frame.Frame) bool {
	checksum := CRC32C
	return checksum.Matches(f[frame.HeaderLength:], f.SessionID())
}

// StillChecksummed cuts l.Checksummed back to what holds after a writer that does not keep those ranges,
// such as Java's archive, has had the recording. That writer can only have replaced a tail, so a binary
// search over each range's terms finds the place.
func (d Dir) StillChecksummed(l Layout, stop int64) (Ranges, error) {
	claimed := l.Checksummed.Without(0, l.StartPosition).Without(stop, Onward)
	l.Checksummed = nil
	var kept Ranges
	for _, r := range claimed {
		end, err := d.checksummedPrefix(l, r)
		if err != nil {
			return nil, err
		}
		kept = kept.With(r.From, end)
	}
	return kept, nil
}

func (d Dir) checksummedPrefix(l Layout, r Range) (int64, error) {
	if ok, err := d.startsChecksummed(l, r.From, r.To); !ok {
		return r.From, err
	}
	// The term at low starts with a checksum, and none from high on does.
	low, high := l.termStart(r.From), l.termEnd(r.To-1)
	for high-low > int64(l.TermLength) {
		middle := l.termStart(low + (high-low)/2)
		switch ok, err := d.startsChecksummed(l, middle, r.To); {
		case err != nil:
			return 0, err
		case ok:
			low = middle
		default:
			high = middle
		}
	}
	end := max(low, r.From)
	_, err := d.walkSound(l, end, min(high, r.To), func(position int64, f frame.Frame) bool {
		if !f.IsPadding() && hasChecksum(f) {
			end = position + int64(f.Span())
		}
		return true
	})
	return end, err
}

func (d Dir) startsChecksummed(l Layout, from, to int64) (ok bool, err error) {
	_, err = d.walkSound(l, from, to, func(_ int64, f frame.Frame) bool {
		ok = !f.IsPadding() && hasChecksum(f)
		return f.IsPadding()
	})
	return ok, err
}

// IsBlank reports that a segment can be read, and holds nothing but zeros.
func (d Dir) IsBlank(recordingID, base int64) bool {
	file, err := d.FS.OpenFile(d.File(recordingID, base), os.O_RDONLY)
	if err != nil {
		return false
	}
	defer file.Close()
	block := make([]byte, scanLength)
	for offset := int64(0); ; offset += scanLength {
		if n, err := file.ReadAt(block, offset); err != nil || !blank(block[:n]) {
			return errors.Is(err, io.EOF) && blank(block[:n])
		}
	}
}

// FirstFrame finds where the frames of a detached segment begin, which is after base if the recording
// began there. It fails with fs.ErrNotExist if there is no such segment.
func (d Dir) FirstFrame(l Layout, base int64) (position int64, err error) {
	file, err := d.FS.OpenFile(d.File(l.RecordingID, base), os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if size, err := file.Size(); err != nil {
		return 0, err
	} else if size != int64(l.SegmentLength) {
		return 0, fmt.Errorf("%s has fileLength=%d not equal to segmentLength=%d", Name(l.RecordingID, base), size, l.SegmentLength)
	}
	block := make([]byte, min(scanLength, l.TermLength))
	for offset := int64(0); offset < int64(l.TermLength); offset += int64(len(block)) {
		if _, err := file.ReadAt(block, offset); err != nil {
			return 0, err
		}
		if i := slices.IndexFunc(block, func(b byte) bool { return b != 0 }); i >= 0 {
			position = base + offset + int64(i&^(frame.Alignment-1))
			return position, d.CheckBoundary(l, position)
		}
	}
	return 0, &DamageError{RecordingID: l.RecordingID, Position: base, Reason: "the segment's first term is empty"}
}
