package loop

import (
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// maxKernelWrites covers an archive's default number of recordings.
const maxKernelWrites = 32

// writes gives the kernel the tasks that are a single synced write, which spares them the trip to a worker's
// thread and back. What the kernel will not take goes to the task's worker after all.
type writes struct {
	// ring is nil if the kernel has none to give.
	ring *disk.Ring
	// started belongs to the holder of the core, and taken to the loop's goroutine.
	started, taken []*worker
	// slots holds, by tag, the workers whose writes the kernel has.
	slots   [maxKernelWrites]atomic.Pointer[worker]
	pending atomic.Int32
	// handOffs counts the tasks that went straight to a thread.
	handOffs atomic.Int64
}

// worker is a host.Worker that lets the kernel do what it can.
type worker struct {
	host.Worker
	writes *writes
	// task is the last one with an Overwrite.
	task *host.Task
}

func (w *worker) Start(task *host.Task) {
	if task.Overwrite == nil || w.writes.ring == nil {
		w.writes.handOffs.Add(1)
		w.Worker.Start(task)
		return
	}
	task.MarkQueued()
	w.task, w.writes.started = task, append(w.writes.started, w)
}

func (w *worker) useThread() { w.Worker.Start(w.task) }

func (ws *writes) open(eventFD int, log *slog.Logger) {
	var err error
	if ws.ring, err = disk.OpenRing(maxKernelWrites, eventFD); err != nil {
		log.Info("the kernel refused asynchronous I/O, so synced writes will take longer", "error", err)
	}
}

// take sets aside for submit the writes that were started.
func (ws *writes) take() { ws.started, ws.taken = ws.taken[:0], ws.started }

// submit runs outside the core, since a file system that has stalled can hold it up.
func (ws *writes) submit() {
	for _, w := range ws.taken {
		switch tag := ws.claim(w); {
		case tag < 0:
			w.useThread()
		case ws.ring.Submit(w.task.Overwrite, tag):
			ws.pending.Add(1)
		default:
			ws.slots[tag].Swap(nil).useThread()
		}
	}
}

func (ws *writes) claim(w *worker) (tag int) {
	for tag := range ws.slots {
		if ws.slots[tag].CompareAndSwap(nil, w) {
			return tag
		}
	}
	return -1
}

// divert gives the writes that were started to their workers' threads.
func (ws *writes) divert() {
	for _, w := range ws.started {
		w.useThread()
	}
	ws.started = ws.started[:0]
}

func (ws *writes) underWay() bool { return ws.pending.Load() > 0 }

// collect finishes the tasks whose writes have ended.
func (ws *writes) collect() {
	if ws.underWay() {
		ws.ring.Reap(false, ws.ended)
	}
}

func (ws *writes) ended(tag int, outcome disk.Outcome) {
	ws.pending.Add(-1)
	w := ws.slots[tag].Swap(nil)
	if err := outcome.Err(w.task.Overwrite); errors.Is(err, disk.ErrDeclined) {
		w.useThread()
	} else {
		w.task.Finish(err)
	}
}

// drain leaves every task either finished or with its worker's thread, so that closing a worker waits for it.
func (ws *writes) drain() {
	for ws.divert(); ws.underWay(); {
		ws.ring.Reap(true, ws.ended)
	}
}

func (ws *writes) close() error {
	if ws.ring == nil {
		return nil
	}
	return ws.ring.Close()
}
