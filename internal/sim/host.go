package sim

import (
	"log/slog"
	"net/netip"
	"time"

	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/sim/simtime"
)

// Host is one machine. Channels may name it by Name or by Addr.
type Host struct {
	Name string
	Addr netip.Addr
	Disk *simdisk.Disk

	world     *World
	log       *slog.Logger
	lane      *simtime.Lane
	driver    *simaeron.Driver
	processes []*Process

	clockOffset time.Duration
}

// AddHost adds a machine with an empty disk.
func (w *World) AddHost(name string) *Host {
	h := &Host{
		Name: name, Addr: w.Network.AddName(name), Disk: simdisk.New(w.Rand.Uint64()),
		world: w, log: w.Log.With("host", name), lane: w.NewLane(),
	}
	w.hosts = append(w.hosts, h)
	return h
}

// Driver returns the host's media driver, and starts one if none is running.
func (h *Host) Driver() *simaeron.Driver {
	if h.driver == nil {
		h.driver = h.world.Network.StartDriver(h.Addr, h.lane, h.world.cfg.Driver, h.log.With("agent", "driver"), h.wake)
	}
	return h.driver
}

// StopDriver kills the media driver alone.
func (h *Host) StopDriver() {
	if h.driver != nil {
		h.driver.Stop()
		h.driver = nil
	}
}

// Crash kills the driver and every process, as kill -9 does. What they wrote stays in the page cache.
// The host can start processes again at once.
func (h *Host) Crash() {
	h.log.Info("crash")
	for _, p := range h.processes {
		p.Kill()
	}
	h.StopDriver()
	h.lane.Stop()
	h.lane = h.world.NewLane()
}

// PowerCut is a crash that also destroys a seeded part of what was not synced.
// The host refuses no datagram until it starts a driver again.
func (h *Host) PowerCut() {
	h.log.Info("power cut")
	h.Crash()
	h.Disk.PowerCut()
	h.world.Network.SetPower(h.Addr, false)
}

// Pause freezes the driver and every process. Datagrams wait for them.
// A pause beyond the client time-out ends their clients.
func (h *Host) Pause(duration time.Duration) {
	h.log.Info("pause", "duration", duration)
	h.lane.Pause(duration)
	if duration > h.world.cfg.Driver.ClientTimeout {
		h.timeOutClients()
	}
}

func (h *Host) timeOutClients() {
	for _, p := range h.processes {
		for _, client := range p.clients {
			h.lane.After(0, client.TimeOut)
		}
	}
}

func (h *Host) wake() {
	for _, p := range h.processes {
		p.wake()
	}
}
