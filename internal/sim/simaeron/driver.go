package simaeron

import (
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/skein/skein/internal/sim/simtime"
)

// Config holds a driver's settings. Start from DefaultConfig.
type Config struct {
	TermLength, IPCTermLength int32
	MTU, ReceiverWindow       int
	// TimerInterval is how often publications and images move on towards closing.
	TimerInterval time.Duration

	Linger, ConnectionTimeout, ImageTimeout, ClientTimeout time.Duration

	// CommandDelay applies to each command, and again to its answer.
	CommandDelay simtime.Range
	// SendDelay lies between an offer and its datagram.
	SendDelay simtime.Range
	// BackPressure is the probability that a write is refused although it would fit.
	BackPressure float64
}

// DefaultConfig matches the stock driver.
func DefaultConfig() Config {
	return Config{
		TermLength: 16 << 20, IPCTermLength: 64 << 20, MTU: 1408, ReceiverWindow: 128 << 10,
		TimerInterval: time.Second, Linger: 5 * time.Second, ConnectionTimeout: 5 * time.Second,
		ImageTimeout: 10 * time.Second, ClientTimeout: 10 * time.Second,
		CommandDelay: simtime.Range{Min: 10 * time.Microsecond, Max: 3 * time.Millisecond},
		SendDelay:    simtime.Range{Min: time.Microsecond, Max: 100 * time.Microsecond},
	}
}

// The protocol's fixed timers.
const (
	heartbeatInterval = 100 * time.Millisecond
	statusInterval    = 200 * time.Millisecond
	elicitInterval    = time.Second
	drainTime         = 5 * statusInterval
	counterReuseDelay = time.Second
)

// Driver is one run of one machine's media driver.
type Driver struct {
	cfg     Config
	network *Network
	addr    netip.Addr
	lane    *simtime.Lane
	log     *slog.Logger
	wake    func()

	commands      simtime.Queue
	lastID        int64
	nextSessionID int32

	sockets       map[uint16]*socket
	senders       []*sendEndpoint
	receivers     []*receiveEndpoint
	sources       []*source
	subscriptions []*subscription
	clients       []*Client
	counters      counters
	refusals      map[netip.AddrPort]int64
	congestion    float64
}

// socket is a bound port.
type socket struct {
	addr    netip.AddrPort
	receive func(*Packet)
}

// StartDriver replaces the driver at addr. It pauses and dies with lane.
// It calls wake whenever one of its clients may have something new to see.
func (n *Network) StartDriver(addr netip.Addr, lane *simtime.Lane, cfg Config, log *slog.Logger, wake func()) *Driver {
	d := &Driver{
		cfg: cfg, network: n, addr: addr, lane: lane.Child(), log: log, wake: wake,
		nextSessionID: int32(lane.Rand.Uint32()), sockets: map[uint16]*socket{}, refusals: map[netip.AddrPort]int64{},
	}
	d.counters.clock = lane.Clock
	n.machines[addr] = d
	n.SetPower(addr, true)
	d.lane.After(time.Duration(lane.Rand.Int64N(int64(cfg.TimerInterval))), d.tick)
	return d
}

// Stop kills the driver. Its clients notice after their time-out.
func (d *Driver) Stop() {
	d.lane.Stop()
	for _, c := range d.clients {
		c.lane.After(d.cfg.ClientTimeout, func() { c.end("the driver has stopped") })
	}
}

// Resources counts what is open, to find leaks: publications, subscriptions, sockets and counters.
func (d *Driver) Resources() int {
	return len(d.sources) + len(d.subscriptions) + len(d.sockets) + d.counters.inUse()
}

func (d *Driver) now() time.Duration { return d.lane.Elapsed() }

func (d *Driver) newID() int64 {
	d.lastID++
	return d.lastID
}

func (d *Driver) tick() {
	d.lane.After(d.cfg.TimerInterval, d.tick)
	for _, c := range slices.Clone(d.clients) {
		c.tick()
	}
	for _, s := range slices.Clone(d.sources) {
		s.tick()
	}
	for _, e := range slices.Clone(d.receivers) {
		for _, r := range slices.Clone(e.images) {
			r.tick()
		}
	}
}

// command runs in order with every other client's commands, as they share one ring buffer.
func (d *Driver) command(run func()) { d.commands.Add(d.lane, d.cfg.CommandDelay, run) }

func (d *Driver) receive(p *Packet) (bound bool) {
	s := d.sockets[p.To.Port()]
	if bound = s != nil && (s.addr.Addr().IsUnspecified() || s.addr == p.To); bound {
		s.receive(p)
	}
	return bound
}

func (d *Driver) bind(addr netip.AddrPort, receive func(*Packet)) (*socket, error) {
	ip, port := addr.Addr(), addr.Port()
	switch {
	case ip != d.addr && !ip.IsLoopback() && !ip.IsUnspecified():
		return nil, fmt.Errorf("bind %v: %w", addr, syscall.EADDRNOTAVAIL)
	case d.sockets[port] != nil:
		return nil, fmt.Errorf("bind %v: %w", addr, syscall.EADDRINUSE)
	}
	const firstEphemeral, ephemerals = 32768, 28232
	for port == 0 || d.sockets[port] != nil {
		port = uint16(firstEphemeral + d.lane.Rand.IntN(ephemerals))
	}
	d.sockets[port] = &socket{addr: netip.AddrPortFrom(ip, port), receive: receive}
	return d.sockets[port], nil
}

func (d *Driver) freeSessionID(streamID int32) int32 {
	for {
		id := d.nextSessionID
		d.nextSessionID++
		if !slices.ContainsFunc(d.sources, func(s *source) bool { return s.streamID == streamID && s.sessionID == id }) {
			return id
		}
	}
}

// find returns the first match, or nil.
func find[T any](items []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(items, match); i >= 0 {
		return items[i]
	}
	return nil
}

// remove makes a new slice, since callers may be ranging over the old one.
func remove[T comparable](items []T, item T) []T {
	return slices.DeleteFunc(slices.Clone(items), func(other T) bool { return other == item })
}
