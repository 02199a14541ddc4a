package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
)

const readBytes = 256 << 10

// ErrReplayCut says that a replay ended before the range that was asked for did.
var ErrReplayCut = errors.New("replay ended early")

// Replay yields the messages of a recording, and allocates nothing for them. The channel is aeron:ipc on the
// archive's own driver; from elsewhere, aeron:udp?endpoint=THIS_HOST:0 or one with control-mode=response.
//
// If the loop ends without an error, it has seen the whole range. An error is the last thing yielded.
// Leaving the loop stops the replay. Its body may use the client.
func (c *Client) Replay(ctx context.Context, recordingID int64, channel string, streamID int32, params ReplayParams) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		r := &replay{client: c, recordingID: recordingID, params: params}
		defer r.close()
		err := r.start(ctx, channel, streamID)
		if err == nil {
			err = r.read(ctx, yield)
		}
		if err != nil {
			yield(Message{}, err)
		}
	}
}

type replay struct {
	client      *Client
	recordingID int64
	params      ReplayParams

	// recorded is how far the recording had come before the replay began.
	recorded     int64
	subscription *aeron.Subscription
	call         *Call
	watch        *Watch
	image        *aeron.Image
}

func (r *replay) start(ctx context.Context, text string, streamID int32) (err error) {
	c := r.client
	if r.recorded, err = c.MaxRecordedPosition(ctx, r.recordingID); err != nil {
		return err
	}
	uri, err := r.subscribe(ctx, text, streamID)
	if err != nil {
		return err
	}
	r.params.SubscriptionID = r.subscription.RegistrationID()
	r.watch, err = c.watchCall(ctx, func(p *Poller) *Call {
		r.call = p.StartReplay(r.recordingID, uri.String(), streamID, r.params)
		return r.call
	}, (*Call).Cancel)
	if err != nil {
		return err
	}
	replayID, _ := r.call.Result()
	return r.await(ctx, "the replay to arrive on "+uri.String(), func() bool {
		r.image = r.subscription.ImageBySession(ReplaySessionID(replayID))
		return r.image != nil
	})
}

// subscribe returns the channel that the archive should publish on.
func (r *replay) subscribe(ctx context.Context, text string, streamID int32) (uri channel.URI, err error) {
	client := r.client.aeron
	if uri, err = channel.Parse(text); err != nil {
		return uri, err
	}
	if !archiveclient.IsResponseChannel(uri) && !uri.Has(channel.SessionID) {
		// Without a session of its own, the subscription would hold back other replays on the stream.
		sessionID, err := client.NextSessionID(ctx, streamID)
		if err != nil {
			return uri, err
		}
		uri = uri.WithInt(channel.SessionID, int64(sessionID))
	}
	if r.subscription, err = client.AddSubscription(ctx, uri.String(), streamID); err != nil {
		return uri, err
	}
	err = r.await(ctx, "the replay's endpoint to be bound", func() (bound bool) {
		uri, bound = archiveclient.ResolvePort(uri, r.subscription)
		return bound
	})
	return uri, err
}

func (r *replay) await(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, r.client.timeout, fmt.Errorf("%w: waited %v for %s", ErrTimeout, r.client.timeout, what))
	defer cancel()
	var failure error
	err := r.client.wait(ctx, func() bool {
		if done() {
			return true
		}
		failure = r.failure()
		return failure != nil
	})
	return cmp.Or(failure, err)
}

// failure is what the archive has reported about the replay, if anything. It needs the lock.
func (r *replay) failure() error {
	if r.watch != nil && len(r.watch.unread) > 0 && r.watch.unread[0].err != nil {
		return r.watch.unread[0].err
	}
	return nil
}

func (r *replay) read(ctx context.Context, yield func(Message, error) bool) error {
	wanted := true
	handler := func(m aeron.Message) aeron.Action {
		if wanted = yield(Message{Data: m.Data, Position: m.Position}, nil); !wanted {
			return aeron.Break
		}
		return aeron.Continue
	}
	var idle backoff
	for {
		before := r.image.Position()
		if r.image.PollMessages(handler, readBytes); !wanted {
			return nil
		}
		work := int(r.image.Position() - before)
		if work == 0 && (r.image.IsEndOfStream() || r.image.IsClosed()) {
			return r.checkWhole(ctx)
		}
		if err := idle.after(ctx, work); err != nil {
			return err
		}
	}
}

// checkWhole tells a finished replay from one that failed or was stopped, which looks the same on the image.
func (r *replay) checkWhole(ctx context.Context) error {
	length, reached := r.params.Length, r.image.Position()
	if length > 0 && reached-r.image.Info().JoinPosition >= length || length == ToEnd && reached >= r.recorded && r.image.IsEndOfStream() {
		return nil
	}
	// An archive reports a failure before it closes the replay, so this answer comes after any report.
	stop, cause := r.client.StopPosition(ctx, r.recordingID)
	r.client.locked(func() { cause = cmp.Or(r.failure(), cause) })
	cut := fmt.Errorf("%w: recording %d, at position %d", ErrReplayCut, r.recordingID, reached)
	switch {
	case stop != Null && reached >= stop:
		return nil
	case cause != nil:
		return fmt.Errorf("%w: %w", cut, cause)
	case length == ToEnd && r.params.LimitCounterID > 0 && r.image.IsEndOfStream() && !r.image.IsRevoked():
		// This range ended where the counter stood, which only the archive knows.
		return nil
	}
	return cut
}

func (r *replay) close() {
	if r.watch != nil {
		r.watch.Close()
	}
	if r.call != nil {
		r.client.locked(func() {
			r.client.poller.StopReplayOf(r.call)
			r.client.poll()
		})
	}
	if r.subscription != nil {
		r.subscription.Close()
	}
}

// ReplayMerge yields the messages of an active recording until it has caught up, and then those of the live
// stream, with no gap and nothing twice. It ends without an error when the publisher closes.
// An error is the last thing yielded. The loop's body may use the client.
func (c *Client) ReplayMerge(ctx context.Context, params MergeParams) iter.Seq2[Message, error] {
	return func(yield func(Message, error) bool) {
		if err := c.merge(ctx, params, yield); err != nil && !errors.Is(err, io.EOF) {
			yield(Message{}, err)
		}
	}
}

func (c *Client) merge(ctx context.Context, params MergeParams, yield func(Message, error) bool) (err error) {
	var merge *Merge
	if c.locked(func() { merge, err = c.poller.StartMerge(params) }); err != nil {
		return err
	}
	defer c.locked(merge.Close)
	wanted := true
	handler := func(m Message) bool {
		wanted = yield(m, nil)
		return wanted
	}
	var idle backoff
	for err == nil {
		work := merge.Read(handler)
		if !wanted {
			return nil
		}
		c.locked(func() {
			var steps int
			work += c.poll()
			steps, err = merge.Advance(time.Now())
			work += steps
		})
		err = cmp.Or(err, idle.after(ctx, work))
	}
	return err
}
