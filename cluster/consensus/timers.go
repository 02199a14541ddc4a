package consensus

import (
	"cmp"
	"container/heap"
	"maps"
	"slices"
)

type timer struct {
	id, deadline int64
	// index is the timer's place in the heap, or firing.
	index int
}

// firing marks a timer whose expiry this leader has appended, and which is not yet committed.
const firing = -1

func compareTimers(a, b *timer) int {
	return cmp.Or(cmp.Compare(a.deadline, b.deadline), cmp.Compare(a.id, b.id))
}

// timers holds what the services have scheduled. Every member keeps them, and the leader logs their expiry.
type timers struct {
	byID map[int64]*timer
	due  timerHeap
	// early counts expiries that the log has shown before a lagging service asked for the timer.
	early map[int64]int
	// fired counts this leader's uncommitted expiries.
	fired map[int64]int
}

func newTimers() timers {
	return timers{byID: map[int64]*timer{}, early: map[int64]int{}, fired: map[int64]int{}}
}

// take lowers a count, and reports whether there was one.
func take(counts map[int64]int, id int64) bool {
	count := counts[id]
	if count > 1 {
		counts[id]--
	} else if count == 1 {
		delete(counts, id)
	}
	return count > 0
}

func (ts *timers) schedule(id, deadline int64) {
	if take(ts.early, id) {
		return
	}
	t := ts.byID[id]
	if t == nil {
		t = &timer{id: id, index: firing}
		ts.byID[id] = t
	}
	if t.deadline = deadline; t.index == firing {
		heap.Push(&ts.due, t)
	} else {
		heap.Fix(&ts.due, t.index)
	}
}

// cancel also drops early expiries. A Go service cancels each timer as it fires, so a timer ends up set
// exactly when scheduling it was the service's last word, however log and requests interleave here.
func (ts *timers) cancel(id int64) {
	delete(ts.early, id)
	ts.remove(id)
}

func (ts *timers) remove(id int64) bool {
	t := ts.byID[id]
	if t != nil && t.index != firing {
		heap.Remove(&ts.due, t.index)
	}
	delete(ts.byID, id)
	return t != nil
}

// logged takes a committed expiry.
func (ts *timers) logged(id int64) {
	if take(ts.fired, id) {
		if t := ts.byID[id]; t != nil && t.index == firing {
			delete(ts.byID, id)
		}
	} else if !ts.remove(id) {
		ts.early[id]++
	}
}

func (ts *timers) earliest() (deadline int64, ok bool) {
	if len(ts.due) == 0 {
		return 0, false
	}
	return ts.due[0].deadline, true
}

// expire offers up to limit timers that are due to log, for as long as it takes them.
func (ts *timers) expire(now int64, limit int, log func(id int64) bool) (count int) {
	for ; count < limit && len(ts.due) > 0 && ts.due[0].deadline <= now && log(ts.due[0].id); count++ {
		ts.fired[ts.due[0].id]++
		heap.Pop(&ts.due)
	}
	return count
}

// rewind sets again the timers whose expiry a deposed leader did not see committed.
func (ts *timers) rewind() {
	for id := range ts.fired {
		if t := ts.byID[id]; t != nil && t.index == firing {
			heap.Push(&ts.due, t)
		}
	}
	clear(ts.fired)
}

func (ts *timers) sorted() []*timer { return slices.SortedFunc(maps.Values(ts.byID), compareTimers) }

type timerHeap []*timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return compareTimers(h[i], h[j]) < 0 }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *timerHeap) Push(x any) {
	t, _ := x.(*timer)
	t.index = len(*h)
	*h = append(*h, t)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.index, (*h)[last] = firing, nil
	*h = (*h)[:last]
	return t
}
