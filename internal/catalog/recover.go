package catalog

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/skein/skein/internal/segment"
)

// Recover finishes what a crash interrupted. It stops each recording after its last sound frame, erases
// what follows, and returns those recordings. It also returns the paths of files that are of no more use,
// for segments.Remove, which can be slow.
func (c *Catalog) Recover(segments segment.Dir, now time.Time) (stopped []Recording, garbage []string, err error) {
	listing, err := segments.List()
	if err != nil {
		return nil, nil, err
	}
	// A spare's name may be wanted again at once, so these cannot wait. They hold no data.
	if err := segments.Remove(listing.Spares...); err != nil {
		return nil, nil, err
	}
	garbage = listing.Discarded
	c.skipIDs(listing)
	// A recording's first segment is made before its entry. One with data in it may be all that is left of a lost catalog.
	for _, id := range slices.Sorted(maps.Keys(listing.Bases)) {
		if _, known := c.Entry(id); !known && len(listing.Bases[id]) == 1 && segments.IsBlank(id, listing.Bases[id][0]) {
			garbage = append(garbage, segments.File(id, listing.Bases[id][0]))
		}
	}
	for r := range c.All() {
		bases := listing.Bases[r.RecordingID]
		switch {
		case r.State == Deleted:
			for _, base := range bases {
				garbage = append(garbage, segments.File(r.RecordingID, base))
			}
		case r.State == Valid && !r.Stopped():
			discarded, err := c.stopAtEnd(segments, &r, bases, now)
			if err != nil {
				return nil, nil, fmt.Errorf("recover recording %d: %w", r.RecordingID, err)
			}
			stopped, garbage = append(stopped, r), append(garbage, discarded...)
		}
	}
	return stopped, garbage, nil
}

// skipIDs keeps a new recording from inheriting the files of one that never reached the catalog.
func (c *Catalog) skipIDs(listing segment.Listing) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range listing.Bases {
		c.nextID = max(c.nextID, min(id, maxSkippedID)+1)
	}
}

// maxSkippedID keeps a stray file's name from using up the ids.
const maxSkippedID = 1 << 62

func (c *Catalog) stopAtEnd(segments segment.Dir, r *Recording, bases []int64, now time.Time) ([]string, error) {
	end, err := segments.FindEnd(r.Layout, bases, r.Durable)
	if err == nil && c.onLoss != nil {
		var damaged bool
		if damaged, err = segments.EndsInDamage(r.Layout, end); damaged {
			err = c.onLoss(r, end)
		}
	}
	if err == nil {
		err = segments.SyncBefore(r.Layout, end)
	}
	if err != nil {
		return nil, err
	}
	discarded, err := segments.Cut(r.Layout, bases, end)
	if err != nil {
		return nil, err
	}
	r.StopPosition, r.StopTime = end, now.UnixMilli()
	return discarded, c.Update(r.RecordingID, func(stored *Recording) { *stored = *r })
}
