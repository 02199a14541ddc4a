package loop_test

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/testenv"
)

func pinnedTo(t *testing.T, cpu int) loop.Config {
	return loop.Config{
		Driver: driver.Config{Dir: filepath.Join(testenv.ShmDir(t), "driver")}, Logger: testenv.Logger(t),
		CPU: loop.ReadCPU(props.OverEnvironment(map[string]string{"skein.cpu": strconv.Itoa(cpu)})),
	}
}

func pinnedThreads(t *testing.T) (pinned []int) {
	threads, err := os.ReadDir("/proc/self/task")
	require.NoError(t, err)
	for _, entry := range threads {
		var set unix.CPUSet
		if thread, _ := strconv.Atoi(entry.Name()); unix.SchedGetaffinity(thread, &set) == nil && set.Count() == 1 {
			pinned = append(pinned, thread)
		}
	}
	return pinned
}

func TestOnlyTheLoopsThreadIsPinned(t *testing.T) {
	var allowed unix.CPUSet
	require.NoError(t, unix.SchedGetaffinity(0, &allowed))
	if allowed.Count() < 2 {
		t.Skip("needs two processors")
	}
	cpu := 0
	for !allowed.IsSet(cpu) {
		cpu++
	}
	l, err := loop.Open(t.Context(), pinnedTo(t, cpu))
	require.NoError(t, err)
	done, deadline, threads := errors.New("done"), time.Now().Add(testenv.Patience), map[int]bool{}
	release := make(chan struct{})
	defer close(release)
	require.Equal(t, done, l.Run(t.Context(), loop.Plan{Guest: func(now time.Time) (int, error) {
		require.True(t, now.Before(deadline), "pinned threads: %v", pinnedThreads(t))
		if pinned := pinnedThreads(t); len(pinned) != 1 || pinned[0] != unix.Gettid() {
			return 0, nil
		}
		if threads[unix.Gettid()] = true; len(threads) == 3 {
			return 0, done
		}
		// A goroutine that takes this thread for itself makes the loop move.
		locked := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			close(locked)
			<-release
		}()
		<-locked
		return 0, nil
	}}))
	require.NoError(t, l.Close())
	require.Empty(t, pinnedThreads(t))
}

func TestAProcessorThatIsNotThereIsRefused(t *testing.T) {
	_, err := loop.Open(t.Context(), pinnedTo(t, 1023))
	require.ErrorContains(t, err, "skein.cpu=1023: this process may not run on that processor")
}
