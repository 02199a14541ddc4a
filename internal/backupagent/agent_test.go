package backupagent

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
)

func (r *rig) awaitSnapshot(position int64) {
	r.t.Helper()
	r.await("the snapshot to be stored", func() bool { return r.agent.Status().Snapshot >= position })
}

func (r *rig) counter(typeID int32) int64 {
	counters := r.agent.env.Streams.Counters()
	info, found := clusterenv.FindCounter(counters, typeID, 0)
	require.True(r.t, found)
	value, _ := counters.Value(info.ID, info.RegistrationID)
	return value
}

func TestCopiesTheLogAndEachSnapshotAndSaysSo(t *testing.T) {
	r := newRig(t, 1, 3, func(r *rig) { r.cfg.Interval = time.Hour })
	first := r.snapshot()
	r.startBackup()
	r.awaitSnapshot(first)
	r.pass(3 * time.Second)

	second, began := r.snapshot(), r.Elapsed()
	r.awaitSnapshot(second)
	assert.Less(t, r.Elapsed()-began, 2*time.Second, "a new snapshot does not wait for the hourly query")
	r.checkCopy()

	states, kinds := map[State]bool{}, map[EventKind]bool{}
	for _, e := range r.events {
		states[e.Status.State], kinds[e.Kind] = true, true
	}
	assert.Len(t, states, 6, "every state but RESET_BACKUP and CLOSED")
	assert.Equal(t, map[EventKind]bool{StateChanged: true, Answered: true, Listed: true, Progressed: true}, kinds)
	assert.EqualValues(t, 2, r.counter(CounterSnapshots))
	assert.EqualValues(t, BackingUp, r.counter(CounterState))
	assert.Equal(t, r.agent.Status().Position, r.counter(CounterPosition))
	assert.Zero(t, r.counter(CounterErrors))

	// Each recording of a set was fetched straight after the one before, while that replay lingered.
	source := r.members[r.agent.Status().Source].Host
	theirs, own := r.entries(source), r.entries(r.vault)
	require.Len(t, own, len(theirs))
	_, originals := r.recordings(source)
	for i, e := range own[1:] {
		original, _ := originals.Get(theirs[i+1].RecordingID)
		assert.Equal(t, theirs[i+1].ServiceID, e.ServiceID)
		assert.Equal(t, r.print(source, original.RecordingID, 0, original.StopPosition), r.print(r.vault, e.RecordingID, 0, original.StopPosition))
	}
}

func TestComplainsWhenNoMemberSuits(t *testing.T) {
	r := newRig(t, 1, 1, func(r *rig) { r.cfg.Source = Follower })
	r.startBackup()
	r.await("a warning", func() bool { return len(r.warnings()) > 0 })
	assert.ErrorContains(t, r.warnings()[0], "member 0 is not a FOLLOWER")
}

func TestAToolBringsTheNextQueryForward(t *testing.T) {
	r := newRig(t, 1, 1, func(r *rig) { r.cfg.Interval = time.Hour })
	r.startBackup()
	r.checkCopy()
	r.events = nil
	answered := func() bool { return slices.ContainsFunc(r.events, func(e Event) bool { return e.Kind == Answered }) }
	require.False(t, r.within(5*time.Second, answered))
	r.agent.counters.nextQuery.Set(0)
	assert.True(t, r.within(time.Second, answered))
}

func TestAcceptsASnapshotOfAnEarlierTerm(t *testing.T) {
	for _, fromSnapshot := range []bool{false, true} {
		t.Run(fmt.Sprint("fromSnapshot=", fromSnapshot), func(t *testing.T) {
			r := newRig(t, 2, 3, func(r *rig) { r.cfg.FromSnapshot = fromSnapshot })
			r.pass(3 * time.Second)
			position := r.snapshot()
			r.pass(time.Second)
			for _, m := range r.members {
				m.Crash()
			}
			r.startMembers()
			require.Positive(t, r.leader().module.Status().Term)
			r.startBackup()
			r.awaitSnapshot(position)
			r.checkCopy()
			assert.Equal(t, fromSnapshot, r.agent.store.log.StartPosition > 0)
		})
	}
}

