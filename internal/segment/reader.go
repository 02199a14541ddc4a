package segment

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
)

// Frames walks a block that Reader or Batch has vetted. Each frame is cut to its span, except that a
// padding frame at the end of the block may lack its body.
func Frames(block []byte) iter.Seq[frame.Frame] {
	return func(yield func(frame.Frame) bool) {
		for rest := block; len(rest) > 0; {
			span := min(frame.Frame(rest).Span(), len(rest))
			if !yield(rest[:span]) {
				return
			}
			rest = rest[span:]
		}
	}
}

// Reader reads a recording's frames in order, and hands out only sound ones.
type Reader struct {
	// Layout's Checksummed may be replaced between reads, as the recording is extended.
	Layout Layout

	dir      Dir
	position int64
	checksum Checksum
	file     disk.File
	base     int64
}

// NewReader starts at position, which must be a frame boundary. It opens nothing yet.
func (d Dir) NewReader(l Layout, position int64) *Reader {
	return &Reader{Layout: l, dir: d, position: position}
}

// Position is where the next read starts.
func (r *Reader) Position() int64 { return r.position }

// Read overwrites buf, growing it if it must, with the next frames that end at or below limit: about
// maxBytes of them, all from one term. The block is empty if the next frame ends beyond limit.
// With a *DamageError it returns the sound frames that come before the damage.
func (r *Reader) Read(buf []byte, maxBytes int, limit int64) ([]byte, error) {
	checksummed, until := r.Layout.Checksummed.At(r.position)
	available := min(limit, r.Layout.termEnd(r.position)) - r.position
	length := frame.Align(int(min(int64(max(maxBytes, 1)), available, until-r.position)))
	for available >= frame.HeaderLength {
		buf = slices.Grow(buf[:0], length)[:length]
		if err := r.fill(buf); err != nil {
			return buf[:0], err
		}
		if file, ok := r.file.(disk.ReadAheader); ok {
			file.ReadAhead(min(limit-r.base, int64(r.Layout.SegmentLength)))
		}
		sound, err := r.vet(buf, checksummed, limit)
		if sound > 0 || err != nil {
			return buf[:sound], err
		}
		if length = frame.Frame(buf).Span(); int64(length) > available {
			break
		}
	}
	return buf[:0], nil
}

// fill reads from the position. What a short file lacks reads as zero.
func (r *Reader) fill(buf []byte) error {
	if base := r.Layout.Base(r.position); r.file == nil || base != r.base {
		if err := r.Close(); err != nil {
			return err
		}
		file, err := r.dir.FS.OpenFile(r.dir.File(r.Layout.RecordingID, base), os.O_RDONLY|disk.ReadThrough)
		if errors.Is(err, fs.ErrNotExist) {
			return r.damage("segment file %s is missing", Name(r.Layout.RecordingID, base))
		} else if err != nil {
			return r.failure(err)
		}
		r.file, r.base = file, base
	}
	n, err := r.file.ReadAt(buf, r.position-r.base)
	if err != nil && !errors.Is(err, io.EOF) {
		return r.failure(err)
	}
	clear(buf[n:])
	return nil
}

// vet moves the position over the whole, sound frames at the start of buf, and returns their bytes in buf.
func (r *Reader) vet(buf []byte, checksummed bool, limit int64) (int, error) {
	l := &r.Layout
	termID, termOffset := frame.Locate(r.position, l.InitialTermID, l.TermLength)
	placed := func(f frame.Frame, offset int) bool {
		return f.TermOffset() == termOffset+int32(offset) && f.TermID() == termID && f.StreamID() == l.StreamID
	}
	offset := 0
	for offset < len(buf) {
		f := frame.Frame(buf[offset:])
		if at := termOffset + int32(offset); !wellFormed(f, int(l.TermLength-at)) || !placed(f, offset) {
			return offset, r.badHeader(f, termID, at)
		}
		span, run := f.Span(), f.Span()
		if int64(span) > limit-r.position || !f.IsPadding() && span > len(f) {
			break
		}
		sound := run
		if !f.IsPadding() {
			alike := frame.RunLength(f[:min(int64(len(f)), limit-r.position)])
			for run < alike && placed(f[run:], offset+run) {
				run += span
			}
			if sound = run; checksummed {
				sound = r.checksum.matchRun(f[:run], span)
			}
		}
		reason := "checksum mismatch"
		if broken := unsealRun(f[:min(run, len(f))], span); checksummed && broken >= 0 && broken < sound {
			sound, reason = broken, "the header does not match its seal"
		}
		offset += sound
		r.position += int64(sound)
		if sound < run {
			return offset, r.damage("%s", reason)
		}
	}
	return min(offset, len(buf)), nil
}

// wellFormed checks a frame's type, and its length against the room that is left in the term.
func wellFormed(f frame.Frame, room int) bool {
	length := f.Length()
	return length >= frame.HeaderLength && length <= room &&
		(f.Type() == frame.TypeData && length <= maxDataSpan || f.IsPadding())
}

func (r *Reader) badHeader(f frame.Frame, termID, termOffset int32) error {
	if f.Length() == 0 {
		return r.damage("unexpected end of recording")
	}
	return r.damage("the header has length %d, type %d, term id %d (expected %d), term offset %d (expected %d) "+
		"and stream id %d (expected %d)",
		f.Length(), f.Type(), f.TermID(), termID, f.TermOffset(), termOffset, f.StreamID(), r.Layout.StreamID)
}

func (r *Reader) damage(format string, args ...any) error {
	return &DamageError{RecordingID: r.Layout.RecordingID, Position: r.position, Reason: fmt.Sprintf(format, args...)}
}

func (r *Reader) failure(err error) error {
	return fmt.Errorf("read recording %d at position %d: %w", r.Layout.RecordingID, r.position, err)
}

// Close releases the open segment. A later Read opens it again.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	file := r.file
	r.file = nil
	return file.Close()
}
