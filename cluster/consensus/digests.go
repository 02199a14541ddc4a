package consensus

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

// ErrDiverged is logged by every Skein member that learns of unequal snapshots at one log position.
var ErrDiverged = errors.New("snapshots differ")

const (
	// keptComparisons is how many snapshots a member may trail the others by and still be compared.
	keptComparisons = 32
	// comparisonPatience is how long members that differ wait for a majority to say which of them is odd.
	comparisonPatience = 5 * time.Second
)

// digests compares each snapshot that this member or a Skein peer takes with the others' at that position.
type digests struct {
	m *Module
	// latest is this member's own, taken at latestAt.
	latest   []int64
	latestAt int64
	// ownOddAt is the position of a snapshot of this member's that a majority contradicts, or none.
	ownOddAt int64
	// recent is in order of position.
	recent []*comparison
}

type comparison struct {
	position int64
	byMember map[int][]int64
	// disputed is when a difference showed that no majority has settled, and reported holds the members already named.
	disputed time.Time
	reported map[int]bool
}

func (d *digests) noteOwn(position int64, parts []int64) {
	d.latestAt, d.latest = position, parts
	d.note(d.m.cfg.ID, position, parts)
}

func (d *digests) note(member int, position int64, parts []int64) {
	if position == none || d.m.cfg.UncomparedSnapshots {
		return
	}
	i := slices.IndexFunc(d.recent, func(c *comparison) bool { return c.position >= position })
	if i < 0 {
		i = len(d.recent)
	}
	if i == len(d.recent) || d.recent[i].position != position {
		d.recent = slices.Insert(d.recent, i, &comparison{position: position, byMember: map[int][]int64{}, reported: map[int]bool{}})
	}
	if c := d.recent[i]; !slices.Equal(c.byMember[member], parts) {
		c.byMember[member] = parts
		d.judge(c)
	}
	d.recent = d.recent[max(len(d.recent)-keptComparisons, 0):]
}

// differingPart is 0 for the module, 1 more than its id for a service, and none if all that both know is equal.
func differingPart(a, b []int64) int {
	for i := range min(len(a), len(b)) {
		if a[i] != b[i] && a[i] != none && b[i] != none {
			return i
		}
	}
	return none
}

func (d *digests) judge(c *comparison) {
	members := slices.Sorted(maps.Keys(c.byMember))
	for _, member := range members {
		var against []int
		part := none
		for _, other := range members {
			if differing := differingPart(c.byMember[member], c.byMember[other]); differing != none {
				against, part = append(against, other), differing
			}
		}
		alike := !slices.ContainsFunc(against, func(other int) bool { return differingPart(c.byMember[against[0]], c.byMember[other]) != none })
		switch {
		case len(against) >= d.m.peers.quorum && alike:
			if member == d.m.cfg.ID {
				d.ownOddAt = c.position
			}
			d.report(c, member, fmt.Sprintf("member %d is the odd one: %s is not that of members %v", member, partName(part), against))
		case len(against) > 0 && c.disputed.IsZero():
			c.disputed = d.m.now
		}
	}
}

// settleDisputes reports the differences that no majority has explained in time.
func (d *digests) settleDisputes() {
	for _, c := range d.recent {
		if !c.disputed.IsZero() && len(c.reported) == 0 && d.m.now.Sub(c.disputed) > comparisonPatience {
			d.report(c, none, fmt.Sprintf("members %v do not agree, and no majority shows which is odd", slices.Sorted(maps.Keys(c.byMember))))
		}
	}
}

func (d *digests) report(c *comparison, member int, detail string) {
	if m := d.m; !c.reported[member] {
		c.reported[member], m.staged.DivergedAt = true, max(m.staged.DivergedAt, c.position)
		m.errors.Record(m.now, fmt.Errorf("%w at log position %d: %s. A service is not deterministic, or does not write its state in a fixed order",
			ErrDiverged, c.position, detail))
	}
}

func partName(part int) string {
	if part == 0 {
		return "its consensus module's snapshot"
	}
	return fmt.Sprintf("its snapshot of service %d", part-1)
}
