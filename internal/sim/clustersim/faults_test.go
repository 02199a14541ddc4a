package clustersim

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simtime"
)

var faultNames = flag.String("faults", "", "draw storms' faults from these kinds only, separated by commas")

// faultKind is something that a storm does to a running member.
type faultKind struct {
	name   string
	strike func(*storm, *member)
	// fits, when set, says whether the cluster promises to survive the fault at this moment.
	fits func(*storm, *member) bool
	// extra is added to its weight of one.
	extra int
}

var faultKinds = []faultKind{
	{name: "power-cut", strike: (*storm).kill},
	{name: "blackout", strike: (*storm).killAll},
	{name: "crash", strike: func(s *storm, m *member) { m.Crash(); s.later(m.start) }},
	{name: "kill-process", strike: (*storm).killProcess},
	{name: "kill-at-disk-call", strike: (*storm).killAtDiskCall, extra: 1},
	{name: "kill-in-election", strike: (*storm).killInElection, extra: 1},
	{name: "clean-stop", strike: func(s *storm, m *member) { m.stop(s.span()); s.later(m.start) }},
	{name: "leave", strike: (*storm).leave},
	{name: "transfer", strike: (*storm).transfer, fits: leads},
	{name: "pause", strike: (*storm).pause},
	{name: "stall-service", strike: (*storm).stall},
	{name: "clock-jump", strike: func(s *storm, m *member) { s.stepClock(m, s.clockError()) }},

	{name: "isolate", strike: func(s *storm, m *member) { s.Isolate(m.Host); s.later(s.Heal) }},
	{name: "split", strike: func(s *storm, m *member) { s.split(m); s.later(s.Heal) }},
	{name: "split-pair", strike: func(s *storm, m *member) { s.split(m, pick(s.Rand, s.members...)); s.later(s.Heal) }},
	{name: "split-in-election", strike: (*storm).splitInElection},
	{name: "cut-out", strike: func(s *storm, m *member) { s.Cut(m.Host, pick(s.Rand, s.members...).Host); s.later(s.Heal) }},
	{name: "cut-in", strike: func(s *storm, m *member) { s.Cut(pick(s.Rand, s.members...).Host, m.Host); s.later(s.Heal) }},
	{name: "flap", strike: (*storm).flap, extra: 3},
	{name: "spoil-network", strike: (*storm).spoilNetwork},
	{name: "lose-images", strike: (*storm).loseImages},
	{name: "back-pressure", strike: (*storm).congest},

	{name: "fail-disk-call", strike: (*storm).failDisk},
	{name: "break-disk", strike: (*storm).breakDisk},
	{name: "fill-disk", strike: (*storm).fillDisk},
	{name: "replace-disk", strike: func(s *storm, m *member) { m.wipe(); s.later(m.start) }, fits: (*storm).mayImpair, extra: 1},
	flipKind("flip-log", logPayload),
	flipKind("flip-snapshot", snapshotPayload),
	flipKind("flip-frame-form", headerBytes(0, 8)),
	flipKind("flip-frame-place", headerBytes(8, 32)),

	{name: "suspend", strike: (*storm).suspend, fits: leads},
	{name: "shutdown", strike: func(s *storm, m *member) { m.toggle(pick[int64](s.Rand, toggleShutdown, toggleAbort)) }, fits: leads},
}

func leads(s *storm, m *member) bool { return m == s.leader() }

// chosenFaults lists each kind as often as its weight.
func chosenFaults(t testing.TB) (kinds []faultKind) {
	for _, kind := range faultKinds {
		if *faultNames == "" {
			kinds = append(kinds, slices.Repeat([]faultKind{kind}, 1+kind.extra)...)
		}
	}
	for name := range strings.FieldsFuncSeq(*faultNames, func(r rune) bool { return r == ',' }) {
		i := slices.IndexFunc(faultKinds, func(kind faultKind) bool { return kind.name == name })
		require.GreaterOrEqual(t, i, 0, "-faults: there is no kind %q", name)
		kinds = append(kinds, faultKinds[i])
	}
	return kinds
}

// kill is the worst that the setup promises to survive.
func (s *storm) kill(m *member) {
	if m.heldUntil = 0; s.setup.unsynced {
		m.Crash()
	} else {
		m.PowerCut()
	}
	s.later(m.start)
}

func (s *storm) killAll(*member) {
	for _, m := range s.members {
		s.kill(m)
	}
}

// killProcess leaves the driver running.
func (s *storm) killProcess(m *member) {
	m.process.Kill()
	m.killedAlone = true
	s.later(m.start)
}

// leave can outlast the storm, whose end would drop the restart.
func (s *storm) leave(m *member) { m.leave(func() { s.After(s.span(), m.start) }) }

