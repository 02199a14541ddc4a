package chaos

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

var (
	duration = flag.Duration("for", 12*time.Second, "how long to go on starting faults")
	seed     = flag.Uint64("seed", 1, "chooses the faults and the requests; 0 is a new one each time")
	size     = flag.Int("members", 3, "3 or 5")
	only     = flag.String("faults", "", "the faults to use, with commas between; the default is all")
	hold     = flag.Duration("hold", time.Second, "the longest that a fault lasts beyond the majority's return to service")
	keep     = flag.Bool("keep", false, "keep the logs, the history and the files of a run that passes")
)

func TestChaosAllGo(t *testing.T) { runChaos(t, func(uint64) int { return 0 }) }

// An odd seed makes Java's members a minority, and an even one a majority.
func TestChaosBesideJava(t *testing.T) {
	testenv.Jar(t)
	runChaos(t, func(seed uint64) int { return *size/2 + 1 - int(seed%2) })
}

// tally is what one kind of fault has come to.
type tally struct {
	times, onLeader int
	gap             time.Duration
}

func runChaos(t *testing.T, javaMembers func(seed uint64) int) {
	t.Parallel()
	require.Contains(t, []int{3, 5}, *size, "-members")
	chosen := chooseFaults(t)
	if !testenv.InOwnNetwork(t, "ip link set lo up; mount -t tmpfs tmpfs /dev/shm") {
		return
	}
	for *seed == 0 {
		*seed = uint64(rand.Uint32())
	}
	s := startSite(t, *seed, *size, javaMembers(*seed))
	s.say("seed %d: %d members, of which Java runs %d", *seed, *size, javaMembers(*seed))
	stopClients := s.startClients(*seed)
	s.converge()
	s.history.takeGap()

	tallies := map[string]tally{}
	defer func() { s.report(tallies) }()
	// Faults are dealt from a deck, so that every kind comes soon. It is in order the first time.
	deck := chosen
	for end := time.Now().Add(*duration); time.Now().Before(end); deck = deck[1:] {
		if len(deck) == 0 {
			deck = slices.Clone(chosen)
			s.random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		sum := tallies[deck[0].name]
		if s.round(deck[0]) {
			sum.onLeader++
		}
		sum.times++
		sum.gap = max(sum.gap, s.history.takeGap())
		tallies[deck[0].name] = sum
		s.must(s.history.check(s.evidence))
	}

	s.converge()
	s.compareSnapshots()
	stopClients()
	s.readEveryKey()
	s.must(s.history.check(s.evidence))
}

func chooseFaults(t *testing.T) (chosen []fault) {
	if *only == "" {
		return faults
	}
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		require.GreaterOrEqual(t, i, 0, "-faults: there is no fault %q", name)
		chosen = append(chosen, faults[i])
	}
	return chosen
}

// round lets one fault come and go, and reports whether it befell the leader.
func (s *site) round(f fault) (onLeader bool) {
	oneIn := func(n int) bool { return s.random.IntN(n) == 0 }
	var (
		aimAtLeader, snapshot, ballast = oneIn(2), oneIn(3), oneIn(4)
		brief, hurry, compare          = oneIn(5), oneIn(3), oneIn(2)
		pick                           = s.random.Int()
		lasts                          = time.Duration(s.random.Int64N(int64(*hold) + 1))
		offset                         = time.Duration(s.random.Int64N(int64(3 * time.Millisecond)))
	)
	if f.alone {
		s.converge()
	}
	leader, _ := s.leader()
	victims := slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return f.suits != nil && !f.suits(m) })
	victim := victims[pick%len(victims)]
	if aimAtLeader && slices.Contains(victims, leader) {
		victim = leader
	}
	s.say("%s %v, with %v leading", f.name, victim, leader)
	if ballast {
		s.addBallast()
	}
	if snapshot && !f.alone {
		leader.askForSnapshot()
	}
	// The fault comes while requests are in flight.
	s.pause(s.untilBeat() + offset)
	if f.mayEnd {
		victim.mayEnd.Store(true)
	}
	heal := f.inject(s, victim)

	if brief || f.stopsAll {
		// The cause goes away while the others are still coming to terms with it.
		s.pause(lasts / 4)
	} else {
		s.awaitService()
		s.pause(lasts)
		s.awaitService()
	}
	s.say("  heal")
	heal()
	if hurry && !f.alone {
		// The next fault finds this one's victim still catching up.
		s.awaitService()
		return victim == leader
	}
	s.converge()
	if compare {
		s.compareSnapshots()
	}
	return victim == leader
}

func (s *site) report(tallies map[string]tally) {
	h := s.history
	h.mu.Lock()
	defer h.mu.Unlock()
	out := tabwriter.NewWriter(s.t.Output(), 0, 0, 2, ' ', 0)
	fmt.Fprintf(out, "%v: %d operations answered, %d of unknown outcome, %d keys, %d snapshots compared, %d exits of members\n",
		h.now().Round(time.Second), h.answered, h.unknown, len(h.keys), s.snapshots, s.restarts.Load())
	fmt.Fprintln(out, "fault\ttimes\ton the leader\tlongest gap")
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		sum := tallies[name]
		fmt.Fprintf(out, "%s\t%d\t%d\t%v\n", name, sum.times, sum.onLeader, sum.gap.Round(time.Millisecond))
	}
	s.failOn(out.Flush())
}
