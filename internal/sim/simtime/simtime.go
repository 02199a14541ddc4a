// Package simtime is the simulator's clock: a queue of events that run one at a time, in order of time and then of arrival.
package simtime

import (
	"math"
	"math/rand/v2"
	"time"
)

// Range is a span of delays to draw from.
type Range struct{ Min, Max time.Duration }

// Clock owns the time and the random numbers of one simulation.
type Clock struct {
	Rand *rand.Rand

	elapsed time.Duration
	arrived uint64
	// events is a binary heap. container/heap would allocate for each event.
	events []event
}

type event struct {
	at    time.Duration
	order uint64
	lane  *Lane
	run   func()
}

func (e *event) before(other *event) bool {
	return e.at < other.at || (e.at == other.at && e.order < other.order)
}

// Epoch is the wall-clock time at which every simulation starts.
var Epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// New starts a clock at Epoch.
func New(seed uint64) *Clock { return &Clock{Rand: rand.New(rand.NewPCG(seed, seed^math.MaxUint64))} }

// Elapsed is the time since Epoch.
func (c *Clock) Elapsed() time.Duration { return c.elapsed }

// Now is the wall-clock time.
func (c *Clock) Now() time.Time { return Epoch.Add(c.elapsed) }

// Draw picks a delay. Short ones are the likeliest, as in real systems.
func (c *Clock) Draw(r Range) time.Duration {
	x := c.Rand.Float64()
	return r.Min + time.Duration(x*x*x*float64(r.Max-r.Min))
}

// Chance is true with the given probability.
func (c *Clock) Chance(probability float64) bool {
	return probability > 0 && c.Rand.Float64() < probability
}

// Step runs the next event that is due by limit. With none, it moves the time to limit and returns false.
func (c *Clock) Step(limit time.Duration) bool {
	if len(c.events) == 0 || c.events[0].at > limit {
		c.elapsed = max(c.elapsed, limit)
		return false
	}
	e := c.pop()
	c.elapsed = e.at
	if e.lane.Stopped() {
		return true
	}
	if until := e.lane.pausedUntil(); until > e.at {
		// The event keeps its place in the order of arrival, so queues stay queues.
		e.at = until
		c.push(e)
		return true
	}
	e.run()
	return true
}

func (c *Clock) push(e event) {
	c.events = append(c.events, e)
	i := len(c.events) - 1
	for ; i > 0 && e.before(&c.events[(i-1)/2]); i = (i - 1) / 2 {
		c.events[i] = c.events[(i-1)/2]
	}
	c.events[i] = e
}

func (c *Clock) pop() event {
	first, n := c.events[0], len(c.events)-1
	last, i := c.events[n], 0
	for child := 1; child < n; child = 2*i + 1 {
		if child+1 < n && c.events[child+1].before(&c.events[child]) {
			child++
		}
		if !c.events[child].before(&last) {
			break
		}
		c.events[i], i = c.events[child], child
	}
	c.events[i], c.events[n] = last, event{}
	c.events = c.events[:n]
	return first
}

// Lane holds the events of something that can pause or die, such as a machine or a process.
// It pauses and stops with its parent.
type Lane struct {
	*Clock
	parent  *Lane
	resume  time.Duration
	stopped bool
}

// NewLane returns a lane with no parent.
func (c *Clock) NewLane() *Lane { return &Lane{Clock: c} }

// Child returns a lane inside this one.
func (l *Lane) Child() *Lane { return &Lane{Clock: l.Clock, parent: l} }

// After schedules run.
func (l *Lane) After(delay time.Duration, run func()) {
	l.arrived++
	l.push(event{at: l.elapsed + max(delay, 0), order: l.arrived, lane: l, run: run})
}

// Pause holds events back for a while.
func (l *Lane) Pause(duration time.Duration) { l.resume = max(l.resume, l.elapsed+duration) }

// PausedFor is what is left of a pause.
func (l *Lane) PausedFor() time.Duration { return max(l.pausedUntil()-l.elapsed, 0) }

// Stop drops every event, for good.
func (l *Lane) Stop() { l.stopped = true }

// Stopped reports that the lane or one around it has stopped.
func (l *Lane) Stopped() bool { return l != nil && (l.stopped || l.parent.Stopped()) }

func (l *Lane) pausedUntil() time.Duration {
	if l == nil {
		return 0
	}
	return max(l.resume, l.parent.pausedUntil())
}

// Queue gives events seeded delays without changing their order.
type Queue struct{ last time.Duration }

// Add schedules run on lane, no earlier than whatever was added before it.
func (q *Queue) Add(lane *Lane, delay Range, run func()) {
	q.last = max(q.last, lane.elapsed+lane.Draw(delay))
	lane.After(q.last-lane.elapsed, run)
}

// Alarm runs one function at the earliest time that it has been asked for.
type Alarm struct {
	lane *Lane
	fire func()
	due  time.Duration
}

// NewAlarm returns an alarm that is not set.
func (l *Lane) NewAlarm(run func()) *Alarm {
	a := &Alarm{lane: l, due: math.MaxInt64}
	a.fire = func() {
		if l.elapsed >= a.due {
			a.due = math.MaxInt64
			run()
		}
	}
	return a
}

// Within makes the alarm go off after delay, unless it is already due sooner.
func (a *Alarm) Within(delay time.Duration) {
	if due := a.lane.elapsed + max(delay, 0); due < a.due {
		a.due = due
		a.lane.After(delay, a.fire)
	}
}
