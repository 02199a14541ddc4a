package archiveserver

import (
	"slices"

	"github.com/skein/skein/internal/host"
)

// job is work on a worker, and what the loop does with its result.
type job struct {
	task *host.Task
	done func(error)
}

// jobs owns the server's workers.
type jobs struct {
	newWorker func() host.Worker
	// clerk makes every change to the catalog and to the set of segments, so those never overlap.
	clerk host.Worker
	// janitor frees the blocks of discarded files, which can take long.
	janitor host.Worker
	// Workers for single activities are lent and never closed, as closing one would make the loop wait.
	all, idle []host.Worker

	// changes hold up requests until they are done. Chores do not.
	changes, chores []job
}

func newJobs(newWorker func() host.Worker) jobs {
	j := jobs{newWorker: newWorker}
	j.clerk, j.janitor = j.borrow(), j.borrow()
	return j
}

func (j *jobs) borrow() host.Worker {
	if n := len(j.idle); n > 0 {
		w := j.idle[n-1]
		j.idle = j.idle[:n-1]
		return w
	}
	w := j.newWorker()
	j.all = append(j.all, w)
	return w
}

// giveBack runs last on a borrowed worker, after whatever it is doing, and then lets others have it.
func (j *jobs) giveBack(w host.Worker, last func() error) {
	j.chore(w, last, func(error) { j.idle = append(j.idle, w) })
}

func (j *jobs) change(run func() error, done func(error)) {
	j.changes = append(j.changes, job{host.Go(j.clerk, run), done})
}

func (j *jobs) chore(w host.Worker, run func() error, done func(error)) {
	j.chores = append(j.chores, job{host.Go(w, run), done})
}

// poll finishes changes in order, and chores as they come.
func (j *jobs) poll() (work int) {
	if len(j.changes) > 0 && !j.changes[0].task.Busy() {
		work += finish(&j.changes, 0)
	}
	for i := range j.chores {
		if !j.chores[i].task.Busy() {
			return work + finish(&j.chores, i)
		}
	}
	return work
}

func finish(list *[]job, i int) (work int) {
	finished := (*list)[i]
	*list = slices.Delete(*list, i, i+1)
	finished.done(finished.task.Err())
	return 1
}

// close waits for every job, and drops their results.
func (j *jobs) close() {
	for _, w := range j.all {
		w.Close()
	}
}

// sweep removes discarded files in the background.
func (s *Server) sweep(paths []string, done func(error)) {
	if len(paths) == 0 {
		done(nil)
		return
	}
	s.jobs.chore(s.jobs.janitor, func() error { return s.dir.Remove(paths...) }, done)
}
