package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

const (
	// condemnedName lists recording ids, one to a line. The archive may hold others' recordings too, so only
	// those that are listed here, and that recording.log does not name, are ever deleted.
	condemnedName = "skein-condemned.txt"
	keeperPace    = 250 * time.Millisecond
)

// keeper deletes what nobody needs: snapshots beyond those to be retained, the log before them, and unfinished copies.
type keeper struct {
	m         *Module
	routine   *routine.Routine
	began     time.Time
	condemned []int64
	// backups holds a claim for each that has asked this member.
	backups map[string]backupClaim
	// triedFloor is the floor as of the last look at the log.
	triedFloor int64
}

func openKeeper(m *Module) (*keeper, error) {
	k := &keeper{m: m, began: m.env.Now(), backups: map[string]backupClaim{}}
	path := filepath.Join(m.env.Dir, condemnedName)
	text, err := disk.ReadFile(m.env.Disk, path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for field := range strings.FieldsSeq(string(text)) {
		id, err := strconv.ParseInt(field, 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%s is damaged, and may be deleted: %w", path, err)
		}
		k.condemned = append(k.condemned, id)
	}
	k.routine = routine.Start(k.run)
	return k, nil
}

func (k *keeper) run(r *routine.Routine) error {
	hasWork := func() bool { return k.m.cfg.RetainSnapshots > 0 || len(k.condemned) > 0 }
	for {
		if err := r.Until("something to delete", routine.Forever, hasWork); err != nil {
			return err
		}
		// On a full disk the list cannot be stored, which must not keep room from being made.
		err := k.sweep(r)
		if k.m.cfg.RetainSnapshots > 0 {
			err = errors.Join(err, k.purge(r))
		}
		if isFinal(err) {
			return err
		}
		if err != nil {
			k.m.errors.Warn(k.m.now, fmt.Errorf("retention: %w", err))
		}
		if err := r.Sleep(keeperPace); err != nil {
			return err
		}
	}
}

// condemn comes before a recording loses its name, or while it has none yet, so that no crash can leak it.
func (k *keeper) condemn(r *routine.Routine, ids ...int64) error {
	k.add(ids)
	return r.Delegate(k.m.clerk, k.storing())
}

// retire takes a set's name away, which leaves it to the next sweep.
func (k *keeper) retire(set recordinglog.SnapshotSet) {
	k.add(set.Recordings())
	k.m.ledger.terms.InvalidateSnapshots(set.TermID, set.LogPosition)
}

func (k *keeper) add(ids []int64) {
	for _, id := range ids {
		if id != none && !slices.Contains(k.condemned, id) {
			k.condemned = append(k.condemned, id)
		}
	}
}

// storing returns a task that stores the list as it is now.
func (k *keeper) storing() func() error {
	var text []byte
	for _, id := range k.condemned {
		text = append(strconv.AppendInt(text, id, 10), '\n')
	}
	env := k.m.env
	return func() error { return disk.WriteAtomic(env.Disk, filepath.Join(env.Dir, condemnedName), text) }
}

// sweep leaves a recording that is still being read or written for next time.
func (k *keeper) sweep(r *routine.Routine) error {
	m, before := k.m, len(k.condemned)
	for _, id := range slices.Clone(k.condemned) {
		// What the list in memory has dropped, the one on disk may still name.
		if err := m.ledger.awaitTermsStored(r); err != nil {
			return err
		}
		named := slices.ContainsFunc(m.ledger.terms.Entries(), func(e recordinglog.Entry) bool { return e.RecordingID == id && !e.Invalid })
		if !named && id != m.ledger.recordingID {
			_, err := clusterenv.Result(r, m.archive.PurgeRecording(id))
			if unlessRefused(err) != nil {
				return err
			} else if err != nil && !errors.Is(err, archiveclient.CodeUnknownRecording) {
				continue
			}
		}
		k.condemned = slices.DeleteFunc(k.condemned, func(other int64) bool { return other == id })
	}
	if len(k.condemned) == before {
		return nil
	}
	return r.Delegate(m.clerk, k.storing())
}

func (k *keeper) purge(r *routine.Routine) error {
	m, count, oldest := k.m, 0, int64(0)
	for _, set := range slices.Collect(m.ledger.terms.Snapshots(m.cfg.Services)) {
		wanted := slices.ContainsFunc(m.peers.all, func(p *peer) bool { return k.needOf(p) == set.LogPosition })
		if count++; count <= m.cfg.RetainSnapshots || wanted {
			oldest = set.LogPosition
			continue
		}
		if err := k.condemn(r, set.Recordings()...); isFinal(err) {
			return err
		}
		k.retire(set)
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
	if start := recording.SegmentBase(floor); start > recording.StartPosition {
		// The archive refuses while someone replays that part, which must not be a follower that has been given up on.
		if m.leader != nil {
			m.leader.stopCatchupsBefore(start)
		}
		if _, err := clusterenv.Result(r, m.archive.PurgeSegments(recording.ID, start)); err != nil {
			return unlessRefused(err)
		}
		log.start = max(log.start, start)
		m.log.Info("purged the log", "before", start)
	}
	k.triedFloor = floor
	return nil
}
