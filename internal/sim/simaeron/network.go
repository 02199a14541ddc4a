// Package simaeron is Aeron for the simulator: media drivers, their clients and the network between them.
//
// It plays the real protocol of set-ups, data, heartbeats, status messages and NAKs, with the real timers,
// because cluster logic depends on what follows from them: where a subscriber joins, when a port is free again,
// how late an end of stream is seen. Multicast, dynamic destinations and response channels are refused.
package simaeron

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/skein/skein/internal/sim/simtime"
)

// Kind is a type of datagram.
type Kind string

// The kinds of datagram.
const (
	Setup     Kind = "setup"
	Data      Kind = "data"
	Heartbeat Kind = "heartbeat"
	Status    Kind = "status"
	Elicit    Kind = "elicit"
	NAK       Kind = "nak"
	Rejection Kind = "rejection"
)

// Packet is a datagram in flight.
type Packet struct {
	Kind                Kind
	From, To            netip.AddrPort
	StreamID, SessionID int32
	Position            int64
	// Frames is read-only, and is set for Data.
	Frames []byte

	shape        shape
	length       int64
	eos, revoked bool
	receiverID   int64
}

// Conditions say how the network treats datagrams between machines.
type Conditions struct {
	Delay simtime.Range
	// Loss and Reorder are probabilities.
	Loss, Reorder float64
}

// Network joins machines. Its fields may be changed at any time.
type Network struct {
	Conditions
	// Tap, when set, sees every datagram that is sent.
	Tap func(*Packet)
	// Drop, when set, discards the datagrams for which it is true.
	Drop func(*Packet) bool
	// FilterICMP keeps refusals from passing between machines, as some firewalls do.
	FilterICMP bool

	clock    *simtime.Clock
	names    map[string]netip.Addr
	machines map[netip.Addr]*Driver
	powered  map[netip.Addr]bool
	links    map[[2]netip.Addr]*link
}

type link struct {
	simtime.Queue
	cut bool
	// refusedUntil is when the allowance of refusals along this link will be whole again.
	refusedUntil time.Duration
}

var (
	loopback      = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopbackDelay = simtime.Range{Min: 5 * time.Microsecond, Max: 50 * time.Microsecond}
)

// NewNetwork returns a fast network that loses nothing.
func NewNetwork(clock *simtime.Clock) *Network {
	return &Network{
		Conditions: Conditions{Delay: simtime.Range{Min: 50 * time.Microsecond, Max: 500 * time.Microsecond}},
		clock:      clock, names: map[string]netip.Addr{"localhost": loopback},
		machines: map[netip.Addr]*Driver{}, powered: map[netip.Addr]bool{}, links: map[[2]netip.Addr]*link{},
	}
}

// AddName gives a machine the next free address.
func (n *Network) AddName(name string) netip.Addr {
	count := len(n.names)
	n.names[name] = netip.AddrFrom4([4]byte{10, 0, byte(count >> 8), byte(count)})
	n.SetPower(n.names[name], true)
	return n.names[name]
}

// Lookup resolves a name or an address.
func (n *Network) Lookup(name string) (netip.Addr, error) {
	if addr, known := n.names[name]; known {
		return addr, nil
	}
	if addr, err := netip.ParseAddr(name); err == nil {
		return addr, nil
	}
	return netip.Addr{}, &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}
}

// SetCut stops or restores the traffic from one machine to another, in that direction only.
func (n *Network) SetCut(from, to netip.Addr, cut bool) { n.link(from, to).cut = cut }

// Heal restores every link.
func (n *Network) Heal() {
	for _, l := range n.links {
		l.cut = false
	}
}

func (n *Network) link(from, to netip.Addr) *link {
	key := [2]netip.Addr{from, to}
	if n.links[key] == nil {
		n.links[key] = &link{}
	}
	return n.links[key]
}

func (n *Network) resolve(endpoint string) (netip.AddrPort, error) {
	name, portText, err := net.SplitHostPort(endpoint)
	if err != nil {
		return netip.AddrPort{}, err
	}
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil {
		return netip.AddrPort{}, fmt.Errorf("port of %q: %w", endpoint, err)
	}
	addr, err := n.Lookup(name)
	if addr.IsMulticast() {
		err = notSimulated("multicast")
	}
	return netip.AddrPortFrom(addr, uint16(port)), err
}

func (n *Network) send(from *Driver, port uint16, to netip.AddrPort, p Packet) {
	source, addr, conditions := from.addr, to.Addr(), n.Conditions
	if addr.IsLoopback() {
		source, addr = loopback, from.addr
	}
	target := n.machines[addr]
	if target == from {
		conditions = Conditions{Delay: loopbackDelay}
	}
	if from.lane.Stopped() {
		return
	}
	p.From, p.To = netip.AddrPortFrom(source, port), to
	if n.Tap != nil {
		n.Tap(&p)
	}
	path := n.link(from.addr, addr)
	if path.cut || n.clock.Chance(conditions.Loss) || (n.Drop != nil && n.Drop(&p)) {
		return
	}
	if target == nil || target.lane.Stopped() {
		n.refuse(addr, from, to, n.clock.Draw(conditions.Delay))
		return
	}
	deliver := func() {
		if !target.receive(&p) {
			n.refuse(addr, from, to, 0)
		}
	}
	if n.clock.Chance(conditions.Reorder) {
		target.lane.After(conditions.Delay.Max+n.clock.Draw(conditions.Delay), deliver)
		return
	}
	path.Add(target.lane, conditions.Delay, deliver)
}

func notSimulated(feature string) error { return fmt.Errorf("the simulator has no %s", feature) }
