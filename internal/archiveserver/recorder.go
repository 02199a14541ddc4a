package archiveserver

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

// checkpointInterval is how often the catalog learns how much of an active recording is synced. Recovery
// starts its scan there, and never takes damage below it for the end of the recording.
const checkpointInterval = time.Second

type recorderState uint8

const (
	opening   recorderState = iota // the clerk is preparing the files and the catalog
	counting                       // the driver is adding the position counter
	recording                      // frames are flowing
	draining                       // what has been gathered is being written
	closing                        // the clerk is storing the stop position
	finished
)

// recorder takes one image into one recording, from its entry in the catalog to its stop position.
type recorder struct {
	sub   *subscription
	state recorderState
	// stopping is set once nothing more is to be taken from the image.
	stopping bool
	// imageEnded says that the image brought that about, and reachedEnd that it did by an end of stream.
	imageEnded, reachedEnd bool
	pipeline

	joinPosition  int64
	addingCounter stream.Pending[stream.Counter]
	// announced is the position in the last recording event.
	announced      int64
	checkpointed   int64
	nextCheckpoint time.Time
	closeErr       error
}

func (s *Server) recorderOf(recordingID int64) *recorder {
	return find(s.recorders, func(r *recorder) bool { return r.layout.RecordingID == recordingID })
}

// startRecorder needs a settled server.
func (s *Server) startRecorder(sub *subscription, image stream.Image) error {
	info := image.Info()
	rec, err := s.entryFor(sub, info)
	if err != nil {
		return err
	}
	join := info.JoinPosition
	rec.StopPosition, rec.StopTime, rec.SessionID = catalog.Null, catalog.Null, info.SessionID
	if rec.Checksummed = rec.Checksummed.Without(join, segment.Onward); s.cfg.Checksum != segment.NoChecksum {
		rec.Checksummed = rec.Checksummed.With(join, segment.Onward)
	}
	if !s.cfg.Unsynced {
		rec.Durable = join
	}
	r := &recorder{sub: sub, joinPosition: join, announced: join, checkpointed: join}
	r.initPipeline(s, image, rec.Layout, join)
	s.recorders = append(s.recorders, r)
	var stale []string
	s.jobs.change(func() (err error) {
		stale, err = r.open(rec)
		return err
	}, func(err error) {
		s.sweep(stale, func(err error) { s.errors.Record(s.now, err) })
		r.onOpened(err)
	})
	return nil
}

func (s *Server) entryFor(sub *subscription, info *stream.ImageInfo) (catalog.Recording, error) {
	if sub.extends == null {
		rec := catalog.Recording{
			Layout: segment.Layout{
				RecordingID: s.catalog.NextID(), StartPosition: info.JoinPosition, InitialTermID: info.InitialTermID,
				TermLength: info.TermLength, SegmentLength: max(s.cfg.SegmentLength, info.TermLength), StreamID: sub.streamID,
			},
			State: catalog.Valid, StartTime: s.now.UnixMilli(), MTU: int32(info.MTU),
			StrippedChannel: sub.stripped, OriginalChannel: sub.original, SourceIdentity: info.SourceIdentity,
		}
		return rec, rec.Layout.Validate()
	}
	rec, err := s.extendable(sub.extends, sub.streamID)
	check := func(imageField string, got int64, recordingField string, want int64) {
		if err == nil && got != want {
			err = refusal(archiveclient.CodeInvalidExtension, "cannot extend recording %d image.%s=%d != rec.%s=%d",
				sub.extends, imageField, got, recordingField, want)
		}
	}
	check("joinPosition", info.JoinPosition, "stopPosition", rec.StopPosition)
	check("initialTermId", int64(info.InitialTermID), "initialTermId", int64(rec.InitialTermID))
	check("termBufferLength", int64(info.TermLength), "termBufferLength", int64(rec.TermLength))
	check("mtuLength", int64(info.MTU), "mtuLength", int64(rec.MTU))
	return rec, err
}

// open runs on the clerk. It clears whatever lies beyond the join position, as after an interrupted
// truncation, before the catalog says that the recording goes on: recovery would take those frames for new ones.
func (r *recorder) open(rec catalog.Recording) (stale []string, err error) {
	s, extending := r.server, r.sub.extends != null
	if extending {
		bases, err := s.dir.Bases(rec.RecordingID)
		if err != nil {
			return nil, err
		}
		if stale, err = s.dir.Discard(rec.RecordingID, bases, r.joinPosition, segment.Onward); err != nil {
			return stale, err
		}
	}
	writer, err := s.dir.NewWriter(rec.Layout, r.joinPosition)
	if err != nil {
		return stale, err
	}
	if extending {
		err = s.catalog.Update(rec.RecordingID, func(stored *catalog.Recording) { *stored = rec })
	} else if err = s.catalog.Add(rec); err != nil {
		err = errors.Join(err, s.dir.Remove(s.dir.File(rec.RecordingID, rec.Base(r.joinPosition))))
	}
	if err != nil {
		return stale, errors.Join(err, writer.Close())
	}
	r.useWriter(writer)
	return stale, nil
}

