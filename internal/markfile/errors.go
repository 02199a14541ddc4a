package markfile

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/skein/skein/internal/stream"
)

const (
	maxTextLength = 4 << 10
	// One error is logged once in each repeatInterval, and all errors together at most linesPerSecond times a second.
	repeatInterval = 10 * time.Second
	linesPerSecond = 20

	overflowText = "further distinct errors did not fit the error log"
)

// Errors counts, logs and stores the errors that a component survives. It belongs to one goroutine.
type Errors struct {
	log     *slog.Logger
	counter stream.Counter
	total   int64

	records        []*record
	byText         map[string]*record
	used, capacity int
	// urgent says that a new error should be stored without waiting for the next stamp.
	urgent, changed bool

	second time.Time
	lines  int
}

type record struct {
	change
	stored    bool
	logged    time.Time
	uncounted int
}

// NewErrors keeps about capacity bytes of distinct errors. File.Errors gives a sink that also stores them.
func NewErrors(log *slog.Logger, capacity int) *Errors {
	return &Errors{log: log, byText: map[string]*record{}, capacity: capacity - recordSpan(len(overflowText))}
}

// SetCounter publishes the number of errors, earlier ones included. The caller still owns the counter.
func (e *Errors) SetCounter(counter stream.Counter) {
	if e.counter = counter; counter != nil {
		counter.Set(e.total)
	}
}

// Count is the number of errors and warnings so far.
func (e *Errors) Count() int64 { return e.total }

// Record notes an error. Nil is ignored.
func (e *Errors) Record(now time.Time, err error) { e.record(now, slog.LevelError, err) }

// Warn notes an event that is expected now and then, such as a lost peer. Nil is ignored.
func (e *Errors) Warn(now time.Time, err error) { e.record(now, slog.LevelWarn, err) }

// Observations lists the distinct errors in order of first appearance.
func (e *Errors) Observations() []Observation {
	observations := make([]Observation, len(e.records))
	for i, r := range e.records {
		observations[i] = r.Observation
	}
	return observations
}

func (e *Errors) record(now time.Time, level slog.Level, err error) {
	if err == nil {
		return
	}
	e.total++
	e.SetCounter(e.counter)
	text := printable(err.Error())
	r := e.find(text, now)
	r.Count, r.Last, r.stored, e.changed = min(r.Count+1, math.MaxInt32), now, false, true
	r.uncounted++
	// Errors that did not fit share a record, but are still logged one by one.
	if (r.Text != text || now.Sub(r.logged).Abs() >= repeatInterval) && e.mayLog(now) {
		e.log.Log(context.Background(), level, text, "times", r.uncounted)
		r.logged, r.uncounted = now, 0
	}
}

func (e *Errors) find(text string, now time.Time) *record {
	r := e.byText[text]
	if r == nil && e.used+recordSpan(len(text)) > e.capacity {
		text = overflowText
		r = e.byText[text]
	}
	if r == nil {
		r = &record{change: change{Observation: Observation{Text: text, First: now}, offset: e.used}}
		e.records, e.byText[text], e.urgent = append(e.records, r), r, true
		e.used += recordSpan(len(text))
		if text == overflowText {
			e.capacity = 0
		}
	}
	return r
}

func (e *Errors) mayLog(now time.Time) bool {
	if now.Sub(e.second).Abs() >= time.Second {
		e.second, e.lines = now, 0
	}
	e.lines++
	return e.lines <= linesPerSecond
}

func (e *Errors) takeChanges(dst []change, everything bool) []change {
	if e.changed || everything {
		for _, r := range e.records {
			if !r.stored || everything {
				dst, r.stored = append(dst, r.change), true
			}
		}
	}
	e.urgent, e.changed = false, false
	return dst
}

// printable keeps text from the wire from forging lines in a report or steering a terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return ' '
	}, text[:min(len(text), maxTextLength)])
}
