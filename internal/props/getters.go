package props

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Error reports a setting whose value is not allowed.
type Error struct {
	Name, Value string
	// Allowed completes the sentence "must be ...".
	Allowed string
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s=%q: must be %s", e.Name, e.Value, e.Allowed)
}

// Reject records that a setting's value is not allowed. The text completes the sentence "must be ...".
// Only the first fault of each setting is kept.
func (s *Set) Reject(name, allowed string) {
	value, _ := s.Lookup(name)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.faults, func(e *Error) bool { return e.Name == name }) {
		s.faults = append(s.faults, &Error{Name: name, Value: value, Allowed: allowed})
	}
}

// Err returns every fault found so far, each an [*Error], or nil.
func (s *Set) Err() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	errs := make([]error, len(s.faults))
	for i, fault := range s.faults {
		errs[i] = fault
	}
	return errors.Join(errs...)
}

// String returns a setting's text.
func (s *Set) String(name, fallback string) string {
	if value, ok := s.Lookup(name); ok {
		return value
	}
	return fallback
}

// Choice returns the choice that the setting names, in any letter case.
func (s *Set) Choice(name, fallback string, choices ...string) string {
	value, ok := s.Lookup(name)
	if !ok {
		return fallback
	}
	for _, choice := range choices {
		if strings.EqualFold(value, choice) {
			return choice
		}
	}
	s.Reject(name, "one of "+strings.Join(choices, ", "))
	return fallback
}

// Bool reads true or false, and the C driver's on, off, 1 and 0.
func (s *Set) Bool(name string, fallback bool) bool {
	switch strings.ToLower(s.String(name, strconv.FormatBool(fallback))) {
	case "true", "on", "1":
		return true
	case "false", "off", "0":
		return false
	}
	s.Reject(name, "true or false")
	return fallback
}

// Int reads a whole number from low to high.
func (s *Set) Int(name string, fallback, low, high int64) int64 {
	return s.number(name, fallback, low, high, wholeNumbers)
}

// Size reads a number of bytes from low to high, with an optional suffix k, m or g for powers of 1024.
func (s *Set) Size(name string, fallback, low, high int64) int64 {
	return s.number(name, fallback, low, high, sizes)
}

// PowerOfTwo reads a size that must be a power of two from low to high.
func (s *Set) PowerOfTwo(name string, fallback, low, high int64) int64 {
	return s.number(name, fallback, low, high, powersOfTwo)
}

// Duration reads a time from low to high, with a suffix s, ms, us or ns. As in Java, a bare number is nanoseconds.
func (s *Set) Duration(name string, fallback, low, high time.Duration) time.Duration {
	return time.Duration(s.number(name, int64(fallback), int64(low), int64(high), durations))
}

func (s *Set) number(name string, fallback, low, high int64, kind quantity) int64 {
	text, ok := s.Lookup(name)
	if !ok {
		return fallback
	}
	value, ok := kind.parse(text)
	if ok && low <= value && value <= high && (!kind.powerOfTwo || value&(value-1) == 0) {
		return value
	}
	limits := fmt.Sprintf("from %s to %s", kind.format(low), kind.format(high))
	if high == math.MaxInt64 {
		limits = "of at least " + kind.format(low)
	}
	s.Reject(name, kind.noun+" "+limits+kind.hint)
	return fallback
}

type unit struct {
	suffix string
	scale  int64
}

// A quantity is a kind of number. Its units run from the largest to the smallest.
type quantity struct {
	noun, hint string
	units      []unit
	powerOfTwo bool
}

var (
	byteUnits    = []unit{{"g", 1 << 30}, {"m", 1 << 20}, {"k", 1 << 10}, {"", 1}}
	wholeNumbers = quantity{noun: "a whole number", units: []unit{{"", 1}}}
	sizes        = quantity{noun: "a size", hint: " (a whole number, with k, m or g)", units: byteUnits}
	powersOfTwo  = quantity{noun: "a power of two", hint: sizes.hint, units: byteUnits, powerOfTwo: true}
	durations    = quantity{
		noun: "a duration", hint: " (a whole number, with s, ms, us or ns)",
		units: []unit{{"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}, {"", 1}},
	}
)

func (q quantity) parse(text string) (int64, bool) {
	for _, u := range q.units {
		digits, found := strings.CutSuffix(strings.ToLower(text), u.suffix)
		if n, err := strconv.ParseInt(digits, 10, 64); found && err == nil {
			return n * u.scale, math.MinInt64/u.scale <= n && n <= math.MaxInt64/u.scale
		}
	}
	return 0, false
}

func (q quantity) format(value int64) string {
	for _, u := range q.units {
		if value != 0 && value%u.scale == 0 {
			return strconv.FormatInt(value/u.scale, 10) + u.suffix
		}
	}
	return "0"
}

// FormatSize writes a number of bytes as [Set.Size] reads it, such as 16m.
func FormatSize(bytes int64) string { return sizes.format(bytes) }
