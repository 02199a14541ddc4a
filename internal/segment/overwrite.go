package segment

import (
	"errors"
	"os"

	"github.com/skein/skein/internal/frame"
)

// Overwrite replaces frames of one term in a recording that nothing is writing, and makes the segment if it is lost.
// The frames are stamped and sealed in place, and must be those that belong at position.
func (d Dir) Overwrite(l Layout, position int64, frames []byte) error {
	for rest := frames; len(rest) > 0; {
		f, at := frame.Frame(rest), position+int64(len(frames)-len(rest))
		if len(rest) < frame.HeaderLength {
			return errors.New("the copy ends within a header")
		}
		f.SetStreamID(l.StreamID)
		if !l.headerAt(f, at) || !f.IsPadding() && f.Span() > len(rest) {
			return &DamageError{RecordingID: l.RecordingID, Position: at, Reason: "the copy's frame does not belong here"}
		}
		rest = rest[min(f.Span(), len(rest)):]
	}
	CRC32C.Stamp(frames)
	Seal(frames)
	base := l.Base(position)
	file, err := d.FS.OpenFile(d.File(l.RecordingID, base), os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	if _, err = file.WriteAt(frames, position-base); err == nil {
		err = errors.Join(file.Truncate(int64(l.SegmentLength)), d.SyncFile(file), d.Sync())
	}
	return errors.Join(err, file.Close())
}