func TestLeavesASourceWhoseRoleNoLongerSuits(t *testing.T) {
	for _, source := range []Source{Leader, Follower} {
		t.Run(string(source), func(t *testing.T) {
			r := newRig(t, 3, 3, func(r *rig) { r.cfg.Source = source })
			r.startBackup()
			r.checkCopy()
			first := r.members[r.agent.Status().Source]
			require.Equal(t, source == Leader, first.leads())
			for first.leads() == (source == Leader) {
				old := r.leader()
				// With the third member behind, only the source can take over.
				for _, m := range r.members {
					if source == Follower && m != old && m != first {
						r.Cut(old.Host, m.Host)
					}
				}
				r.pass(300 * time.Millisecond)
				old.Crash()
				r.Heal()
				r.leader()
				r.startMembers()
				r.pass(5 * time.Second)
			}
			r.await("another source", func() bool { s := r.agent.Status(); return s.State == BackingUp && s.Source != first.id })
			r.checkCopy()
			assert.Equal(t, source == Leader, r.members[r.agent.Status().Source].leads())
		})
	}
}

func TestResumesAfterACrashInEveryState(t *testing.T) {
	for _, powerCut := range []bool{false, true} {
		t.Run(fmt.Sprint("powerCut=", powerCut), func(t *testing.T) {
			r := newRig(t, 4, 3)
			random := rand.New(rand.NewPCG(4, 0))
			var held int64
			for range 2 {
				for _, state := range []State{LiveLogRecord, LiveLogReplay, UpdateRecordingLog, SnapshotRetrieve, BackingUp, BackupQuery, ResetBackup} {
					r.snapshot()
					r.startBackup()
					r.await("the backup to read its files", r.agent.Ready)
					r.pass(20 * time.Millisecond)
					require.GreaterOrEqual(t, max(r.agent.Status().Position, 0), held, "nothing that was reported is lost")
					r.vault.Crash()

					r.snapshot()
					r.events = nil
					r.startBackup()
					if state == ResetBackup {
						r.Isolate(r.vault)
					}
					r.await(state.String(), func() bool {
						return r.agent.Ready() && slices.ContainsFunc(r.events, func(e Event) bool { return e.Status.State == state })
					})
					r.pass(time.Duration(random.Int64N(int64(time.Millisecond))))
					if held = r.agent.Status().Position; powerCut {
						r.vault.PowerCut()
					} else {
						r.vault.Crash()
					}
					r.Heal()
				}
			}
			r.startBackup()
			r.awaitSnapshot(r.snapshot())
			r.checkCopy()
		})
	}
}

func TestKeepsItsCopyWhenItsListIsLost(t *testing.T) {
	list, note := filepath.Join(place.Cluster, recordinglog.Name), filepath.Join(place.Cluster, backupdir.NoteName)
	for name, lose := range map[string]func(r *rig, fsys disk.FS, older []byte) error{
		"deleted":       func(_ *rig, fsys disk.FS, _ []byte) error { return fsys.Remove(list) },
		"with its note": func(_ *rig, fsys disk.FS, _ []byte) error { return errors.Join(fsys.Remove(list), fsys.Remove(note)) },
		"emptied":       func(_ *rig, fsys disk.FS, _ []byte) error { return disk.WriteAtomic(fsys, list, nil) },
		"older, and the cluster is gone": func(r *rig, fsys disk.FS, older []byte) error {
			r.Isolate(r.vault)
			return disk.WriteAtomic(fsys, list, older)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, 3)
			r.startBackup()
			r.awaitSnapshot(r.snapshot())
			older, err := disk.ReadFile(r.vault.Disk.Inspect(), list)
			require.NoError(t, err)
			r.awaitSnapshot(r.snapshot())
			r.vault.Crash()
			copied := r.entries(r.vault)
			require.NoError(t, lose(r, r.vault.Disk.Mount(), older))
			for range 2 {
				r.startBackup()
				r.pass(5 * time.Second)
				r.vault.Crash()
			}
			_, recordings := r.recordings(r.vault)
			for _, e := range copied {
				_, kept := recordings.Get(e.RecordingID)
				require.True(t, kept, "recording %d", e.RecordingID)
			}
		})
	}
}

