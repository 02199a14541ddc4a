package driver

/*
#include "hook.h"
*/
import "C"

// WakeDescriptor is an eventfd that ends an invoked driver's current or next sleep each time that it is
// signalled, as the kernel can do when asynchronous I/O ends. It belongs to the driver.
func (d *Driver) WakeDescriptor() int { return int(d.native.hook.loop_wake_fd) }

// Linger overrules whether the next Wait polls before it sleeps.
func (d *Driver) Linger(on bool) { d.lingers = on }
