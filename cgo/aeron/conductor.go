package aeron

// #include "glue.h"
import "C"

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"
	"unsafe"

	"github.com/mattn/go-pointer"
	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/host"
)

const (
	// maxOutstanding keeps the driver's answers from lapping its broadcast buffer, which would end the client.
	maxOutstanding = 256
	// answersPerCycle keeps another client's flood of answers from starving our commands.
	answersPerCycle = 1024

	shortestPause = 20 * time.Microsecond
	// timerPause is the least that a Go timer waits in an idle process.
	timerPause    = time.Millisecond
	longestPause  = 16 * time.Millisecond
	sweepInterval = 50 * time.Millisecond
)

// conductor invokes the C client's conductor from one goroutine, so Go decides when C may free anything.
type conductor struct {
	client  *Client
	cfg     Config
	native  *C.aeron_t
	context *C.aeron_context_t
	token   unsafe.Pointer
	// handlers runs the user's callbacks, which could otherwise stall the keep-alives.
	handlers host.Worker

	backlog     []command
	outstanding []*flight
	resources   map[int64]resource
	logs        map[int64]logBuffer
	// changed is set when OnChange is due.
	changed bool
}

// resource is a publication, subscription or counter.
type resource interface {
	// detach closes the Go side, and returns once no goroutine can be using the C side.
	detach(*conductor)
}

func newConductor(cfg Config) *conductor {
	if cfg.OnError == nil {
		log := cmp.Or(cfg.Logger, slog.Default())
		cfg.OnError = func(err error) { log.Warn("aeron client", "error", err) }
	}
	return &conductor{
		client:    &Client{wake: make(chan struct{}, 1), done: make(chan struct{})},
		cfg:       cfg,
		resources: map[int64]resource{},
		logs:      map[int64]logBuffer{},
	}
}

func (k *conductor) start() {
	c, native := k.client, &k.native.conductor
	c.id = int64(native.client_id)
	c.counters = newCounters(c, takeRegion(&k.context.cnc_map), &native.counters_reader)
	c.correlation = word(&native.to_driver_buffer.descriptor.correlation_counter)
	c.news = word(&native.to_client_buffer.descriptor.tail_counter)
	k.handlers = host.NewWorker(func() {})
	go k.run()
}

func (k *conductor) run() {
	defer k.stop()
	timer := time.NewTimer(longestPause)
	defer timer.Stop()
	var active, swept time.Time
	for !k.client.ended() {
		sent := k.sendCommands()
		read := k.readAnswers()
		if k.changed {
			k.changed = false
			call(k.cfg.OnChange)
		}
		now := time.Now()
		if now.Sub(swept) > sweepInterval {
			swept = now
			k.sweepLogs()
		}
		if sent || read {
			active = now
			continue
		}
		k.pause(timer, now.Sub(active))
	}
}

// pause waits for a fraction of the quiet spell so far, so an answer is seen soon after it is likely to come.
func (k *conductor) pause(timer *time.Timer, quiet time.Duration) {
	delay := min(max(quiet/16, timerPause), longestPause)
	if len(k.outstanding) > 0 {
		delay = timerPause
		if short := max(quiet/8, shortestPause); short < timerPause/4 {
			nap := unix.NsecToTimespec(int64(short))
			_ = unix.Nanosleep(&nap, nil) // A signal only shortens it.
			return
		}
	} else if k.cfg.InProcess && len(k.backlog) == 0 {
		delay = keepAliveInterval // Wake brings the news
	}
	timer.Reset(delay)
	select {
	case <-k.client.wake:
	case <-timer.C:
	}
}

// sendCommands holds commands back while the driver is behind, since C drops those that do not fit.
func (k *conductor) sendCommands() (sent bool) {
	if len(k.backlog) == 0 {
		k.backlog = k.client.takeCommands()
	}
	for len(k.backlog) > 0 && len(k.outstanding) < maxOutstanding && C.skein_driver_has_room(k.native) {
		cmd := k.backlog[0]
		k.backlog[0], k.backlog = nil, k.backlog[1:]
		cmd(k)
		sent = true
	}
	if sent {
		call(k.cfg.OnCommand)
	}
	return sent
}

// readAnswers settles requests after each answer, so a subscription is known before its first image.
func (k *conductor) readAnswers() (read bool) {
	native := &k.native.conductor
	for range answersPerCycle {
		err := errorOf(C.skein_client_conduct(k.native))
		if err != nil {
			k.fail(err)
			break
		}
		k.settle()
		// The driver gives a client its heartbeat counter with its first add. Until then C would search all
		// counters for it on every tick, and not just once for each keep-alive.
		if native.time_of_last_service_ns-native.time_of_last_keepalive_ns > C.int64_t(keepAliveInterval) {
			native.time_of_last_keepalive_ns = native.time_of_last_service_ns
		}
		cursor := int64(native.to_client_buffer.next_record)
		if k.client.newsRead.Swap(cursor) == cursor {
			break
		}
		read = true
	}
	return read
}

// fail ends the client and reports why, unless it has already ended.
func (k *conductor) fail(cause error) {
	if err := fmt.Errorf("%w: %w", ErrClientClosed, cause); k.client.finish(err) {
		k.handle(func() { k.cfg.OnError(err) })
	}
}

// report passes on an error that no call can return. Those that follow from the client's end are noise.
func (k *conductor) report(err error) {
	if err != nil && !k.client.ended() {
		k.handle(func() { k.cfg.OnError(err) })
	}
}

func (k *conductor) handle(handler func()) {
	host.Go(k.handlers, func() error {
		handler()
		return nil
	})
}

// close frees a resource on the conductor. If the client ends first, that does the same.
func (c *Client) close(kind C.aeron_client_managed_resource_type_t, id int64) {
	c.submit(func(k *conductor) {
		if r, open := k.resources[id]; open {
			r.detach(k)
			delete(k.resources, id)
			k.report(errorOf(C.skein_remove(k.native, kind, C.int64_t(id))))
		}
	})
}

func (k *conductor) stop() {
	// What was asked before the end still counts: a revoke must not turn into a plain close.
	for _, cmd := range append(k.backlog, k.client.takeCommands()...) {
		cmd(k)
	}
	for _, f := range k.outstanding {
		f.land(nil, k.client.Err())
	}
	for _, r := range k.resources {
		r.detach(k)
	}
	C.aeron_close(k.native)
	C.aeron_context_close(k.context)
	pointer.Unref(k.token)
	for _, log := range k.logs {
		log.region.release()
	}
	k.client.counters.region.release()
	k.backlog, k.outstanding, k.resources, k.logs = nil, nil, nil, nil

	call(k.cfg.OnCommand)
	call(k.cfg.OnChange)
	close(k.client.done)
	k.handlers.Close()
}

func call(hook func()) {
	if hook != nil {
		hook()
	}
}
