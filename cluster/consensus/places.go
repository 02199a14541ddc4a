package consensus

import (
	"cmp"
	"slices"
	"time"

	"github.com/skein/skein/internal/stream"
)

const (
	// lobbySpare is how many connects beyond the session limit may wait at once. Each holds a publication.
	lobbySpare = 16
	// A closed publication lingers in the driver, so a visitor that gets no session keeps its place for a while
	// from its arrival. Otherwise quick refusals could fill the driver's memory. One that was answered, and
	// whose publication is small or sparse, keeps it only briefly.
	placeHold, briefHold = 5 * time.Second, 100 * time.Millisecond
)

// place is a visitor's share of the lobby. A closed session that is being seen out has the zero place.
type place struct {
	host    string
	arrived time.Time
	hold    time.Duration
}

func (b *lobby) limit() int { return b.m.cfg.MaxSessions + lobbySpare }

// isJudged keeps a place taken for as long as the authenticator has work for it, so that work cannot pile up.
func (v *visitor) isJudged() bool { return v.judge != nil && v.judge.Busy() }

func (v *visitor) keepsPlace(now time.Time) bool { return v.isJudged() || now.Sub(v.arrived) < v.hold }

// makeRoom reports whether a request may wait. A full lobby takes a place from the host that has most, and within
// a host from the stream that has most, so a flood of requests shuts out only its sender.
func (b *lobby) makeRoom(host string, image stream.Image) bool {
	if len(b.visitors) < b.limit() {
		return true
	}
	hosts, images := map[string]int{}, map[stream.Image]int{}
	for _, v := range b.visitors {
		hosts[v.host]++
		images[v.image]++
	}
	if len(b.visitors)-hosts[""] < b.limit() {
		return true
	}
	var victim *visitor
	for _, v := range b.visitors {
		if v.host != "" && !v.isJudged() &&
			(victim == nil || cmp.Or(hosts[v.host]-hosts[victim.host], images[v.image]-images[victim.image]) > 0) {
			victim = v
		}
	}
	if victim == nil {
		return false
	}
	excess := hosts[victim.host] - hosts[host]
	if victim.host == host {
		excess = images[victim.image] - images[image]
	}
	// Between equals a place changes hands only once its holder has had its time.
	if excess < 0 || excess <= 1 && b.m.now.Sub(victim.arrived) < placeHold {
		return false
	}
	victim.disconnect()
	b.visitors = slices.DeleteFunc(b.visitors, func(v *visitor) bool { return v == victim })
	return true
}
