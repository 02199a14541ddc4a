package testenv

import (
	"encoding/binary"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/props"
)

// Driver is a media driver in a process of its own, ready for clients.
type Driver struct {
	*Process
	dir string
}

// Dir returns the directory that clients connect to.
func (d *Driver) Dir() string { return d.dir }

// Logger returns a logger whose output is shown with the test's. It must not be used after the test ends.
func Logger(t testing.TB) *slog.Logger {
	t.Helper()
	return slog.New(slog.NewTextHandler(t.Output(), nil))
}

// EmbeddedDriver starts Skein's driver in this process, running by itself. Settings are "name=value".
func EmbeddedDriver(t testing.TB, settings ...string) *driver.Driver {
	t.Helper()
	d, err := driver.Start(driver.Config{Properties: driverProperties(t, nil, settings), Logger: Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.Close()) })
	return d
}

// frugal keeps a driver that is not Skein's from taking the cores and memory that other tests need.
var frugal = map[string]string{
	"aeron.threading.mode":         "SHARED",
	"aeron.term.buffer.length":     "1m",
	"aeron.ipc.term.buffer.length": "1m",
	"aeron.counters.buffer.length": "1m",
	"aeron.dir.delete.on.start":    "true",
}

// StockDriver starts `skein driver --stock`, or the program that $AERONMD names. Settings are "name=value";
// to restart a killed driver, pass its "aeron.dir=...".
func StockDriver(t testing.TB, settings ...string) *Driver {
	t.Helper()
	properties := driverProperties(t, frugal, settings)
	cmd := exec.Command(os.Getenv("AERONMD"))
	if os.Getenv("AERONMD") == "" {
		cmd = exec.Command(Binary(t, "./cmd/skein"), "driver", "--stock")
	}
	cmd.Env = os.Environ()
	for name, value := range properties {
		cmd.Env = append(cmd.Env, props.Variable(name)+"="+value)
	}
	return awaitDriver(t, StartCmd(t, cmd), properties)
}

// JavaDriver starts Java's media driver, with settings as for [StockDriver].
func JavaDriver(t testing.TB, settings ...string) *Driver {
	t.Helper()
	properties := driverProperties(t, frugal, settings)
	return awaitDriver(t, Java(t, "io.aeron.driver.MediaDriver", properties), properties)
}

func driverProperties(t testing.TB, defaults map[string]string, settings []string) map[string]string {
	t.Helper()
	properties := map[string]string{}
	maps.Copy(properties, defaults)
	for _, setting := range settings {
		name, value, found := strings.Cut(setting, "=")
		require.True(t, found, "setting %q is not name=value", setting)
		properties[name] = value
	}
	if properties["aeron.dir"] == "" {
		properties["aeron.dir"] = filepath.Join(ShmDir(t), "driver")
	}
	return properties
}

// awaitDriver waits for a cnc file that has its version, which is written last, and this driver's process id.
func awaitDriver(t testing.TB, p *Process, properties map[string]string) *Driver {
	t.Helper()
	const pidOffset = 40
	d := &Driver{Process: p, dir: properties["aeron.dir"]}
	p.await("its cnc file", func() bool {
		file, err := os.Open(filepath.Join(d.dir, "cnc.dat"))
		if err != nil {
			return false
		}
		defer file.Close()
		var header [pidOffset + 8]byte
		_, err = file.ReadAt(header[:], 0)
		return err == nil && binary.LittleEndian.Uint32(header[:]) != 0 &&
			binary.LittleEndian.Uint64(header[pidOffset:]) == uint64(p.Pid())
	})
	return d
}
