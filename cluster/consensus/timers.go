package consensus

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
)

// defaultMaxTimers take about a gigabyte.
const defaultMaxTimers = 10_000_000

type timer struct{ id, deadline int64 }

func compareTimers(a, b timer) int {
	if a.deadline != b.deadline {
		return cmp.Compare(a.deadline, b.deadline)
	}
	return cmp.Compare(a.id, b.id)
}

type timerState struct {
	deadline int64
	// firing says that this leader has appended the timer's expiry, which is not yet committed.
	firing bool
}

// timers holds what the services have scheduled. Every member keeps them, and the leader logs their expiry.
type timers struct {
	byID map[int64]timerState
	// early counts expiries that the log has shown before a lagging service asked for the timer.
	early map[int64]int

	// due is kept only while leading. An entry that byID no longer agrees with is dropped when it comes up.
	due     timerHeap
	leading bool
	// fired counts this leader's uncommitted expiries, which are the next ones that the log will show.
	fired int
}

func newTimers() timers { return timers{byID: map[int64]timerState{}, early: map[int64]int{}} }

func (ts *timers) schedule(id, deadline int64) {
	if count := ts.early[id]; count > 1 {
		ts.early[id]--
		return
	} else if count == 1 {
		delete(ts.early, id)
		return
	}
	ts.byID[id] = timerState{deadline: deadline}
	switch {
	case !ts.leading:
	case len(ts.due) > 2*len(ts.byID)+internalBatch:
		ts.due = ts.sorted()
	default:
		ts.due = append(ts.due, timer{id, deadline})
		heap.Fix(&ts.due, len(ts.due)-1)
	}
}

// checkLimit's error must stop the member. Members take requests and expiries in different orders, so they
// would not all refuse the same timer, and their logs and snapshots would then differ.
func (ts *timers) checkLimit(limit int) error {
	if len(ts.byID) > limit {
		return fmt.Errorf("the services have set more than %d timers: raise skein.max.timers on every member, and start again", limit)
	}
	return nil
}

// cancel also drops early expiries. A Go service cancels each timer as it fires, so a timer ends up set
// exactly when scheduling it was the service's last word, however log and requests interleave here.
func (ts *timers) cancel(id int64) {
	delete(ts.early, id)
	delete(ts.byID, id)
}

// logged takes a committed expiry.
func (ts *timers) logged(id int64) {
	state, found := ts.byID[id]
	own := ts.fired > 0
	switch {
	case own:
		ts.fired--
	case !found:
		ts.early[id]++
	}
	if found && (state.firing || !own) {
		delete(ts.byID, id)
	}
}

// earliest is no later than the next expiry.
func (ts *timers) earliest() (deadline int64, ok bool) {
	if len(ts.due) == 0 {
		return 0, false
	}
	return ts.due[0].deadline, true
}

// expire offers timers that are due to log, for as long as it takes them, and looks at limit of them at most.
func (ts *timers) expire(now int64, limit int, log func(id int64) bool) (count int) {
	if !ts.leading {
		ts.leading, ts.due = true, ts.sorted()
	}
	for ; count < limit && len(ts.due) > 0 && ts.due[0].deadline <= now; count++ {
		t := ts.due[0]
		if state, found := ts.byID[t.id]; found && state == (timerState{deadline: t.deadline}) {
			if !log(t.id) {
				break
			}
			ts.byID[t.id] = timerState{t.deadline, true}
			ts.fired++
		}
		heap.Pop(&ts.due)
	}
	return count
}

// rewind sets again the timers whose expiry a deposed leader did not see committed.
func (ts *timers) rewind() {
	for id, state := range ts.byID {
		if state.firing {
			ts.byID[id] = timerState{deadline: state.deadline}
		}
	}
	ts.leading, ts.due, ts.fired = false, nil, 0
}

// sorted lists the timers in the order of their expiry, which also makes a heap.
func (ts *timers) sorted() []timer {
	all := make([]timer, 0, len(ts.byID))
	for id, state := range ts.byID {
		all = append(all, timer{id, state.deadline})
	}
	slices.SortFunc(all, compareTimers)
	return all
}

// timerHeap's Push is unused and its Pop returns nothing, since passing a timer as any would allocate.
type timerHeap []timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return compareTimers(h[i], h[j]) < 0 }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(any)          {}

func (h *timerHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
