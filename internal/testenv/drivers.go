package testenv

import (
	"log/slog"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/rig"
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
	return awaitDriver(t, StartCmd(t, rig.StockDriver(Binary(t, "./cmd/skein"), properties)), properties)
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

func awaitDriver(t testing.TB, p *Process, properties map[string]string) *Driver {
	t.Helper()
	d := &Driver{Process: p, dir: properties["aeron.dir"]}
	require.NoError(t, p.AwaitDriver(Context(t), d.dir))
	return d
}
