package mixed

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	stormTime = flag.Duration("storm", 0, "how long TestStorm runs")
	stormSeed = flag.Uint64("seed", 1, "the seed of TestStorm's choices")
)

// TestStorm ends members at any moment, also while they elect and catch up, and brings them back as any kind.
func TestStorm(t *testing.T) {
	if *stormTime == 0 {
		t.Skip("needs -storm")
	}
	random := rand.New(rand.NewPCG(*stormSeed, 0))
	kinds := []kind{java, java, skein, skein, goServiceUnderJava, javaServiceUnderGo}
	s := startSite(t, java, skein, skein)
	for end := time.Now().Add(*stormTime); time.Now().Before(end); {
		if random.IntN(4) == 0 {
			s.leader().toggle(toggleSnapshot)
		}
		for victim, more := s.leader(), true; more; victim, more = s.members[random.IntN(len(s.members))], random.IntN(3) > 0 {
			victim.kill()
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
			victim.kind = kinds[random.IntN(len(kinds))]
			victim.start()
			time.Sleep(time.Duration(random.IntN(2000)) * time.Millisecond)
		}
		s.reconnect()
		s.agree()
	}
}
