package clusterenv

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// ArchiveTimeout bounds each wait for the member's own archive, which may be waiting for a busy disk.
const ArchiveTimeout = 30 * time.Second

// Archive is a session with the member's own archive, for use from routines. Its owner polls it.
type Archive struct {
	*archiveclient.Client
	Ownership
	env *Env
	// watches holds the requests that can still fail or signal after their answer, by correlation id.
	watches map[int64]*Watch
	// replication is the latest one. What the archive says of it carries the replication's id, not the request's.
	replication *Watch
	// abandoned holds replays that nobody wants, and which cannot be stopped until their id is known.
	abandoned []*archiveclient.Call
}

// Watch collects what the archive says about a request after answering it.
type Watch struct {
	Call *archiveclient.Call
	// Err is a late failure.
	Err error
	// RecordingID is None until a signal names one.
	RecordingID int64

	signals uint32
	archive *Archive
}

// ConnectArchive starts a session for one service, or for the module when serviceID is None.
func (e *Env) ConnectArchive(serviceID int32, name string) (*Archive, error) {
	a := &Archive{env: e, watches: map[int64]*Watch{}}
	var err error
	a.Client, err = archiveclient.New(e.Streams, archiveclient.Config{
		RequestStreamID:  e.ArchiveStream,
		ResponseStreamID: 120 + 100*e.ClusterID + serviceID + 1,
		MessageTimeout:   ArchiveTimeout,
		Name:             name,
		OnSignal:         a.onSignal,
		OnError:          a.onError,
	})
	return a, err
}

func (a *Archive) onSignal(signal archiveclient.Signal) {
	if w := a.find(signal.CorrelationID); w != nil && signal.Kind >= 0 && signal.Kind < 32 {
		w.signals |= 1 << signal.Kind
		if signal.RecordingID != None {
			w.RecordingID = signal.RecordingID
		}
	}
}

func (a *Archive) onError(err *archiveclient.Error) {
	if w := a.find(err.CorrelationID); w != nil {
		w.Err = err
	}
}

func (a *Archive) find(id int64) *Watch {
	if w := a.replication; w != nil {
		if replicationID, err := w.Call.Result(); err == nil && replicationID == id {
			return w
		}
	}
	return a.watches[id]
}

// WatchReplication is Watch for a call to Replicate.
func (a *Archive) WatchReplication(call *archiveclient.Call) *Watch {
	a.replication = a.Watch(call)
	return a.replication
}

// Watch follows a call until Forget.
func (a *Archive) Watch(call *archiveclient.Call) *Watch {
	w := &Watch{Call: call, RecordingID: None, archive: a}
	a.watches[call.CorrelationID()] = w
	return w
}

// Signalled reports whether a signal of that kind has come.
func (w *Watch) Signalled(kind archiveclient.SignalKind) bool { return w.signals&(1<<kind) != 0 }

// Forget ends the watch.
func (w *Watch) Forget() { delete(w.archive.watches, w.Call.CorrelationID()) }

// Abandon forgets a replay and stops it, now or as soon as it has started.
func (a *Archive) Abandon(replay *Watch) {
	replay.Forget()
	a.abandoned = append(a.abandoned, replay.Call)
	a.stopAbandoned()
}

func (a *Archive) stopAbandoned() {
	a.abandoned = slices.DeleteFunc(a.abandoned, func(call *archiveclient.Call) bool {
		if id, err := call.Result(); err == nil {
			a.StopReplay(id)
		}
		return call.Done()
	})
}

// Poll sends requests and hands out answers. An error is final.
func (a *Archive) Poll(now time.Time) (int, error) {
	work, err := a.Client.Poll(now)
	if len(a.abandoned) > 0 {
		a.stopAbandoned()
	}
	return work, err
}

// Result waits for a call's answer.
func Result(r *routine.Routine, call *archiveclient.Call) (int64, error) {
	// The client gives each call its own deadline.
	if err := r.Until("the archive", routine.Forever, call.Done); err != nil {
		return None, err
	}
	return call.Result()
}

// Describe waits for a recording's entry in the catalog.
func (a *Archive) Describe(r *routine.Routine, recordingID int64) (archiveclient.Recording, error) {
	return Describe(r, a.Client, recordingID)
}

