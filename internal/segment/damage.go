package segment

import (
	"errors"
	"slices"

	"github.com/skein/skein/internal/frame"
)

// sectorLength is the least that a disk writes whole or not at all.
const sectorLength = 512

// endBeyondDamage carries a synced recording's end over the faults that no torn write explains, as far as
// sound frames follow. Those may have been reported as recorded, so the fault is left for a replay to report.
func (d Dir) endBeyondDamage(l Layout, end int64) (int64, error) {
	for fault := end; ; {
		next, err := d.skipDamage(l, fault)
		if err != nil || next == fault {
			return end, err
		}
		if fault, err = d.endFrom(l, next); err != nil {
			return end, err
		} else if fault > next {
			end = fault
		}
	}
}

// skipDamage finds the frame after an unsound one, or else returns fault. A synced writer appends over
// zeros, so a write that was torn leaves a sector of the frame blank, and nothing after that was reported.
func (d Dir) skipDamage(l Layout, fault int64) (int64, error) {
	r, data := d.NewReader(l, fault), make([]byte, scanLength)
	if err := errors.Join(r.fill(data), r.Close()); err != nil {
		return fault, unlessDamage(err)
	}
	isHeader := func(offset int) bool { return l.headerAt(data[offset:], fault+int64(offset)) }
	// What lies within a frame is the sender's, and may imitate a header.
	first := frame.Alignment
	if isHeader(0) {
		first = frame.Frame(data).Span()
	}
	for offset := 0; offset < len(data); offset += frame.Alignment {
		inSector := int((fault + int64(offset)) % sectorLength)
		if offset >= first && isHeader(offset) {
			return fault + int64(offset), nil
		}
		if (offset == 0 || inSector == 0) && blank(data[offset:min(offset+sectorLength-inSector, len(data))]) {
			break
		}
	}
	return fault, nil
}

// EndsInDamage reports that what lies at a recording's end is no torn write, and so may have been
// reported as recorded. A header lies within one sector, so it is written whole or not at all.
func (d Dir) EndsInDamage(l Layout, end int64) (bool, error) {
	r, data := d.NewReader(l, end), make([]byte, maxDataSpan)
	if err := errors.Join(r.fill(data), r.Close()); err != nil || blank(data[:frame.HeaderLength]) {
		return false, unlessDamage(err)
	}
	if !l.headerAt(data, end) || unsealRun(data[:frame.HeaderLength], frame.HeaderLength) == 0 {
		return true, nil
	}
	span := min(frame.Frame(data).Span(), len(data))
	for offset := sectorLength - int(end%sectorLength); offset < span; offset += sectorLength {
		if blank(data[offset:min(offset+sectorLength, span)]) {
			return false, nil
		}
	}
	return true, nil
}

func (l Layout) headerAt(f frame.Frame, position int64) bool {
	termID, termOffset := frame.Locate(position, l.InitialTermID, l.TermLength)
	return f.TermOffset() == termOffset && f.TermID() == termID && f.StreamID() == l.StreamID &&
		wellFormed(f, int(l.TermLength-termOffset))
}

func blank(data []byte) bool { return !slices.ContainsFunc(data, func(b byte) bool { return b != 0 }) }

func unlessDamage(err error) error {
	if _, damaged := errors.AsType[*DamageError](err); damaged {
		return nil
	}
	return err
}
