// Package segment reads and writes the files that hold a recording, in Java Aeron's format.
//
// A recording is cut into files of one length, named <recording id>-<base position>.rec and counted from
// the start of the term that holds its start position. They hold frames as they lay in the term buffer;
// of a padding frame only the header matters. Everything after the last frame is zero.
//
// Calls here block on the disk. The package needs no driver, so tools can use it on a stopped archive.
package segment

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/skein/skein/internal/frame"
)

// Bounds on term and segment lengths. Real drivers start at 64 KiB; the simulator goes lower.
const (
	MinLength = 1 << 10
	MaxLength = 1 << 30
)

// maxDataSpan bounds a data frame, which has to fit a datagram.
const maxDataSpan = 64 << 10

const (
	suffix          = ".rec"
	spareSuffix     = ".spare"
	discardedSuffix = ".del"
)

// Layout is what it takes to find and check a recording's frames.
type Layout struct {
	RecordingID, StartPosition                         int64
	InitialTermID, TermLength, SegmentLength, StreamID int32
	// Checksummed holds the positions whose data frames must carry a checksum.
	Checksummed Ranges
}

// ValidLength reports whether length can be that of a term or a segment.
func ValidLength(length int64) bool {
	return length >= MinLength && length <= MaxLength && length&(length-1) == 0
}

// Validate refuses a layout that no recording can have.
func (l Layout) Validate() error {
	switch {
	case !ValidLength(int64(l.TermLength)):
		return fmt.Errorf("term length %d is not a power of two from %d to %d", l.TermLength, MinLength, MaxLength)
	case !ValidLength(int64(l.SegmentLength)) || l.SegmentLength < l.TermLength:
		return fmt.Errorf("segment length %d is not a power of two from the term length %d to %d",
			l.SegmentLength, l.TermLength, MaxLength)
	case !l.CanHold(l.StartPosition):
		return fmt.Errorf("start position %d is not a frame boundary within the stream", l.StartPosition)
	}
	return nil
}

// MaxPosition is the end of the 2^31 terms that a stream has.
func (l Layout) MaxPosition() int64 { return int64(l.TermLength) << 31 }

// CanHold reports whether position is aligned and within the stream.
func (l Layout) CanHold(position int64) bool {
	return position >= 0 && position%frame.Alignment == 0 && position <= l.MaxPosition()
}

// Base is the first position of the segment that holds position.
func (l Layout) Base(position int64) int64 {
	origin := l.termStart(l.StartPosition)
	return origin + (position-origin)&^int64(l.SegmentLength-1)
}

func (l Layout) termStart(position int64) int64 { return position &^ int64(l.TermLength-1) }

func (l Layout) termEnd(position int64) int64 { return frame.TermEnd(position, l.TermLength) }

// Name is the file name of a recording's segment.
func Name(recordingID, base int64) string {
	return strconv.FormatInt(recordingID, 10) + "-" + strconv.FormatInt(base, 10) + suffix
}

// ParseName is the inverse of Name.
func ParseName(name string) (recordingID, base int64, ok bool) {
	left, right, _ := strings.Cut(strings.TrimSuffix(name, suffix), "-")
	recordingID, idErr := strconv.ParseInt(left, 10, 64)
	base, baseErr := strconv.ParseInt(right, 10, 64)
	return recordingID, base, idErr == nil && baseErr == nil && base >= 0 && name == Name(recordingID, base)
}

// DamageError says that no sound frame lies at a position where the recording should have one.
type DamageError struct {
	RecordingID, Position int64
	Reason                string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("recording %d has no valid frame at position %d: %s", e.RecordingID, e.Position, e.Reason)
}
