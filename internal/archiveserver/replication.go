package archiveserver

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

// replication copies a recording from another archive, by having that replay it into an extension here.
// It is a chain of steps, each waiting for one thing and then naming the next.
type replication struct {
	// owner's correlation id is the replication's id.
	owner request
	copyPlan
	source *archiveclient.Client
	// sourceErr is a failure that the source reported of its own accord.
	sourceErr error

	// ready reports whether then can run. It is nil while the clerk has the replication.
	ready    func() (bool, error)
	then     func() error
	awaiting string
	deadline time.Time

	streamID          int32
	position, srcStop int64
	sub               *subscription
	recorder          *recorder
	replayID          *int64
	liveAdded         bool
	// ending is set once the source has been let go, and closed once the end has been signalled.
	ending, closed bool
}

var errNotLive = errors.New("cannot live merge without active source recording")

func (r *replication) ended() bool { return r.closed }

// when makes then the next step. It waits without a deadline if what is empty.
func (r *replication) when(what string, ready func() (bool, error), then func() error) {
	s := r.owner.server
	r.awaiting, r.ready, r.then, r.deadline = what, ready, then, s.now.Add(s.cfg.MessageTimeout)
}

func (r *replication) await(call *archiveclient.Call, then func(*archiveclient.Call) error) {
	r.when("", func() (bool, error) { return call.Done(), nil }, func() error { return then(call) })
}

func (r *replication) awaitDestination(pending stream.Pending[struct{}], then func() error) {
	r.when("a change of destination", func() (bool, error) {
		_, done, err := pending.Poll()
		return done, err
	}, then)
}

func (r *replication) poll() (work int) {
	s := r.owner.server
	if r.ending {
		if r.sub != nil && r.sub.recording() || !s.settled() {
			return 0
		}
		r.signalEnd()
		return 1
	}
	wasConnected := r.source.Connected()
	work, err := r.source.Poll(s.now)
	switch {
	case err != nil && !wasConnected:
		r.end(refusal(archiveclient.CodeReplicationConnectionFailure, "Replication connection failed=%v", err))
	case err != nil || r.sourceErr != nil:
		r.end(cmp.Or(r.sourceErr, err))
	case r.sub != nil && r.sub.closed:
		r.end(nil)
	case r.ready == nil || !s.settled():
		return work
	default:
		return work + r.step()
	}
	return work + 1
}

func (r *replication) step() (work int) {
	ready, err := r.ready()
	switch {
	case err != nil:
	case ready:
		r.ready = nil
		err = r.then()
	case r.awaiting != "" && r.owner.server.now.After(r.deadline):
		err = fmt.Errorf("timed out waiting for %s on channel %q", r.awaiting, r.route)
	default:
		return 0
	}
	if err != nil {
		r.end(err)
	}
	return 1
}

func (r *replication) onDescriptor(call *archiveclient.Call) error {
	if _, err := call.Result(); errors.Is(err, archiveclient.CodeUnknownRecording) {
		return refusal(archiveclient.CodeUnknownRecording, "unknown src recording id %d", r.srcID)
	} else if err != nil {
		return fmt.Errorf("failed to fetch remote recording descriptor: %w", err)
	}
	s, src := r.owner.server, &call.Recordings()[0]
	switch {
	case r.maxIOLength > 0 && r.maxIOLength < src.MTU:
		return fmt.Errorf("fileIoMaxLength (%d) is less than the recording mtuLength (%d)", r.maxIOLength, src.MTU)
	case r.live != "" && !src.Active():
		return errNotLive
	}
	r.streamID, r.srcStop = src.StreamID, src.StopPosition
	if r.sessionID == null {
		r.sessionID = src.SessionID
	}
	if r.dstID == null {
		return r.createCopy(emptyCopy(src, s.catalog.NextID()), nil)
	}
	dst, err := s.stoppedRecording(r.dstID, "replicate to")
	if err != nil {
		return err
	}
	if dst.StartPosition == dst.StopPosition {
		return r.createCopy(emptyCopy(src, r.dstID), &dst)
	}
	r.position = dst.StopPosition
	return r.subscribe()
}

