package segment

import (
	"fmt"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
)

// Batch gathers consecutive frames of one segment for a single write. It does no I/O.
type Batch struct {
	// Sealed has Add seal the frames' headers, unless it gives them no checksum.
	Sealed bool

	layout   Layout
	checksum Checksum
	capacity int

	// data is what the segment holds from start on. It stops short of end after a long padding frame.
	// It lies in buffer as it does in the file's pages, after lead bytes.
	data       []byte
	buffer     []byte
	lead       int
	start, end int64
	segmentEnd int64
	full       bool
}

// NewBatch holds capacity bytes, or one frame if that is longer. Reset must come before Add.
func NewBatch(l Layout, checksum Checksum, capacity int) *Batch {
	capacity = min(capacity, int(l.SegmentLength))
	return &Batch{layout: l, checksum: checksum, capacity: capacity, buffer: disk.AlignedBuffer(capacity + 2*pageLength)}
}

// pages is the batch as whole pages, given the page that it starts in.
func (b *Batch) pages(first *[pageLength]byte) []byte {
	used := b.lead + len(b.data)
	pages := b.buffer[:wholePages(used)]
	copy(pages, first[:b.lead])
	clear(pages[used:])
	return pages[:min(len(pages), int(b.layout.SegmentLength))]
}

// copyLastPage gives, after pages, what precedes the batch's end in the page that it ends in.
func (b *Batch) copyLastPage(page *[pageLength]byte) {
	end := b.lead + int(b.end-b.start)
	last := end &^ (pageLength - 1)
	if last < b.lead+len(b.data) {
		copy(page[:], b.buffer[last:end])
	} else {
		// Long padding can end in a page that the batch does not hold.
		clear(page[:])
	}
}

func wholePages[T int | int64](length T) T { return (length + pageLength - 1) &^ (pageLength - 1) }

// Reset empties the batch, to gather the frames from position on.
func (b *Batch) Reset(position int64) {
	base := b.layout.Base(position)
	b.lead, b.segmentEnd = int((position-base)%pageLength), base+int64(b.layout.SegmentLength)
	b.data, b.start, b.end, b.full = b.buffer[b.lead:b.lead], position, position, false
}

// End is the position after the last frame.
func (b *Batch) End() int64 { return b.end }

// Len is the number of bytes to write.
func (b *Batch) Len() int { return len(b.data) }

// Room is the number of bytes that Add may still take.
func (b *Batch) Room() int {
	if b.full || b.FillsSegment() {
		return 0
	}
	return max(b.capacity-len(b.data), 0)
}

// FillsSegment reports that the next frame belongs to the next segment.
func (b *Batch) FillsSegment() bool { return b.end == b.segmentEnd }

// Add copies and checksums the frames of one term's block that fit, and returns the bytes that it took.
func (b *Batch) Add(block []byte) (int, error) {
	taken := 0
	for taken < len(block) && b.Room() > 0 {
		rest := block[taken:]
		if len(rest) < frame.HeaderLength || !wellFormed(rest, len(rest)) {
			return taken, fmt.Errorf("the stream has a malformed frame at position %d", b.end)
		}
		var span int
		if frame.Frame(rest).IsPadding() {
			span = b.addPadding(rest)
		} else {
			span = b.addData(rest)
		}
		taken += span
		b.end += int64(span)
	}
	return taken, nil
}

// addPadding stores zeros for the body. If they do not fit, it leaves them to the file and ends the batch.
func (b *Batch) addPadding(f frame.Frame) int {
	span := f.Span()
	b.full = span > b.Room()
	b.data = append(b.data, f[:frame.HeaderLength]...)
	b.seal(b.data[len(b.data)-frame.HeaderLength:], span)
	if !b.full {
		stored := len(b.data)
		b.data = b.data[:stored+span-frame.HeaderLength]
		clear(b.data[stored:])
	}
	return span
}

// addData takes the run of data frames at the start of block. It copies first and then sums the copy,
// which no publisher can touch.
func (b *Batch) addData(block []byte) int {
	room := b.Room()
	if first := frame.Frame(block).Span(); first > room {
		if len(b.data) > 0 {
			b.full = true
			return 0
		}
		if room = first; len(b.buffer) < first+2*pageLength {
			b.buffer = disk.AlignedBuffer(maxDataSpan + 2*pageLength)
			b.data = b.buffer[b.lead:b.lead]
		}
	}
	stored := len(b.data)
	b.data = append(b.data, block[:min(room, len(block))&^(frame.Alignment-1)]...)
	run := b.stampData(b.data[stored:])
	b.data = b.data[:stored+run]
	b.full = run == 0
	return run
}

// stampData checksums the whole data frames at the start of block, and returns their bytes.
func (b *Batch) stampData(block []byte) int {
	rest := block
	for len(rest) >= frame.HeaderLength && !frame.Frame(rest).IsPadding() && wellFormed(rest, len(rest)) {
		span := frame.Frame(rest).Span()
		run := frame.RunLength(rest)
		b.checksum.stampRun(rest[:run], span)
		b.seal(rest[:run], span)
		rest = rest[run:]
	}
	return len(block) - len(rest)
}

func (b *Batch) seal(run []byte, span int) {
	if b.Sealed && b.checksum != NoChecksum {
		sealRun(run, span)
	}
}
