package aeron

// #include "glue.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mattn/go-pointer"
)

// Config holds a client's settings. The zero value connects to the default driver.
type Config struct {
	// Dir is the driver's directory. The default is $AERON_DIR, or else /dev/shm/aeron-$USER.
	Dir string
	// Name labels the client in the driver's counters. It may be up to 100 bytes long.
	Name string
	// DriverTimeout is how long the driver may stay silent, at start or later. The default is
	// $AERON_DRIVER_TIMEOUT milliseconds, or else 10 seconds.
	DriverTimeout time.Duration
	// InProcess says that the driver lives and pauses with this process, so once connected the client never
	// times out. The driver's side of that is Adopt, in package driver. Its loop should call Client.Wake,
	// since the client then looks for news only every 100 ms.
	InProcess bool
	// PreTouch faults a log buffer's pages in when it is mapped, in place of on first use.
	PreTouch bool
	// Logger gets the errors that no call returns, unless OnError is set. The default is slog.Default().
	Logger *slog.Logger

	// OnAvailableImage, OnUnavailableImage and OnError are called in order, on a goroutine of their own.
	// They may block and may call anything. The last of them can run after Close has returned.
	OnAvailableImage, OnUnavailableImage func(*Image)
	// OnError gets the errors that no call returns: the client's death, a *RejectionError, a corrupt frame.
	OnError func(error)

	// OnCommand is called after commands are queued for the driver, to wake one that sleeps in this process.
	// OnChange is called after a Pending is done, an image comes or goes, or the client ends, to wake a
	// sleeping poller. Both run on the conductor, so they must return at once and must not close the client.
	OnCommand, OnChange func()
}

func (cfg *Config) check() error {
	if cfg.DriverTimeout != 0 && cfg.DriverTimeout < time.Millisecond {
		return fmt.Errorf("%w: DriverTimeout is %v, allowed are 0 for the default, or 1ms and more", ErrInvalidArgument, cfg.DriverTimeout)
	}
	if strings.ContainsRune(cfg.Dir+cfg.Name, 0) {
		return fmt.Errorf("%w: Dir %q and Name %q may not hold a NUL byte", ErrInvalidArgument, cfg.Dir, cfg.Name)
	}
	return cmp.Or(
		checkLength("Dir", len(cfg.Dir), C.AERON_MAX_PATH-len("/"+cncFile)-1),
		checkLength("Name", len(cfg.Name), C.AERON_COUNTER_MAX_CLIENT_NAME_LENGTH),
	)
}

const (
	cncFile       = C.AERON_CNC_FILE
	probeInterval = 5 * time.Millisecond
	// The C client notices a driver's shutdown only when it sends a keep-alive.
	keepAliveInterval = 100 * time.Millisecond
	// never is long enough, and can still be added to a clock.
	never = 100 * 365 * 24 * time.Hour
)

// Connect waits for a live media driver and joins it. The context bounds only the wait.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	if err := cmp.Or(checkVersion(linkedVersion()), cfg.check()); err != nil {
		return nil, err
	}
	k := newConductor(cfg)
	k.token = pointer.Save(k)
	if err := k.open(ctx, cfg); err != nil {
		C.aeron_context_close(k.context)
		pointer.Unref(k.token)
		return nil, fmt.Errorf("connect to the media driver: %w", err)
	}
	k.start()
	return k.client, nil
}

func (k *conductor) open(ctx context.Context, cfg Config) error {
	result := C.skein_client_context(cString(cfg.Dir), cString(cfg.Name), k.token)
	if err := errorOf(result); err != nil {
		return err
	}
	k.context = (*C.aeron_context_t)(result.pointer)
	C.aeron_context_set_keepalive_interval_ns(k.context, C.uint64_t(keepAliveInterval))
	if cfg.DriverTimeout > 0 {
		C.aeron_context_set_driver_timeout_ms(k.context, C.uint64_t(cfg.DriverTimeout.Milliseconds()))
	}
	if cfg.PreTouch {
		C.aeron_context_set_pre_touch_mapped_memory(k.context, true)
	}
	k.client.dir = C.GoString(C.aeron_context_get_dir(k.context))
	if err := k.awaitDriver(ctx); err != nil {
		return err
	}
	result = C.skein_client_connect(k.context)
	k.native = (*C.aeron_t)(result.pointer)
	if err := errorOf(result); err != nil {
		return err
	}
	if c := &k.native.conductor; cfg.InProcess {
		c.driver_timeout_ms = C.uint64_t(never.Milliseconds())
		c.driver_timeout_ns, c.inter_service_timeout_ns = C.uint64_t(never), C.uint64_t(never)
	}
	return nil
}

func (k *conductor) awaitDriver(ctx context.Context) error {
	timeout := time.Duration(k.context.driver_timeout_ms) * time.Millisecond
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w in %v", ErrDriverTimeout, timeout))
	defer cancel()
	for {
		lacking, err := k.probeDriver()
		if err != nil || lacking == "" {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %q %s", context.Cause(ctx), k.client.dir, lacking)
		case <-time.After(probeInterval):
		}
	}
}

// probeDriver says what the driver's directory still lacks, if anything.
func (k *conductor) probeDriver() (lacking string, err error) {
	// C would wait out a file that it may not open, and then call it missing.
	file, err := os.OpenFile(filepath.Join(k.client.dir, cncFile), os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return "has no " + cncFile + "; start a driver there, for instance with skein driver", nil
	} else if err != nil {
		return "", err
	}
	if err := file.Close(); err != nil {
		return "", err
	}
	result := C.skein_probe_driver(k.context)
	switch result.value {
	case C.SKEIN_DRIVER_STARTING:
		return "has an incomplete " + cncFile, nil
	case C.SKEIN_DRIVER_SILENT:
		return "was left by a driver that is no longer running", nil
	}
	return "", errorOf(result)
}
