package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOneTimerTooManyStopsTheMemberAndAHigherLimitLosesNothing(t *testing.T) {
	s, m := startOne(t, property("skein.max.timers", "2"))
	u := s.connect()
	for _, request := range []string{"timer 9000001", "timer 9000002", "timer 9000002", "cancel 9000001", "timer 9000003", "add a"} {
		u.call(request)
	}
	u.send("timer 500")
	assert.ErrorContains(t, m.failure(), "more than 2 timers: raise skein.max.timers")

	m.cfg.Properties["skein.max.timers"] = "3"
	s.start()
	s.awaitEntries("a", "timer 500")
}
