package main

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func TestDriverServesClientsUntilSignalled(t *testing.T) {
	for mode, signal := range map[string]syscall.Signal{"--stock=false": syscall.SIGTERM, "--stock": syscall.SIGINT} {
		dir, file := testenv.ShmDir(t), filepath.Join(t.TempDir(), "driver.properties")
		require.NoError(t, os.WriteFile(file, []byte("aeron.term.buffer.length = 128k\naeron.mtu.lenght = 8k\n"), 0o600))
		p := testenv.Start(t, testenv.Binary(t, "./cmd/skein"), "driver", "-Daeron.dir="+dir, file, mode)
		assert.Contains(t, p.AwaitLine("unknown setting"), "name=aeron.mtu.lenght nearest=aeron.mtu.length")
		assert.Contains(t, p.AwaitLine("media driver is running"), "term-length=128k")

		client, err := aeron.Connect(testenv.Context(t), aeron.Config{Dir: dir})
		require.NoError(t, err)
		_, err = client.AddSubscription(testenv.Context(t), "aeron:udp?endpoint="+testenv.Endpoint(t)+"|rcv-wnd=1g", 1)
		require.Error(t, err)
		assert.Contains(t, p.AwaitLine("media driver error"), "Initial window greater than SO_RCVBUF")
		require.NoError(t, client.Close())

		p.Signal(signal)
		require.NoError(t, p.Wait())
		assert.NoDirExists(t, dir)
	}
}

func TestDriverRefusesABadVariable(t *testing.T) {
	t.Setenv("AERON_MTU_LENGTH", "1500")
	p := testenv.Start(t, testenv.Binary(t, "./cmd/skein"), "driver", "--stock", "-Daeron.dir="+testenv.ShmDir(t))
	require.EqualError(t, p.Wait(), "exit status 1")
	assert.Contains(t, p.Output(), `aeron.mtu.length="1500": must be a multiple of 32`)
}

func TestDriverEndsOnAClientsRequestIfAllowed(t *testing.T) {
	d := testenv.StockDriver(t, "aeron.driver.termination.validator=allow")
	require.NoError(t, testenv.Java(t, "io.aeron.samples.DriverTool", map[string]string{"aeron.dir": d.Dir()}, "terminate").Wait())
	require.NoError(t, d.Wait())
}
