package disk_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/disk"
)

func TestRingWritesAndSignals(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pages")
	file, err := disk.OS.OpenFile(path, os.O_RDWR|os.O_CREATE|syscall.O_DIRECT)
	if errors.Is(err, syscall.EINVAL) {
		t.Skip("the file system has no direct I/O")
	}
	require.NoError(t, err)
	defer file.Close()
	_, err = file.WriteAt(disk.AlignedBuffer(3*disk.PageLength), 0)
	require.NoError(t, errors.Join(err, file.Sync()))
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	require.NoError(t, err)
	defer unix.Close(bell)
	ring, err := disk.OpenRing(1, bell)
	require.NoError(t, err)
	defer ring.Close()

	write := &disk.Overwrite{File: file, Data: disk.AlignedBuffer(disk.PageLength), Offset: disk.PageLength}
	copy(write.Data, "frames")
	// Some file systems decline whenever the modification time is due for a change, which a blocking write then makes.
	for tries, err := 0, disk.ErrDeclined; err != nil; tries++ {
		require.ErrorIs(t, err, disk.ErrDeclined)
		_, err = file.WriteAt(disk.AlignedBuffer(disk.PageLength), 0)
		require.NoError(t, err)
		if tries == 10 || !ring.Submit(write, 7) {
			t.Skip("the file system cannot write without waiting")
		}
		_, err = unix.Read(bell, make([]byte, 8))
		require.NoError(t, err)
		err = errors.New("the write did not end")
		ring.Reap(false, func(tag int, outcome disk.Outcome) {
			require.Equal(t, 7, tag)
			err = outcome.Err(write)
		})
	}
	stored, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, disk.PageLength, bytes.Index(stored, []byte("frames")))
}

func TestOnlyAWholeWriteCountsAndOnlyAHarmlessFailureIsTriedAgain(t *testing.T) {
	file, err := disk.OS.OpenFile(filepath.Join(t.TempDir(), "pages"), os.O_RDWR|os.O_CREATE)
	require.NoError(t, err)
	defer file.Close()
	write := &disk.Overwrite{File: file, Data: make([]byte, 2*disk.PageLength)}
	for outcome, want := range map[disk.Outcome]error{
		2 * disk.PageLength: nil, disk.PageLength: disk.ErrDeclined, 0: disk.ErrDeclined,
		-disk.Outcome(unix.EAGAIN): disk.ErrDeclined, -disk.Outcome(unix.EIO): unix.EIO, -disk.Outcome(unix.ENOSPC): unix.ENOSPC,
	} {
		require.ErrorIs(t, outcome.Err(write), want, "outcome %d", outcome)
	}
}
