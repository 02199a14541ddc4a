package backupagent

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/segment"
)

const listingBatch = 256

// store is the backup's files. Whatever recording.log names is committed, and is never taken back:
// a term is listed once its first entry is confirmed, and a snapshot once the log has reached it.
// Its failures are final.
type store struct {
	a      *Agent
	worker host.Worker
	terms  *recordinglog.Log
	// note runs ahead of noted, which is on disk.
	note, noted backupdir.Note

	// log is the log's recording. Its id is none while there is none.
	log archiveclient.Recording
	// end is how far it is stored, and counter is set while it grows.
	end     int64
	counter *archiveclient.PositionCounter
	// scan may be ahead of end or behind it. Its terms are those that are still to be listed.
	scan *backupdir.Scan
}

func readNote(env *clusterenv.Env) (backupdir.Note, error) {
	return backupdir.ReadNote(env.Disk, env.Dir)
}

func openStore(a *Agent) (s *store, err error) {
	s = &store{a: a}
	s.log.ID = none
	if s.note, err = readNote(a.env); err != nil {
		return nil, err
	}
	if s.terms, err = recordinglog.Open(a.env.Env, a.env.Dir, true); err != nil {
		return nil, err
	}
	// Once the list is lost, no earlier copy has a name, and the sweep must not take them all for unfinished.
	named := len(s.terms.Entries()) > 0
	if s.note.Mark == "" || s.note.Named && !named {
		s.note.Mark = strconv.FormatUint(a.env.Rand.Uint64(), 36)
	}
	s.note.Named = named
	if err := s.note.Write(a.env.Disk, a.env.Dir); err != nil {
		return nil, errors.Join(err, s.terms.Close())
	}
	s.noted, s.worker = s.note, a.env.NewWorker()
	return s, nil
}

func (s *store) close() error {
	s.worker.Close()
	return s.terms.Close()
}

// alias marks the recordings that this backup makes.
func (s *store) alias() string {
	return fmt.Sprintf("skein-backup-%d-%s-copy", s.a.env.ClusterID, s.note.Mark)
}

// committed is none while there is no log.
func (s *store) committed() int64 {
	if s.terms.RecordingID() == none {
		return none
	}
	return s.noted.Committed(s.end)
}

// need reaches back a whole term buffer, since resuming compares the last entry, which may lie in the one before.
func (s *store) need() clusterenv.Need {
	need := clusterenv.Need{ID: crc32.ChecksumIEEE([]byte(s.a.env.Dir))}
	if committed := s.committed(); committed != none {
		need.From = s.bufferStart(committed - int64(s.log.TermLength))
	}
	return need
}

func (s *store) latestSnapshot() int64 {
	if set, ok := s.terms.LatestSnapshots(0); ok {
		return set.LogPosition
	}
	return none
}

// settle stops what is being recorded and reads the end of the committed log.
func (s *store) settle() (err error) {
	s.counter, s.log.ID = nil, none
	s.a.staged.Snapshot = s.latestSnapshot()
	id := s.terms.RecordingID()
	if id == none {
		return s.sweep()
	}
	if s.log, err = s.stop(id); err != nil {
		return fmt.Errorf("the backup's log: %w", err)
	}
	s.end = s.log.StopPosition
	committed := s.note.Committed(s.end)
	// No entry spans two term buffers, so a scan can begin with any of them.
	scan := backupdir.NewScan(s.bufferStart(min(s.note.Listed, committed)))
	if err := s.walk(scan.Position, committed, scan.Take); err != nil {
		return fmt.Errorf("%w (skein backup verify says what can still be restored)", err)
	}
	s.scan, s.note.Confirmed = scan, committed
	return s.confirm(committed)
}

// bufferStart is the start of the term buffer in which something that ends at position lies.
func (s *store) bufferStart(position int64) int64 {
	return max((position-1)&^int64(s.log.TermLength-1), s.log.StartPosition)
}

func (s *store) walk(from, to int64, visit func(frame.Frame)) error {
	log := &s.log
	dir := segment.Dir{FS: s.a.env.Disk, Path: s.a.cfg.ArchiveDir}
	layout := segment.Layout{
		RecordingID: log.ID, StartPosition: log.StartPosition, InitialTermID: log.InitialTermID,
		TermLength: log.TermLength, SegmentLength: log.SegmentLength, StreamID: log.StreamID,
	}
	// A slice at a time, so that closing never waits for a long log.
	for from < to {
		start, stop := from, min(frame.TermEnd(from, log.TermLength), to)
		if err := s.a.r.Delegate(s.worker, func() error {
			_, err := dir.Walk(layout, start, stop, func(_ int64, f frame.Frame) bool { visit(f); return true })
			return err
		}); err != nil {
			return err
		}
		from = stop
	}
	return nil
}

// stop waits until a recording has a stop position.
func (s *store) stop(id int64) (archiveclient.Recording, error) {
	archive := s.a.archive
	archive.StopRecording(id)
	return awaitStopped(s.a.r, archive.Client, id)
}

