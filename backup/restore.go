package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/recorded"
)

// ErrDamaged matches a backup that lacks, or cannot read, something that it should hold.
var ErrDamaged = backupdir.ErrDamaged

// Report says what a backup restores to: the log from Start to Position, the Term and Time of its last entry,
// and the positions of its Snapshots. Unconfirmed bytes follow Position, and Problems lists any damage.
type Report = backupdir.Report

// Files names a backup to be read. It may be running, and may have been made by Java's ClusterBackup.
type Files struct {
	// Dir is the backup's directory, or its cluster directory alone.
	Dir string
	// ArchiveDir is needed only if the archive is not the cluster directory's neighbour called archive.
	ArchiveDir string
	// Progress, if set, is told how many bytes of each pass over the log are done.
	Progress func(done, total int64)
}

func (f Files) place() (place backupdir.Place) {
	place.Cluster, place.Archive = recorded.MemberDirs(f.Dir, f.ArchiveDir)
	return place
}

// Verify reads every frame of the log and of each snapshot. With [ErrDamaged], a report whose Position
// is above zero still says what can be restored.
func Verify(ctx context.Context, backup Files) (Report, error) {
	return backupdir.Verify(ctx, backup.place(), backup.Progress)
}

// Purpose says what restored members are for. There is no default, since each is harmful in the other's place.
type Purpose int

const (
	// NewCluster replaces a cluster. The restored members outrank every member of the old one, running or not,
	// so whatever the old cluster has beyond the restored point is given up.
	NewCluster Purpose = 1 + iota
	// Join seeds a member of a cluster that is still running. It catches up from the leader.
	Join
)

// The default and the limit of RestoreConfig.TermJump.
const (
	DefaultTermJump = 1000
	MaxTermJump     = 100_000
)

// RestoreConfig describes a restore. The members of one new cluster must be restored from the same copy of
// a backup, which is not running, with the same Position, Time and TermJump.
type RestoreConfig struct {
	// From is the backup.
	From Files
	// To holds a directory for each member, which must be empty or missing.
	To []string
	// Purpose says what the restored directories are for.
	Purpose Purpose
	// Position, if positive, keeps the entries that end at or before it. Time, if set, keeps those up to the
	// first that is stamped later. With neither, the restore goes to the end.
	Position int64
	Time     time.Time
	// TermJump is how many leadership terms a new cluster begins beyond the last that the backup heard of.
	// It must be more than the number of elections that the old cluster has held since.
	TermJump int
}

// Restore writes directories on which Skein or Java members start. Until one is whole, a member refuses it.
// Damage that a snapshot makes harmless is passed over, and listed in the report.
func Restore(ctx context.Context, cfg RestoreConfig) (Report, error) {
	job := backupdir.Restoration{
		From: cfg.From.place(), To: cfg.To, Point: backupdir.Point{Position: cfg.Position, Time: cfg.Time}, Progress: cfg.From.Progress,
	}
	switch {
	case len(cfg.To) == 0:
		return Report{}, errors.New("the restore has no directory to write: give To (--to)")
	case cfg.Position < 0:
		return Report{}, fmt.Errorf("the position is %d, but must be above 0", cfg.Position)
	case cfg.TermJump < 0 || cfg.TermJump > MaxTermJump:
		return Report{}, fmt.Errorf("the term jump is %d, but must be from 1 to %d", cfg.TermJump, MaxTermJump)
	case cfg.Purpose == NewCluster:
		job.TermJump = int64(cmp.Or(cfg.TermJump, DefaultTermJump))
	case cfg.Purpose != Join:
		return Report{}, errors.New("the restore has no Purpose: give NewCluster (--new-cluster) or Join (--join)")
	case cfg.TermJump > 0:
		return Report{}, errors.New("a term jump would let a joining member take its cluster over, so it is only for a new cluster")
	}
	return backupdir.Restore(ctx, job)
}
