package clustersim

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/sim/simtime"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomSetup(seed uint64) setup {
	random := rand.New(rand.NewPCG(seed, 1))
	s := plainSetup(seed, pick(random, 1, 3, 3, 3, 3, 5, 5))
	s.termLength, s.mtu = pick(random, 64<<10, 64<<10, 256<<10), pick(random, 256, 1408, 1408)
	s.unsynced, s.apart, s.catchupPort = random.IntN(6) == 0, random.IntN(4) == 0, pick(random, 0, 9003)
	s.consensus.HeartbeatTimeout = pick(random, time.Second, 2*time.Second, 10*time.Second)
	s.consensus.StartupCanvassTimeout = 5 * time.Second
	if random.IntN(3) == 0 {
		s.consensus.Authenticator = longPrincipals
	}
	s.TaskDelay.Max = pick(random, time.Millisecond, 5*time.Millisecond, 50*time.Millisecond)
	s.Driver.CommandDelay.Max = pick(random, 200*time.Microsecond, 3*time.Millisecond, 30*time.Millisecond)
	s.Driver.BackPressure = pick(random, 0, 0, 0.05)
	s.consensus.ElectionTimeout = pick(random, time.Second, 200*time.Millisecond)
	s.services, s.mtuStep = pick(random, 1, 1, 1, 2), pick(random, 0, 32)
	s.filterICMP = random.IntN(4) == 0
	return s
}

// longPrincipals makes every session's opening span several frames.
var longPrincipals = consensus.AuthenticatorFunc(func(consensus.Attempt) (consensus.Verdict, error) {
	return consensus.Verdict{Principal: bytes.Repeat([]byte("p"), 3000)}, nil
})

// storm throws faults at a cluster under load.
type storm struct {
	*cluster
	calm simaeron.Conditions
	over bool
}

func runStorm(t *testing.T, s setup) *cluster {
	st := &storm{cluster: newCluster(t, s)}
	st.calm = st.Network.Conditions
	st.Log.Info("setup", "members", s.members, "services", s.services, "term_length", s.termLength, "mtu", s.mtu, "unsynced", s.unsynced, "apart", s.apart,
		"heartbeat_timeout", s.consensus.HeartbeatTimeout, "task_delay", s.TaskDelay.Max, "command_delay", s.Driver.CommandDelay.Max)
	for range 1 + st.Rand.IntN(3) {
		st.load(st.addUser())
	}
	// Each seed favours a few kinds of fault, which reaches corners that an even mix would not.
	all, faults := st.faults(), []func(*member){}
	for range 2 + st.Rand.IntN(8) {
		faults = append(faults, pick(st.Rand, all...))
	}
	for range 25 {
		st.pass(st.span())
		victim := pick(st.Rand, st.members...)
		if leader := st.leader(); leader != nil && st.Chance(0.4) {
			victim = leader
		}
		if victim.up() {
			pick(st.Rand, faults...)(victim)
		}
		if leader := st.leader(); leader != nil && st.Chance(0.2) {
			leader.toggle(toggleSnapshot)
		}
	}
	st.pass(st.span())
	st.end()
	st.finish()

	// Whatever was acknowledged must outlast the whole cluster going dark.
	for _, m := range st.members {
		st.kill(m)
	}
	st.finish()
	return st.cluster
}

// end disarms every trap and outwaits every pause.
func (s *storm) end() {
	s.over, s.Network.Conditions = true, s.calm
	for _, m := range s.members {
		m.onState = nil
		m.Disk.SetHook(nil)
		m.Disk.SetCapacity(roomyDisk)
		m.diskFull = false
	}
	s.Heal()
	s.pass(longestSpan + 2*time.Second)
}

const (
	longestSpan = 15 * time.Second
	roomyDisk   = 1 << 40
)

// span is anything from an instant to beyond every time-out.
func (s *storm) span() time.Duration {
	longest := pick(s.Rand, 100*time.Millisecond, 3*time.Second, 3*time.Second, longestSpan)
	return time.Duration(s.Rand.Int64N(int64(longest)))
}

func (s *storm) later(undo func()) {
	s.After(s.span(), func() {
		if !s.over {
			undo()
		}
	})
}

func (s *storm) load(u *user) {
	if s.over {
		return
	}
	for range min(pick(s.Rand, 1, 1, 1, 1, 3, 40), 100-len(u.queue)) {
		r := request{Length: uint16(s.Rand.IntN(pick(s.Rand, 64, 64, 64, 500, 6000))), CloseSession: s.Chance(0.002)}
		if s.Chance(0.1) {
			r.Offer = uint16(1 + s.Rand.IntN(3000))
		}
		if s.Chance(0.1) {
			r.TimerMillis = uint16(1 + s.Rand.IntN(3000))
		}
		if s.Chance(0.1) {
			r.Rearm, r.TimerMillis = pick[uint8](s.Rand, 1, 2), pick[uint16](s.Rand, 0, 1, 2, 300)
		}
		u.send(r)
	}
	s.After(s.Draw(simtime.Range{Max: 2 * time.Second}), func() { s.load(u) })
}

// kill is the worst that the setup promises to survive.
func (s *storm) kill(m *member) {
	if s.setup.unsynced {
		m.Crash()
	} else {
		m.PowerCut()
	}
	s.later(m.start)
}

