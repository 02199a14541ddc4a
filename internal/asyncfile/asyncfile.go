// Package asyncfile lets a loop that must not wait make small, ordered changes to a file.
package asyncfile

import (
	"errors"
	"io/fs"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
)

// Write is one change. Its data belongs to the Writer once it is queued.
type Write struct {
	Offset int64
	Data   []byte
}

// Writer belongs to one goroutine.
type Writer struct {
	file   disk.File
	worker host.Worker
	sync   bool
	last   *host.Task
	// dropped says that a write came after Close.
	closed, dropped bool
	// failure belongs to the worker. Nothing is written after it, so the file never skips a change.
	failure error
}

// New takes ownership of file and worker.
func New(file disk.File, worker host.Worker, sync bool) *Writer {
	return &Writer{file: file, worker: worker, sync: sync}
}

// Queue adds a group of writes. With sync on, a group is durable before the next begins,
// but a power cut may keep any part of the group that is under way.
func (w *Writer) Queue(group ...Write) {
	if len(group) == 0 {
		return
	}
	if w.closed {
		w.dropped = true
		return
	}
	w.last = host.Go(w.worker, func() error {
		if w.failure == nil {
			w.failure = w.write(group)
		}
		return w.failure
	})
}

func (w *Writer) write(group []Write) error {
	for _, write := range group {
		if _, err := w.file.WriteAt(write.Data, write.Offset); err != nil {
			return err
		}
	}
	if w.sync {
		return w.file.Sync()
	}
	return nil
}

// Flushed reports that every queued write is done. An error is final.
func (w *Writer) Flushed() (bool, error) {
	if w.dropped {
		return false, fs.ErrClosed
	}
	if w.last == nil {
		return true, nil
	}
	if w.last.Busy() {
		return false, nil
	}
	return w.last.Err() == nil, w.last.Err()
}

// Close waits for the queued writes.
func (w *Writer) Close() error {
	if w.closed {
		return nil
	}
	w.closed = true
	w.worker.Close()
	return errors.Join(w.failure, w.file.Close())
}
