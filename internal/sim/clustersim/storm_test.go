package clustersim

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simtime"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// plan is what a seed decides before its storm begins.
type plan struct {
	setup
	faults int
	// beat is the scale of the storm's waits. The longest, five beats, outlasts every time-out.
	beat   time.Duration
	backup bool
	// heavy sends enough for the log to be purged. mute keeps one member's pulses from the others and theirs from it,
	// so that they take each other for Java members.
	heavy, mute bool
}

// One storm in longOdds is long and runs on the stock timers.
const longOdds = 32

func randomPlan(seed uint64) plan {
	random := rand.New(rand.NewPCG(seed, 1))
	p := plan{setup: plainSetup(seed, pick(random, 1, 3, 3, 3, 3, 3, 3, 5, 5)), backup: random.IntN(6) == 0}
	p.termLength, p.mtu = pick(random, 64<<10, 64<<10, 256<<10), pick(random, 256, 1408, 1408)
	p.unsynced, p.apart, p.catchupPort = random.IntN(6) == 0, random.IntN(4) == 0, pick(random, 0, 9003)
	p.services, p.mtuStep = pick(random, 1, 1, 1, 2), pick(random, 0, 32)
	p.filterICMP, p.maxIOLength = random.IntN(4) == 0, pick[int32](random, 4<<10, 4<<10, 32<<10)
	p.Driver.BackPressure = pick(random, 0, 0, 0.05)
	p.consensus.AllowedHosts = []string{vaultName}
	if random.IntN(3) == 0 {
		p.consensus.Authenticator = longPrincipals
	}
	switch kind := random.IntN(8); {
	case kind < 3 && !p.backup:
		p.termLength, p.segmentTerms, p.heavy = 64<<10, 1, true
		p.consensus.RetainSnapshots, p.consensus.SnapshotBytes = pick(random, 1, 1, 2), pick[int64](random, 0, 20<<10, 60<<10)
		p.consensus.AbsentReaderTimeout = time.Second
	case kind == 3:
		p.mute = true
	}
	if random.IntN(longOdds) == 0 {
		p.makeLong(random)
	} else {
		p.makeShort(random)
	}
	return p
}

func (p *plan) makeLong(random *rand.Rand) {
	p.faults, p.beat, p.IdleBackoff = 25, 3*time.Second, pick(random, 0, 50*time.Millisecond, 50*time.Millisecond)
	p.consensus.HeartbeatTimeout = pick(random, time.Second, 2*time.Second, 10*time.Second)
	p.consensus.ElectionTimeout = pick(random, time.Second, 200*time.Millisecond)
	p.consensus.FailoverTimeout = 800 * time.Millisecond
	p.consensus.StartupCanvassTimeout = 5 * time.Second
	p.TaskDelay.Max = pick(random, time.Millisecond, 5*time.Millisecond, 50*time.Millisecond)
	p.Driver.CommandDelay.Max = pick(random, 200*time.Microsecond, 3*time.Millisecond, 30*time.Millisecond)
}

// makeShort shrinks every time-out, so that little of the storm is spent waiting.
func (p *plan) makeShort(random *rand.Rand) {
	const ms = time.Millisecond
	p.faults, p.beat, p.IdleBackoff = 3+random.IntN(6), 500*ms, 40*ms
	p.clientPace, p.restartDelay = 300*ms, 300*ms
	c, d := &p.consensus, &p.Driver
	c.HeartbeatTimeout, c.ElectionTimeout = pick(random, 500*ms, 500*ms, 1000*ms), pick(random, 200*ms, 200*ms, 500*ms)
	c.FailoverTimeout = pick(random, c.HeartbeatTimeout, 400*ms)
	c.StartupCanvassTimeout, c.SessionTimeout, c.TerminationTimeout = time.Second, 1500*ms, time.Second
	d.TimerInterval, d.Linger, d.ConnectionTimeout, d.ImageTimeout, d.ClientTimeout = 100*ms, 500*ms, time.Second, 2*time.Second, 2*time.Second
	p.TaskDelay.Max, d.CommandDelay.Max = pick(random, ms, 5*ms, 20*ms), pick(random, ms/5, 3*ms, 10*ms)
}

