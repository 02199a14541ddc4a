package simdisk_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/sim/simdisk"
)

func kindOf(err error) error {
	for _, kind := range []error{fs.ErrNotExist, fs.ErrExist, fs.ErrClosed, io.EOF, disk.ErrLocked, syscall.EBADF} {
		if errors.Is(err, kind) {
			return kind
		}
	}
	return err
}

// transcript makes random calls and lists their results.
func transcript(t *testing.T, fsys disk.FS, root string, seed uint64) (results []string) {
	random := rand.New(rand.NewPCG(seed, 0))
	name := func() string { return filepath.Join(root, []string{"a", "b", "sub/c"}[random.IntN(3)]) }
	note := func(op string, value any, err error) { results = append(results, fmt.Sprint(op, value, kindOf(err))) }
	require.NoError(t, disk.MakeDir(fsys, root))
	file, err := fsys.OpenFile(filepath.Join(root, "a"), os.O_RDWR|os.O_CREATE)
	require.NoError(t, err)
	for step := range 400 {
		data, offset := bytes.Repeat([]byte{byte(step)}, 1+random.IntN(6000)), random.Int64N(20000)
		switch random.IntN(12) {
		case 0, 1:
			flags := []int{os.O_RDONLY, os.O_RDWR, os.O_RDWR | os.O_CREATE, os.O_RDWR | os.O_CREATE | os.O_EXCL, os.O_RDWR | os.O_TRUNC}
			next, err := fsys.OpenFile(name(), flags[random.IntN(len(flags))])
			if note("open", "", err); err == nil {
				require.NoError(t, file.Close())
				note("sync closed", "", file.Sync())
				file = next
			}
		case 2, 3:
			n, err := file.WriteAt(data, offset)
			note("write", n, err)
		case 4, 5:
			n, err := file.ReadAt(data, offset)
			note("read", data[:n], err)
		case 6:
			note("truncate", file.Truncate(offset) == nil, nil)
		case 7:
			size, err := file.Size()
			note("size", size, errors.Join(err, file.Sync()))
		case 8:
			note("remove", "", fsys.Remove(name()))
		case 9:
			note("rename", "", fsys.Rename(name(), name()))
		case 10:
			names, err := fsys.List(filepath.Dir(name()))
			note("list", names, err)
		case 11:
			note("mkdir", "", errors.Join(fsys.SyncDir(filepath.Dir(name())), fsys.MkdirAll(filepath.Join(root, "sub"))))
		}
	}
	require.NoError(t, file.Close())
	return results
}

func TestBehavesLikeTheOperatingSystem(t *testing.T) {
	for seed := range uint64(5) {
		want := transcript(t, disk.OS, t.TempDir(), seed)
		for i, got := range transcript(t, simdisk.New(seed).Mount(), "/root", seed) {
			require.Equal(t, want[i], got, "seed %d, result %d", seed, i)
		}
	}
}

func TestALockKeepsOthersOutUntilItIsClosed(t *testing.T) {
	for name, fsys := range map[string]disk.FS{filepath.Join(t.TempDir(), "lock"): disk.OS, "/lock": simdisk.New(0).Mount()} {
		for range 2 {
			lock, err := fsys.Lock(name)
			require.NoError(t, err)
			_, err = fsys.Lock(name)
			require.ErrorIs(t, err, disk.ErrLocked)
			require.NoError(t, lock.Close())
		}
	}
}

func TestRealFilesAllocateNothingToWriteReadAndSync(t *testing.T) {
	file, err := disk.OS.OpenFile(filepath.Join(t.TempDir(), "f"), os.O_RDWR|os.O_CREATE)
	require.NoError(t, err)
	defer file.Close()
	data := make([]byte, 64)
	require.Zero(t, testing.AllocsPerRun(5, func() {
		_, writeErr := file.WriteAt(data, 0)
		_, readErr := file.ReadAt(data, 0)
		err = errors.Join(err, writeErr, readErr, file.Sync())
	}))
	require.NoError(t, err)
}

