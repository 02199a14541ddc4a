package archive

import (
	"cmp"
	"context"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
)

// Event is news of a recording: its Kind, RecordingID, StartPosition and Position, and for [EventStarted]
// its SessionID, StreamID, Channel and SourceIdentity.
type Event = archiveclient.Event

// EventKind names a recording event.
type EventKind = archiveclient.EventKind

// The kinds of event.
const (
	EventStarted  = archiveclient.EventStarted
	EventProgress = archiveclient.EventProgress
	EventStopped  = archiveclient.EventStopped
)

// EventFeed receives the events that an archive broadcasts about all recordings, if
// aeron.archive.recording.events.enabled is set. It needs no session. Events may be dropped.
// It belongs to one goroutine at a time.
type EventFeed struct {
	client       *aeron.Client
	subscription *aeron.Subscription
}

// SubscribeEvents listens on an archive's recording events channel. A streamID of zero means the default, 30.
func SubscribeEvents(ctx context.Context, client *aeron.Client, channel string, streamID int32) (*EventFeed, error) {
	subscription, err := client.AddSubscription(ctx, channel, cmp.Or(streamID, archiveclient.DefaultEventsStreamID))
	if err != nil {
		return nil, err
	}
	return &EventFeed{client, subscription}, nil
}

// Poll returns the next event if there is one. It never waits.
func (f *EventFeed) Poll() (event Event, ok bool) {
	f.subscription.PollMessages(func(m aeron.Message) aeron.Action {
		if event, ok = archiveclient.DecodeEvent(m.Data); ok {
			return aeron.Break
		}
		return aeron.Continue
	}, 1<<10)
	return event, ok
}

// Next waits for an event.
func (f *EventFeed) Next(ctx context.Context) (Event, error) {
	var idle backoff
	for !f.subscription.IsClosed() {
		if event, ok := f.Poll(); ok {
			return event, nil
		}
		if err := idle.after(ctx, 0); err != nil {
			return Event{}, err
		}
	}
	return Event{}, cmp.Or(f.client.Err(), aeron.ErrSubscriptionClosed)
}

// Close ends the subscription.
func (f *EventFeed) Close() { f.subscription.Close() }
