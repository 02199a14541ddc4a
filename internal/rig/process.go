// Package rig gives the tests, the demo and the benchmarks what they need from the machine:
// child processes that cannot outlive them, free ports, and Java peers.
package rig

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child that is killed if this process dies. Its standard output and error are captured together.
type Process struct {
	cmd     *exec.Cmd
	exited  chan struct{}
	exitErr error
	output  transcript
}

// Start starts cmd.
func Start(cmd *exec.Cmd) (*Process, error) {
	p := &Process{cmd: cmd, exited: make(chan struct{})}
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
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// String is the command line.
func (p *Process) String() string { return p.cmd.String() }

// Pid returns the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal sends a signal to the running process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Kill ends the process as kill -9 does, unless it has ended, and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Exited is closed once the process has ended and all its output is captured.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Wait returns nil if the process exits with status 0 before ctx ends.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.exitErr
	case <-ctx.Done():
		return fmt.Errorf("%s is still running: %w", p, context.Cause(ctx))
	}
}

// Lines returns every whole line of output so far.
func (p *Process) Lines() []string { return p.output.all() }

// Tail returns the last n lines as one text.
func (p *Process) Tail(n int) string {
	lines := p.Lines()
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}

// Await polls condition until it holds. It fails, naming what it waited for, if the process or ctx ends first.
func (p *Process) Await(ctx context.Context, what string, condition func() bool) error {
	for !condition() {
		select {
		case <-p.exited:
			if !condition() {
				return fmt.Errorf("%s ended before %s", p, what)
			}
			return nil
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s from %s: %w", what, p, context.Cause(ctx))
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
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
