package backupdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/votefile"
)

// UnfinishedName is a file that lies in a member's directory for as long as a restore has not finished there.
const UnfinishedName = "RESTORE-UNFINISHED"

// Restoration describes a restore.
type Restoration struct {
	From Place
	// To holds one empty or missing directory for each member.
	To    []string
	Point Point
	// TermJump, if positive, ends the restored log with that many empty terms beyond any that the backup knows of.
	// Votes compare terms first, so no member of the old cluster can then win against a restored one.
	TermJump int64
	Progress func(done, total int64)
}

// Restore goes round damage where it can, and lists it in the report.
func Restore(ctx context.Context, job Restoration) (Report, error) {
	if err := checkTargets(job.To); err != nil {
		return Report{}, err
	}
	s, err := takeSurvey(ctx, job.From, job.Point, job.Progress)
	if err != nil {
		return Report{}, err
	}
	if s.short {
		return s.Report, fmt.Errorf("%w: %s: restore to position %d to give up what follows", ErrDamaged, s.Problems[len(s.Problems)-1], s.Position)
	}
	if job.TermJump > 0 {
		s.highestTerm += job.TermJump
		s.terms = append(s.terms, Term{ID: s.highestTerm, Base: s.Position, Timestamp: s.Time.UnixNano() / int64(s.scan.Unit)})
	}
	// Every member is barred from starting before any is filled, so that none starts empty beside restored ones.
	begin := func(_ context.Context, dir string) error { return s.begin(dir, job.TermJump == 0) }
	for _, step := range []func(context.Context, string) error{begin, s.fill} {
		for _, dir := range job.To {
			if err := step(ctx, dir); err != nil {
				return s.Report, fmt.Errorf("restore into %q, which must be emptied before another try: %w", dir, err)
			}
		}
	}
	return s.Report, nil
}

func checkTargets(dirs []string) error {
	var seen []string
	for _, dir := range dirs {
		path, err := filepath.Abs(dir)
		if err != nil {
			return err
		}
		names, err := disk.OS.List(path)
		// The top of a volume has this from the start.
		names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" })
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return err
		case dir == "" || slices.Contains(seen, path):
			return fmt.Errorf("each member needs a directory of its own, which %q is not", dir)
		case slices.Contains(names, UnfinishedName):
			return fmt.Errorf("%q is not empty: it holds an unfinished restore, which can be deleted", dir)
		case len(names) > 0:
			return fmt.Errorf("%q is not empty: it holds %q", dir, names[0])
		}
		seen = append(seen, path)
	}
	return nil
}

// restored lists the recordings that a member gets. Each one's new id is its index, and the log is last.
func (s *survey) restored() []int64 {
	if len(s.sets) == 0 {
		return []int64{s.log.RecordingID}
	}
	return append(recordingsOf(s.sets[len(s.sets)-1]), s.log.RecordingID)
}

// begin puts the whole cluster directory in place. It names a log that the archive lacks until fill has
// finished, and neither a Skein nor a Java member starts without its log.
func (s *survey) begin(dir string, joining bool) error {
	if err := disk.MakeDir(disk.OS, dir); err != nil {
		return err
	}
	draft := In(dir).Cluster + ".draft"
	// Of two restores into one directory, only one gets past this.
	if err := os.Mkdir(draft, 0o777); err != nil {
		return err
	}
	warning := "skein backup restore has not finished here. Empty this directory and run it again.\n"
	if err := disk.WriteAtomic(disk.OS, filepath.Join(dir, UnfinishedName), []byte(warning)); err != nil {
		return err
	}
	env := host.Env{Disk: disk.OS, Log: slog.Default(), Now: time.Now, NewWorker: func() host.Worker { return host.NewWorker(func() {}) }}
	if err := errors.Join(s.writeTerms(env, draft), s.writeVote(env, draft, joining)); err != nil {
		return err
	}
	if err := disk.OS.Rename(draft, In(dir).Cluster); err != nil {
		return err
	}
	return disk.OS.SyncDir(dir)
}