func emptyCopy(src *archiveclient.Recording, id int64) catalog.Recording {
	return catalog.Recording{
		Layout: segment.Layout{
			RecordingID: id, StartPosition: src.StartPosition, InitialTermID: src.InitialTermID,
			TermLength: src.TermLength, SegmentLength: src.SegmentLength, StreamID: src.StreamID,
		},
		State: catalog.Valid, StopPosition: src.StartPosition, StartTime: src.StartTime.UnixMilli(), StopTime: src.StartTime.UnixMilli(),
		MTU: src.MTU, SessionID: src.SessionID,
		StrippedChannel: src.StrippedChannel, OriginalChannel: src.OriginalChannel, SourceIdentity: src.SourceIdentity,
	}
}

// createCopy stores an empty recording like the source's: a new one, or in place of one that is empty.
func (r *replication) createCopy(rec catalog.Recording, replaced *catalog.Recording) error {
	s := r.owner.server
	if err := rec.Validate(); err != nil {
		return fmt.Errorf("the source's descriptor is invalid: %w", err)
	}
	s.stopReplays(func(replay *replay) bool { return replay.recordingID == rec.RecordingID })
	var stale []string
	s.jobs.change(func() error {
		if replaced == nil {
			return s.catalog.Add(rec)
		}
		bases, err := s.dir.Bases(rec.RecordingID)
		if err == nil {
			stale, err = s.dir.Discard(rec.RecordingID, bases, replaced.Base(replaced.StartPosition), segment.Onward)
		}
		if err != nil {
			return err
		}
		return s.catalog.Update(rec.RecordingID, func(stored *catalog.Recording) { *stored = rec })
	}, func(err error) {
		s.sweep(stale, func(err error) { s.errors.Record(s.now, err) })
		if err != nil {
			r.end(err)
			return
		}
		if r.dstID, r.position = rec.RecordingID, rec.StartPosition; replaced == nil {
			r.signal(archivemsg.RecordingSignalReplicate, r.position)
		}
		r.when("", func() (bool, error) { return true, nil }, r.subscribe)
	})
	return nil
}

// target is the position at which the copy is complete.
func (r *replication) target() int64 {
	target := int64(math.MaxInt64)
	for _, stop := range []int64{r.stopPosition, r.srcStop} {
		if stop != null {
			target = min(target, stop)
		}
	}
	return target
}

func (r *replication) subscribe() error {
	s := r.owner.server
	if target := r.target(); r.position > target {
		return fmt.Errorf("recording %d is at position %d, beyond the %d that was to be copied", r.dstID, r.position, target)
	} else if r.position == target {
		r.end(nil)
		return nil
	}
	if _, err := s.extendable(r.dstID, r.streamID); err != nil {
		return err
	}
	// A response channel reaches one subscription only, so it needs no session id, which could only clash.
	private := archiveclient.IsResponseChannel(r.route)
	if !private {
		r.route = r.route.WithInt(channel.SessionID, int64(r.sessionID))
	}
	uri := r.route.With(channel.Rejoin, "false")
	if r.shared() {
		uri = uri.Without(channel.Endpoint).With(channel.ControlMode, channel.ControlModeManual).
			With(channel.Tags, fmt.Sprintf("%d,%d", r.tag(r.channelTag), r.tag(r.subscriptionTag)))
	}
	sub := newSubscription(r.owner, uri, r.streamID)
	sub.extends, sub.autoStop, sub.replication = r.dstID, true, r
	if private || strings.HasSuffix(uri.Get(channel.Endpoint), ":0") {
		sub.key += fmt.Sprintf(" %d", r.owner.correlationID)
	}
	if err := s.subscribe(sub); err != nil {
		return err
	}
	r.sub = sub
	r.when("the subscription", func() (bool, error) { return sub.sub != nil, nil }, r.onSubscribed)
	return nil
}

