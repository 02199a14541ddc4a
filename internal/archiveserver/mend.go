package archiveserver

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
)

func (s *Server) noteDamage(cause error) {
	if damage, ok := errors.AsType[*segment.DamageError](cause); ok {
		s.damage, s.readFailed = damage, true
	}
	s.readFailed = s.readFailed || errors.As(cause, new(*fs.PathError))
}

func (s *Server) noteLoss(rec *catalog.Recording, end int64) error {
	s.errors.Record(s.now, fmt.Errorf("recording %d is cut at position %d, where its last frame is damaged", rec.RecordingID, end))
	if s.cfg.OnLoss == nil {
		return nil
	}
	return s.cfg.OnLoss(rec.StreamID)
}

// Damage takes the latest place at which any replay has met an unsound frame.
func (s *Server) Damage() (recordingID, position int64, found bool) {
	damage := s.damage
	if s.damage = nil; damage == nil {
		return 0, 0, false
	}
	return damage.RecordingID, damage.Position, true
}

// ReadFailed reports whether a replay has met damage or a disk error since the last call.
func (s *Server) ReadFailed() (failed bool) {
	failed, s.readFailed = s.readFailed, false
	return failed
}

// Overwrite stores whole frames of one term in a stopped recording, in place of those that it has.
// It blocks, and is safe from any goroutine.
func (s *Server) Overwrite(recordingID, position int64, frames []byte) error {
	rec, err := s.mendable(recordingID, position, position+int64(len(frames)))
	if err != nil {
		return err
	}
	return s.dir.Overwrite(rec.Layout, position, frames)
}

// Check reads a stopped recording from a frame to the end of its term. It blocks, and is safe from any goroutine.
func (s *Server) Check(recordingID, position int64) error {
	rec, err := s.mendable(recordingID, position, position)
	if err == nil {
		end := min(frame.TermEnd(position, rec.TermLength), rec.StopPosition)
		_, err = s.dir.Walk(rec.Layout, position, end, func(int64, frame.Frame) bool { return true })
	}
	return err
}

func (s *Server) mendable(recordingID, from, to int64) (catalog.Recording, error) {
	rec, found := s.catalog.Get(recordingID)
	if !found || !rec.Stopped() || from < rec.StartPosition || to > rec.StopPosition {
		return rec, fmt.Errorf("recording %d is not a stopped one that holds positions %d to %d", recordingID, from, to)
	}
	return rec, nil
}
