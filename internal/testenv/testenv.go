// Package testenv gives tests what they need from the machine: ports, shared memory, the project's programs,
// Java peers and media drivers. Whatever it hands out is cleaned up with the test.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Patience is how long to wait for something that must happen. It is generous, since machines are shared.
const Patience = 60 * time.Second

// Root returns the repository's top directory.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// ShmDir returns a new empty directory in shared memory, fit to be a media driver's or to hold several.
func ShmDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "skein-test-") //nolint:usetesting // t.TempDir is not in shared memory
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

var binaries sync.Map // package path to func() (string, error)

// Binary builds a main package, such as "./cmd/skein", and returns the program's path.
// It builds once in a test process, and links again only if the source has changed.
func Binary(t testing.TB, pkg string) string {
	t.Helper()
	build, _ := binaries.LoadOrStore(pkg, sync.OnceValues(func() (string, error) {
		path := filepath.Join(buildDir(), "bin", pkg, filepath.Base(pkg))
		// go build replaces the file rather than writing into it, so running copies are safe.
		return path, withLock(filepath.Dir(path), func() error { return run("go", "build", "-buildvcs=false", "-o", path, pkg) })
	}))
	path, err := build.(func() (string, error))()
	require.NoError(t, err)
	return path
}

// buildDir holds what tests build, shared by all test processes.
func buildDir() string { return filepath.Join(Root(), "build", "test") }

// withLock makes a directory, and runs f while no other process holds it.
func withLock(dir string, f func() error) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	return f()
}

func run(name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Dir = Root()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return nil
}
