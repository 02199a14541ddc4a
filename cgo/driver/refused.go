package driver

// #include "hook.h"
import "C"

import "net/netip"

// watchList says which of the hook's slots counts for which address. When it is full, the oldest gives way.
type watchList struct {
	addresses [C.SKEIN_MAX_WATCHED]netip.AddrPort
	added     int
}

// Refused counts the "port unreachable" answers to datagrams sent to an address, since the first call for that
// address. It keeps the counts of 256 addresses. Only a channel with one endpoint hears such answers, and only
// while aeron.driver.connect is true. Like Receive, it is for an invoked driver's loop. It only reads memory.
func (d *Driver) Refused(to netip.AddrPort) int64 {
	if !d.isInvokable() {
		return 0
	}
	to = netip.AddrPortFrom(to.Addr().Unmap().WithZone(""), to.Port())
	list, slots := &d.watched, &d.native.hook.watched
	for i := range min(list.added, len(slots)) {
		if list.addresses[i] == to {
			return int64(slots[i].refused)
		}
	}
	i := list.added % len(slots)
	list.addresses[i], slots[i] = to, C.skein_watched_t{address: C.skein_address_t{port: C.uint16_t(to.Port())}}
	for at, b := range to.Addr().AsSlice() {
		slots[i].address.host[at] = C.uint8_t(b)
	}
	list.added++
	return 0
}
