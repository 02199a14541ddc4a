package routine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/routine"
)

var epoch = time.Unix(1000, 0)

func never() bool { return false }

func poll(r *routine.Routine, after time.Duration) (bool, error) {
	_, done, err := r.Poll(epoch.Add(after))
	return done, err
}

func requireWaiting(t *testing.T, r *routine.Routine, after time.Duration) {
	t.Helper()
	done, err := poll(r, after)
	require.NoError(t, err)
	require.False(t, done)
}

func TestBodyRunsOnlyAsItsWaitsEnd(t *testing.T) {
	var steps []string
	ready := false
	r := routine.Start(func(r *routine.Routine) error {
		steps = append(steps, "began")
		err := r.Until("readiness", routine.Forever, func() bool { return ready })
		steps = append(steps, "ended")
		return err
	})
	require.Empty(t, steps)
	requireWaiting(t, r, 0)
	requireWaiting(t, r, time.Hour)
	require.Equal(t, []string{"began"}, steps)
	ready = true
	done, err := poll(r, time.Hour)
	require.True(t, done)
	require.NoError(t, err)
	require.Equal(t, []string{"began", "ended"}, steps)
}

func TestTimeoutNamesItsWaitAndIgnoresTimeSpentBeforeIt(t *testing.T) {
	r := routine.Start(func(r *routine.Routine) error { return r.Until("a reply", time.Second, never) })
	requireWaiting(t, r, 0)
	requireWaiting(t, r, time.Minute)
	requireWaiting(t, r, time.Minute+time.Second-1)
	done, err := poll(r, time.Minute+time.Second)
	require.True(t, done)
	require.ErrorIs(t, err, routine.ErrTimeout)
	require.EqualError(t, err, "timed out after 1s waiting for a reply")
}

func TestInterruptEndsOneWait(t *testing.T) {
	news := errors.New("news")
	var first error
	r := routine.Start(func(r *routine.Routine) error {
		first = r.Until("", routine.Forever, never)
		return r.Sleep(time.Second)
	})
	requireWaiting(t, r, 0)
	r.Interrupt(news)
	requireWaiting(t, r, 0)
	require.Equal(t, news, first)
	done, err := poll(r, time.Second)
	require.True(t, done)
	require.NoError(t, err)
}

func TestStopFailsEveryWaitSoThatCleanUpRuns(t *testing.T) {
	var errs []error
	r := routine.Start(func(r *routine.Routine) error {
		defer func() { errs = append(errs, r.Yield()) }()
		errs = append(errs, r.Until("", routine.Forever, never))
		return nil
	})
	requireWaiting(t, r, 0)
	r.Stop()
	require.Equal(t, []error{routine.ErrInterrupted, routine.ErrInterrupted}, errs)
}
