package loop_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/testenv"
)

// pageWriter fills each page of a file with its number, and counts the writes that needed a thread.
type pageWriter struct {
	path     string
	worker   host.Worker
	task     host.Task
	next     int
	onThread atomic.Int32
}

const testPages = 20

func newPageWriter(t *testing.T, l *loop.Loop, writtenPages int) *pageWriter {
	w := &pageWriter{path: filepath.Join(t.TempDir(), "pages"), worker: l.Env().NewWorker()}
	t.Cleanup(w.worker.Close)
	file, err := disk.OS.OpenFile(w.path, os.O_RDWR|os.O_CREATE|syscall.O_DIRECT)
	if errors.Is(err, syscall.EINVAL) {
		t.Skip("the file system has no direct I/O")
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, file.Close()) })
	_, err = file.WriteAt(disk.AlignedBuffer(writtenPages*disk.PageLength), 0)
	require.NoError(t, errors.Join(err, file.Truncate(testPages*disk.PageLength), file.Sync()))
	write := &disk.Overwrite{File: file, Data: disk.AlignedBuffer(disk.PageLength)}
	w.task.Overwrite, w.task.Run = write, func() error {
		w.onThread.Add(1)
		_, err := file.WriteAt(write.Data, write.Offset)
		return errors.Join(err, file.Sync())
	}
	return w
}

func page(number int) []byte { return bytes.Repeat([]byte{byte(number + 1)}, disk.PageLength) }

var errLastStarted = errors.New("the last write has been started")

func (w *pageWriter) poll(time.Time) (int, error) {
	if w.task.Busy() {
		return 0, nil
	}
	if err := w.task.Err(); err != nil {
		return 0, err
	}
	w.task.Overwrite.Offset = int64(w.next * disk.PageLength)
	copy(w.task.Overwrite.Data, page(w.next))
	w.worker.Start(&w.task)
	if w.next++; w.next == testPages {
		return 1, errLastStarted
	}
	return 1, nil
}

func (w *pageWriter) check(t *testing.T) {
	w.worker.Close()
	require.False(t, w.task.Busy())
	require.NoError(t, w.task.Err())
	stored, err := os.ReadFile(w.path)
	require.NoError(t, err)
	for i := range w.next {
		require.True(t, bytes.Equal(page(i), stored[i*disk.PageLength:][:disk.PageLength]), "page %d", i)
	}
}

// Half the pages are holes, which the kernel declines to fill without waiting. There are more files than it has room for.
func TestOverwritesReachTheirFilesByKernelOrByThread(t *testing.T) {
	l := open(t, loop.Sleep)
	var plan loop.Plan
	var writers []*pageWriter
	for range 34 {
		w := newPageWriter(t, l, testPages/2)
		writers, plan.Core = append(writers, w), append(plan.Core, w.poll)
	}
	require.Equal(t, errLastStarted, l.Run(t.Context(), plan))
	for _, w := range writers {
		w.check(t)
	}
}

func TestOverwritesGoOnWhileTheGuestBlocks(t *testing.T) {
	l := open(t, loop.Sleep)
	w, ended := newPageWriter(t, l, testPages), make(chan struct{})
	require.Equal(t, errLastStarted, l.Run(t.Context(), loop.Plan{
		Core: []loop.Step{func(now time.Time) (int, error) {
			work, err := w.poll(now)
			if err != nil {
				close(ended)
			}
			return work, err
		}},
		Guest: func(time.Time) (int, error) {
			select {
			case <-ended:
				return 0, nil
			case <-time.After(testenv.Patience):
				return 0, errors.New("the writes stood still")
			}
		},
	}))
	w.check(t)
}
