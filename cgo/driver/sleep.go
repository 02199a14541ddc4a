package driver

/*
#include "hook.h"
*/
import "C"

import "time"

// WakeDescriptor is an eventfd that ends an invoked driver's current or next sleep each time that it is
// signalled, as the kernel can do when asynchronous I/O ends. It belongs to the driver.
func (d *Driver) WakeDescriptor() int { return int(d.native.hook.loop_wake_fd) }

// WaitIdle is Wait for a loop that has next to no traffic. It does not poll before it sleeps, and leaves
// a sleep of full length to await, which blocks until fd is readable or the timeout has passed, or else reports false.
func (d *Driver) WaitIdle(timeout time.Duration, await func(fd int, timeout time.Duration) bool) {
	if !d.isInvokable() {
		return
	}
	hook := d.native.hook
	longest := time.Duration(hook.max_sleep_ns)
	if timeout >= longest && !bool(hook.has_gap || hook.has_unsent) && d.sleep.CompareAndSwap(awake, asleep) {
		if await(int(hook.epoll_fd), longest) {
			timeout = 0
		}
		d.sleep.CompareAndSwap(asleep, awake)
	}
	d.linger.due = false
	d.wait(timeout)
}
