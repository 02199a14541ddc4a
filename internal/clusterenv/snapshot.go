package clusterenv

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/msgqueue"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// The type ids in snapshot markers.
const (
	ModuleSnapshot  = 1
	ServiceSnapshot = 2
)

// snapshotBatch is how much of a snapshot passes between waits, so that the loop keeps turning.
const snapshotBatch = 256 << 10

const longestMessage = 16 << 20

// SnapshotWriter publishes messages that the archive records. Its first error is final.
// The zero value only digests them.
type SnapshotWriter struct {
	r       *routine.Routine
	pub     stream.Publication
	yielded int64
	digest  uint32
	err     error
}

// TakeSnapshot records what write writes, and returns the recording once all of it is as durable as the archive makes it.
func (a *Archive) TakeSnapshot(r *routine.Routine, streamID int32, write func(*SnapshotWriter) error) (_ int64, err error) {
	uri, err := channel.Parse(a.env.SnapshotChannel)
	if err != nil {
		return None, err
	}
	pub, err := a.env.Publish(r, uri.String(), streamID)
	if err != nil {
		return None, err
	}
	defer pub.Close()

	sessionID := pub.Info().SessionID
	recorded := uri.WithInt(channel.SessionID, int64(sessionID)).String()
	watch := a.Watch(a.StartRecording(a.own(recorded), streamID, archiveclient.Local, true))
	defer watch.Forget()
	counter, err := a.AwaitRecording(r, watch, sessionID, nil)
	if err != nil {
		a.StopRecordingChannel(recorded, streamID)
		return None, err
	}
	defer func() {
		if err != nil {
			pub.Close()
			a.discard(r, watch, counter.RecordingID)
		}
	}()
	if err := r.Until("the archive to subscribe", ArchiveTimeout, pub.IsConnected); err != nil {
		return None, err
	}

	w := &SnapshotWriter{r: r, pub: pub}
	if err := write(w); err != nil || w.err != nil {
		return None, cmp.Or(err, w.err)
	}
	err = r.Await("the snapshot to be recorded", ArchiveTimeout, func() (bool, error) {
		position, active := counter.Get()
		if !active {
			return false, cmp.Or(watch.Err, errors.New("recording stopped unexpectedly"))
		}
		return position >= pub.Position(), nil
	})
	if err != nil {
		return None, err
	}
	return counter.RecordingID, nil
}

// discard frees the room that a failed snapshot takes, which may be all that the disk had.
func (a *Archive) discard(r *routine.Routine, w *Watch, recordingID int64) {
	a.StopRecording(recordingID)
	if r.Until("the recording to stop", ArchiveTimeout, func() bool { return w.Signalled(archiveclient.SignalStop) }) == nil {
		a.PurgeRecording(recordingID)
	}
}

// MaxMessageLength is the most that one Write takes.
func (w *SnapshotWriter) MaxMessageLength() int {
	if w.pub == nil {
		return longestMessage
	}
	return w.pub.Info().MaxMessageLength
}

// Write adds one message, and waits while the archive is behind.
func (w *SnapshotWriter) Write(message []byte) error {
	if w.err != nil {
		return w.err
	}
	if w.digest = crc32.Update(w.digest, castagnoli, message); w.pub == nil {
		return nil
	}
	position, err := stream.Offer(w.pub, message, nil)
	if err != nil && errors.Is(err, stream.ErrRetry) {
		position, err = w.insist(message)
	}
	if err == nil && position-w.yielded > snapshotBatch {
		w.yielded = position
		w.r.Worked(1)
		err = w.r.Yield()
	}
	w.err = err
	return err
}

func (w *SnapshotWriter) insist(message []byte) (position int64, err error) {
	err = w.r.Await("room in the snapshot's publication", ArchiveTimeout, func() (bool, error) {
		if position, err = stream.Offer(w.pub, message, nil); errors.Is(err, stream.ErrRetry) {
			return false, nil
		}
		return true, err
	})
	return position, err
}

// WriteMarked brackets what write writes with the markers that begin and end a component's own state.
func (w *SnapshotWriter) WriteMarked(marker clustermsg.SnapshotMarker, write func()) error {
	marker.Mark = clustermsg.SnapshotMarkBegin
	// A marker holds the application's version, in which members differ during an upgrade.
	mark := func() { _ = w.Write(marker.Append(nil)) } // The error is final.
	w.Undigested(mark)
	write()
	marker.Mark = clustermsg.SnapshotMarkEnd
	w.Undigested(mark)
	return w.err
}

