// Package loop runs a media driver and polled agents on one goroutine, so that a message crosses no thread
// between the socket that it arrives on and the socket that its answer leaves by.
package loop

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/native"
)

// linger lets the driver send last messages and the heartbeat, due every 100 ms, that carries end of stream.
const linger = 150 * time.Millisecond

// Config says which driver a loop uses.
type Config struct {
	// Driver describes the embedded driver. With External, only its Dir counts.
	Driver driver.Config
	// External uses the driver that is already running in Driver.Dir.
	External bool
	// Name labels the client in the driver's counters.
	Name   string
	Idle   Idle
	CPU    CPU
	Logger *slog.Logger
}

// Step is an agent's Poll.
type Step func(now time.Time) (work int, err error)

// Plan is what a loop does in each pass.
type Plan struct {
	// Core runs in order. What a step has published is sent before the next one runs.
	Core []Step
	// Guest, if set, runs last and may block: Core and the driver then carry on without it.
	Guest Step
	// Due, if set, says how soon Core has something to do that no datagram will announce.
	Due func(now time.Time) time.Duration
}

// Loop owns a client and, unless it is external, that client's driver.
type Loop struct {
	driver *driver.Driver
	client *aeron.Client
	log    *slog.Logger
	pin    *pin

	// core is held by whichever goroutine runs the driver and Plan.Core.
	core   sync.Mutex
	idler  idler
	writes writes
	plan   Plan
	err    error
}

// Open starts the driver, if it is embedded, and connects to it.
func Open(ctx context.Context, cfg Config) (*Loop, error) {
	l := &Loop{log: cfg.Logger, idler: idler{mode: cfg.Idle}}
	if l.log == nil {
		l.log = slog.Default()
	}
	timeout, err := cfg.Driver.ClientTimeout()
	if err != nil {
		return nil, err
	}
	if l.pin, err = newPin(cfg.CPU); err != nil {
		return nil, err
	}
	dir, wakeFD := cfg.Driver.Dir, -1
	if !cfg.External {
		cfg.Driver.Invoked, cfg.Driver.Logger = true, l.log
		if l.driver, err = driver.Start(cfg.Driver); err != nil {
			return nil, err
		}
		dir, wakeFD = l.driver.Dir(), l.driver.WakeDescriptor()
	}
	err = l.alongside(func() (err error) {
		l.client, err = aeron.Connect(ctx, aeron.Config{
			Dir: dir, Name: cfg.Name, DriverTimeout: timeout, Logger: l.log, PreTouch: !cfg.External,
			OnCommand: l.Wake, OnChange: l.Wake, InProcess: !cfg.External,
		})
		return err
	})
	if err != nil {
		return nil, errors.Join(err, l.closeDriver())
	}
	if l.driver != nil {
		l.driver.Adopt(l.client.ID())
	}
	l.writes.open(wakeFD, l.log)
	return l, nil
}

// Env returns the surroundings for one more agent.
func (l *Loop) Env() host.Env {
	env := native.Env(l.client, l.log, l.Wake)
	onThread := env.NewWorker
	env.NewWorker = func() host.Worker { return &worker{Worker: onThread(), writes: &l.writes} }
	if l.driver != nil {
		env.Refusals = l.driver.Refused
	}
	return env
}

// Client is the loop's connection to the driver.
func (l *Loop) Client() *aeron.Client { return l.client }

// Driver is nil when the driver is external.
func (l *Loop) Driver() *driver.Driver { return l.driver }

// Wake ends the loop's sleep. It is safe from any goroutine.
func (l *Loop) Wake() {
	if l.driver != nil {
		l.driver.Wake()
	}
}

// Run makes passes until a step fails, and returns its error, or until ctx ends, and returns nil.
// The caller then closes its agents, and last the loop.
func (l *Loop) Run(ctx context.Context, plan Plan) error {
	l.core.Lock()
	defer l.core.Unlock()
	l.plan, l.err = plan, nil
	defer context.AfterFunc(ctx, l.Wake)()
	defer l.writes.drain()
	running.Add(1)
	defer running.Add(-1)
	relief := startStandby(l)
	defer relief.stop()
	l.pin.start()
	defer l.pin.stop()
	for work := 1; l.err == nil && ctx.Err() == nil; {
		now := l.wait(work, longestSleep)
		l.pin.follow()
		if work = l.runCore(now); l.err == nil {
			done, err := relief.runOutside(now)
			work, l.err = work+done, cmp.Or(l.err, err)
		}
		work += l.finishPass()
		l.idler.notePass(now, work)
	}
	return l.err
}

// wait idles if the last pass found no work, and returns the time at which the next one begins.
func (l *Loop) wait(work int, limit time.Duration) time.Time {
	var sleep time.Duration
	untilTurn := l.idler.takeTurn(work, l.writes.handOffs.Load())
	if l.idler.shouldSleep(work, l.driver == nil, l.writes.underWay()) {
		sleep = min(limit, untilTurn)
		if l.plan.Due != nil {
			sleep = min(sleep, l.plan.Due(time.Now()))
		}
	}
	if l.driver == nil {
		if work > 0 {
			l.idler.thread.Worked(0)
		}
		l.idler.sleepBlind(sleep)
		l.idler.thread.BeginPass(work == 0)
		return time.Now()
	}
	if l.driver.Clients() > 1 {
		sleep = min(sleep, blindSleep)
	}
	if !l.idler.busy {
		l.driver.Linger(false)
	} else if l.idler.expectsWork(l.writes.underWay()) {
		l.driver.Linger(true)
		sleep = min(sleep, lingerStep)
	}
	l.driver.Wait(sleep)
	return time.Now()
}

func (l *Loop) runCore(now time.Time) (work int) {
	l.writes.collect()
	if l.driver != nil {
		work = l.driver.Receive()
	}
	for _, step := range l.plan.Core {
		done, err := step(now)
		if err != nil {
			l.err = err
			break
		}
		if done > 0 && l.driver != nil {
			l.driver.Send()
		}
		work += done
	}
	return work
}

func (l *Loop) finishPass() int {
	if l.driver == nil {
		return 0
	}
	work := l.driver.Send() + l.driver.Conduct()
	if l.driver.Notified() && l.client != nil {
		l.client.Wake()
	}
	return work
}

// alongside keeps the embedded driver running while job waits on it.
func (l *Loop) alongside(job func() error) error {
	if l.driver == nil {
		return job()
	}
	done := make(chan error, 1)
	go func() {
		done <- job()
		l.Wake()
	}()
	for {
		select {
		case err := <-done:
			return err
		default:
			l.driver.Wait(blindSleep)
			l.driver.Receive()
			l.driver.Send()
			l.driver.Conduct()
		}
	}
}

// Close lets what the agents sent last get out, and then stops the client and the embedded driver.
func (l *Loop) Close() error {
	err := l.alongside(func() error {
		err := l.client.Close()
		lingered := time.Now().Add(linger)
		if err = errors.Join(err, l.writes.close()); l.driver != nil {
			time.Sleep(time.Until(lingered))
		}
		return err
	})
	return errors.Join(err, l.closeDriver())
}

func (l *Loop) closeDriver() error {
	if l.driver == nil {
		return nil
	}
	return l.driver.Close()
}
