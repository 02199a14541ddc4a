package driver_test

import (
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/testenv"
)

func tryStart(t *testing.T, dir string, properties map[string]string) error {
	t.Helper()
	d, err := driver.Start(driver.Config{Dir: dir, Properties: properties, Logger: testenv.Logger(t)})
	if err != nil {
		return err
	}
	assert.FileExists(t, filepath.Join(dir, "cnc.dat"))
	return d.Close()
}

// noWaiting makes any wait for a heartbeat to go stale outlast the test.
var noWaiting = map[string]string{"aeron.driver.timeout": "2000000000"}

func TestCloseRemovesTheDirectory(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.ShmDir(t), "a", "b")
	require.NoError(t, tryStart(t, dir, nil))
	assert.NoDirExists(t, dir)

	require.NoError(t, tryStart(t, dir, map[string]string{"aeron.dir.delete.on.shutdown": "false"}))
	assert.FileExists(t, filepath.Join(dir, "cnc.dat"))
	require.NoError(t, tryStart(t, dir, noWaiting))
}

func TestPrivateDirectoryStaysPrivate(t *testing.T) {
	t.Parallel()
	info, err := os.Stat(testenv.EmbeddedDriver(t, "aeron.dir="+testenv.ShmDir(t)).Dir())
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestDirectoryIsTakenFromTheDeadAtOnceAndNeverFromTheLiving(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *testenv.Driver{
		"native": testenv.StockDriver, "java": testenv.JavaDriver,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			other := start(t)
			cnc := filepath.Join(other.Dir(), "cnc.dat")
			before, err := os.Stat(cnc)
			require.NoError(t, err)
			require.ErrorIs(t, tryStart(t, other.Dir(), map[string]string{"aeron.dir.delete.on.start": "true"}), driver.ErrDirInUse)

			other.Signal(syscall.SIGSTOP)
			require.ErrorIs(t, tryStart(t, other.Dir(), map[string]string{"aeron.driver.timeout": "0"}), driver.ErrDirInUse)
			after, err := os.Stat(cnc)
			require.NoError(t, err)
			assert.True(t, os.SameFile(before, after))

			other.Kill()
			require.NoError(t, tryStart(t, other.Dir(), noWaiting))
		})
	}
}

func TestDeadJavaDriverWithALiveClientIsReplacedOnceItsHeartbeatIsStale(t *testing.T) {
	t.Parallel()
	java := testenv.JavaDriver(t)
	client, err := os.Open(filepath.Join(java.Dir(), "cnc.dat"))
	require.NoError(t, err)
	defer client.Close()
	java.Kill()
	require.NoError(t, tryStart(t, java.Dir(), map[string]string{"aeron.driver.timeout": "200"}))
}

func TestOneOfManyRacingStartsWins(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(testenv.ShmDir(t), "driver")
	var winners atomic.Int32
	var racers sync.WaitGroup
	for range 4 {
		racers.Go(func() {
			d, err := driver.Start(driver.Config{Dir: dir, Invoked: true})
			if err != nil {
				assert.ErrorIs(t, err, driver.ErrDirInUse)
				return
			}
			winners.Add(1)
			t.Cleanup(func() { assert.NoError(t, d.Close()) })
		})
	}
	racers.Wait()
	assert.EqualValues(t, 1, winners.Load())
}

func TestOtherFilesAreNeverWiped(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"notes.txt", "images/cat.png", "images", "cnc.dat/x", "publications/old/1.logbuffer", "images/a.logbuffer/x"} {
		dir := testenv.ShmDir(t)
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte("precious"), 0o600))
		require.ErrorIs(t, tryStart(t, dir, nil), driver.ErrNotAeronDir, name)
		assert.FileExists(t, path)
	}
}

func TestCloseLeavesADriverThatReplacedTheDirectory(t *testing.T) {
	t.Parallel()
	first := testenv.EmbeddedDriver(t)
	require.NoError(t, os.RemoveAll(first.Dir()))
	second := testenv.EmbeddedDriver(t, "aeron.dir="+first.Dir())
	require.NoError(t, first.Close())
	assert.FileExists(t, filepath.Join(second.Dir(), "cnc.dat"))
}