func (s *storm) transfer(m *member) {
	m.transfer(pick(s.Rand, consensus.AnyMember, pick(s.Rand, s.members...).id))
}

// inElection fires once, a few steps into the member's next election, which it brings about.
func (s *storm) inElection(m *member, fire func()) {
	steps := s.Rand.IntN(9)
	m.onState = func(consensus.ElectionState) {
		if steps--; steps < 0 {
			m.onState = nil
			s.after(s.Draw(simtime.Range{Max: 20 * time.Millisecond}), fire)
		}
	}
	if leader := s.leader(); leader != nil {
		s.kill(leader)
	}
}

func (s *storm) killInElection(m *member) { s.inElection(m, func() { s.kill(m) }) }

func (s *storm) splitInElection(m *member) {
	s.inElection(m, func() { s.split(m); s.later(s.Heal) })
}

// hold draws the length of a pause or a stall.
func (s *storm) hold(m *member) time.Duration {
	duration := s.span()
	m.heldUntil = max(m.heldUntil, s.Elapsed()+duration)
	return duration
}

func (s *storm) pause(m *member) {
	duration := s.hold(m)
	m.mayFail = m.mayFail || duration > s.setup.Driver.ClientTimeout
	m.Pause(duration)
}

func (s *storm) stall(m *member) { pick(s.Rand, m.containers...).Stall(s.hold(m)) }

// clockError is anything from what time synchronisation leaves to a wrong date, either way.
func (s *storm) clockError() time.Duration {
	most := pick(s.Rand, 20*time.Millisecond, s.plan.beat, 5*s.plan.beat, 24*time.Hour)
	return time.Duration(s.Rand.Int64N(int64(2*most))) - most
}

func (s *storm) stepClock(m *member, by time.Duration) {
	if by != 0 {
		m.mayFail = m.mayFail || by > s.setup.Driver.ClientTimeout
		m.JumpClock(by)
		s.furthestClock = max(s.furthestClock, m.ClockOffset())
	}
}

// flap deposes the leader, and then holds up the links between members at random, which makes rival candidates.
// Members that take a step in the election are now and then restarted at once.
func (s *storm) flap(*member) {
	beat := s.plan.beat
	until, pace := s.Elapsed()+s.span()+beat, pick(s.Rand, 5*time.Millisecond, beat/10, beat/2)
	s.Log.Info("links flap", "until", until, "pace", pace)
	restart := func(m *member) {
		s.kill(m)
		m.start()
	}
	shuffle := func(a *member) {
		for _, b := range s.others(a) {
			s.Network.SetCut(a.Addr, b.Addr, s.Chance(0.35))
			s.Network.SetCut(b.Addr, a.Addr, s.Chance(0.35))
		}
	}
	var again func()
	again = func() {
		if s.Elapsed() > until {
			s.Heal()
			return
		}
		shuffle(pick(s.Rand, s.members...))
		s.after(s.Draw(simtime.Range{Min: pace / 5, Max: 2 * pace}), again)
	}
	again()
	for _, m := range s.members {
		m.onState = func(consensus.ElectionState) {
			if s.Elapsed() < until && s.Chance(0.2) {
				shuffle(m)
			} else if s.Elapsed() < until && s.Chance(0.04) {
				s.after(s.Draw(simtime.Range{Max: 10 * time.Millisecond}), func() { restart(m) })
			}
		}
	}
	if leader := s.leader(); leader != nil {
		restart(leader)
	}
}

func (s *storm) spoilNetwork(*member) {
	s.Network.Conditions = simaeron.Conditions{
		Delay: simtime.Range{Min: s.calm.Delay.Min, Max: pick(s.Rand, time.Millisecond, 30*time.Millisecond, 300*time.Millisecond)},
		Loss:  pick(s.Rand, 0, 0.05, 0.3), Reorder: pick(s.Rand, 0, 0.1),
	}
	s.Log.Info("network spoiled", "conditions", s.Network.Conditions)
	s.later(func() { s.Network.Conditions = s.calm })
}

// loseImages takes a few images from the member, now or as they appear, and sometimes one from the clients.
func (s *storm) loseImages(m *member) {
	for range 1 + s.Rand.IntN(4) {
		s.after(s.Draw(simtime.Range{Max: s.plan.beat}), func() {
			if m.up() {
				m.Driver().LoseImage()
			}
		})
	}
	if s.Chance(0.3) {
		s.outside.Driver().LoseImage()
	}
}

func (s *storm) congest(m *member) {
	driver := m.Driver()
	driver.SetCongestion(pick(s.Rand, 0.5, 0.9, 1, 1))
	s.later(func() { driver.SetCongestion(0) })
}

func (s *storm) suspend(m *member) {
	m.toggle(toggleSuspend)
	s.later(func() {
		if leader := s.leader(); leader != nil {
			leader.toggle(toggleResume)
		}
	})
}
