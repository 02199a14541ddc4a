package consensus

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
)

func expireAll(ts *timers, now int64) (ids []int64) {
	for ts.expire(now, 7, func(id int64) bool { ids = append(ids, id); return true }) > 0 {
	}
	return ids
}

func TestTimersExpireInOrderOfTheirLastDeadline(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	ts, model := newTimers(), newTimers()
	require.Empty(t, expireAll(&ts, 0))
	for range 20_000 {
		id, deadline := random.Int64N(100), 1+random.Int64N(50)
		if random.IntN(4) == 0 {
			ts.cancel(id)
			model.cancel(id)
		} else {
			ts.schedule(id, deadline)
			model.schedule(id, deadline)
		}
	}
	require.Less(t, len(ts.due), 1000, "replaced timers must not pile up")
	var want []int64
	for _, timer := range model.sorted() {
		want = append(want, timer.id)
	}
	require.Equal(t, want, expireAll(&ts, 50))
}

func TestUncommittedExpiryFiresAgainUnderTheNextLeadership(t *testing.T) {
	ts := newTimers()
	ts.schedule(1, 10)
	ts.schedule(2, 20)
	require.Equal(t, []int64{1, 2}, expireAll(&ts, 20))
	require.Empty(t, expireAll(&ts, 20))
	ts.logged(1)
	ts.rewind()
	require.Equal(t, []int64{2}, expireAll(&ts, 20))
}

func TestExpiryThatOvertakesItsServiceLeavesTheSameTimers(t *testing.T) {
	// The service schedules, sees the expiry and so cancels, and schedules again.
	requests := []func(*timers){
		func(ts *timers) { ts.schedule(1, 10) }, func(ts *timers) { ts.cancel(1) }, func(ts *timers) { ts.schedule(1, 30) },
	}
	for expiryBefore := range 2 {
		ts := newTimers()
		for i, request := range requests {
			if i == expiryBefore {
				ts.logged(1)
			}
			request(&ts)
		}
		require.Equal(t, []timer{{1, 30}}, ts.sorted())
		require.Empty(t, ts.early)
	}
}
