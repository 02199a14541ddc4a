package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

// startDemo runs the demo beside echo, with its files under the directory that it returns.
func startDemo(t *testing.T, act string) (*testenv.Process, string) {
	bin, temp := t.TempDir(), t.TempDir()
	program, err := os.ReadFile(testenv.Binary(t, "./cmd/demo"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(bin, "demo"), program, 0o755))
	require.NoError(t, os.Symlink(testenv.Binary(t, "./examples/echo"), filepath.Join(bin, "echo")))
	cmd := exec.Command(filepath.Join(bin, "demo"), "-act", act)
	cmd.Env = append(os.Environ(), "TMPDIR="+temp)
	return testenv.StartCmd(t, cmd), temp
}

func requireEmpty(t *testing.T, dir string) {
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, left)
}

func TestDemoLosesNothing(t *testing.T) {
	demo, temp := startDemo(t, "400ms")
	for _, text := range []string{"leads", "kill -9", "took over", "caught up", "Nothing acknowledged was lost"} {
		demo.AwaitLine(text)
	}
	require.NoError(t, demo.Wait())
	requireEmpty(t, temp)
}

func TestInterruptedDemoCleansUpAndFails(t *testing.T) {
	demo, temp := startDemo(t, "1h")
	demo.AwaitLine("leads")
	demo.Signal(os.Interrupt)
	require.Error(t, demo.Wait())
	require.Contains(t, demo.Output(), "interrupted")
	requireEmpty(t, temp)
}