func TestAPowerCutKeepsSyncedDataAndMayTearTheRest(t *testing.T) {
	outcomes := map[string]bool{}
	for seed := range uint64(100) {
		d := simdisk.New(seed)
		fsys := d.Mount()
		file, err := disk.CreateAtomic(fsys, "/f", bytes.Repeat([]byte("o"), 1536), 1536)
		require.NoError(t, err)
		_, err = file.WriteAt(bytes.Repeat([]byte("n"), 1024), 512)
		require.NoError(t, err)
		_, err = fsys.OpenFile("/unsynced", os.O_CREATE)
		require.NoError(t, err)

		d.PowerCut()
		require.ErrorIs(t, file.Sync(), simdisk.ErrDead)
		fsys = d.Mount()
		data, err := disk.ReadFile(fsys, "/f")
		require.NoError(t, err)
		names, err := fsys.List("/")
		require.NoError(t, err)
		outcomes[string([]byte{data[0], data[512], data[1024]})], outcomes[fmt.Sprint(names)] = true, true
	}
	require.Equal(t, map[string]bool{"ooo": true, "oon": true, "ono": true, "onn": true, "[f]": true, "[f unsynced]": true}, outcomes)
}

func TestAnAtomicWriteLeavesTheOldContentsOrTheNew(t *testing.T) {
	old, updated := bytes.Repeat([]byte("o"), 2000), bytes.Repeat([]byte("n"), 3000)
	for seed := range uint64(200) {
		d := simdisk.New(seed)
		fsys := d.Mount()
		require.NoError(t, errors.Join(disk.MakeDir(fsys, "/a/b"), disk.WriteAtomic(fsys, "/a/b/f", old)))
		calls := seed % 8
		d.SetHook(func(simdisk.Op, string) error {
			if calls--; calls == 0 {
				d.PowerCut()
			}
			return nil
		})
		allowed := [][]byte{updated}
		if disk.WriteAtomic(fsys, "/a/b/f", updated) != nil {
			allowed = append(allowed, old)
		}
		d.SetHook(nil)
		d.DropUnsynced()
		data, err := disk.ReadFile(d.Mount(), "/a/b/f")
		require.NoError(t, err)
		require.Contains(t, allowed, data)
	}
}

func TestAFullDiskRefusesNewPagesButNotHoles(t *testing.T) {
	d := simdisk.New(0)
	d.SetCapacity(8192)
	fsys := d.Mount()
	file, err := disk.CreateAtomic(fsys, "/f", []byte("x"), 1<<30)
	require.NoError(t, err)
	n, err := file.WriteAt(make([]byte, 10000), 0)
	require.ErrorIs(t, err, syscall.ENOSPC)
	require.Equal(t, 8192, n)
	require.NoError(t, fsys.Remove("/f"))
	free, err := fsys.Available("/")
	require.NoError(t, err)
	require.EqualValues(t, 8192, free)
}

func TestAFlippedBitIsReadAndOutlastsAPowerCut(t *testing.T) {
	d := simdisk.New(1)
	require.NoError(t, disk.WriteAtomic(d.Mount(), "/file", []byte("aaa")))
	f, err := d.Mount().OpenFile("/file", os.O_RDWR)
	require.NoError(t, err)
	_, err = f.WriteAt([]byte("b"), 0)
	require.NoError(t, err)
	require.True(t, d.Flip("/file", 1, 2))
	require.False(t, d.Flip("/file", 3, 2))

	d.SetHook(func(simdisk.Op, string) error { return syscall.EIO })
	inspector := d.Inspect()
	for _, want := range []string{"bca", "aca"} {
		data, err := disk.ReadFile(inspector, "/file")
		require.NoError(t, err)
		require.Equal(t, want, string(data))
		d.DropUnsynced()
	}
}
