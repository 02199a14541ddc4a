package archive

import (
	"context"
	"iter"
	"math"
)

// pageLength bounds the memory of a listing, and how long it keeps other listings waiting.
const pageLength = 1024

// Recording describes one recording, or fails with [CodeUnknownRecording].
func (c *Client) Recording(ctx context.Context, recordingID int64) (Recording, error) {
	call, err := c.finish(ctx, func(p *Poller) *Call { return p.ListRecording(recordingID) }, (*Call).Cancel)
	if err != nil {
		return Recording{}, err
	}
	return call.Recordings()[0], nil
}

// Recordings yields the recordings from an id on, in order, fetching a page at a time.
// An error is the last thing yielded. The loop's body may use the client.
func (c *Client) Recordings(ctx context.Context, fromID int64) iter.Seq2[Recording, error] {
	return c.pages(ctx, fromID, func(p *Poller, from int64) *Call { return p.ListRecordings(from, pageLength) })
}

// RecordingsFor is Recordings for one stream, and original channels that contain channelFragment.
func (c *Client) RecordingsFor(ctx context.Context, fromID int64, channelFragment string, streamID int32) iter.Seq2[Recording, error] {
	return c.pages(ctx, fromID, func(p *Poller, from int64) *Call {
		return p.ListRecordingsFor(from, pageLength, channelFragment, streamID)
	})
}

func (c *Client) pages(ctx context.Context, fromID int64, page func(*Poller, int64) *Call) iter.Seq2[Recording, error] {
	return func(yield func(Recording, error) bool) {
		for from, more := fromID, true; more; {
			call, err := c.finish(ctx, func(p *Poller) *Call { return page(p, from) }, (*Call).Cancel)
			if err != nil {
				yield(Recording{}, err)
				return
			}
			for _, recording := range call.Recordings() {
				if !yield(recording, nil) {
					return
				}
				from = recording.ID + 1
			}
			more = len(call.Recordings()) == pageLength
		}
	}
}

// Subscriptions yields the recording subscriptions, in no fixed order. An error is the last thing yielded.
func (c *Client) Subscriptions(ctx context.Context, filter SubscriptionFilter) iter.Seq2[RecordingSubscription, error] {
	return func(yield func(RecordingSubscription, error) bool) {
		// The archive's order shifts between requests, so this listing cannot be paged.
		call, err := c.finish(ctx, func(p *Poller) *Call { return p.ListSubscriptions(0, math.MaxInt32, filter) }, (*Call).Cancel)
		if err != nil {
			yield(RecordingSubscription{}, err)
			return
		}
		for _, subscription := range call.Subscriptions() {
			if !yield(subscription, nil) {
				return
			}
		}
	}
}
