package clustersim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/sim/simdisk"
)

// strayRecording describes one that the member could never use, unless it is excused.
func (a *archive) strayRecording(excused func(catalog.Recording) bool) error {
	valid := slices.DeleteFunc(slices.Clone(a.entries), func(e recordinglog.Entry) bool { return e.Invalid })
	for r := range a.catalog.All() {
		i := slices.IndexFunc(valid, func(e recordinglog.Entry) bool { return e.RecordingID == r.RecordingID })
		if r.State == catalog.Valid && !excused(r) && (i < 0 || valid[i].Type == recordinglog.Snapshot && !slices.ContainsFunc(valid, func(e recordinglog.Entry) bool {
			return e.Type == recordinglog.Snapshot && e.ServiceID == recordinglog.ModuleID && e.LogPosition == valid[i].LogPosition
		})) {
			return fmt.Errorf("recording %d on stream %d is neither the log nor part of a whole snapshot", r.RecordingID, r.StreamID)
		}
	}
	return nil
}

func (a *archive) straySegment() error {
	listing, err := a.List()
	if len(listing.Discarded) > 0 {
		return fmt.Errorf("%v are still there", listing.Discarded)
	}
	for id, bases := range listing.Bases {
		if r, known := a.catalog.Entry(id); !known || r.State != catalog.Valid || bases[0] < r.Base(r.StartPosition) {
			return fmt.Errorf("no recording covers %s", a.File(id, bases[0]))
		}
	}
	return err
}

// cutShort is true of what a member may keep after a crash: its own unfinished snapshots, until retention
// passes them, and the start of its first log. A service that could not read the member's mark leaves none.
func (m *member) cutShort(r catalog.Recording) bool {
	var own clusterenv.Ownership
	text, _ := disk.ReadFile(m.Disk.Inspect(), clusterDir+"/"+clusterenv.RetentionName)
	if r.StreamID == logStream {
		return r.StopPosition <= int64(r.TermLength)
	}
	return !strings.Contains(r.OriginalChannel, "skein-owner") || json.Unmarshal(text, &own) == nil && strings.Contains(r.OriginalChannel, own.Owner)
}

func nothing(*member, catalog.Recording) bool { return false }

// checkLeaks gives the members of a quiet cluster time to delete what they have condemned.
func (c *cluster) checkLeaks(excused func(*member, catalog.Recording) bool) {
	c.t.Helper()
	for _, m := range c.members {
		for giveUp, clean := c.Elapsed()+patience, false; !clean; {
			c.oracle.inspect(m.Host, func(a *archive) error {
				err := a.strayRecording(func(r catalog.Recording) bool { return excused(m, r) })
				// Files that a failing disk would not delete go at the archive's next start.
				if err == nil && !m.mayFail {
					err = a.straySegment()
				}
				if clean = err == nil; c.Elapsed() < giveUp {
					return nil
				}
				return err
			})
			if !clean {
				c.pass(250 * time.Millisecond)
			}
		}
	}
}

func TestAPowerCutAtAnyPointOfASnapshotAndItsPurgeLeaksNothing(t *testing.T) {
	for calls, cut := 0, true; cut; calls++ {
		t.Run(fmt.Sprint("call=", calls), func(t *testing.T) {
			setup := plainSetup(uint64(calls), 1)
			setup.consensus.RetainSnapshots, setup.segmentTerms, setup.IdleBackoff = 1, 1, 40*time.Millisecond
			s := &scene{cluster: newCluster(t, setup)}
			s.user, cut = s.addUser(), false
			s.snapshot()
			s.grow(70 << 10)
			m, left := s.leader(), calls
			m.Disk.SetHook(func(op simdisk.Op, path string) error {
				if (op == simdisk.OpSync || op == simdisk.OpSyncDir) && !strings.Contains(path, "mark") {
					if left--; left == -1 {
						cut = true
						m.PowerCut()
					}
				}
				return nil
			})
			require.True(t, m.toggle(toggleSnapshot))
			s.within(5*time.Second, func() bool { return cut })
			m.Disk.SetHook(nil)
			s.finish()
			s.user = s.addUser()
			s.user.exchange(request{})
			s.snapshot()
			s.checkLeaks(nothing)
		})
	}
}

