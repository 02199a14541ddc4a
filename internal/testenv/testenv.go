// Package testenv gives tests what they need from the machine: ports, shared memory, the project's programs,
// Java peers and media drivers. Whatever it hands out is cleaned up with the test.
package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/rig"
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
	build, _ := binaries.LoadOrStore(pkg, sync.OnceValues(func() (string, error) { return rig.Tree(Root()).Build(pkg) }))
	path, err := build.(func() (string, error))()
	require.NoError(t, err)
	return path
}

// Ports returns n consecutive loopback UDP ports that are free, and that no other test gets, in any process,
// until this one ends.
func Ports(t testing.TB, n int) []int {
	t.Helper()
	ports, release, err := rig.Ports(n)
	require.NoError(t, err)
	t.Cleanup(release)
	return ports
}

// Endpoint returns "127.0.0.1:PORT" with a port from [Ports].
func Endpoint(t testing.TB) string {
	t.Helper()
	return fmt.Sprintf("127.0.0.1:%d", Ports(t, 1)[0])
}

// Jar returns the path of Java Aeron's jar. If that or a JDK is missing, it skips the test,
// or fails it under CI=true and make test.
func Jar(t testing.TB) string {
	t.Helper()
	jar, err := rig.Jar()
	if err != nil && os.Getenv("CI") != "true" && os.Getenv("REQUIRE_JAVA") != "true" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return jar
}

var javaCommand = sync.OnceValues(func() ([]string, error) { return rig.Tree(Root()).JavaCommand("java", rig.QuickStart...) })

// Java starts a class from Aeron's jar or from interop/java, with system properties, which may be nil.
func Java(t testing.TB, mainClass string, properties map[string]string, args ...string) *Process {
	t.Helper()
	Jar(t)
	command, err := javaCommand()
	require.NoError(t, err)
	return Start(t, slices.Concat(command, Defines(properties), []string{mainClass}, args)...)
}

// Defines returns properties as -Dname=value arguments.
func Defines(properties map[string]string) []string { return rig.Defines(properties) }

// Await checks done on the caller's goroutine until it holds, and fails the test after [Patience].
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !done(); time.Sleep(2 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}