func (r *replication) tag(requested int64) int64 {
	if requested == null {
		return r.owner.server.env.Streams.NextCorrelationID()
	}
	return requested
}

func (r *replication) replayDestination() string {
	return pick(r.route, channel.Endpoint, channel.Interface).String()
}

func (r *replication) onSubscribed() error {
	if r.shared() {
		r.awaitDestination(r.sub.sub.AddDestination(r.replayDestination()), r.requestReplay)
		return nil
	}
	return r.requestReplay()
}

func (r *replication) requestReplay() error {
	uri, resolved := archiveclient.ResolvePort(r.route, r.sub.sub)
	if !resolved {
		r.when("its port (failed to resolve subscription endpoint)",
			func() (bool, error) { return r.sub.sub.ResolvedEndpoint() != "", nil }, r.requestReplay)
		return nil
	}
	if r.live != "" {
		// The live stream carries on in the same image, so the replay must not announce an end.
		uri = uri.With(channel.Linger, "0").With(channel.EOS, "false")
	}
	params := archiveclient.ReplayParams{Position: r.position, Length: archiveclient.Follow, MaxIOLength: r.maxIOLength, SubscriptionID: r.sub.id}
	if r.stopPosition != null {
		params.Length = r.stopPosition - r.position
	}
	r.await(r.source.StartReplay(r.srcID, uri.String(), r.streamID, params), r.onReplayStarted)
	return nil
}

func (r *replication) onReplayStarted(call *archiveclient.Call) error {
	id, err := call.Result()
	if err != nil {
		return err
	}
	r.replayID = &id
	r.when("the replay's image", func() (bool, error) {
		r.recorder = find(r.owner.server.recorders, func(rec *recorder) bool { return rec.sub == r.sub })
		return r.recorder != nil, nil
	}, func() error {
		if r.live != "" {
			return r.askSourcePosition()
		}
		r.when("", func() (bool, error) { return r.recorder.recorded >= r.target(), nil }, func() error {
			r.end(nil)
			return nil
		})
		return nil
	})
	return nil
}

// onRecorderStopped comes once the stop position is stored, and before the STOP signal.
func (r *replication) onRecorderStopped(stopped *recorder) {
	r.position = stopped.recorded
	var cause error
	// An active source may stop short of the wanted position, but then it ends the stream.
	endedWell := r.srcStop == null && r.live == "" && stopped.reachedEnd
	if !r.ending && stopped.failure == nil && stopped.imageEnded && r.position < r.target() && !endedWell {
		cause = cmp.Or(r.sourceErr, fmt.Errorf("the source's replay broke off at position %d", r.position))
	}
	r.end(cause)
	r.signalEnd()
}

// end lets the source go and stops the recording. The end is signalled once that has stopped.
func (r *replication) end(cause error) {
	if r.ending {
		return
	}
	if cause != nil {
		r.owner.fail(fmt.Errorf("replication of recording %d: %w", r.srcID, cause))
	}
	r.release()
	if r.sub != nil && r.sub.replication == r {
		r.sub.close()
	}
}

func (r *replication) release() {
	if r.replayID != nil && !r.ending {
		r.source.StopReplay(*r.replayID)
	}
	r.ending = true
	_ = r.source.Close() // It always succeeds.
}

func (r *replication) signalEnd() {
	if r.closed {
		return
	}
	r.closed = true
	if r.srcStop != null && r.position == r.srcStop && r.dstID != null {
		r.signal(archivemsg.RecordingSignalSync, r.position)
	}
	r.owner.signal(archivemsg.RecordingSignalReplicateEnd, r.dstID, null, null)
}

func (r *replication) signal(signal archivemsg.RecordingSignal, position int64) {
	subscriptionID := int64(null)
	if r.sub != nil {
		subscriptionID = r.sub.id
	}
	r.owner.signal(signal, r.dstID, subscriptionID, position)
}
