package disk_test

import (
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
	file, err := disk.OS.OpenFile(plain.Name(), os.O_RDONLY|disk.ReadThrough)
	require.NoError(t, err)
	defer file.Close()

	random := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		require.NoError(t, plain.Sync())
		require.NoError(t, unix.Fadvise(int(plain.Fd()), 0, 0, unix.FADV_DONTNEED))
		offset, got := random.IntN(len(want)), make([]byte, random.IntN(1<<20))
		// A change that is still only in the page cache must show.
		want[offset]++
		_, err = plain.WriteAt(want[offset:offset+1], int64(offset))
		require.NoError(t, err)

		n, err := file.ReadAt(got, int64(offset))
		if offset+len(got) > len(want) {
			require.ErrorIs(t, err, io.EOF)
		} else {
			require.NoError(t, err)
		}
		require.Equal(t, want[offset:min(offset+len(got), len(want))], got[:n])
	}
}
