package consensus

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

const (
	// condemnedName lists recording ids, one to a line. The archive may hold others' recordings too, so only
	// those that are listed here, and that recording.log does not name, are ever deleted.
	condemnedName = "skein-condemned.txt"
	keeperPace    = 250 * time.Millisecond
	maxBackups    = 64
	// laggardSnapshots is how many snapshots beyond those retained a Skein member may fall behind and still be waited for.
	laggardSnapshots = 4
	noClaim          = math.MaxInt64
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

// backupClaim starts at the commit position of a backup's last query but one, since a query gives no position.
// A backup that is further behind than that is replaying, which the archive protects by itself.
type backupClaim struct {
	from, latest int64
	heard        time.Time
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
	return k.m.offLoop(r, k.storing())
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
		if err := r.Await("the list of terms to be stored", routine.Forever, m.ledger.termsStored); err != nil {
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
	return m.offLoop(r, k.storing())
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
	if err := r.Await("the list of terms to be stored", routine.Forever, m.ledger.termsStored); err != nil {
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

// isListening allows a Skein member a restart. After that it can start from a snapshot, so it holds nothing back.
func (k *keeper) isListening(p *peer) bool {
	return p.isKin() && k.m.now.Sub(p.pulsed) < k.m.cfg.HeartbeatTimeout
}

// needOf is where a Skein peer's need begins, unless it is so far behind that waiting would fill this member's disk.
func (k *keeper) needOf(p *peer) int64 {
	m, need := k.m, p.pulse.needs
	if !k.isListening(p) || need < m.ledger.start {
		return noClaim
	}
	later := 0
	for _, e := range slices.Backward(m.ledger.terms.Entries()) {
		if e.Type != recordinglog.Snapshot || e.ServiceID != recordinglog.ModuleID {
			continue
		}
		if e.LogPosition <= need {
			break
		}
		if later++; later > m.cfg.RetainSnapshots+laggardSnapshots {
			return noClaim
		}
	}
	return need
}

// floor is the lowest position that anyone may yet ask for, and who that is if an operator should know.
func (k *keeper) floor() (position int64, reader string) {
	m := k.m
	position = k.holds()
	for _, p := range m.peers.all {
		switch {
		case k.isJava(p):
			if m.now.Sub(p.foreignSince) > m.cfg.HeartbeatTimeout {
				reader = fmt.Sprintf("member %d, a Java member,", p.ID)
			}
			return 0, reader
		case p.pulsed.IsZero() && p.foreign.IsZero() && m.now.Sub(k.began) < m.cfg.AbsentReaderTimeout:
			if m.now.Sub(k.began) > m.cfg.HeartbeatTimeout {
				reader = fmt.Sprintf("member %d, which has not been heard and could be Java's,", p.ID)
			}
			return 0, reader
		case k.isListening(p):
			position = min(position, p.pulse.holds, k.needOf(p))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.backups)) {
		if claim := k.backups[name]; claim.from == position && m.now.Sub(claim.heard) > m.cfg.AbsentReaderTimeout/2 {
			reader = fmt.Sprintf("the silent backup on %s", name)
		}
	}
	return position, reader
}

// isJava is not misled by a Skein member's last messages, which may be read long after its last pulse.
func (k *keeper) isJava(p *peer) bool {
	cfg := k.m.cfg
	return !p.foreign.IsZero() && k.m.now.Sub(p.foreign) < cfg.AbsentReaderTimeout &&
		(p.pulsed.IsZero() || p.foreign.Sub(p.foreignSince) > cfg.FailoverTimeout)
}

// holds is the floor of the readers that only this member may know of. A Java member cannot start from a peer's
// snapshot, not even with an empty disk, so it needs the whole log.
func (k *keeper) holds() int64 {
	position := int64(noClaim)
	if slices.ContainsFunc(k.m.peers.all, k.isJava) {
		return 0
	}
	maps.DeleteFunc(k.backups, func(_ string, claim backupClaim) bool { return k.m.now.Sub(claim.heard) > k.m.cfg.AbsentReaderTimeout })
	for _, claim := range k.backups {
		position = min(position, claim.from)
	}
	return position
}

// noteBackup knows a backup by its host, since its port may change. A member that inquires is none.
func (k *keeper) noteBackup(v *visitor) {
	m, name := k.m, hostset.Host(v.attempt.Source)
	asked, _ := channel.Parse(v.Channel)
	if slices.ContainsFunc(m.peers.all, func(p *peer) bool { return p.Consensus == asked.Get(channel.Endpoint) }) {
		return
	}
	claim, known := k.backups[name]
	if !known {
		claim.latest = m.ledger.start
	}
	if known || len(k.backups) < maxBackups {
		k.backups[name] = backupClaim{from: claim.latest, latest: m.applier.position, heard: m.now}
	}
}

// needs is where this member's own need for its peers' log and snapshots begins.
func (m *Module) needs() int64 {
	if m.seeding != none {
		return m.seeding
	}
	return m.ledger.end
}

// snapshotIsDue applies the leader's schedule. A log that has not grown needs no snapshot.
func (l *leader) snapshotIsDue() bool {
	cfg, state := l.m.cfg, l.m.state
	if cfg.SnapshotBytes == 0 && cfg.SnapshotInterval == 0 || !l.accepting() {
		return false
	}
	grown := l.log.position() - state.snapshotAt
	aged := l.log.now-state.snapshotTime >= int64(cfg.SnapshotInterval/cfg.TimeUnit)
	return cfg.SnapshotBytes > 0 && grown >= cfg.SnapshotBytes || cfg.SnapshotInterval > 0 && grown > 0 && aged
}
