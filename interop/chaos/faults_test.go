package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/skein/skein/internal/netns"
	"github.com/skein/skein/internal/segment"
)

// A fault befalls one member, and returns what takes its cause away.
type fault struct {
	name   string
	inject func(s *site, victim *member) (heal func())
	// suits, if set, says which members can be the victim.
	suits func(*member) bool
	// alone keeps the fault apart from others: every member is whole before it, and again before the next.
	alone bool
	// stopsAll leaves no majority to serve.
	stopsAll bool
	// mayEnd lets the victim exit, with one clear error. After any other fault it must mend itself as it runs.
	mayEnd bool
}

// Faults of the disk are for Skein's members alone: Java 1.49.3 cannot mend its files, or start from a peer's snapshot.
func isSkein(m *member) bool { return !m.java }

// A short run gets through only the first few.
var faults = []fault{
	{name: "kill", inject: kill},
	{name: "partition", inject: partition},
	{name: "full-disk", inject: fillDisk, suits: isSkein, mayEnd: true},
	{name: "freeze", inject: freeze, mayEnd: true},
	{name: "wipe", inject: wipe, suits: isSkein, alone: true},
	{name: "stop", inject: stop, alone: true},
	{name: "mute", inject: mute},
	{name: "damage", inject: damage, suits: isSkein, alone: true},
	{name: "loss", inject: losePackets},
	{name: "deaf", inject: deafen},
	{name: "cut-link", inject: cutLink},
	{name: "kill-all", inject: killAll, stopsAll: true},
	{name: "kill-driver", inject: killDriver, suits: func(m *member) bool { return m.driverApart }, alone: true, mayEnd: true},
}

func kill(_ *site, victim *member) func() {
	victim.kill()
	return victim.start
}

func stop(_ *site, victim *member) func() {
	victim.stop()
	return victim.start
}

func freeze(_ *site, victim *member) func() {
	victim.signal(syscall.SIGSTOP)
	return func() { victim.signal(syscall.SIGCONT) }
}

func killAll(s *site, _ *member) func() {
	// Frozen first, no member outlives another.
	for _, m := range s.members {
		m.signal(syscall.SIGSTOP)
	}
	for _, m := range s.members {
		m.kill()
	}
	return func() {
		for _, m := range s.members {
			m.start()
		}
	}
}

func killDriver(s *site, victim *member) func() {
	victim.killDriver()
	return func() {
		s.await(fmt.Sprint(victim, " to notice that its driver is dead"), func() error {
			if !victim.up() {
				return errors.New("it has not been started again")
			}
			return nil
		})
	}
}

func (s *site) others(victim *member) []*member {
	return slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == victim })
}

// drop loses a share of the packets on each link for which cut is true. Clients reach every member all along,
// so that one that wrongly thinks it leads is asked.
func (s *site) drop(percent int, cut func(from, to *member) bool) (heal func()) {
	for _, to := range s.members {
		var rules []string
		for _, from := range s.others(to) {
			if cut(from, to) {
				rules = append(rules, netns.DropFrom(from.host, percent))
			}
		}
		s.must(to.host.Filter(rules...))
	}
	return func() { s.drop(0, func(_, _ *member) bool { return false }) }
}

// partition cuts off as large a minority as there is.
func partition(s *site, victim *member) func() {
	minority := append([]*member{victim}, s.others(victim)[:len(s.members)/2-1]...)
	return s.drop(100, func(from, to *member) bool { return slices.Contains(minority, from) != slices.Contains(minority, to) })
}

func deafen(s *site, victim *member) func() {
	return s.drop(100, func(_, to *member) bool { return to == victim })
}

func mute(s *site, victim *member) func() {
	return s.drop(100, func(from, _ *member) bool { return from == victim })
}

func cutLink(s *site, victim *member) func() {
	peer := s.others(victim)[s.random.IntN(len(s.members)-1)]
	return s.drop(100, func(from, to *member) bool { return from == victim && to == peer || from == peer && to == victim })
}

func losePackets(s *site, victim *member) func() {
	percent := 5 + s.random.IntN(26)
	s.say("  %d%% of its packets", percent)
	return s.drop(percent, func(from, to *member) bool { return from == victim || to == victim })
}

func (m *member) filler() string { return filepath.Join(m.dir, "filler") }

// fillDisk shrinks the file system and fills the rest, and then makes the log outgrow the segments that it has.
func fillDisk(s *site, victim *member) func() {
	resize := func(size string) { s.must(unix.Mount("", victim.dir, "", unix.MS_REMOUNT, size)) }
	const room = 4 << 20
	var fs unix.Statfs_t
	s.must(unix.Statfs(victim.dir, &fs))
	resize(fmt.Sprint("size=", int64(fs.Blocks-fs.Bfree)*fs.Bsize+room))
	if err := os.WriteFile(victim.filler(), make([]byte, 4*room), 0o644); !errors.Is(err, unix.ENOSPC) {
		s.must(errors.Join(errors.New("the disk did not fill"), err))
	}
	s.addBallast()
	s.awaitBallast()
	return func() {
		resize(diskSize)
		s.must(os.Remove(victim.filler()))
	}
}

// damage flips bits in what the member needs for its next start, and brings that about. Damage that nobody reads
// would pile up on every member, until no sound copy was left.
func damage(s *site, victim *member) func() {
	logID, snapshot, err := victim.stored()
	s.must(err)
	commit := victim.status().commit
	stopped := s.random.IntN(2) == 0
	if stopped {
		victim.stop()
	}
	recording, from, to := logID, snapshot.LogPosition, commit
	if snapshot.LogPosition > 0 && (from >= to || s.random.IntN(2) == 0) {
		recording = append(snapshot.Services, snapshot.Module)[s.random.IntN(2)]
		contents, err := os.ReadFile(filepath.Join(victim.archiveDir(), segment.Name(recording, 0)))
		s.must(err)
		from, to = 0, int64(len(bytes.TrimRight(contents, "\x00")))
	}
	for range 3 {
		position := from + s.random.Int64N(max(to-from, 1))
		name, offset := segment.Name(recording, position-position%segmentLength), position%segmentLength
		s.say("  %s at %d, with the log in recording %d (stopped: %t)", name, offset, logID, stopped)
		s.must(flip(filepath.Join(victim.archiveDir(), name), offset, 1<<s.random.IntN(8)))
	}
	return func() {
		if !stopped {
			victim.kill()
		}
		victim.start()
	}
}

func flip(path string, offset int64, bits byte) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var b [1]byte
	if _, err = file.ReadAt(b[:], offset); err == nil {
		_, err = file.WriteAt([]byte{b[0] ^ bits}, offset)
	}
	return errors.Join(err, file.Close())
}

func wipe(s *site, victim *member) func() {
	victim.kill()
	s.must(errors.Join(os.RemoveAll(victim.clusterDir()), os.RemoveAll(victim.archiveDir())))
	return victim.start
}