// SnapshotReader hands out a snapshot's messages.
type SnapshotReader struct {
	r        *routine.Routine
	replay   *Replay
	reader   *stream.Reader
	messages msgqueue.Queue
	// sum, when set, is written each message that is read.
	sum *SnapshotWriter
	err error
}

// LoadSnapshot replays a whole recording for read. It fails if the replay did, whatever read returns.
func (a *Archive) LoadSnapshot(r *routine.Routine, recordingID int64, read func(*SnapshotReader) error) error {
	recording, err := a.Describe(r, recordingID)
	if err != nil {
		return err
	}
	if recording.StopPosition <= recording.StartPosition {
		return fmt.Errorf("snapshot recording %d is empty or unfinished", recordingID)
	}
	replay, err := a.OpenReplay(r, recordingID, recording.StartPosition, recording.StopPosition)
	if err != nil {
		return err
	}
	defer replay.Close()
	s := newSnapshotReader(r, replay)
	err = read(s)
	return cmp.Or(s.err, err)
}

func newSnapshotReader(r *routine.Routine, replay *Replay) *SnapshotReader {
	s := &SnapshotReader{r: r, replay: replay}
	s.reader = stream.NewReader(replay.Image, func(message []byte, _ *stream.Reader) stream.Action {
		s.messages.Push(message, nil)
		return stream.Continue
	})
	return s
}

// Next returns a message that is valid until the next call, or io.EOF after the last.
func (s *SnapshotReader) Next() ([]byte, error) {
	for s.messages.Len() == 0 && s.err == nil {
		if s.replay.Image.Position() >= s.replay.End {
			return nil, io.EOF
		}
		if s.err = s.r.Yield(); s.err == nil {
			s.err = s.r.Await("more of the snapshot", ArchiveTimeout, s.fill)
		}
	}
	if s.err != nil {
		return nil, s.err
	}
	message := s.messages.Pop()
	if s.sum != nil {
		return message, s.sum.Write(message)
	}
	return message, nil
}

func (s *SnapshotReader) fill() (bool, error) {
	if s.reader.Poll(s.replay.End, snapshotBatch) > 0 {
		return true, nil
	}
	return false, s.replay.Err()
}

// ReadMarked checks the markers of a component's own state, gives visit each message between them, and
// returns the snapshot's time unit.
func (s *SnapshotReader) ReadMarked(typeID int64, appVersion int32, visit func(template int, message []byte) error) (time.Duration, error) {
	var marker clustermsg.SnapshotMarker
	for begun := false; ; {
		message, err := s.Next()
		if errors.Is(err, io.EOF) {
			err = errors.New("snapshot ended unexpectedly")
		}
		if err != nil {
			return 0, err
		}
		template, err := Template(message)
		switch {
		case err != nil:
		case template == clustermsg.SnapshotMarkerID:
			_, err = marker.Decode(message)
			err = cmp.Or(err, checkMarker(&marker, typeID, appVersion))
			if err == nil && begun && marker.Mark == clustermsg.SnapshotMarkEnd {
				return Unit(marker.TimeUnit), nil
			}
			begun = begun || marker.Mark == clustermsg.SnapshotMarkBegin
		case !begun:
			err = errors.New("missing begin snapshot")
		default:
			err = visit(template, message)
		}
		if err != nil {
			return 0, err
		}
	}
}

func checkMarker(marker *clustermsg.SnapshotMarker, typeID int64, appVersion int32) error {
	if marker.TypeID != typeID {
		return fmt.Errorf("unexpected snapshot type: %d", marker.TypeID)
	}
	return CheckVersion(appVersion, marker.AppVersion, "snapshot")
}

// CheckVersion fails when what a source holds was written by an application of another major version.
func CheckVersion(own, found int32, source string) error {
	if CompatibleVersions(own, found) {
		return nil
	}
	return fmt.Errorf("incompatible version: %s %s=%s", FormatVersion(own), source, FormatVersion(found))
}

// FormatVersion writes a packed semantic version as major.minor.patch.
func FormatVersion(v int32) string { return fmt.Sprintf("%d.%d.%d", v>>16&0xff, v>>8&0xff, v&0xff) }
