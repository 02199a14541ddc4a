package catalog

import (
	"errors"
	"fmt"
	"math"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/segment"
)

const (
	version          = 3<<16 | 1<<8
	defaultAlignment = 64
	maxAlignment     = 4096
	fileHeaderLength = archivemsg.CatalogHeaderBlockLength
	headerLength     = archivemsg.RecordingDescriptorHeaderBlockLength
	// fixedLength is the part of a record that changes in place.
	fixedLength = headerLength + archivemsg.RecordingDescriptorBlockLength
	// maxFileLength is what Java can map.
	maxFileLength = math.MaxInt32

	// ownMark fills a stored descriptor's control session id, which no reader uses and which Java
	// overwrites when it extends the recording. While it stands, the correlation id holds Durable.
	ownMark = 0x316e69656b53 // "Skein1"
	// wholeFlag beside the mark says that all of the recording has checksums, whatever the ranges file has lost.
	wholeFlag = 1 << 56
)

// entry is a recording and the place of its record.
type entry struct {
	Recording
	offset, length int64
	// foreign says that another program has changed the record since this package wrote it.
	foreign bool
	// whole is the record's wholeFlag, as found on opening.
	whole bool
}

func (c *Catalog) fileHeader(nextID int64) []byte {
	header := archivemsg.CatalogHeader{
		Version: version, Length: fileHeaderLength, NextRecordingID: nextID, Alignment: int32(c.alignment),
	}
	return header.AppendBody(nil)
}

func (c *Catalog) align(length int64) int64 { return (length + c.alignment - 1) &^ (c.alignment - 1) }

// encode makes a record that fills a slot of at least minLength bytes.
func (c *Catalog) encode(r *Recording, minLength int64) []byte {
	descriptor := r.Descriptor()
	descriptor.ControlSessionID, descriptor.CorrelationID = ownMark, r.Durable
	if r.whollyChecksummed() {
		descriptor.ControlSessionID |= wholeFlag
	}
	record := descriptor.AppendBody(make([]byte, headerLength))
	record = append(record, make([]byte, max(c.align(int64(len(record))), minLength)-int64(len(record)))...)
	body := record[headerLength:]
	header := archivemsg.RecordingDescriptorHeader{Length: int32(len(body)), State: r.State, Checksum: c.checksum.Sum(body)}
	header.AppendBody(record[:0])
	return record
}

// parse fills the catalog from the file's contents.
func (c *Catalog) parse(data []byte) error {
	var header archivemsg.CatalogHeader
	if _, err := header.DecodeBody(data, fileHeaderLength, archivemsg.SchemaVersion); err != nil {
		return fmt.Errorf("its header: %w", err)
	}
	if v := header.Version; v>>16 != version>>16 {
		return fmt.Errorf("incompatible catalog file version %d.%d.%d: this archive reads major version %d, "+
			"to which Java's ArchiveTool migrate brings older ones", v>>16&0xff, v>>8&0xff, v&0xff, version>>16)
	}
	if a := header.Alignment; a < headerLength || a > maxAlignment || a&(a-1) != 0 {
		return fmt.Errorf("its alignment %d is not a power of two from %d to %d", a, headerLength, maxAlignment)
	}
	c.alignment, c.nextID, c.end = int64(header.Alignment), max(header.NextRecordingID, 0), fileHeaderLength
	for c.end+headerLength <= int64(len(data)) {
		var h archivemsg.RecordingDescriptorHeader
		if _, err := h.DecodeBody(data[c.end:], headerLength, archivemsg.SchemaVersion); err != nil || h.Length == 0 {
			return err
		}
		length := c.align(headerLength + int64(h.Length))
		if h.Length < 0 {
			return fmt.Errorf("the record at offset %d has length %d", c.end, h.Length)
		}
		body := data[c.end+headerLength : min(c.end+headerLength+int64(h.Length), int64(len(data)))]
		if len(body) < int(h.Length) {
			// Only the last record can be cut short, by a power cut without syncs. Anything longer is damage.
			if h.Length > maxRecordLength {
				return fmt.Errorf("the record at offset %d has length %d, which runs past the end of the file", c.end, h.Length)
			}
			c.faults = append(c.faults, fmt.Errorf("the catalog's last record, at offset %d, is incomplete", c.end))
			return nil
		}
		if err := c.parseRecord(h, body, length); err != nil {
			c.faults = append(c.faults, fmt.Errorf("the catalog's record at offset %d is ignored: %w", c.end, err))
			c.hasUnreadable = true
		}
		c.end += length
	}
	return nil
}

// maxRecordLength covers two channels and a source of the longest lengths that a driver takes.
const maxRecordLength = 16 << 10

func (c *Catalog) parseRecord(h archivemsg.RecordingDescriptorHeader, body []byte, length int64) error {
	var d archivemsg.RecordingDescriptor
	if _, err := d.DecodeBody(body, archivemsg.RecordingDescriptorBlockLength, archivemsg.SchemaVersion); err != nil {
		return err
	}
	e := entry{Recording: fromDescriptor(&d, h.State), offset: c.end, length: length}
	if err := e.Validate(); err != nil {
		return fmt.Errorf("recording %d: %w", d.RecordingID, err)
	}
	if n := len(c.entries); d.RecordingID < 0 || d.RecordingID == math.MaxInt64 || n > 0 && d.RecordingID <= c.entries[n-1].RecordingID {
		return errors.New("its recording id is out of order")
	}
	e.whole = d.ControlSessionID == ownMark|wholeFlag
	checksum := segment.CRC32C
	switch {
	case d.ControlSessionID&^wholeFlag != ownMark:
		e.foreign = true
	case e.Stopped():
		// Java leaves the checksum stale unless it checksums frames too.
		e.foreign = !checksum.Matches(body, h.Checksum)
	case e.CanHold(d.CorrelationID):
		e.Durable = d.CorrelationID
	}
	c.entries = append(c.entries, e)
	c.nextID = max(c.nextID, d.RecordingID+1)
	return nil
}
