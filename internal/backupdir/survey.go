package backupdir

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/segment"
)

const blockLength = 1 << 20

// ErrDamaged matches a backup that lacks, or cannot read, something that it should hold.
var ErrDamaged = errors.New("the backup is damaged")

// Point is where a restore ends. The zero value is the end of what is known to be committed.
type Point struct {
	// Position, if positive, keeps the entries that end at or before it.
	Position int64
	// Time, if set, keeps the entries up to the first that is stamped later.
	Time time.Time
}

// Report says what a backup restores to.
type Report struct {
	// Start and Position bound the log. Term and Time are those of its last entry.
	Start    int64     `json:"start"`
	Position int64     `json:"position"`
	Term     int64     `json:"term"`
	Time     time.Time `json:"time"`
	// Snapshots holds the position of each whole snapshot in that log, oldest first.
	Snapshots []int64 `json:"snapshots"`
	// Unconfirmed is the length of what a Java member sent last, and did not live to confirm as committed.
	Unconfirmed int64 `json:"unconfirmed"`
	// Checksummed is false when some frames have no checksum, as in a backup that Java made.
	Checksummed bool `json:"checksummed"`
	// Problems describes each piece of damage that was met.
	Problems []string `json:"problems"`
}

// survey is a reading of a backup up to a point.
type survey struct {
	Report
	dir      segment.Dir
	archive  *recorded.Archive
	log      *recorded.Recording
	progress func(done, total int64)

	// sets holds the sound snapshots, oldest first.
	sets  []recordinglog.SnapshotSet
	scan  *Scan
	terms []Term
	// highestTerm is the highest that the backup knows of, wherever the point is.
	highestTerm int64
	// short says that damage keeps the log from reaching the point.
	short bool
	// cut is the position that the user chose, the only limit that may fall inside a frame.
	cut int64
}

// Verify reads all of a backup. With ErrDamaged the report still says what can be restored.
func Verify(ctx context.Context, place Place, progress func(done, total int64)) (Report, error) {
	s, err := takeSurvey(ctx, place, Point{}, progress)
	if err != nil {
		return Report{}, err
	}
	if len(s.Problems) > 0 {
		err = fmt.Errorf("%w: %s", ErrDamaged, s.Problems[0])
	}
	return s.Report, err
}

func takeSurvey(ctx context.Context, place Place, to Point, progress func(done, total int64)) (*survey, error) {
	// A running backup records, then lists, then notes. Reading in the opposite order gives a consistent view.
	note, err := ReadNote(disk.OS, place.Cluster)
	if err != nil {
		return nil, err
	}
	entries, err := recordinglog.Read(disk.OS, place.Cluster)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%q is not a backup's directory: %w", place.Cluster, err)
	} else if err != nil {
		return nil, err
	}
	s := &survey{dir: segment.Dir{FS: disk.OS, Path: place.Archive}, progress: progress, highestTerm: note.Term, cut: to.Position}
	s.Snapshots, s.Problems, s.Checksummed = []int64{}, []string{}, true
	if err := s.openLog(place, entries); err != nil {
		return nil, err
	}
	if s.log.End < note.Confirmed {
		s.complain("the log ends at %d, but was stored up to %d", s.log.End, note.Confirmed)
		s.short = to.Position <= 0 || to.Position > s.log.End
	}
	end := note.Committed(s.log.End)
	s.Unconfirmed = s.log.End - end
	if to.Position > s.log.End {
		return nil, fmt.Errorf("position %d is beyond the backup, whose log ends at %d", to.Position, s.log.End)
	} else if to.Position > 0 {
		end = to.Position
	}
	if err := s.checkSnapshots(ctx, entries, end); err != nil {
		return nil, err
	}
	if err := s.checkLog(ctx, end, to.Time); err != nil {
		return nil, err
	}
	return s, s.conclude(entries)
}

func (s *survey) openLog(place Place, entries []recordinglog.Entry) (err error) {
	recordingID := int64(none)
	for _, e := range entries {
		if e.Type == recordinglog.Term && !e.Invalid {
			recordingID, s.highestTerm = e.RecordingID, max(s.highestTerm, e.TermID)
		}
	}
	if recordingID == none {
		return fmt.Errorf("the backup in %q holds no log yet", place.Cluster)
	}
	if s.archive, err = recorded.Open(place.Archive); err == nil {
		s.log, err = s.archive.Recording(recordingID)
	}
	if err != nil {
		return fmt.Errorf("%w: its log cannot be found: %w", ErrDamaged, err)
	}
	return nil
}

