package host

import (
	"sync"
	"sync/atomic"

	"github.com/skein/skein/internal/disk"
)

// Worker runs tasks away from the loop, one at a time and in the order given.
type Worker interface {
	// Start queues a task that is not Busy. It neither waits nor allocates once the queue has grown.
	Start(task *Task)
	// Close runs what is queued and waits for it.
	Close()
}

// Task is work that may block. It can be started again once it is no longer Busy.
type Task struct {
	Run func() error
	// Overwrite, if set, does all that Run would, so a Worker may leave it to the kernel instead. Only an
	// agent's Poll may start such a task, and it must be its worker's only one while it is Busy.
	Overwrite *disk.Overwrite

	busy atomic.Bool
	err  error
}

// Busy reports that the task is queued or running. Until it is false, what Run touches belongs to Run.
func (t *Task) Busy() bool { return t.busy.Load() }

// Err is the result of the last run. Read it only when the task is not Busy.
func (t *Task) Err() error { return t.err }

// MarkQueued is called by a Worker when it accepts the task.
func (t *Task) MarkQueued() { t.busy.Store(true) }

// Execute is called by a Worker to run the task and publish its result.
func (t *Task) Execute() { t.Finish(t.Run()) }

// Finish is called by a Worker to publish the result of the task's Overwrite.
func (t *Task) Finish(err error) {
	t.err = err
	t.busy.Store(false)
}

// Go starts run on w as a new task.
func Go(w Worker, run func() error) *Task {
	task := &Task{Run: run}
	w.Start(task)
	return task
}

type goroutineWorker struct {
	mu      sync.Mutex
	changed sync.Cond
	queue   []*Task
	closed  bool
	running sync.WaitGroup
}

// NewWorker runs tasks on a goroutine, and calls wake after each so that a sleeping loop sees the result.
func NewWorker(wake func()) Worker {
	w := &goroutineWorker{}
	w.changed.L = &w.mu
	w.running.Go(func() {
		var batch []*Task
		for batch = w.swap(batch); len(batch) > 0; batch = w.swap(batch) {
			for _, task := range batch {
				task.Execute()
				wake()
			}
		}
	})
	return w
}

// swap waits for tasks and trades them for an emptied batch. It returns none once closed and drained.
func (w *goroutineWorker) swap(done []*Task) []*Task {
	clear(done)
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) == 0 && !w.closed {
		w.changed.Wait()
	}
	batch := w.queue
	w.queue = done[:0]
	return batch
}

func (w *goroutineWorker) Start(task *Task) {
	task.MarkQueued()
	w.mu.Lock()
	w.queue = append(w.queue, task)
	w.mu.Unlock()
	w.changed.Signal()
}

func (w *goroutineWorker) Close() {
	w.mu.Lock()
	w.closed = true
	w.mu.Unlock()
	w.changed.Signal()
	w.running.Wait()
}
