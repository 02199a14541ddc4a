package archiveserver

import (
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/codec/archivemsg"
)

const (
	// maxJoinGap bounds how far behind the live stream a copy may be when it starts to listen to that too.
	maxJoinGap    = 32 << 20
	mergeInterval = 5 * time.Millisecond
)

// A live merge follows the source's position. When the copy is near, the live stream becomes a second
// destination of the same image. When the copy is level and both deliver, the replay is dropped.

func (r *replication) askSourcePosition() error {
	r.await(r.source.RecordingPosition(r.srcID), r.onSourcePosition)
	return nil
}

func (r *replication) onSourcePosition(call *archiveclient.Call) error {
	position, err := call.Result()
	if err != nil {
		return err
	} else if position == null {
		return errNotLive
	}
	s, image := r.owner.server, r.recorder.image
	gap := position - image.Position()
	switch {
	case !r.liveAdded && gap <= min(int64(image.Info().TermLength/4), maxJoinGap):
		r.liveAdded = true
		r.awaitDestination(r.sub.sub.AddDestination(r.live), r.askSourcePosition)
	case r.liveAdded && gap <= 0 && image.ActiveTransportCount() >= 2:
		r.awaitDestination(r.sub.sub.RemoveDestination(r.replayDestination()), r.onMerged)
	default:
		next := s.now.Add(mergeInterval)
		r.when("", func() (bool, error) { return !s.now.Before(next), nil }, r.askSourcePosition)
	}
	return nil
}

// onMerged leaves the recording running, as that of an ordinary subscription.
func (r *replication) onMerged() error {
	r.sub.replication, r.sub = nil, nil
	r.signal(archivemsg.RecordingSignalMerge, r.recorder.image.Position())
	r.end(nil)
	return nil
}
