package aeron_test

import (
	"testing"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

// scenarios must hold on every kind of driver. They share one of each, since a JVM is slow to start.
var scenarios = []struct {
	name string
	run  func(*testing.T, *rig)
}{
	{"messages of every size arrive over IPC", func(t *testing.T, r *rig) { everySizeArrives(t, r, ipc) }},
	{"messages of every size arrive over UDP", func(t *testing.T, r *rig) { everySizeArrives(t, r, udp(t)) }},
	{"a batch arrives in order, up to a message that is too long", batchesArrive},
	{"exactly the committed claims arrive", committedClaimsArrive},
	{"exclusive publications have their own sessions", exclusiveSessionsDiffer},
	{"a shared publication takes concurrent writers", concurrentWriters},
	{"write errors name their cause", writeErrors},
	{"a full stream reports its max position", maxPosition},
	{"blocks and long padding copy a stream exactly", blocksCopyAStream},
	{"subscribers of one log keep their own positions", ownPositions},
	{"a closed image keeps its final state", finalState},
	{"a revoked publication closes its image", revoke},
	{"a rejected image tells the publisher why", reject},
	{"port zero is resolved", portZero},
	{"a publication's destinations come and go", publicationDestinations},
	{"a subscription's destinations come and go", subscriptionDestinations},
	{"counters are shared between clients", sharedCounters},
	{"a static counter outlives its client", staticCounter},
	{"a refused add gives the driver's error", refusedAdd},
	{"a canceled add leaves nothing behind", canceledAdd},
	{"the next session id is free", nextSessionID},
}

func TestEveryDriver(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"embedded": func(t *testing.T) string { return testenv.EmbeddedDriver(t, brisk...).Dir() },
		"stock":    func(t *testing.T) string { return testenv.StockDriver(t, brisk...).Dir() },
		"java":     func(t *testing.T) string { return testenv.JavaDriver(t, brisk...).Dir() },
	} {
		t.Run(name, func(t *testing.T) {
			dir := start(t)
			for _, scenario := range scenarios {
				t.Run(scenario.name, func(t *testing.T) { scenario.run(t, connect(t, aeron.Config{Dir: dir})) })
			}
		})
	}
}