func (s *survey) complain(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

// checkLog goes round damage if a later snapshot makes what comes before it needless.
func (s *survey) checkLog(ctx context.Context, end int64, until time.Time) error {
	unit := s.scan.Unit
	for s.Start = s.log.StartPosition; ; {
		s.scan = NewScan(s.Start)
		s.scan.Unit = unit
		err := s.read(ctx, s.log, s.Start, end, func(_ int64, block []byte) (bool, error) {
			for f := range segment.Frames(block) {
				whole, timestamp := s.scan.Whole, s.scan.Timestamp
				if s.scan.Take(f); !until.IsZero() && s.scan.Next().After(until) {
					s.scan.Whole, s.scan.Timestamp, s.short = whole, timestamp, false
					return false, nil
				}
			}
			s.report(s.scan.Position-s.Start, end-s.Start)
			return true, nil
		})
		damage, damaged := errors.AsType[*segment.DamageError](err)
		if !damaged {
			return err
		}
		s.complain("the log has no sound frame at position %d: %s", damage.Position, damage.Reason)
		next := slices.IndexFunc(s.sets, func(set recordinglog.SnapshotSet) bool {
			return set.LogPosition > damage.Position && (until.IsZero() || !s.scan.Time(set.Timestamp).After(until))
		})
		if next < 0 {
			s.short = true
			return nil
		}
		s.Start = s.sets[next].LogPosition
	}
}

// read shows visit the sound frames that end at or before to, until it returns false.
func (s *survey) read(ctx context.Context, r *recorded.Recording, from, to int64, visit func(position int64, block []byte) (bool, error)) error {
	if held, until := r.Checksummed.At(from); from < to && (!held || until < to) {
		s.Checksummed = false
	}
	reader := s.dir.NewReader(r.Layout, from)
	defer reader.Close()
	var block []byte
	for position := from; position < to; position = reader.Position() {
		var damage error
		if block, damage = reader.Read(block, blockLength, to); len(block) == 0 && damage == nil {
			if to == r.End || to != s.cut {
				return reader.Overrun(to)
			}
			break
		}
		more, err := visit(position, block)
		if err = errors.Join(err, ctx.Err()); err != nil || !more {
			return err
		} else if damage != nil {
			return damage
		}
	}
	return nil
}

func (s *survey) report(done, total int64) {
	if s.progress != nil {
		s.progress(done, total)
	}
}

func (s *survey) conclude(entries []recordinglog.Entry) error {
	s.Position = s.scan.Whole
	s.sets = slices.DeleteFunc(s.sets, func(set recordinglog.SnapshotSet) bool {
		return set.LogPosition < s.Start || set.LogPosition > s.Position
	})
	timestamp := s.scan.Timestamp
	if s.Start > 0 && len(s.sets) > 0 {
		// Without the snapshot, nothing before it is of use.
		first := s.sets[0]
		s.Start, timestamp = first.LogPosition, max(timestamp, first.Timestamp)
		s.terms = []Term{{first.TermID, first.TermBase, first.Timestamp, s.Start}}
	}
	for _, term := range s.scan.Terms {
		if term.Proof > s.Start && term.Proof <= s.Position {
			s.terms = append(s.terms, term)
		}
	}
	if s.Start > 0 && len(s.sets) == 0 || len(s.terms) == 0 {
		err := fmt.Errorf("there is nothing to restore: the log runs from %d to %d, and no whole snapshot or first entry lies in it", s.Start, s.Position)
		if len(s.Problems) > 0 {
			err = fmt.Errorf("%w: %s: %w", ErrDamaged, s.Problems[0], err)
		}
		return err
	}
	for _, set := range s.sets {
		s.Snapshots = append(s.Snapshots, set.LogPosition)
	}
	s.Term, s.Time = s.terms[len(s.terms)-1].ID, s.scan.Time(timestamp)
	s.highestTerm = max(s.highestTerm, s.Term)
	s.checkTerms(entries)
	return nil
}

// checkTerms compares recording.log with the log, which is what a restore goes by. Java's backup lists only some terms.
func (s *survey) checkTerms(entries []recordinglog.Entry) {
	bases := map[int64]int64{}
	for _, term := range s.terms {
		bases[term.ID] = term.Base
	}
	for _, e := range entries {
		if base, found := bases[e.TermID]; found && !e.Invalid && e.Type == recordinglog.Term && e.TermBase != base {
			s.complain("%s has term %d begin at %d, but the log has it at %d", recordinglog.Name, e.TermID, e.TermBase, base)
		}
	}
}
