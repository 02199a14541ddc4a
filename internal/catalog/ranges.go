package catalog

import (
	"encoding/binary"
	"errors"

	"github.com/skein/skein/internal/segment"
)

// The ranges file says which positions of each recording have checksums, since nothing in a frame does.
// It is a log of 32-byte lines, each whole or lost after a power cut:
//
//	| recording id i64 | from i64 | to i64 | first i32 | CRC-32C of the rest i32 |
//
// A line with first set replaces what the recording had, and any other adds to it.
const (
	lineLength    = 32
	lineSumOffset = 28
)

func appendLines(dst []byte, recordingID int64, ranges segment.Ranges) []byte {
	if len(ranges) == 0 {
		ranges = segment.Ranges{{}}
	}
	le, first := binary.LittleEndian, uint32(1)
	for _, r := range ranges {
		start := len(dst)
		dst = le.AppendUint64(le.AppendUint64(le.AppendUint64(dst, uint64(recordingID)), uint64(r.From)), uint64(r.To))
		dst = le.AppendUint32(dst, first)
		dst = le.AppendUint32(dst, uint32(segment.CRC32C.Sum(dst[start:])))
		first = 0
	}
	return dst
}

func (c *Catalog) parseRanges(data []byte) {
	le := binary.LittleEndian
	for ; len(data) >= lineLength; data = data[lineLength:] {
		c.rangesEnd += lineLength
		i, found := c.search(int64(le.Uint64(data)))
		if !found || segment.CRC32C.Sum(data[:lineSumOffset]) != int32(le.Uint32(data[lineSumOffset:])) {
			continue
		}
		e := &c.entries[i]
		if le.Uint32(data[24:]) != 0 {
			e.Checksummed = nil
		}
		e.Checksummed = e.Checksummed.With(int64(le.Uint64(data[8:])), int64(le.Uint64(data[16:])))
	}
	for i := range c.entries {
		if e := &c.entries[i]; e.whole {
			e.Checksummed = e.Checksummed.With(e.StartPosition, segment.Onward)
		}
	}
}

// writeRanges comes before the change to the record. Even an unsynced catalog syncs ranges that the record
// cannot vouch for, because a torn frame would be replayed if its range were lost.
func (c *Catalog) writeRanges(r *Recording) error {
	lines := appendLines(nil, r.RecordingID, r.Checksummed)
	_, err := c.ranges.WriteAt(lines, c.rangesEnd)
	if err == nil && (!c.dir.Unsynced || len(r.Checksummed) > 0 && !r.whollyChecksummed()) {
		err = errors.Join(c.ranges.Sync(), c.syncRangesName())
	}
	if err != nil {
		return err
	}
	c.rangesEnd += int64(len(lines))
	return nil
}

// syncRangesName does what opening an unsynced catalog left out.
func (c *Catalog) syncRangesName() error {
	if !c.dir.Unsynced {
		return nil
	}
	return c.dir.FS.SyncDir(c.dir.Path)
}