// Describe is [Archive.Describe] for any archive.
func Describe(r *routine.Routine, archive *archiveclient.Client, recordingID int64) (archiveclient.Recording, error) {
	call := archive.ListRecording(recordingID)
	if _, err := Result(r, call); err != nil {
		return archiveclient.Recording{}, fmt.Errorf("list recording %d: %w", recordingID, err)
	}
	if len(call.Recordings()) == 0 {
		return archiveclient.Recording{}, fmt.Errorf("unknown recording id: %d", recordingID)
	}
	return call.Recordings()[0], nil
}

// AwaitRecording waits until the recording that w asked for has begun, and returns its counter.
// gone, unless nil, reports that the stream has ended, so that none will.
func (a *Archive) AwaitRecording(r *routine.Routine, w *Watch, sessionID int32, gone func() bool) (*archiveclient.PositionCounter, error) {
	if _, err := Result(r, w.Call); err != nil {
		return nil, err
	}
	var counter *archiveclient.PositionCounter
	err := r.Await("the recording to begin", ArchiveTimeout, func() (bool, error) {
		counter = archiveclient.FindRecordingPosition(a.env.Streams.Counters(), a.ArchiveID(), sessionID)
		if counter == nil && w.Err == nil && (w.Signalled(archiveclient.SignalStop) || gone != nil && gone()) {
			return false, errors.New("the recording stopped as it began")
		}
		return counter != nil, w.Err
	})
	return counter, err
}

// Replay is part of a recording, on its way from the member's own archive.
type Replay struct {
	Image   stream.Image
	Channel string
	End     int64

	archive *Archive
	watch   *Watch
	sub     stream.Subscription
}

// shortReplay is so little that filling a stream's memory would take longer than the replay. An election waits for one.
const shortReplay = 1 << 20

// OpenReplay waits for the image of a replay from one position up to another.
func (a *Archive) OpenReplay(r *routine.Routine, recordingID, from, to int64) (_ *Replay, err error) {
	uri, err := channel.Parse(a.env.ReplayChannel)
	if err != nil {
		return nil, err
	}
	if to-from <= shortReplay {
		uri = uri.WithDefault(channel.Sparse, "true")
	}
	params := archiveclient.ReplayParams{Position: from, Length: to - from}
	p := &Replay{End: to, archive: a}
	p.watch = a.Watch(a.StartReplay(recordingID, uri.String(), a.env.ReplayStream, params))
	defer func() {
		if err != nil {
			p.Close()
			err = fmt.Errorf("replay recording %d from %d to %d: %w", recordingID, from, to, err)
		}
	}()
	id, err := Result(r, p.watch.Call)
	if err != nil {
		return nil, err
	}
	sessionID := archiveclient.ReplaySessionID(id)
	p.Channel = uri.WithInt(channel.SessionID, int64(sessionID)).String()
	if p.sub, err = a.env.Subscribe(r, p.Channel, a.env.ReplayStream); err != nil {
		return nil, err
	}
	err = r.Await("the replay's image", ArchiveTimeout, func() (bool, error) {
		p.Image = stream.ImageBySession(p.sub, sessionID)
		return p.Image != nil, p.watch.Err
	})
	if err == nil && p.Image.Position() != from {
		err = fmt.Errorf("it began at %d", p.Image.Position())
	}
	return p, err
}

// Err says why a replay that has given nothing more will never reach its end.
func (p *Replay) Err() error {
	switch {
	case p.watch.Err != nil:
		return p.watch.Err
	case p.Image.Position() < p.End && (p.Image.IsClosed() || p.Image.IsEndOfStream()):
		return fmt.Errorf("the replay ended at %d, before %d", p.Image.Position(), p.End)
	}
	return nil
}

// Close leaves a finished replay for other subscribers to drain, and stops an unfinished one.
func (p *Replay) Close() {
	if p.Image == nil || p.Image.Position() < p.End {
		p.archive.Abandon(p.watch)
	} else {
		p.watch.Forget()
	}
	if p.sub != nil {
		p.sub.Close()
	}
}
