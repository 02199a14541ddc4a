package clustersim

import (
	"slices"
	"syscall"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/sim/simdisk"
	"github.com/skein/skein/internal/votefile"
)

const roomyDisk = 1 << 40

var changingOps = []simdisk.Op{simdisk.OpWrite, simdisk.OpSync, simdisk.OpSyncDir, simdisk.OpTruncate}

// atDiskCall fires once, in the middle of whatever is being written.
func (s *storm) atDiskCall(d *simdisk.Disk, fire func() error) {
	calls := s.Rand.IntN(pick(s.Rand, 5, 50))
	d.SetHook(func(op simdisk.Op, _ string) error {
		if !slices.Contains(changingOps, op) || s.over {
			return nil
		}
		if calls--; calls >= 0 {
			return nil
		}
		d.SetHook(nil)
		return fire()
	})
}

func (s *storm) killAtDiskCall(m *member) {
	s.atDiskCall(m.Disk, func() error { s.kill(m); return nil })
}

func (s *storm) failDisk(m *member) {
	s.atDiskCall(m.Disk, func() error {
		s.Log.Info("disk call fails", "host", m.Name)
		m.mayFail = true
		return syscall.EIO
	})
}

// breakDisk fails some or all calls of a few kinds for a while, over restarts too.
func (s *storm) breakDisk(m *member) {
	ops, share := pick(s.Rand, changingOps, []simdisk.Op{simdisk.OpSync}, []simdisk.Op{simdisk.OpRead}, nil), pick(s.Rand, 0.05, 0.3, 1)
	s.Log.Info("disk breaks", "host", m.Name, "calls", ops, "share", share)
	m.mayFail, m.diskBroken = true, true
	m.Disk.SetHook(func(op simdisk.Op, _ string) error {
		if (ops == nil || slices.Contains(ops, op)) && s.Chance(share) {
			return syscall.EIO
		}
		return nil
	})
	s.later(m.mendDisk)
}

func (s *storm) fillDisk(m *member) {
	m.mayFail, m.diskFull = true, true
	m.Disk.SetCapacity(m.Disk.Used() + s.Rand.Int64N(pick[int64](s.Rand, 8<<10, 200<<10)))
	s.later(m.mendDisk)
}

// mendDisk ends errors and the lack of space. Damage stays.
func (m *member) mendDisk() {
	m.Disk.SetHook(nil)
	m.Disk.SetCapacity(roomyDisk)
	m.diskFull, m.diskBroken = false, false
}

// impaired is true of a member that may have lost something that it had synced, or cannot rule that out.
func (m *member) impaired() bool {
	names, _ := m.Disk.Inspect().List(clusterDir)
	return m.damaged || slices.Contains(names, votefile.RecoveringName) || !slices.Contains(names, votefile.Name)
}

// mayImpair keeps a majority whole.
func (s *storm) mayImpair(m *member) bool {
	return len(slices.DeleteFunc(s.others(m), (*member).impaired)) > len(s.members)/2
}

// spot is a byte of a file.
type spot struct {
	file   string
	offset int64
}

// flipKind flips one bit among the spots that find lists.
func flipKind(name string, find func(*storm, *member, *archive) []spot) faultKind {
	kind := faultKind{name: name}
	spots := func(s *storm, m *member) []spot {
		if a, err := s.oracle.openArchive(m.Host); err == nil {
			return find(s, m, a)
		}
		return nil
	}
	kind.fits = func(s *storm, m *member) bool { return !s.setup.unsynced && s.mayImpair(m) && len(spots(s, m)) > 0 }
	kind.strike = func(s *storm, m *member) {
		// The newest bytes matter most, since they are the ones that can pass for a torn write.
		all := spots(s, m)
		s.flip(m, pick(s.Rand, pick(s.Rand, all, all[len(all)*9/10:])...))
	}
	return kind
}

func (s *storm) flip(m *member, at spot) {
	s.oracle.checkLog(m)
	mask := byte(1) << s.Rand.IntN(8)
	if !m.Disk.Flip(at.file, at.offset, mask) {
		s.fail("%s has no byte %+v", m.Name, at)
	}
	s.Log.Info("bit flipped", "host", m.Name, "file", at.file, "offset", at.offset, "mask", mask)
	m.mayFail, m.damaged = true, true
	if s.Chance(0.7) {
		s.kill(m)
	}
}

// inFrames lists the spots that choose picks in each frame, as far as the recording is sound.
func inFrames(a *archive, recordingID, to int64, choose func(frame.Frame) (offset int, ok bool)) (spots []spot) {
	recording, _ := a.catalog.Get(recordingID)
	_ = a.walk(recordingID, 0, to, func(position int64, f frame.Frame) error {
		if offset, ok := choose(f); ok {
			base := recording.Base(position)
			spots = append(spots, spot{a.File(recordingID, base), position - base + int64(offset)})
		}
		return nil
	})
	return spots
}

func (s *storm) inPayload(f frame.Frame) (int, bool) {
	length := len(f) - frame.HeaderLength
	return frame.HeaderLength + s.Rand.IntN(max(length, 1)), length > 0
}

func inLog(m *member, a *archive, choose func(frame.Frame) (int, bool)) []spot {
	id, err := a.logID()
	if err != nil {
		return nil
	}
	return inFrames(a, id, max(m.status.AppendPosition, 0), choose)
}

func inSnapshots(a *archive, choose func(frame.Frame) (int, bool)) (spots []spot) {
	for _, e := range a.snapshots() {
		spots = append(spots, inFrames(a, e.RecordingID, -1, choose)...)
	}
	return spots
}

func logPayload(s *storm, m *member, a *archive) []spot      { return inLog(m, a, s.inPayload) }
func snapshotPayload(s *storm, _ *member, a *archive) []spot { return inSnapshots(a, s.inPayload) }

// headerBytes lists one byte in the given range of each frame's header.
func headerBytes(from, to int) func(*storm, *member, *archive) []spot {
	return func(s *storm, m *member, a *archive) []spot {
		choose := func(frame.Frame) (int, bool) { return from + s.Rand.IntN(to-from), true }
		return append(inSnapshots(a, choose), inLog(m, a, choose)...)
	}
}

// exposeDamage restarts each damaged member, so that it reads its files, and has it mend what it finds.
// Damage that it has no cause to read stays.
func (s *storm) exposeDamage() {
	for _, m := range s.members {
		if m.damaged {
			m.Crash()
			m.start()
			s.exposed++
		}
	}
}