// longPrincipals makes every session's opening span several frames.
var longPrincipals = consensus.AuthenticatorFunc(func(consensus.Attempt) (consensus.Verdict, error) {
	return consensus.Verdict{Principal: bytes.Repeat([]byte("p"), 3000)}, nil
})

// storm throws faults at a cluster under load.
type storm struct {
	*cluster
	plan  plan
	vault *vault
	calm  simaeron.Conditions
	over  bool
	// furthestClock is the greatest offset that any member's clock has had.
	furthestClock time.Duration

	// struck counts faults by kind, and exposed the damaged members that were restarted to read their files.
	struck  map[string]int
	exposed int
	// recovery is how long a healed majority took to serve.
	recovery time.Duration
}

func newStorm(t testing.TB, p plan) *storm {
	s := &storm{cluster: newCluster(t, p.setup), plan: p, struck: map[string]int{}}
	s.calm = s.Network.Conditions
	s.Log.Info("setup", "members", p.members, "services", p.services, "term_length", p.termLength, "mtu", p.mtu, "unsynced", p.unsynced,
		"apart", p.apart, "filter_icmp", p.filterICMP, "backup", p.backup, "retain", p.consensus.RetainSnapshots, "mute", p.mute, "faults", p.faults,
		"heartbeat_timeout", p.consensus.HeartbeatTimeout, "task_delay", p.TaskDelay.Max, "command_delay", p.Driver.CommandDelay.Max)
	return s
}

func (s *storm) run(kinds []faultKind) {
	if s.plan.backup {
		s.vault = newVault(s)
	}
	if s.plan.mute {
		s.mute(pick(s.Rand, s.members...))
	}
	if s.Chance(0.3) {
		for _, m := range s.members {
			s.stepClock(m, s.clockError())
		}
	}
	for range 1 + s.Rand.IntN(3) {
		s.load(s.addUser())
	}
	s.rage(kinds)
	s.healMajority()
	s.healAll()
	s.finish()
	s.checkLeaks((*member).cutShort)
	if s.vault != nil {
		s.vault.finish()
	}

	// Whatever was acknowledged must outlast the whole cluster going dark.
	s.killAll(nil)
	s.finish()
	s.checkLeaks((*member).cutShort)
}

func (s *storm) rage(kinds []faultKind) {
	// Each seed favours a few kinds of fault, which reaches corners that an even mix would not.
	var favoured []faultKind
	for range 2 + s.Rand.IntN(8) {
		favoured = append(favoured, pick(s.Rand, kinds...))
	}
	if s.Chance(0.8) {
		s.within(2*s.plan.beat, func() bool { return len(s.oracle.history) > 3 })
	}
	for range s.plan.faults {
		s.lull()
		// A fault that does not fit the moment gives its turn to another.
		for range 4 {
			victim, kind := pick(s.Rand, s.members...), pick(s.Rand, favoured...)
			if leader := s.leader(); leader != nil && s.Chance(0.4) {
				victim = leader
			}
			if victim.up() && (kind.fits == nil || kind.fits(s, victim)) {
				s.Log.Info("fault", "kind", kind.name, "host", victim.Name)
				s.struck[kind.name]++
				kind.strike(s, victim)
				break
			}
		}
		if leader := s.leader(); leader != nil && s.Chance(0.3) {
			leader.toggle(toggleSnapshot)
		}
		if s.vault != nil && s.Chance(0.3) {
			s.vault.upset()
		}
	}
	s.lull()
}

// lull waits for the next fault. Half of the time it ends early, just after some step of an election or a recovery.
func (s *storm) lull() {
	last := s.oracle.steps + 1 + s.Rand.IntN(12*len(s.members))
	if early := s.Chance(0.5); s.within(s.span(), func() bool { return early && s.oracle.steps >= last }) {
		s.pass(s.Draw(simtime.Range{Max: 20 * time.Millisecond}))
	}
}

// span is anything from an instant to beyond every time-out.
func (s *storm) span() time.Duration {
	beat := s.plan.beat
	return time.Duration(s.Rand.Int64N(int64(pick(s.Rand, 100*time.Millisecond, beat, beat, 5*beat))))
}

