package clusterenv

import (
	"sync"
	"sync/atomic"
)

// Gauge tells a module how the service in its own process is doing, which the protocol between them does not.
// It is safe for concurrent use. A nil Gauge takes reports and shows nothing.
type Gauge struct {
	position atomic.Int64
	// next is that of the process's next service.
	next *Gauge

	mu sync.Mutex
	// congested says for each such session whether its client has read anything since Reading last asked.
	congested map[int64]bool
	count     atomic.Int32
}

// Another returns the gauge for one more service, of which only the position shows. It comes before any report.
func (g *Gauge) Another() *Gauge {
	if g == nil {
		return nil
	}
	g.next = &Gauge{next: g.next}
	return g.next
}

// SetPosition reports how much of the log the service has applied.
func (g *Gauge) SetPosition(position int64) {
	if g != nil {
		g.position.Store(position)
	}
}

// Position is the slowest service's last report, or fallback when there is no gauge.
func (g *Gauge) Position(fallback int64) int64 {
	if g == nil {
		return fallback
	}
	position := g.position.Load()
	return min(position, g.next.Position(position))
}

// SetCongested reports whether replies to a session are waiting for its client to make room,
// and whether it has just made some.
func (g *Gauge) SetCongested(sessionID int64, congested, reading bool) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.congested == nil {
		g.congested = map[int64]bool{}
	}
	if congested {
		g.congested[sessionID] = reading
	} else {
		delete(g.congested, sessionID)
	}
	g.count.Store(int32(len(g.congested)))
}

// Congested costs one load while no session is.
func (g *Gauge) Congested(sessionID int64) bool {
	return g != nil && g.count.Load() > 0 && g.lookUp(sessionID)
}

// Reading reports that a congested session's client has taken replies since the last call.
func (g *Gauge) Reading(sessionID int64) bool {
	if !g.Congested(sessionID) {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	reading := g.congested[sessionID]
	if reading {
		g.congested[sessionID] = false
	}
	return reading
}

func (g *Gauge) lookUp(sessionID int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, congested := g.congested[sessionID]
	return congested
}