func TestAnEmptyMembersInterruptedCopiesAreDeleted(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		s.grow(400 << 10)
		require.NoError(t, s.handOver(s.first, consensus.AnyMember))
		s.await("every member", s.settled)
		s.first.wipe()
		for range 3 {
			s.first.start()
			known := slices.Max(append(s.recordings(s.first), -1))
			s.await("a new copy", func() bool { return slices.Max(append(s.recordings(s.first), -1)) > known })
			s.first.Crash()
		}
		s.finish()
		s.checkLeaks(nothing)
	})
}

// recordUnmarked leaves a recording in a member's archive, as a Java program would.
func (s *scene) recordUnmarked(m *member, streamID int32) int64 {
	before := s.recordings(m)
	process := m.Start()
	streams := process.Env("java").Streams
	archive, err := archiveclient.New(streams, archiveclient.Config{})
	require.NoError(s.t, err)
	process.Add("java", archive)
	archive.StartRecording(wiring.SnapshotChannel, streamID, archiveclient.Local, true)
	streams.AddExclusivePublication(wiring.SnapshotChannel, streamID)
	s.await("the recording", func() bool { return len(s.recordings(m)) > len(before) })
	return slices.Max(s.recordings(m))
}

func TestAnothersRecordingsOnTheSnapshotStreamsAreKept(t *testing.T) {
	play(t, 1, retaining, func(s *scene) {
		s.snapshot()
		foreign := []int64{s.recordUnmarked(s.first, wiring.ServiceSnapshotStream), s.recordUnmarked(s.first, wiring.ModuleSnapshotStream)}
		s.restartWhole(s.first)
		s.user = s.addUser()
		for range 3 {
			s.user.exchange(request{})
			s.snapshot()
			s.pass(time.Second)
		}
		require.Subset(t, s.recordings(s.first), foreign)
	})
}

func TestAnOlderClusterDirectoryCostsNoRecording(t *testing.T) {
	play(t, 1, nil, func(s *scene) {
		s.snapshot()
		s.pass(time.Second)
		older := map[string][]byte{clusterDir + "/" + recordinglog.Name: nil, clusterDir + "/" + clusterenv.RetentionName: nil}
		for path := range older {
			text, err := disk.ReadFile(s.first.Disk.Inspect(), path)
			require.NoError(t, err)
			older[path] = text
		}
		s.user.exchange(request{})
		s.snapshot()
		s.first.Crash()
		before := s.recordings(s.first)
		for path, text := range older {
			require.NoError(t, disk.WriteAtomic(s.first.Disk.Mount(), path, text))
		}
		s.first.start()
		s.pass(3 * time.Second)
		require.Subset(t, s.recordings(s.first), before)
	})
}

func TestWhatAToolHasInvalidatedOrSeededAwayIsKept(t *testing.T) {
	for name, change := range map[string]func(recordinglog.Entries) recordinglog.Entries{
		"invalidated": func(entries recordinglog.Entries) recordinglog.Entries {
			entries[len(entries)-1].Invalid, entries[len(entries)-2].Invalid = true, true
			return entries
		},
		"dropped": func(entries recordinglog.Entries) recordinglog.Entries { return slices.Delete(entries, 1, 3) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 1, nil, func(s *scene) {
				s.snapshot()
				s.pass(time.Second)
				s.snapshot()
				s.first.Crash()
				before, fsys := s.recordings(s.first), s.first.Disk.Mount()
				entries, err := recordinglog.Read(fsys, clusterDir)
				require.NoError(t, err)
				require.NoError(t, change(entries).Replace(fsys, clusterDir))
				s.restartWhole(s.first)
				s.pass(3 * time.Second)
				require.Subset(t, s.recordings(s.first), before)
			})
		})
	}
}

func TestTheListOfSnapshotsDoesNotGrowWithThoseThatAreGone(t *testing.T) {
	play(t, 1, retaining, func(s *scene) {
		for range 10 {
			s.snapshot()
			s.pass(2 * time.Second)
		}
		list, err := disk.ReadFile(s.first.Disk.Inspect(), clusterDir+"/"+recordinglog.Name)
		require.NoError(t, err)
		require.Len(t, list, 64*(1+3*2), "a term, and room for three sets")
	})
}
