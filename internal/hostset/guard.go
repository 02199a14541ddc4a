package hostset

import (
	"maps"
	"strings"
	"time"

	"github.com/skein/skein/internal/host"
)

// maxAnswers bounds the memory that strangers can take.
const maxAnswers = 1024

// Guard asks a Set on behalf of a loop that must not wait. It belongs to one goroutine.
type Guard struct {
	set     *Set
	worker  host.Worker
	answers map[string]*answer
}

type answer struct {
	asking         *host.Task
	found          bool
	allowed, known bool
	expiry         time.Time
}

// NewGuard does not take ownership of worker.
func NewGuard(set *Set, worker host.Worker) *Guard {
	return &Guard{set: set, worker: worker, answers: map[string]*answer{}}
}

// Check says whether an image's source identity is in the set. Until known is true, ask again on a later
// poll. An answer stands while it is being renewed: a refusal after a second, since a host may have moved.
// A repeated question allocates nothing.
func (g *Guard) Check(source string, now time.Time) (allowed, known bool) {
	key := source[:strings.LastIndexByte(source, ':')+1] // All ports of a host share one answer.
	if key == "" {
		key = source
	}
	a := g.answers[key]
	if a == nil {
		if len(g.answers) >= maxAnswers && !g.forgetStrangers(now) {
			return false, false
		}
		a = &answer{}
		g.answers[key] = a
	}
	switch {
	case a.asking != nil && !a.asking.Busy():
		a.asking, a.allowed, a.known, a.expiry = nil, a.found, true, now.Add(lookupPause)
		if a.allowed {
			a.expiry = now.Add(addressLife)
		}
	case a.asking == nil && !now.Before(a.expiry):
		g.ask(a, source, now)
	}
	return a.allowed, a.known
}

// forgetStrangers reports whether it made room. Open questions stay, so that the worker's queue is bounded too.
func (g *Guard) forgetStrangers(now time.Time) bool {
	maps.DeleteFunc(g.answers, func(_ string, a *answer) bool {
		return (a.asking == nil || !a.asking.Busy()) && (!a.found || a.known && now.After(a.expiry))
	})
	return len(g.answers) < maxAnswers
}

func (g *Guard) ask(a *answer, source string, now time.Time) {
	a.asking = host.Go(g.worker, func() error {
		a.found = g.set.Contains(Host(source), now)
		return nil
	})
}
