package sim

import (
	"github.com/skein/skein/internal/host"
)

// worker takes two steps over each task: it runs it, and later lets the loop see that it has.
// The gap catches code that takes a sync to cover writes that were made while it ran.
type worker struct {
	process *Process
	queue   []*host.Task
	ran     bool
	result  error
	closed  bool
	// step and replay are bound once.
	step   func()
	replay func() error
}

func (p *Process) newWorker() host.Worker {
	w := &worker{process: p}
	w.replay = func() error { return w.result }
	w.step = func() {
		if len(w.queue) > 0 && w.advance() {
			w.schedule()
		}
	}
	return w
}

func (w *worker) Start(task *host.Task) {
	if task.Busy() || w.closed {
		panic("sim: a task was started while it was busy, or on a closed worker")
	}
	task.MarkQueued()
	if w.queue = append(w.queue, task); len(w.queue) == 1 {
		w.schedule()
	}
}

func (w *worker) Close() {
	for w.closed = true; len(w.queue) > 0; {
		w.advance()
	}
}

func (w *worker) schedule() {
	lane := w.process.lane
	lane.After(lane.Draw(w.process.host.world.cfg.TaskDelay), w.step)
}

// advance takes one step and reports whether more are needed.
func (w *worker) advance() bool {
	task := w.queue[0]
	if w.ran = !w.ran; w.ran {
		w.result = task.Run()
		return true
	}
	run := task.Run
	task.Run = w.replay
	task.Execute()
	task.Run = run
	w.queue = append(w.queue[:0], w.queue[1:]...)
	w.process.wake()
	return len(w.queue) > 0
}