func TestRidesThroughRandomFaults(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			r := newRig(t, seed, 3, func(r *rig) {
				r.cfg.Source, r.cfg.FromSnapshot = []Source{Any, Leader, Follower}[seed%3], seed%2 == 1
			})
			r.snapshot()
			r.startBackup()
			for range 15 {
				switch m := r.members[random.IntN(len(r.members))]; random.IntN(6) {
				case 0:
					m.PowerCut()
				case 1:
					r.Isolate(m.Host)
				case 2:
					// A leader without followers goes on appending, and the backup can still reach it.
					for _, other := range r.members {
						r.Cut(other.Host, m.Host)
					}
				case 3:
					require.NoError(t, r.process.Err())
					r.vault.PowerCut()
					r.startBackup()
				case 4:
					r.Isolate(r.vault)
				default:
					r.leader().askForSnapshot()
				}
				r.pass(time.Duration(random.Int64N(int64(4 * time.Second))))
				r.Heal()
				r.startMembers()
				r.pass(time.Duration(random.Int64N(int64(time.Second))))
			}
			r.pass(15 * time.Second)
			r.awaitSnapshot(r.snapshot())
			r.checkCopy()
		})
	}
}

func TestStopsRatherThanMixInAnotherCluster(t *testing.T) {
	for name, test := range map[string]struct {
		otherRuns time.Duration
		laterTerm bool
	}{
		"with a longer log":                     {otherRuns: 20 * time.Second},
		"with a shorter log":                    {},
		"with a shorter log in an earlier term": {laterTerm: true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 5, 1)
			if test.laterTerm {
				r.members[0].Crash()
				r.startMembers()
				r.pass(30 * time.Second)
			}
			r.startBackup()
			r.pass(5 * time.Second)
			r.awaitSnapshot(r.snapshot())
			r.checkCopy()
			require.NoError(t, r.process.Stop())
			r.members[0].Crash()
			entries := r.entries(r.vault)
			_, before := r.recordings(r.vault)

			r.addCluster("other", 1)
			r.pass(test.otherRuns)
			r.snapshot()
			r.startBackup()
			require.ErrorIs(t, r.failure(), ErrDiverged)
			_, after := r.recordings(r.vault)
			assert.Equal(t, entries, r.entries(r.vault))
			assert.Equal(t, slices.Collect(before.All()), slices.Collect(after.All()))
		})
	}
}

func TestStopsWhenItsArchiveOrItsClientHasGone(t *testing.T) {
	t.Run("archive", func(t *testing.T) {
		r := newRig(t, 6, 1)
		r.startBackup()
		r.catchUp()
		require.NoError(t, r.archive.Close())
		require.ErrorIs(t, r.failure(), ErrLocalArchive)
		assert.ErrorContains(t, r.process.Err(), "local archive not connected")
		assert.Positive(t, r.agent.Status().Errors)
		assert.Equal(t, Closed, r.agent.Status().State)
	})
	t.Run("client", func(t *testing.T) {
		r := newRig(t, 6, 1)
		r.startBackup()
		r.catchUp()
		r.archive.Stall(time.Hour)
		r.process.Pause(15 * time.Second)
		require.ErrorIs(t, r.failure(), ErrAeronClosed)
		assert.ErrorContains(t, r.process.Err(), "unexpected Aeron close")
	})
}

func TestRefusesAMembersDirectory(t *testing.T) {
	r := newRig(t, 7, 1)
	r.members[0].Crash()
	_, err := Claim(envOf(r.members[0].Start(), "backup"))
	assert.ErrorContains(t, err, "belongs to a cluster member")
}