func (r *recorder) onOpened(err error) {
	s := r.server
	if err != nil {
		r.state = finished
		r.release()
		r.sub.owner.fail(fmt.Errorf("start recording %d: %w", r.layout.RecordingID, err))
		r.sub.afterRecording()
		return
	}
	// | recording id i64 | session id i32 | length i32 | source identity | archive id i64 |
	info, le := r.image.Info(), binary.LittleEndian
	source := info.SourceIdentity[:min(len(info.SourceIdentity), maxKeyLength-24)]
	key := le.AppendUint32(le.AppendUint32(le.AppendUint64(nil, uint64(r.layout.RecordingID)), uint32(info.SessionID)), uint32(len(source)))
	key = append(append(key, source...), s.counterKey()...)
	label := fmt.Sprintf("rec-pos: %d %d %d %s", r.layout.RecordingID, info.SessionID, r.sub.streamID, r.sub.stripped)
	r.state, r.addingCounter = counting, s.env.Streams.AddCounter(archiveclient.RecordingPositionType, key, s.counterLabel(label))
}

func (r *recorder) ended() bool { return r.state == finished }

func (r *recorder) inTransition() bool {
	return r.state != finished && (r.state != recording || r.stopping)
}

// stop keeps what has been taken from the image so far.
func (r *recorder) stop(cause error) {
	r.stopping, r.failure = true, cmp.Or(r.failure, cause)
}

// record is the hot path.
func (r *recorder) record() (work int) {
	if r.state != recording && r.state != draining {
		return 0
	}
	return r.step(!r.stopping)
}

func (r *recorder) poll() (work int) {
	s := r.server
	switch {
	case r.state == counting:
		return r.pollCounter()
	case r.state == recording && (r.stopping || r.failure != nil):
		r.state, r.stopping = draining, true
		return 1
	case r.state == recording && s.ticking:
		return r.tick()
	case r.state == draining && r.drained():
		r.state = closing
		stopTime := s.now
		s.jobs.change(func() error { return r.close(stopTime) }, r.onClosed)
		return 1
	}
	return 0
}

func (r *recorder) pollCounter() (work int) {
	counter, done, err := r.addingCounter.Poll()
	if err != nil {
		r.state = draining
		r.stop(fmt.Errorf("add the position counter of recording %d: %w", r.layout.RecordingID, err))
		return 1
	} else if !done {
		return 0
	}
	counter.Set(r.recorded)
	r.state, r.counter = recording, counter
	signal := archivemsg.RecordingSignalStart
	if r.sub.extends != null {
		signal = archivemsg.RecordingSignalExtend
	}
	r.signal(signal)
	r.server.events.started(r)
	return 1
}

func (r *recorder) signal(signal archivemsg.RecordingSignal) {
	r.sub.owner.signal(signal, r.layout.RecordingID, r.sub.id, r.recorded)
}

func (r *recorder) tick() (work int) {
	s := r.server
	s.events.progress(r)
	if !s.cfg.Unsynced && r.recorded > r.checkpointed && !s.now.Before(r.nextCheckpoint) {
		id, position := r.layout.RecordingID, r.recorded
		r.checkpointed, r.nextCheckpoint = position, s.now.Add(checkpointInterval)
		s.jobs.chore(s.jobs.clerk, func() error { return s.catalog.NoteDurable(id, position) }, s.fail)
	}
	if r.image.IsEndOfStream() || r.image.IsClosed() {
		r.imageEnded, r.reachedEnd = true, r.image.IsEndOfStream()
		r.stop(nil)
		return 1
	}
	return 0
}

// close blocks. Only a failure to store the stop position is returned, since the server cannot go on without it.
func (r *recorder) close(now time.Time) error {
	r.closeErr = r.closeFiles()
	return r.server.catalog.Update(r.layout.RecordingID, func(rec *catalog.Recording) {
		rec.StopPosition, rec.StopTime = r.recorded, now.UnixMilli()
	})
}

func (r *recorder) onClosed(err error) {
	s := r.server
	r.state = finished
	r.release()
	s.errors.Record(s.now, r.closeErr)
	if r.failure != nil {
		r.sub.owner.fail(fmt.Errorf("recording %d stopped at position %d: %w", r.layout.RecordingID, r.recorded, r.failure))
	}
	if err != nil {
		s.fail(fmt.Errorf("store the stop position of recording %d: %w", r.layout.RecordingID, err))
		return
	}
	s.events.stopped(r)
	if r.sub.replication != nil {
		r.sub.replication.onRecorderStopped(r)
	}
	r.signal(archivemsg.RecordingSignalStop)
	r.sub.afterRecording()
}

// closeNow does on the calling goroutine whatever is left. The workers have been closed.
func (r *recorder) closeNow() error {
	if r.addingCounter != nil {
		r.addingCounter.Cancel()
	}
	if r.ended() || r.writer == nil {
		return nil
	}
	defer r.release()
	if r.state == closing {
		return errors.Join(r.closeErr, r.server.catalog.Err())
	}
	r.drainNow()
	err := r.close(r.server.now)
	return errors.Join(r.failure, r.closeErr, err)
}