// after drops what is not yet due when the storm ends.
func (s *storm) after(delay time.Duration, run func()) {
	s.After(delay, func() {
		if !s.over {
			run()
		}
	})
}

func (s *storm) later(undo func()) { s.after(s.span(), undo) }

func (s *storm) load(u *user) {
	longestTimer := int(s.plan.beat.Milliseconds())
	for range min(pick(s.Rand, 1, 1, 1, 1, 3, 40), 100-len(u.queue)) {
		r := request{Length: uint16(s.Rand.IntN(pick(s.Rand, 64, 64, 64, 500, 6000))), CloseSession: s.Chance(0.002)}
		if s.plan.heavy {
			r.Length = uint16(s.Rand.IntN(7000))
		}
		if s.Chance(0.1) {
			r.Offer = uint16(1 + s.Rand.IntN(3000))
		}
		if s.Chance(0.1) {
			r.TimerMillis = uint16(1 + s.Rand.IntN(longestTimer))
		}
		if s.Chance(0.1) {
			r.Rearm, r.TimerMillis = pick[uint8](s.Rand, 1, 2), pick[uint16](s.Rand, 0, 1, 2, 300)
		}
		u.send(r)
	}
	s.after(s.Draw(simtime.Range{Max: s.plan.beat + 500*time.Millisecond}), func() { s.load(u) })
}

// recoveryBound is how soon a healed majority must serve a new client.
func (s *storm) recoveryBound() time.Duration {
	return 20*time.Second + 2*s.setup.Driver.ClientTimeout + 3*s.setup.consensus.HeartbeatTimeout
}

// healMajority ends the storm for a bare majority, and checks that it serves. The others stay as they are, or get worse.
func (s *storm) healMajority() {
	s.over, s.Network.Conditions = true, s.calm
	majority := slices.DeleteFunc(slices.Clone(s.members), (*member).impaired)
	s.Rand.Shuffle(len(majority), func(i, j int) { majority[i], majority[j] = majority[j], majority[i] })
	if quorum := len(s.members)/2 + 1; len(majority) >= quorum {
		majority = majority[:quorum]
	} else {
		// A new cluster needs all of its members once.
		majority = s.members
	}
	for _, m := range s.members {
		m.onState = nil
		s.Network.SetCut(m.Addr, s.outside.Addr, false)
		s.Network.SetCut(s.outside.Addr, m.Addr, false)
	}
	for _, m := range s.others(majority...) {
		if s.Chance(0.3) {
			s.kill(m)
		}
	}
	for _, m := range majority {
		for _, other := range majority {
			s.Network.SetCut(m.Addr, other.Addr, false)
		}
	}
	s.nurse(majority)
	healed := s.Elapsed()
	s.probe("a healed majority", s.recoveryBound())
	s.recovery = s.Elapsed() - healed
}

// nurse clears the members' lasting faults, starts them, and outwaits their pauses.
func (s *storm) nurse(members []*member) {
	for _, m := range members {
		s.Log.Info("healed", "host", m.Name)
		m.mendDisk()
		m.start()
		m.Driver().SetCongestion(0)
	}
	for _, m := range members {
		s.pass(m.heldUntil - s.Elapsed())
	}
}

func (s *storm) healAll() {
	s.Heal()
	for _, u := range s.users {
		u.stop()
	}
	// A timer that was set by a fast clock would otherwise wait for the others to reach it.
	for _, m := range s.members {
		s.stepClock(m, s.furthestClock-m.ClockOffset())
	}
	s.nurse(s.members)
	s.exposeDamage()
}

func TestASeedReplaysExactly(t *testing.T) {
	forSeeds(t, 20, func(t *testing.T, seed uint64) {
		var traces [2]strings.Builder
		var tallies [3]tally
		for i := range tallies {
			p := randomPlan(seed)
			if i < len(traces) {
				p.Trace = &traces[i]
			}
			s := newStorm(t, p)
			s.run(chosenFaults(t))
			tallies[i].add(s)
		}
		first, second := strings.Split(traces[0].String(), "\n"), strings.Split(traces[1].String(), "\n")
		for i := range first {
			require.Equal(t, first[i], second[i], "line %d", i)
		}
		require.Equal(t, tallies[0], tallies[2], "tracing must not change the run")
	})
}