func (s *storm) faults() []func(*member) {
	return []func(*member){
		s.kill, s.killAll, s.killProcess, s.killAtDiskCall, s.killInElection, s.splitInElection, s.failDisk, s.pause, s.splitAtRandom, s.spoilNetwork, s.suspend,
		s.flap, s.flap, s.flap, s.fillDisk, s.replaceDisk,
		func(m *member) { m.toggle(pick[int64](s.Rand, toggleShutdown, toggleAbort)) },
		func(m *member) { m.Crash(); s.later(m.start) },
		func(m *member) { m.stop(s.span()); s.later(m.start) },
		func(m *member) { s.Isolate(m.Host); s.later(s.Heal) },
		func(m *member) { s.split(m); s.later(s.Heal) },
		func(m *member) { s.Cut(m.Host, pick(s.Rand, s.members...).Host); s.later(s.Heal) },
		func(m *member) { s.Cut(pick(s.Rand, s.members...).Host, m.Host); s.later(s.Heal) },
		func(m *member) {
			s.Log.Info("service stalls", "host", m.Name)
			pick(s.Rand, m.containers...).Stall(s.span())
		},
	}
}

// killProcess leaves the driver running.
func (s *storm) killProcess(m *member) {
	s.Log.Info("process killed", "host", m.Name)
	m.process.Kill()
	m.killedAlone = true
	s.later(m.start)
}

func (s *storm) killAll(*member) {
	for _, m := range s.members {
		s.kill(m)
	}
}

// atDiskCall fires once, in the middle of whatever the member is writing.
func (s *storm) atDiskCall(m *member, fire func() error) {
	calls := s.Rand.IntN(pick(s.Rand, 5, 50))
	m.Disk.SetHook(func(op simdisk.Op, _ string) error {
		if op != simdisk.OpWrite && op != simdisk.OpSync && op != simdisk.OpSyncDir && op != simdisk.OpTruncate {
			return nil
		}
		if calls--; calls >= 0 {
			return nil
		}
		m.Disk.SetHook(nil)
		return fire()
	})
}

func (s *storm) killAtDiskCall(m *member) {
	s.atDiskCall(m, func() error { s.kill(m); return nil })
}

func (s *storm) failDisk(m *member) {
	s.atDiskCall(m, func() error {
		s.Log.Info("disk call fails", "host", m.Name)
		m.mayFail = true
		return syscall.EIO
	})
}

func (s *storm) fillDisk(m *member) {
	s.Log.Info("disk fills", "host", m.Name)
	m.mayFail, m.diskFull = true, true
	m.Disk.SetCapacity(m.Disk.Used() + s.Rand.Int64N(200<<10))
	s.later(func() { m.Disk.SetCapacity(roomyDisk) })
}

// replaceDisk is safe only while every other member holds all that this one does, and no election is under way.
func (s *storm) replaceDisk(m *member) {
	if len(s.members) > 1 && s.settled() {
		m.wipe()
		s.later(m.start)
	}
}

// inElection fires once, a few steps into the member's next election, which it brings about.
func (s *storm) inElection(m *member, fire func()) {
	steps := s.Rand.IntN(9)
	m.onState = func(consensus.ElectionState) {
		if steps--; steps < 0 {
			m.onState = nil
			s.After(s.Draw(simtime.Range{Max: 20 * time.Millisecond}), fire)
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

func (s *storm) pause(m *member) {
	duration := s.span()
	m.mayFail = m.mayFail || duration > s.setup.Driver.ClientTimeout
	m.Pause(duration)
}

func (s *storm) splitAtRandom(m *member) {
	s.split(m, pick(s.Rand, s.members...))
	s.later(s.Heal)
}

// flap deposes the leader, and then holds up the links between members at random, which makes rival candidates.
// Members that take a step in the election are now and then restarted at once.
func (s *storm) flap(*member) {
	until, pace := s.Elapsed()+s.span()+3*time.Second, pick(s.Rand, 5*time.Millisecond, 200*time.Millisecond, 2*time.Second)
	s.Log.Info("links flap", "until", until, "pace", pace)
	restart := func(m *member) {
		if !s.over {
			s.kill(m)
			m.start()
		}
	}
	shuffle := func(a *member) {
		for _, b := range s.others(a) {
			s.Network.SetCut(a.Addr, b.Addr, s.Chance(0.35))
			s.Network.SetCut(b.Addr, a.Addr, s.Chance(0.35))
		}
	}
	var again func()
	again = func() {
		if s.over || s.Elapsed() > until {
			s.Heal()
			return
		}
		shuffle(pick(s.Rand, s.members...))
		s.After(s.Draw(simtime.Range{Min: pace / 5, Max: 2 * pace}), again)
	}
	again()
	for _, m := range s.members {
		m.onState = func(consensus.ElectionState) {
			if s.Elapsed() < until && s.Chance(0.2) {
				shuffle(m)
			} else if s.Elapsed() < until && s.Chance(0.04) {
				s.After(s.Draw(simtime.Range{Max: 10 * time.Millisecond}), func() { restart(m) })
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

func (s *storm) suspend(m *member) {
	m.toggle(toggleSuspend)
	s.later(func() {
		if leader := s.leader(); leader != nil {
			leader.toggle(toggleResume)
		}
	})
}

func TestStorm(t *testing.T) {
	forSeeds(t, 40, func(t *testing.T, seed uint64) {
		c := runStorm(t, randomSetup(seed))
		t.Logf("%d members, %v, %d terms, %d entries, %d snapshots", len(c.members), c.Elapsed().Round(time.Second),
			len(c.oracle.leaders), len(c.oracle.history), len(c.oracle.snapshots)/2)
	})
}

func TestASeedReplaysExactly(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, seed uint64) {
		var traces [2]strings.Builder
		for i := range traces {
			s := randomSetup(seed)
			s.Trace = &traces[i]
			runStorm(t, s)
		}
		first, second := strings.Split(traces[0].String(), "\n"), strings.Split(traces[1].String(), "\n")
		for i := range first {
			require.Equal(t, first[i], second[i], "line %d", i)
		}
	})
}
