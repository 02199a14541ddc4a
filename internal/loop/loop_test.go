package loop_test

import (
	"context"
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/testenv"
)

func open(t *testing.T, idle loop.Idle) *loop.Loop {
	t.Helper()
	l, err := loop.Open(t.Context(), loop.Config{
		Driver: driver.Config{Dir: filepath.Join(testenv.ShmDir(t), "driver")}, Idle: idle, Logger: testenv.Logger(t),
	})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

func TestDriverAndCoreRunWhileTheGuestBlocks(t *testing.T) {
	for _, idle := range []loop.Idle{loop.Sleep, loop.Yield, loop.Spin} {
		t.Run(string(idle), func(t *testing.T) {
			l := open(t, idle)
			ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
			defer cancel()
			var passes atomic.Int64
			done := errors.New("done")
			err := l.Run(ctx, loop.Plan{
				Core: []loop.Step{func(time.Time) (int, error) {
					passes.Add(1)
					return 0, nil
				}},
				// Only the driver's conductor can answer this, and only the standby can be running it.
				Guest: func(time.Time) (int, error) {
					if _, err := l.Client().AddCounter(ctx, 1001, nil, "added by a guest"); err != nil {
						return 0, err
					}
					return 0, done
				},
			})
			require.Equal(t, done, err)
			require.Greater(t, passes.Load(), int64(1))
		})
	}
}

func TestCoreFailureDuringReliefEndsTheRun(t *testing.T) {
	l := open(t, loop.Sleep)
	failure, failed := errors.New("failure"), make(chan struct{})
	passes := 0
	err := l.Run(t.Context(), loop.Plan{
		Core: []loop.Step{func(time.Time) (int, error) {
			if passes++; passes < 5 {
				return 0, nil
			}
			close(failed)
			return 0, failure
		}},
		Guest: func(time.Time) (int, error) {
			<-failed
			return 0, nil
		},
	})
	require.Equal(t, failure, err)
}

func TestTheDriverTimeoutAppliesToAnExternalDriver(t *testing.T) {
	absent := func(timeout string) error {
		_, err := loop.Open(t.Context(), loop.Config{
			External: true, Driver: driver.Config{Dir: t.TempDir(), Properties: map[string]string{"aeron.driver.timeout": timeout}},
		})
		return err
	}
	require.ErrorContains(t, absent("20"), "no response from the media driver in 20ms")
	require.ErrorContains(t, absent("soon"), "aeron.driver.timeout")
}
