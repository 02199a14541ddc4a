package clusterenv

import (
	"sync"
	"sync/atomic"
)

// Gauge tells a module how the service in its own process is doing, which the protocol between them does not.
// It is safe for concurrent use. A nil Gauge takes reports and shows nothing.
type Gauge struct {
	position atomic.Int64

	mu        sync.Mutex
	congested map[int64]struct{}
	count     atomic.Int32
}

// SetPosition reports how much of the log the service has applied.
func (g *Gauge) SetPosition(position int64) {
	if g != nil {
		g.position.Store(position)
	}
}

// Position is the service's last report, or fallback when there is no gauge.
func (g *Gauge) Position(fallback int64) int64 {
	if g == nil {
		return fallback
	}
	return g.position.Load()
}

// SetCongested reports whether replies to a session are waiting for its client to make room.
func (g *Gauge) SetCongested(sessionID int64, congested bool) {
	if g == nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.congested == nil {
		g.congested = map[int64]struct{}{}
	}
	if congested {
		g.congested[sessionID] = struct{}{}
	} else {
		delete(g.congested, sessionID)
	}
	g.count.Store(int32(len(g.congested)))
}

// Congested costs one load while no session is.
func (g *Gauge) Congested(sessionID int64) bool {
	return g != nil && g.count.Load() > 0 && g.lookUp(sessionID)
}

func (g *Gauge) lookUp(sessionID int64) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	_, congested := g.congested[sessionID]
	return congested
}
