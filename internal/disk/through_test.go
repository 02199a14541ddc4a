package disk_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/disk"
)

func TestReadThroughGivesTheFilesBytesWhetherOrNotTheyAreCached(t *testing.T) {
	want := make([]byte, 2<<20+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	plain, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer plain.Close()
	_, err = plain.Write(want)
	require.NoError(t, err)

	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		require.NoError(t, plain.Sync())
		require.NoError(t, unix.Fadvise(int(plain.Fd()), 0, 0, unix.FADV_DONTNEED))
		offset, got := random.IntN(len(want)), make([]byte, random.IntN(1<<20))
		// A change that is still only in the page cache must show.
		want[offset]++
		_, err = plain.WriteAt(want[offset:offset+1], int64(offset))
		require.NoError(t, err)

		file, err := disk.OS.OpenFile(plain.Name(), os.O_RDONLY|disk.ReadThrough)
		require.NoError(t, err)
		n, err := file.ReadAt(got, int64(offset))
		require.NoError(t, file.Close())
		if offset+len(got) > len(want) {
			require.ErrorIs(t, err, io.EOF)
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, want[offset:min(offset+len(got), len(want))], got[:n])
	}
}

// The reads overlap, as they do when one ends within a frame, and the file is written just ahead of them.
func TestReadAheadKeepsNothingFromBeyondItsLimit(t *testing.T) {
	want := make([]byte, 24<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(want)
	plain, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer plain.Close()
	require.NoError(t, plain.Truncate(int64(len(want))))
	file, err := disk.OS.OpenFile(plain.Name(), os.O_RDONLY|disk.ReadThrough)
	require.NoError(t, err)
	defer file.Close()
	ahead, ok := file.(disk.ReadAheader)
	if !ok {
		t.Skip("the file system has no direct I/O")
	}

	random := rand.New(rand.NewPCG(1, 2))
	for offset, limit := 0, 0; offset < len(want); {
		if limit-offset < 1<<20 {
			written := limit
			limit = min(limit+1+random.IntN(6<<20), len(want))
			_, err = plain.WriteAt(want[written:limit], int64(written))
			require.NoError(t, errors.Join(err, plain.Sync(), unix.Fadvise(int(plain.Fd()), 0, 0, unix.FADV_DONTNEED)))
		}
		got := make([]byte, min(1+random.IntN(1<<20), limit-offset))
		_, err := file.ReadAt(got, int64(offset))
		require.NoError(t, err)
		require.True(t, bytes.Equal(want[offset:][:len(got)], got), "at %d", offset)
		ahead.ReadAhead(int64(limit))
		offset += max(len(got)-random.IntN(5000), (len(got)+1)/2)
	}
}
