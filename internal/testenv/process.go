package testenv

import (
	"context"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/rig"
)

// Context returns a context that ends after [Patience]. Unlike t.Context, it also works in clean-ups.
func Context(t testing.TB) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Process is a child process. It is killed when the test ends or the test process dies,
// and the end of its output is shown if the test fails.
type Process struct {
	*rig.Process
	// Stdin is the process's standard input.
	Stdin io.WriteCloser

	t      testing.TB
	cursor int // the next line for ReadLine
}

// Start starts a program.
func Start(t testing.TB, command ...string) *Process {
	t.Helper()
	return StartCmd(t, exec.Command(command[0], command[1:]...))
}

// StartCmd starts a prepared command, for when it needs its own environment or directory.
func StartCmd(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	started, err := rig.Start(cmd)
	require.NoError(t, err)
	t.Cleanup(func() {
		started.Kill()
		if t.Failed() {
			t.Logf("%s ended with %v\n%s", cmd, cmd.ProcessState, started.Tail(100))
		}
	})
	return &Process{Process: started, Stdin: stdin, t: t}
}

// Signal sends a signal to the running process.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.Process.Signal(signal))
}

// Stop sends SIGTERM and returns the result of Wait.
func (p *Process) Stop() error {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns nil if the process exits with status 0. It fails the test if the process outlasts [Patience].
func (p *Process) Wait() error {
	p.t.Helper()
	err := p.Process.Wait(Context(p.t))
	require.NotErrorIs(p.t, err, context.DeadlineExceeded)
	return err
}

// Output returns Lines as one text.
func (p *Process) Output() string { return strings.Join(p.Lines(), "\n") }

// ReadLine returns the next line that neither it nor AwaitLine has passed.
func (p *Process) ReadLine() string {
	p.t.Helper()
	return p.AwaitLine("")
}

// AwaitLine reads on to the next line that contains the text, and returns it.
// It fails the test if the process ends first, or [Patience] does.
func (p *Process) AwaitLine(text string) string {
	p.t.Helper()
	var line string
	require.NoError(p.t, p.Await(Context(p.t), "a line with "+text, func() bool {
		for _, line = range p.Lines()[p.cursor:] {
			if p.cursor++; strings.Contains(line, text) {
				return true
			}
		}
		return false
	}))
	return line
}
