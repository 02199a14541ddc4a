package archiveserver

import "time"

const (
	// longBatch is the length from which filling fresh pages of the cache costs more than a write to a fast disk.
	longBatch = 48 << 10

	// A disk that takes less than slowDisk bytes a second, over judgeAfter of writing, is not bypassed to for bypassRest.
	slowDisk   = 100 << 20
	judgeAfter = 200 * time.Millisecond
	bypassRest = 10 * time.Second
)

// bypass decides when an unsynced recording writes around the page cache. That saves most of the processor
// time of a fast stream, but makes it wait for the disk, which an unsynced recording should not do for long.
type bypass struct {
	began, resume time.Time
	busy          time.Duration
	written       int64
}

func (b *bypass) suits(now time.Time, length int) bool {
	return length >= longBatch && !now.Before(b.resume)
}

func (b *bypass) finished(now time.Time, length int) {
	b.written += int64(length)
	if b.busy += now.Sub(b.began); b.busy < judgeAfter {
		return
	}
	if float64(b.written) < slowDisk*b.busy.Seconds() {
		b.resume = now.Add(bypassRest)
	}
	b.busy, b.written = 0, 0
}
