package archiveserver

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

// maxSubscriptions bounds the channels that wait to be recorded, unless more recordings than that may run.
const maxSubscriptions = 4096

// subscription records every image of a channel and stream.
type subscription struct {
	// owner hears the signals and errors of the recordings.
	owner    request
	key      string
	streamID int32
	// channel is what the driver was given.
	channel, stripped, original string
	// extends is the recording to add to, or null to make one for each image.
	extends  int64
	autoStop bool
	// replication is set while one is using the subscription.
	replication *replication

	adding *stream.Adding[stream.Subscription]
	sub    stream.Subscription
	id     int64
	// seen holds the images that have been recorded or refused.
	seen []stream.Image
	// Only a listed subscription takes new images.
	listed, closed, toldOfLimit bool
}

func (s *Server) onStartRecordingV1(r request, m *archivemsg.StartRecordingRequest) error {
	return s.record(r, null, m.Channel, m.StreamID, m.SourceLocation, false)
}

func (s *Server) onStartRecording(r request, m *archivemsg.StartRecordingRequest2) error {
	return s.record(r, null, m.Channel, m.StreamID, m.SourceLocation, m.AutoStop)
}

func (s *Server) onExtendRecordingV1(r request, m *archivemsg.ExtendRecordingRequest) error {
	return s.onExtendRecording(r, &archivemsg.ExtendRecordingRequest2{
		RecordingID: m.RecordingID, Channel: m.Channel, StreamID: m.StreamID, SourceLocation: m.SourceLocation,
	})
}

func (s *Server) onExtendRecording(r request, m *archivemsg.ExtendRecordingRequest2) error {
	if _, err := s.extendable(m.RecordingID, m.StreamID); err != nil {
		return err
	}
	return s.record(r, m.RecordingID, m.Channel, m.StreamID, m.SourceLocation, m.AutoStop)
}

func (s *Server) record(r request, extends int64, text []byte, streamID int32, from archivemsg.SourceLocation, autoStop bool) error {
	uri, err := parseChannel(text)
	if err != nil {
		return err
	}
	sub := newSubscription(r, uri, streamID)
	sub.original, sub.extends, sub.autoStop = string(text), extends, autoStop
	if from == archivemsg.SourceLocationLocal && !uri.IsIPC() {
		sub.channel = strip(uri).Spy().String()
	}
	return s.subscribe(sub)
}

func newSubscription(owner request, uri channel.URI, streamID int32) *subscription {
	stripped := strip(uri).String()
	return &subscription{
		owner: owner, key: subscriptionKey(uri, streamID), streamID: streamID, id: null,
		channel: stripped, stripped: stripped, original: uri.String(),
	}
}

func (s *Server) extendable(recordingID int64, streamID int32) (catalog.Recording, error) {
	rec, err := s.recording(recordingID)
	switch {
	case err != nil:
	case rec.StreamID != streamID:
		err = refusal(archiveclient.CodeUnknownRecording,
			"cannot extend recording %d with streamId=%d for existing streamId=%d", recordingID, streamID, rec.StreamID)
	case !rec.Stopped():
		err = refusal(archiveclient.CodeActiveRecording, "cannot extend active recording %d", recordingID)
	}
	return rec, err
}

func (s *Server) checkRecordingLimit() error {
	if count(s.recorders) >= s.cfg.MaxRecordings {
		return refusal(archiveclient.CodeMaxRecordings, "max concurrent recordings reached %d (%s)", s.cfg.MaxRecordings, maxRecordingsProp)
	}
	return nil
}

func (s *Server) subscribe(sub *subscription) error {
	if err := s.checkRecordingLimit(); err != nil {
		return err
	}
	if limit := max(maxSubscriptions, s.cfg.MaxRecordings); count(s.subscriptions) >= limit {
		return refusal(archiveclient.CodeMaxRecordings, "max recording subscriptions reached %d (%s)", limit, maxRecordingsProp)
	}
	if s.listedSubscription(func(other *subscription) bool { return other.key == sub.key }) != nil {
		return refusal(archiveclient.CodeActiveSubscription, "recording exists for streamId=%d channel=%s", sub.streamID, sub.original)
	}
	sub.listed = true
	s.subscriptions = append(s.subscriptions, sub)
	s.jobs.change(s.checkStorage, func(err error) {
		if err != nil {
			sub.owner.fail(err)
			sub.close()
			return
		}
		sub.adding = &stream.Adding[stream.Subscription]{Patience: s.cfg.ConnectTimeout, Start: func() stream.Pending[stream.Subscription] {
			return s.env.Streams.AddSubscription(sub.channel, sub.streamID)
		}}
	})
	return nil
}

