package testenv

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Process is a child process. It is killed when the test ends or the test process dies,
// and the end of its output is shown if the test fails. Standard output and error are captured together.
type Process struct {
	// Stdin is the process's standard input.
	Stdin io.WriteCloser

	t       testing.TB
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error
	output  transcript
	cursor  int // the next line for ReadLine
}

// Start starts a program.
func Start(t testing.TB, command ...string) *Process {
	t.Helper()
	return StartCmd(t, exec.Command(command[0], command[1:]...))
}

// StartCmd starts a prepared command, for when it needs its own environment or directory.
func StartCmd(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	var err error
	p.Stdin, err = cmd.StdinPipe()
	require.NoError(t, err)
	cmd.Stdout, cmd.Stderr = &p.output, &p.output
	cmd.WaitDelay = 5 * time.Second // for grandchildren that keep the pipe
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL

	started := make(chan error)
	go func() {
		// The death signal follows the thread that forked, so that thread must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			p.exitErr = cmd.Wait()
			p.output.finish()
			close(p.exited)
		}
	}()
	require.NoError(t, <-started)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := p.Lines()
			t.Logf("%s ended with: %v\n%s", cmd, p.exitErr, strings.Join(lines[max(0, len(lines)-100):], "\n"))
		}
	})
	return p
}

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal to the running process.
func (p *Process) Signal(signal os.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Kill ends the process as kill -9 does, unless it has ended, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Stop sends SIGTERM and returns the result of Wait.
func (p *Process) Stop() error {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Exited is closed once the process has ended and all its output is captured.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns nil if the process exits with status 0. It fails the test if the process outlasts [Patience].
func (p *Process) Wait() error {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running after %v", p.cmd, Patience)
	}
	return p.exitErr
}

// Lines returns every whole line of output so far.
func (p *Process) Lines() []string { return p.output.all() }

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
	p.await("a line with "+text, func() bool {
		for _, line = range p.Lines()[p.cursor:] {
			if p.cursor++; strings.Contains(line, text) {
				return true
			}
		}
		return false
	})
	return line
}

func (p *Process) await(what string, condition func() bool) {
	p.t.Helper()
	deadline := time.After(Patience)
	for !condition() {
		select {
		case <-p.exited:
			if !condition() {
				p.t.Fatalf("%s ended before %s", p.cmd, what)
			}
			return
		case <-deadline:
			p.t.Fatalf("waited %v for %s from %s", Patience, what, p.cmd)
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// transcript splits output into lines.
type transcript struct {
	mu      sync.Mutex
	lines   []string
	partial []byte
}

func (t *transcript) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for piece := range bytes.Lines(data) {
		text, isWhole := bytes.CutSuffix(piece, []byte("\n"))
		if t.partial = append(t.partial, text...); isWhole {
			t.lines, t.partial = append(t.lines, string(t.partial)), t.partial[:0]
		}
	}
	return len(data), nil
}

func (t *transcript) finish() {
	if len(t.partial) > 0 {
		_, _ = t.Write([]byte("\n"))
	}
}

func (t *transcript) all() []string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.lines)
}
