package driver

/*
#cgo nocallback skein_wait
#cgo nocallback skein_receive
#cgo nocallback skein_send
#cgo nocallback skein_conduct
#include <sys/eventfd.h>
#include "hook.h"
*/
import "C"

import "time"

// The states of Driver.sleep. Only Wait leaves woken, so a Wake is never lost.
const (
	awake int32 = iota
	asleep
	woken
)

// Receive reads the data that the last Wait found, and returns a positive number if it did work.
//
// Receive, Send, Conduct, Wait, Notified and Clients are for an invoked driver, and for one goroutine at a time.
// They do nothing on any other driver, or after Close. Only Wait makes a system call when there is no work.
func (d *Driver) Receive() int {
	if !d.isInvokable() {
		return 0
	}
	return int(C.skein_receive(d.native.hook))
}

// Send sends what publications hold and flow control allows, reads the status messages and NAKs that the last
// Wait found, and returns a positive number if it did work. It may be called several times in a pass.
func (d *Driver) Send() int {
	if !d.isInvokable() {
		return 0
	}
	return int(C.skein_send(d.native.hook))
}

// Conduct serves clients' commands, moves publication limits, sends the status messages and NAKs that have
// fallen due, and returns a positive number if it did work.
func (d *Driver) Conduct() int {
	if !d.isInvokable() {
		return 0
	}
	return int(C.skein_conduct(d.native.hook))
}

// Wait finds the sockets that have something to read, and must come once in every pass. It sleeps until there
// is one, Wake is called, the timeout passes or the driver's timers need a pass, which is within 10 ms.
// Pass zero after a pass in which anything did work: the next wait then polls for up to 150 µs before it sleeps.
//
// Nothing but Wake tells it of offers, polls and commands that clients make on other threads.
func (d *Driver) Wait(timeout time.Duration) {
	if d.isInvokable() {
		d.wait(timeout)
	}
}

func (d *Driver) wait(timeout time.Duration) {
	hook, found, idle := d.native.hook, false, timeout > 0
	moved := int64(*hook.driver.sender.total_bytes_sent_counter + *hook.driver.receiver.total_bytes_received_counter)
	if !idle {
		d.lingers = true
		d.thread.Worked(moved - d.moved)
	} else if d.lingers {
		d.lingers = false
		timeout, found = d.thread.Linger(timeout, func() bool {
			C.skein_wait(hook, 0)
			return hook.ready_count > 0 || d.sleep.Load() == woken
		})
	}
	if !found {
		if timeout <= 0 || !d.sleep.CompareAndSwap(awake, asleep) {
			timeout = 0
		}
		C.skein_wait(hook, C.int64_t(timeout))
	}
	d.sleep.Store(awake)
	d.moved = moved
	d.thread.BeginPass(idle)
}

// Wake ends the driver's current or next sleep. It is safe from any goroutine at any time,
// and makes a system call only if the driver is asleep.
func (d *Driver) Wake() {
	if d.sleep.Swap(woken) != asleep {
		return
	}
	d.alive.RLock()
	defer d.alive.RUnlock()
	if hook := d.native.hook; hook != nil {
		C.eventfd_write(hook.loop_wake_fd, 1)
	}
}

// Notified reports whether the driver has sent its clients anything since the last call,
// so that the loop can wake a client's conductor. It only reads memory.
func (d *Driver) Notified() bool {
	if !d.isInvokable() {
		return false
	}
	seen := d.notifiedUntil
	d.notifiedUntil = int64(d.native.hook.driver.conductor.to_clients.descriptor.tail_counter)
	return d.notifiedUntil != seen
}

// Clients returns the number of clients, of any process, that have sent a command and have not yet been found
// closed or dead. If it exceeds the caller's own, others cannot Wake the loop, which should then sleep
// for no more than a millisecond. It only reads memory.
func (d *Driver) Clients() int {
	if !d.isInvokable() {
		return 0
	}
	return int(d.native.hook.driver.conductor.clients.length)
}

// Adopt names the one client that lives and pauses with this process, and has InProcess in its aeron.Config.
// The driver never times it out, so both carry on after the process is frozen or the wall clock jumps.
// Like Receive, it is for an invoked driver's loop.
func (d *Driver) Adopt(clientID int64) {
	if d.isInvokable() {
		d.native.hook.has_adopted, d.native.hook.adopted_client_id = true, C.int64_t(clientID)
	}
}

func (d *Driver) isInvokable() bool { return d.invoked && d.native.hook != nil }

// run is the loop of a driver that is not invoked. Its clients may be unable to wake it,
// so it naps briefly after work, when an answer is likely, and then for longer.
func (d *Driver) run() {
	const shortest, longest = 20 * time.Microsecond, time.Millisecond
	hook := d.native.hook
	var timeout time.Duration
	for {
		select {
		case <-d.stopping:
			return
		default:
		}
		d.wait(timeout)
		if C.skein_receive(hook)+C.skein_send(hook)+C.skein_conduct(hook) > 0 {
			timeout = 0
		} else {
			timeout = min(max(timeout+timeout/2, shortest), longest)
		}
	}
}
