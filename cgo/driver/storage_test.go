package driver_test

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/testenv"
)

// smallShm returns a 64 MiB memory file system, as a container has. To mount it without root and leave no trace,
// the test runs again in namespaces of its own; in the outer run, smallShm reports that result and returns "".
func smallShm(t *testing.T) string {
	t.Helper()
	const variable = "TEST_SMALL_SHM"
	if dir := os.Getenv(variable); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=64m"); err != nil {
			t.Skip("cannot mount: ", err)
		}
		return dir
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || bytes.Contains(output, []byte("--- SKIP")) {
		t.Skipf("needs user namespaces: %v\n%s", err, output)
	}
	require.NoError(t, err, "%s", output)
	return ""
}

func TestFourDriversFitASmallShmAndFillingItIsAnError(t *testing.T) {
	t.Parallel()
	shm := smallShm(t)
	if shm == "" {
		return
	}
	var nodes []*node
	for i := range 4 {
		nodes = append(nodes, threaded(t, "aeron.dir="+filepath.Join(shm, strconv.Itoa(i))))
	}
	var usage unix.Statfs_t
	require.NoError(t, unix.Statfs(shm, &usage))
	assert.Greater(t, usage.Bavail, usage.Blocks/2)
	assert.EqualValues(t, 256<<10, nodes[0].TermLength())
	l := connect(t, nodes[0], nodes[1])

	var err error
	for id := int32(1); err == nil; id++ {
		require.Less(t, id, int32(100), "sparse log buffers would overcommit the file system")
		_, err = nodes[2].client.AddPublication(testenv.Context(t), "aeron:ipc?sparse=true", id)
	}
	require.ErrorContains(t, err, "insufficient usable storage")
	require.ErrorIs(t, os.WriteFile(filepath.Join(shm, "rest"), make([]byte, 1<<20), 0o600), unix.ENOSPC)
	l.check(t)

	_, err = driver.Start(driver.Config{Dir: filepath.Join(shm, "fifth")})
	require.ErrorContains(t, err, "No space left on device")
	assert.NoDirExists(t, filepath.Join(shm, "fifth"))
}

func TestDirectoryMayBeAMountPoint(t *testing.T) {
	t.Parallel()
	if shm := smallShm(t); shm != "" {
		require.NoError(t, tryStart(t, shm, nil))
		err := tryStart(t, shm, map[string]string{"aeron.term.buffer.length": "32m"})
		require.ErrorContains(t, err, `aeron.term.buffer.length="32m": must be under a third of the 64m`)
	}
}

func TestIncomingStreamWithOverlongTermsIsRefusedByName(t *testing.T) {
	t.Parallel()
	reader, writer := io.Pipe()
	defer reader.Close()
	d, err := driver.Start(driver.Config{
		Dir: filepath.Join(testenv.ShmDir(t), "driver"), Logger: slog.New(slog.NewTextHandler(writer, nil)),
		Properties: map[string]string{"skein.driver.max.image.term.length": "128k"},
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	sender, receiver := threaded(t), new(node).connect(t, d.Dir())
	channel := udp(testenv.Endpoint(t))
	sub, err := receiver.client.AddSubscription(testenv.Context(t), channel, 1)
	require.NoError(t, err)
	_, err = sender.client.AddExclusivePublication(testenv.Context(t), channel+"|term-length=256k", 1)
	require.NoError(t, err)

	defer context.AfterFunc(testenv.Context(t), func() { _ = writer.Close() })()
	lines := bufio.NewScanner(reader)
	for !strings.Contains(lines.Text(), "term length 262144 is over skein.driver.max.image.term.length=131072") {
		require.True(t, lines.Scan(), "the refusal was not logged")
	}
	require.NoError(t, reader.Close())
	_, err = sender.client.AddExclusivePublication(testenv.Context(t), channel+"|term-length=128k", 1)
	require.NoError(t, err)
	eventually(t, func() bool { return len(sub.Images()) > 0 })
	require.Len(t, sub.Images(), 1)
	require.EqualValues(t, 128<<10, sub.Images()[0].Info().TermLength)
}

func TestAFloodOfStreamsAtOnePortLeavesRoomForTheRest(t *testing.T) {
	t.Parallel()
	shm := smallShm(t)
	if shm == "" {
		return
	}
	ctx := testenv.Context(t)
	sender, receiver := invoked(t), threaded(t, "aeron.dir="+filepath.Join(shm, "driver"))
	channel := udp(testenv.Endpoint(t))
	// The streams are all there before anyone listens, so their SETUP frames come at once.
	var flood []*aeron.ExclusivePublication
	for range 30 {
		publication, err := sender.client.AddExclusivePublication(ctx, channel+"|term-length=1m", 1)
		require.NoError(t, err)
		flood = append(flood, publication)
	}
	sub, err := receiver.client.AddSubscription(ctx, channel, 1)
	require.NoError(t, err)
	const share = 9 // of 3 MiB each, in 57 MiB
	eventually(t, func() bool { return len(sub.Images()) >= share })

	other := udp(testenv.Endpoint(t))
	connectVia(t, sender, receiver, other+"|term-length=4m", other).check(t)
	connect(t, receiver, sender).check(t)
	assert.LessOrEqual(t, len(sub.Images()), share+1)

	for _, publication := range flood {
		if publication.IsConnected() {
			publication.Revoke()
		}
	}
	eventually(t, func() bool { return slices.ContainsFunc(flood, (*aeron.ExclusivePublication).IsConnected) })
}
