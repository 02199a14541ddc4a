package segment

import (
	"cmp"
	"math"
	"slices"
)

// Onward as the end of a Range includes whatever is recorded later.
const Onward = math.MaxInt64

// Range holds the positions from From up to, but not including, To.
type Range struct{ From, To int64 }

// Ranges is a set of positions: sorted, apart from each other, and never changed in place.
type Ranges []Range

// Without takes the positions of [from, to) out of the set.
func (rs Ranges) Without(from, to int64) Ranges {
	if from >= to {
		return rs
	}
	var kept Ranges
	for _, r := range rs {
		if r.From < from {
			kept = append(kept, Range{r.From, min(r.To, from)})
		}
		if r.To > to {
			kept = append(kept, Range{max(r.From, to), r.To})
		}
	}
	return kept
}

// With adds the positions of [from, to) to the set.
func (rs Ranges) With(from, to int64) Ranges {
	if from >= to {
		return rs
	}
	var joined Ranges
	for _, r := range rs {
		if r.To < from || r.From > to {
			joined = append(joined, r)
		} else {
			from, to = min(from, r.From), max(to, r.To)
		}
	}
	joined = append(joined, Range{from, to})
	slices.SortFunc(joined, func(a, b Range) int { return cmp.Compare(a.From, b.From) })
	return joined
}

// At reports whether the set holds position, and the next position at which that answer changes.
func (rs Ranges) At(position int64) (held bool, until int64) {
	for _, r := range rs {
		switch {
		case position < r.From:
			return false, r.From
		case position < r.To:
			return true, r.To
		}
	}
	return false, Onward
}
