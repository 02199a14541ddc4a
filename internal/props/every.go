package props

import (
	"strings"
	"time"
)

// A bare "m" is in neither list: it is megabytes to Aeron and minutes to Go.
var (
	spelledSizes     = quantity{units: []unit{{"gb", 1 << 30}, {"g", 1 << 30}, {"mb", 1 << 20}, {"kb", 1 << 10}, {"k", 1 << 10}}}
	spelledDurations = quantity{units: []unit{{"h", int64(time.Hour)}, {"min", int64(time.Minute)}, {"s", 1e9}, {"ms", 1e6}}}
)

// SizeOrDuration reads a size, a duration, or one of each with a comma between. What is not given is zero.
func (s *Set) SizeOrDuration(name string) (size int64, duration time.Duration) {
	for text := range strings.FieldsFuncSeq(strings.ReplaceAll(s.String(name, ""), " ", ""), func(r rune) bool { return r == ',' }) {
		if n, ok := spelledSizes.parse(text); ok && n > 0 && size == 0 {
			size = n
		} else if n, ok := spelledDurations.parse(text); ok && n > 0 && duration == 0 {
			duration = time.Duration(n)
		} else {
			s.Reject(name, "a size (a whole number with kb, mb or gb), a duration (with ms, s, min or h), or one of each with a comma between; "+
				"m alone could be megabytes or minutes")
			return 0, 0
		}
	}
	return size, duration
}
