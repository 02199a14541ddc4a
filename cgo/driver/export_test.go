package driver

// SleepWithoutTimers lifts the cap on Wait, so that a missed wake-up hangs rather than costing 10 ms.
// Only the goroutine that runs the driver may call it.
func (d *Driver) SleepWithoutTimers() { d.native.hook.max_sleep_ns = 3600e9 }

// SleepAsOnOldKernels makes Wait do without epoll_pwait2.
func (d *Driver) SleepAsOnOldKernels() { d.native.hook.lacks_pwait2 = true }
