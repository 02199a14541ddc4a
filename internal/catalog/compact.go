package catalog

import "slices"

// minReclaimed keeps a small catalog from being rewritten at every purge.
const minReclaimed = 64

// Compact drops every entry that is not valid. It leaves their segments to the caller.
func (c *Catalog) Compact() error {
	return c.drop(func(e entry) bool { return e.State != Valid })
}

// Reclaim drops the deleted entries once they are the majority, so that each purge pays for about one record's rewriting.
// It loses nothing that an operator might want, and so leaves alone a catalog that has unreadable records.
func (c *Catalog) Reclaim() error {
	deleted := 0
	for i := range c.entries {
		if c.entries[i].State == Deleted {
			deleted++
		}
	}
	if deleted < minReclaimed || deleted <= len(c.entries)/2 || c.hasUnreadable {
		return nil
	}
	// An entry stays until its segments are gone for good, since Recover deletes only those of a deleted entry.
	listing, err := c.dir.List()
	if err == nil {
		err = c.dir.FS.SyncDir(c.dir.Path)
	}
	if err != nil {
		return err
	}
	return c.drop(func(e entry) bool { return e.State == Deleted && len(listing.Bases[e.RecordingID]) == 0 })
}

// drop replaces the catalog before the ranges, whose surplus lines a reader ignores. The header keeps the next id.
func (c *Catalog) drop(unwanted func(entry) bool) error {
	if err := c.writable(); err != nil {
		return err
	}
	if err := c.rewrite(slices.DeleteFunc(slices.Clone(c.entries), unwanted)); err != nil {
		return err
	}
	var lines []byte
	for i := range c.entries {
		lines = appendLines(lines, c.entries[i].RecordingID, c.entries[i].Checksummed)
	}
	return c.replace(&c.ranges, RangesFileName, lines, func() { c.rangesEnd = int64(len(lines)) })
}
