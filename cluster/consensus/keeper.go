package consensus

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

const keeperPace = 250 * time.Millisecond

// keeper deletes what nobody needs: snapshots beyond those to be retained, the log before them, and whatever was left unfinished.
// The archive may hold others' recordings too, so it deletes only those that are condemned, or retired in recording.log.
type keeper struct {
	m       *Module
	routine *routine.Routine
	began   time.Time

	memo
	// unstored says that memo has changed since stored.
	unstored bool
	stored   time.Time

	// expectations counts the occasions on which copies were announced.
	expectations int
	// told counts the claims that have been passed on.
	told int
	// triedFloor is the floor as of the last look at the log.
	triedFloor int64
	// tidy says that no purge can have stopped between moving the log's start and deleting the segments.
	tidy bool
}

// memo is what the keeper must know after a crash.
type memo struct {
	clusterenv.Ownership
	Log *knownLog `json:"log,omitempty"`
	// Unsurveyed is the lowest recording id that may be a stray snapshot.
	Unsurveyed int64 `json:"unsurveyed"`
	// Expected has the fingerprints of the recordings that are being copied from a peer, to ids from CopiesFrom on.
	Expected   []int64 `json:"expected,omitempty"`
	CopiesFrom int64   `json:"copiesFrom"`
	// Condemned recordings are deleted once recording.log does not name them.
	Condemned []int64 `json:"condemned,omitempty"`
	// Recent has the positions of the last few snapshots, retained or not.
	Recent  []int64                `json:"recent,omitempty"`
	Backups map[string]backupClaim `json:"backups,omitempty"`
}

func newMemo(m *Module) memo {
	return memo{Ownership: clusterenv.Ownership{Owner: strconv.FormatUint(m.env.Rand.Uint64(), 36)}, Backups: map[string]backupClaim{}}
}

func openKeeper(m *Module) (*keeper, error) {
	k := &keeper{m: m, began: m.env.Now()}
	path := filepath.Join(m.env.Dir, clusterenv.RetentionName)
	text, err := disk.ReadFile(m.env.Disk, path)
	if errors.Is(err, fs.ErrNotExist) {
		k.memo, k.unstored = newMemo(m), true
	} else if err != nil {
		return nil, err
	} else if err := json.Unmarshal(text, &k.memo); err != nil {
		return nil, fmt.Errorf("%s is damaged, and may be deleted: %w", path, err)
	}
	if k.Backups == nil {
		k.Backups = map[string]backupClaim{}
	}
	k.routine = routine.Start(k.run)
	return k, nil
}

// recover comes before anything is recorded.
func (k *keeper) recover(r *routine.Routine) error {
	m := k.m
	m.archive.Ownership, m.ledger.keeper = k.Ownership, k
	// These were about to lose their names, and the crash has spared them.
	before := len(k.Condemned)
	k.Condemned = slices.DeleteFunc(k.Condemned, m.ledger.terms.Names)
	k.unstored = k.unstored || len(k.Condemned) < before
	// Seeding starts positions again.
	k.Recent = slices.DeleteFunc(k.Recent, func(position int64) bool { return position > m.ledger.end })
	return k.report(errors.Join(k.findStrayCopies(r), k.store(r)))
}

func (k *keeper) run(r *routine.Routine) error {
	m := k.m
	// A log that is being copied has no name yet.
	copied := func() bool { return len(k.Expected) > 0 && m.ledger.terms.RecordingID() != none }
	hasWork := func() bool {
		return m.cfg.RetainSnapshots > 0 || k.unstored || len(k.Condemned)+len(m.ledger.terms.Retired()) > 0 || copied() || k.logIsNew()
	}
	for {
		err := r.Until("something to delete", routine.Forever, hasWork)
		if err == nil && copied() {
			err = k.findStrayCopies(r)
		}
		if isFinal(err) {
			return err
		}
		// On a full disk the memo cannot be stored, which must not keep room from being made.
		if err = errors.Join(err, k.noteLog(r), k.sweep(r), k.store(r)); m.cfg.RetainSnapshots > 0 && !isFinal(err) {
			err = errors.Join(err, k.purge(r))
		}
		if err := k.report(err); err != nil {
			return err
		}
		if err := r.Sleep(keeperPace); err != nil {
			return err
		}
	}
}

// report returns only an error that is final.
func (k *keeper) report(err error) error {
	if err == nil || isFinal(err) {
		return err
	}
	k.m.errors.Warn(k.m.now, fmt.Errorf("retention: %w", err))
	return nil
}

// condemn comes before a recording loses its name, so that no crash can leak it.
func (k *keeper) condemn(r *routine.Routine, ids ...int64) error {
	for _, id := range ids {
		k.add(id)
	}
	// Another routine may be storing them at this moment, and fail.
	k.unstored = true
	return k.store(r)
}

