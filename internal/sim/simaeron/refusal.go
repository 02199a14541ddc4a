package simaeron

import (
	"net/netip"
	"time"
)

// Linux sends each other machine a burst of six "port unreachable" answers, whatever the ports, and then one a second.
const (
	refusalBurst    = 6
	refusalInterval = time.Second
)

// SetPower turns a machine on or off. One without power refuses nothing.
func (n *Network) SetPower(addr netip.Addr, on bool) { n.powered[addr] = on }

// Refusals counts this driver's datagrams to an address that were answered with "port unreachable".
func (d *Driver) Refusals(to netip.AddrPort) int64 { return d.refusals[to] }

// refuse has the machine at addr answer a datagram that it could not deliver, once that has had time to arrive.
func (n *Network) refuse(addr netip.Addr, sender *Driver, to netip.AddrPort, arrival time.Duration) {
	back, delay := n.link(addr, sender.addr), loopbackDelay
	if addr != sender.addr {
		now := n.clock.Elapsed()
		if n.FilterICMP || !n.powered[addr] || back.refusedUntil-now > (refusalBurst-1)*refusalInterval {
			return
		}
		back.refusedUntil, delay = max(back.refusedUntil, now)+refusalInterval, n.Delay
		if back.cut || n.clock.Chance(n.Loss) {
			return
		}
	}
	sender.lane.After(arrival+n.clock.Draw(delay), func() {
		sender.refusals[to]++
		sender.wake()
	})
}