func (s *survey) writeTerms(env host.Env, dir string) error {
	// It is synced once, when it is whole.
	log, err := recordinglog.Open(env, dir, false)
	if err != nil {
		return err
	}
	logID := int64(len(s.restored()) - 1)
	for _, term := range s.terms {
		err = errors.Join(err, term.Enter(log, logID, s.Start > 0))
	}
	if len(s.sets) > 0 {
		set := s.sets[len(s.sets)-1]
		set.Module, set.Services = 0, nil
		for id := int64(1); id < logID; id++ {
			set.Services = append(set.Services, id)
		}
		err = errors.Join(err, log.AppendSnapshots(set))
	}
	if err = errors.Join(err, log.Close()); err != nil {
		return err
	}
	file, err := disk.OS.OpenFile(filepath.Join(dir, recordinglog.Name), os.O_RDWR)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Enter lists the term, and an empty one for each that was skipped before it. A log that begins at a snapshot
// has no terms before its first.
func (t Term) Enter(log *recordinglog.Log, recordingID int64, fromSnapshot bool) error {
	start := recordinglog.TermStart{RecordingID: recordingID, TermID: t.ID, Base: t.Base, Timestamp: t.Timestamp, End: none}
	if fromSnapshot {
		start.FirstTermID, start.FirstBase = t.ID, t.Base
	}
	return log.EnsureTerm(start)
}

// writeVote keeps the member from voting again in any term that the backup knows of.
// One that joins a running cluster may have voted since.
func (s *survey) writeVote(env host.Env, dir string, joining bool) error {
	if joining {
		if err := votefile.MarkRecovering(env.Disk, dir); err != nil {
			return err
		}
	}
	file, err := votefile.Open(env, dir, none, true)
	if err != nil {
		return err
	}
	file.Raise(votefile.Vote{TermID: s.highestTerm, Timestamp: env.Now().UnixMilli(), LogPosition: s.Position})
	return file.Close()
}

func (s *survey) fill(ctx context.Context, dir string) (err error) {
	to := segment.Dir{FS: disk.OS, Path: In(dir).Archive}
	if err := disk.MakeDir(disk.OS, to.Path); err != nil {
		return err
	}
	list, err := catalog.Open(to, catalog.Options{Create: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, list.Close()) }()
	for newID, id := range s.restored() {
		r, from, end := s.log, s.Start, s.Position
		if id != s.log.RecordingID {
			if r, err = s.archive.Recording(id); err != nil {
				return err
			}
			from, end = r.StartPosition, r.End
		}
		entry := r.Recording
		entry.RecordingID, entry.StartPosition, entry.StopPosition, entry.Durable = int64(newID), from, end, 0
		entry.StopTime, entry.Checksummed = max(entry.StopTime, entry.StartTime), segment.Ranges{{From: from, To: segment.Onward}}
		if err := s.copy(ctx, r, to, &entry); err != nil {
			return err
		}
		if err := list.Add(entry); err != nil {
			return err
		}
	}
	return errors.Join(disk.OS.Remove(filepath.Join(dir, UnfinishedName)), disk.OS.SyncDir(dir))
}

// copy checks each frame again as it reads it, and gives it a checksum if it had none.
func (s *survey) copy(ctx context.Context, r *recorded.Recording, to segment.Dir, entry *catalog.Recording) error {
	for base := entry.Base(entry.StartPosition); base <= entry.StopPosition; base += int64(entry.SegmentLength) {
		file, err := to.FS.OpenFile(to.File(entry.RecordingID, base), os.O_RDWR|os.O_CREATE|os.O_EXCL)
		if err != nil {
			return err
		}
		from, end := max(base, entry.StartPosition), min(base+int64(entry.SegmentLength), entry.StopPosition)
		err = s.read(ctx, r, from, end, func(position int64, block []byte) (bool, error) {
			segment.CRC32C.Stamp(block)
			segment.Seal(block)
			_, err := file.WriteAt(block, position-base)
			if r == s.log {
				s.report(position+int64(len(block))-entry.StartPosition, entry.StopPosition-entry.StartPosition)
			}
			return true, err
		})
		if err := errors.Join(err, file.Truncate(int64(entry.SegmentLength)), file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return to.Sync()
}