func (k *keeper) add(id int64) {
	if id != none && !slices.Contains(k.Condemned, id) {
		k.Condemned, k.unstored = append(k.Condemned, id), true
	}
}

func (k *keeper) store(r *routine.Routine) error {
	if !k.unstored {
		return nil
	}
	text, err := json.Marshal(&k.memo)
	if env := k.m.env; err == nil {
		k.unstored, k.stored = false, k.m.now
		err = r.Delegate(k.m.clerk, func() error {
			return disk.WriteAtomic(env.Disk, filepath.Join(env.Dir, clusterenv.RetentionName), text)
		})
	}
	k.unstored = k.unstored || err != nil
	return err
}

// list names a set durably. It takes the place of any other at its position.
func (k *keeper) list(r *routine.Routine, set recordinglog.SnapshotSet) error {
	m := k.m
	var replaced []int64
	for e := range m.ledger.terms.SnapshotsAt(set.TermID, set.LogPosition) {
		if !e.Invalid || e.Retired {
			replaced = append(replaced, e.RecordingID)
		}
	}
	if len(replaced) > 0 {
		if err := k.report(k.condemn(r, replaced...)); err != nil {
			return err
		}
	}
	if err := m.ledger.terms.AppendSnapshots(set); err != nil {
		return err
	}
	k.noteSnapshot(set.LogPosition)
	return m.ledger.awaitTermsStored(r)
}

// sweep leaves a recording that is still being read or written for next time.
func (k *keeper) sweep(r *routine.Routine) error {
	m, log := k.m, k.m.ledger
	for _, id := range slices.Concat(log.terms.Retired(), k.Condemned) {
		// What the list in memory has dropped, the one on disk may still name.
		if err := log.awaitTermsStored(r); err != nil {
			return err
		}
		if !log.terms.Names(id) && id != log.recordingID {
			_, err := clusterenv.Result(r, m.archive.PurgeRecording(id))
			if unlessRefused(err) != nil {
				return err
			} else if err != nil && !errors.Is(err, archiveclient.CodeUnknownRecording) {
				continue
			}
			if i := slices.Index(k.Condemned, id); i >= 0 {
				k.Condemned, k.unstored = slices.Delete(k.Condemned, i, i+1), true
			}
		}
		log.terms.Forget(id)
	}
	return nil
}

func (k *keeper) purge(r *routine.Routine) error {
	m, count, oldest := k.m, 0, int64(0)
	if latest, found := m.ledger.terms.LatestSnapshots(m.cfg.Services); found {
		if err := k.findStraySnapshots(r, latest); err != nil {
			return err
		}
	}
	for _, set := range slices.Collect(m.ledger.terms.Snapshots(m.cfg.Services)) {
		wanted := slices.ContainsFunc(m.peers.all, func(p *peer) bool { return k.needOf(p) == set.LogPosition })
		if count++; count <= m.cfg.RetainSnapshots || wanted {
			oldest = set.LogPosition
			continue
		}
		// One at a time, so that a long backlog never holds up the loop.
		m.ledger.terms.RetireSnapshots(set.TermID, set.LogPosition)
		if err := k.sweep(r); err != nil {
			return err
		}
	}
	if count < m.cfg.RetainSnapshots {
		return nil
	}
	// A snapshot stands in for the log only once it is listed on disk.
	if err := m.ledger.awaitTermsStored(r); err != nil {
		return err
	}
	return k.purgeLog(r, oldest)
}

func (k *keeper) purgeLog(r *routine.Routine, oldestSnapshot int64) error {
	m, log := k.m, k.m.ledger
	if !k.tidy && log.recordingID != none {
		if _, err := clusterenv.Result(r, m.archive.DeleteDetachedSegments(log.recordingID)); err != nil {
			return err
		}
		k.tidy = true
	}
	floor, reader := k.floor()
	if floor < oldestSnapshot && reader != "" {
		m.errors.Warn(m.now, fmt.Errorf("the log is not purged while %s may need it; that lapses after skein.retain.absent (%v) of silence",
			reader, m.cfg.AbsentReaderTimeout))
	}
	if floor = min(floor, oldestSnapshot); floor <= max(log.start, k.triedFloor) || log.recordingID == none {
		return nil
	}
	recording, err := m.archive.Describe(r, log.recordingID)
	if err != nil {
		return err
	}
	log.start = max(log.start, recording.StartPosition)
	if start := recording.SegmentBase(floor); start > recording.StartPosition {
		// The archive refuses while someone replays that part, which must not be a follower that has been given up on.
		if m.leader != nil {
			m.leader.stopCatchupsBefore(start)
		}
		if _, err := clusterenv.Result(r, m.archive.PurgeSegments(recording.ID, start)); err != nil {
			k.tidy = false
			return unlessRefused(err)
		}
		log.start = max(log.start, start)
		m.log.Info("purged the log", "before", start)
	}
	k.triedFloor = floor
	return nil
}
