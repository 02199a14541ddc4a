package sim

import (
	"time"
	"unsafe"
)

// Now is the host's clock. Like time.Now, it has a wall reading, which jumps, and a monotonic one, which does not.
func (h *Host) Now() time.Time {
	return withMonotonic(h.world.Now().Add(h.clockOffset), h.world.Elapsed())
}

// ClockOffset is how far the host's wall clock is ahead of the world's.
func (h *Host) ClockOffset() time.Duration { return h.clockOffset }

// JumpClock steps the wall clock. The driver times its clients by that clock,
// so a step forwards beyond their time-out ends them, unless their next heartbeat comes first.
func (h *Host) JumpClock(by time.Duration) {
	h.log.Info("clock jumps", "by", by)
	h.clockOffset += by
	if by > h.world.cfg.Driver.ClientTimeout && h.lane.Chance(0.25) {
		h.timeOutClients()
	}
	h.wake()
}

// withMonotonic fills in the fields of a time.Time, since package time has no way to set its two readings apart.
// A test holds it to the layout. The year must be from 1885 to 2157.
func withMonotonic(wall time.Time, monotonic time.Duration) time.Time {
	const (
		hasMonotonic    = 1 << 63
		nanosecondBits  = 30
		from1885ToEpoch = 2682288000
	)
	fields := struct {
		wall      uint64
		monotonic time.Duration
		location  *time.Location
	}{hasMonotonic | uint64(wall.Unix()+from1885ToEpoch)<<nanosecondBits | uint64(wall.Nanosecond()), monotonic, nil}
	return *(*time.Time)(unsafe.Pointer(&fields))
}