func (s *Server) checkStorage() error {
	if s.cfg.LowStorageThreshold < 0 {
		return nil
	}
	available, err := s.env.Disk.Available(s.cfg.Dir)
	if err == nil && available <= s.cfg.LowStorageThreshold {
		return refusal(archiveclient.CodeStorageSpace, "low storage: usableSpace=%d is not above threshold=%d (%s)",
			available, s.cfg.LowStorageThreshold, lowStorageProp)
	}
	return err
}

func (s *Server) listedSubscription(match func(*subscription) bool) *subscription {
	return find(s.subscriptions, func(sub *subscription) bool { return sub.listed && match(sub) })
}

func (sub *subscription) ended() bool { return sub.closed }

func (sub *subscription) poll() (work int) {
	if sub.sub == nil {
		return sub.pollAdding()
	}
	images := sub.sub.Images()
	if !sub.listed || slices.Equal(images, sub.seen) || !sub.owner.server.settled() {
		return 0
	}
	sub.seen = slices.DeleteFunc(sub.seen, func(image stream.Image) bool { return !slices.Contains(images, image) })
	for _, image := range images {
		if !slices.Contains(sub.seen, image) {
			return sub.onImage(image)
		}
	}
	return 0
}

func (sub *subscription) pollAdding() (work int) {
	if sub.adding == nil {
		return 0
	}
	added, done, err := sub.adding.Poll(sub.owner.server.now)
	switch {
	case err != nil:
		sub.owner.fail(fmt.Errorf("subscribe to %q: %w", sub.channel, err))
		sub.close()
	case !done:
		return 0
	default:
		if sub.sub, sub.id = added, added.RegistrationID(); sub.replication == nil {
			sub.owner.ok(sub.id)
		}
	}
	return 1
}

func (sub *subscription) onImage(image stream.Image) (work int) {
	s := sub.owner.server
	// An image over the limit waits, holding its publisher back, and is recorded whole once there is room.
	if count(s.recorders) >= s.cfg.MaxRecordings {
		if !sub.toldOfLimit {
			sub.owner.fail(s.checkRecordingLimit())
		}
		sub.toldOfLimit = true
		return 0
	}
	sub.seen, sub.toldOfLimit = append(sub.seen, image), false
	if err := s.startRecorder(sub, image); err != nil {
		sub.owner.fail(err)
		if sub.autoStop && !sub.recording() {
			sub.close()
		}
	}
	return 1
}

func (sub *subscription) recording() bool {
	return find(sub.owner.server.recorders, func(r *recorder) bool { return r.sub == sub }) != nil
}

// afterRecording is told that one of the subscription's recordings is over.
func (sub *subscription) afterRecording() {
	if sub.autoStop || !sub.listed && !sub.recording() {
		sub.close()
	}
}

// close stops the subscription's recordings too.
func (sub *subscription) close() {
	if sub.closed {
		return
	}
	sub.closed, sub.listed = true, false
	for _, r := range sub.owner.server.recorders {
		if r.sub == sub {
			r.stop(nil)
		}
	}
	if sub.sub != nil {
		sub.sub.Close()
	} else if sub.adding != nil {
		sub.adding.Cancel()
	}
}

func (s *Server) onStopRecordingChannel(r request, m *archivemsg.StopRecordingRequest) error {
	uri, err := parseChannel(m.Channel)
	if err != nil {
		return err
	}
	key := subscriptionKey(uri, m.StreamID)
	sub := s.listedSubscription(func(sub *subscription) bool { return sub.key == key })
	if sub == nil {
		return refusal(archiveclient.CodeUnknownSubscription, "no recording found for streamId=%d channel=%s", m.StreamID, m.Channel)
	}
	if sub.sub == nil {
		sub.owner.refuse(errors.New("the recording was stopped before its subscription was added"))
	}
	sub.close()
	r.ok(0)
	return nil
}

func (s *Server) onStopRecordingSubscription(r request, m *archivemsg.StopRecordingSubscriptionRequest) error {
	sub := s.listedSubscription(func(sub *subscription) bool { return sub.sub != nil && sub.id == m.SubscriptionID })
	if sub == nil {
		return refusal(archiveclient.CodeUnknownSubscription, "no recording subscription found for subscriptionId=%d", m.SubscriptionID)
	}
	sub.close()
	r.ok(0)
	return nil
}

// onStopRecordingByID lets the subscription's other recordings run on, but starts no new ones.
func (s *Server) onStopRecordingByID(r request, m *archivemsg.StopRecordingByIdentityRequest) error {
	if _, err := s.recording(m.RecordingID); err != nil {
		return err
	}
	active := s.recorderOf(m.RecordingID)
	if active == nil {
		r.ok(0)
		return nil
	}
	active.sub.listed = false
	active.stop(nil)
	r.ok(1)
	return nil
}
