package client

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/stream"
)

const (
	privateDirParent = "/dev/shm"
	privateDirPrefix = "skein-client-"

	shortestNap = 10 * time.Microsecond
	longestNap  = time.Millisecond
)

// transport is a session's way to a media driver. It invokes a private driver, and naps in place of
// sleeping on the sockets of any other.
type transport struct {
	streams stream.Client
	// Either may be nil, when it is not ours.
	client *aeron.Client
	driver *driver.Driver

	// unsent says that something was offered since the driver last sent.
	unsent bool
	// waited says that the sockets have been looked at since the last poll.
	waited bool
	nap    atomic.Int64
}

// dial resolves names and reaches a driver.
func dial(ctx context.Context, cfg *Config) (t *transport, protocol clusterclient.Config, err error) {
	if protocol, err = cfg.protocol(ctx); err != nil {
		return nil, protocol, err
	}
	if t, err = openTransport(ctx, cfg); err != nil {
		return nil, protocol, err
	}
	if egress, _ := channel.Parse(protocol.EgressChannel); t.driver != nil {
		// The leader would otherwise choose how much of this host's shared memory its replies take.
		protocol.EgressChannel = egress.WithDefault(channel.TermLength, props.FormatSize(int64(t.driver.TermLength()))).String()
	}
	return t, protocol, nil
}

func openTransport(ctx context.Context, cfg *Config) (t *transport, err error) {
	if cfg.Aeron != nil {
		return &transport{streams: native.Streams(cfg.Aeron)}, nil
	}
	t = &transport{}
	join := aeron.Config{Dir: cfg.AeronDir, Name: cmp.Or(cfg.Name, "cluster-client"), Logger: cfg.Logger}
	if cfg.embedsDriver() {
		if t.driver, err = startPrivateDriver(cfg); err != nil {
			return nil, err
		}
		join.Dir, join.OnCommand, join.OnChange = t.driver.Dir(), t.driver.Wake, t.driver.Wake
		// The driver runs only while the session is polled, so its silence says nothing about its health.
		join.InProcess, join.PreTouch = true, true
	}
	if t.client, err = aeron.Connect(ctx, join); err != nil {
		return nil, errors.Join(err, t.close())
	}
	if t.streams = native.Streams(t.client); t.driver != nil {
		t.driver.Adopt(t.streams.ClientID())
	}
	return t, nil
}

func startPrivateDriver(cfg *Config) (*driver.Driver, error) {
	settings := cfg.Driver
	settings.Invoked, settings.Logger = true, cmp.Or(settings.Logger, cfg.Logger)
	if settings.Dir != "" || settings.Properties["aeron.dir"] != "" {
		return driver.Start(settings)
	}
	removeAbandonedDirs(privateDirParent)
	var err error
	if settings.Dir, err = os.MkdirTemp(privateDirParent, privateDirPrefix); err != nil {
		return nil, err
	}
	d, err := driver.Start(settings)
	if err != nil {
		_ = os.Remove(settings.Dir)
	}
	return d, err
}

// removeAbandonedDirs frees the shared memory of private drivers whose processes were killed.
// A driver locks its directory before it makes its cnc file, and for as long as it lives.
func removeAbandonedDirs(parent string) {
	files, _ := filepath.Glob(filepath.Join(parent, privateDirPrefix+"*", "cnc.dat"))
	for _, file := range files {
		dir, err := os.OpenFile(filepath.Dir(file), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		if unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
			_ = os.RemoveAll(dir.Name())
		}
		_ = dir.Close()
	}
}

func (t *transport) receive() (work int) {
	if t.driver == nil {
		return 0
	}
	if !t.waited {
		t.driver.Wait(0)
	}
	t.waited = false
	return t.driver.Receive()
}

func (t *transport) afterPoll(polled int) (work int) {
	if t.driver == nil {
		if polled > 0 {
			t.nap.Store(0)
		}
		return 0
	}
	t.unsent = false
	work = t.driver.Send() + t.driver.Conduct()
	if t.driver.Notified() {
		t.client.Wake()
	}
	return work
}

// flush returns a positive number if it may have left more to do.
func (t *transport) flush() (work int) {
	if !t.unsent {
		return 0
	}
	t.unsent = false
	if t.driver != nil {
		return t.driver.Send()
	}
	t.nap.Store(0)
	return 0
}

func (t *transport) wait(timeout time.Duration) {
	if t.driver != nil {
		t.driver.Wait(timeout)
		t.waited = true
		return
	}
	nap := min(max(time.Duration(t.nap.Load())*3/2, shortestNap), longestNap)
	t.nap.Store(int64(nap))
	if timeout > 0 {
		// Go's own timers wait a millisecond at least in an idle process.
		length := unix.NsecToTimespec(int64(min(nap, timeout)))
		_ = unix.Nanosleep(&length, nil) // A signal only shortens it.
	}
}

// wake cuts a wait short. It is safe from any goroutine.
func (t *transport) wake() {
	if t.driver != nil {
		t.driver.Wake()
	} else {
		t.nap.Store(0)
	}
}

func (t *transport) close() (err error) {
	if t.client != nil {
		err = t.client.Close()
	}
	if t.driver != nil {
		err = errors.Join(err, t.driver.Close())
	}
	return err
}