func awaitStopped(r *routine.Routine, archive *archiveclient.Client, id int64) (archiveclient.Recording, error) {
	for giveUp := r.Now().Add(clusterenv.ArchiveTimeout); ; {
		recording, err := clusterenv.Describe(r, archive, id)
		if err != nil || !recording.Active() {
			return recording, err
		}
		if r.Now().After(giveUp) {
			return recording, fmt.Errorf("recording %d did not stop within %v", id, clusterenv.ArchiveTimeout)
		}
		if err := r.Sleep(choreInterval); err != nil {
			return recording, err
		}
	}
}

// sweep purges this backup's recordings that recording.log does not name. That file could be an older one, so
// once there is a log this waits for a source that continues it.
func (s *store) sweep() (err error) {
	a := s.a
	defer func() {
		if err != nil {
			err = fmt.Errorf("clear away unfinished copies: %w", err)
		}
	}()
	for next := int64(0); ; {
		call := a.archive.ListRecordingsFor(next, listingBatch, s.alias(), a.env.LogStream)
		count, err := clusterenv.Result(a.r, call)
		if err != nil {
			return err
		}
		for _, recording := range call.Recordings() {
			next = recording.ID + 1
			if s.terms.Names(recording.ID) {
				continue
			}
			if _, err = s.stop(recording.ID); err == nil {
				_, err = clusterenv.Result(a.r, a.archive.PurgeRecording(recording.ID))
			}
			if err != nil {
				return err
			}
		}
		if count < listingBatch {
			break
		}
	}
	for _, id := range slices.Clone(s.terms.Retired()) {
		s.terms.Forget(id)
	}
	return nil
}

// resumeAt prepares to record from position. exact says that the source sends only what is committed.
func (s *store) resumeAt(position int64, exact bool) error {
	a := s.a
	s.note.Confirmed, s.note.Listed = position, position
	if s.log.ID != none && s.end > position {
		s.note.Exact = false
		if err := s.save(); err != nil {
			return err
		}
		w := a.archive.Watch(a.archive.Truncate(s.log.ID, position))
		defer w.Forget()
		if _, err := clusterenv.Result(a.r, w.Call); err != nil {
			return final(fmt.Errorf("cut the unconfirmed end off the log: %w", err))
		}
		if err := a.r.Until("the unconfirmed end to be deleted", clusterenv.ArchiveTimeout, func() bool {
			return w.Signalled(archiveclient.SignalDelete)
		}); err != nil {
			return err
		}
	}
	s.end, s.note.Exact = position, exact
	return s.save()
}

// stored is how far the log is both on disk and scanned.
func (s *store) stored() int64 { return min(s.end, s.scan.Position) }

// confirm takes the log to be committed up to position, and lists the terms that begin before it.
func (s *store) confirm(position int64) error {
	s.note.Confirmed = max(s.note.Confirmed, position)
	listed := false
	for ; len(s.scan.Terms) > 0 && s.scan.Terms[0].Proof <= s.note.Confirmed; s.scan.Terms = s.scan.Terms[1:] {
		term := s.scan.Terms[0]
		if last, ok := s.terms.LastTerm(); ok && last.TermID >= term.ID {
			continue
		}
		// The note goes first, or a crash could leave the term listed and its entries open to being cut off.
		if err := s.save(); err != nil {
			return err
		}
		if err := term.Enter(s.terms, s.log.ID, s.log.StartPosition > 0); err != nil {
			return final(fmt.Errorf("failed to update recording log: %w", err))
		}
		listed = true
	}
	if listed {
		if err := s.flush(); err != nil {
			return err
		}
	}
	s.note.Listed = s.note.Confirmed
	return s.save()
}

func (s *store) listSnapshot(set recordinglog.SnapshotSet) error {
	if err := s.terms.AppendSnapshots(set); err != nil {
		return final(fmt.Errorf("failed to update recording log: %w", err))
	}
	s.a.staged.Snapshot = set.LogPosition
	return s.flush()
}

func (s *store) flush() error {
	err := s.a.r.Await("recording.log to be stored", routine.Forever, s.terms.Flushed)
	if err != nil {
		return final(fmt.Errorf("failed to update recording log: %w", err))
	}
	s.note.Named = true
	if err := s.save(); err != nil {
		return err
	}
	s.a.showProgress()
	s.a.tell(Listed, nil)
	return nil
}

func (s *store) save() error {
	note, env := s.note, s.a.env
	if note == s.noted {
		return nil
	}
	if err := s.a.r.Delegate(s.worker, func() error { return note.Write(env.Disk, env.Dir) }); err != nil {
		return final(err)
	}
	s.noted = note
	return nil
}

// refresh moves end, and fails once the recording has stopped.
func (s *store) refresh() error {
	position, active := s.counter.Get()
	if !active {
		return errors.New("log recording counter unexpectedly unavailable")
	}
	s.end = max(s.end, position)
	return nil
}
