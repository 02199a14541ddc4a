package archive

import (
	"context"
	"fmt"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/channel"
)

// Record records one publication on the archive's own driver until it closes. It returns once the recording
// has begun, so that nothing offered afterwards is missed. Pass the publication's Info.
func (c *Client) Record(ctx context.Context, publication *aeron.PublicationInfo) (recordingID int64, err error) {
	uri, err := channel.Parse(publication.Channel)
	if err != nil {
		return Null, err
	}
	uri = uri.WithInt(channel.SessionID, int64(publication.SessionID))
	undo := func(*Call) { c.poller.StopRecordingChannel(uri.String(), publication.StreamID) }
	watch, err := c.watchCall(ctx, func(p *Poller) *Call { return p.StartRecording(uri.String(), publication.StreamID, Local, true) }, undo)
	if err != nil {
		return Null, err
	}
	defer watch.Close()
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout,
		fmt.Errorf("%w: it has seen no publication %s on its own driver", ErrTimeout, uri))
	defer cancel()
	started, err := watch.Await(ctx, SignalStart)
	if err != nil {
		c.locked(func() { undo(nil) })
		return Null, err
	}
	return started.RecordingID, nil
}

// AwaitRecorded waits until a recording has reached position, such as the result of an offer.
// It fails if the recording stops short of it.
func (c *Client) AwaitRecorded(ctx context.Context, recordingID, position int64) error {
	var idle backoff
	for {
		reached, err := c.RecordingPosition(ctx, recordingID)
		if err == nil && reached == Null {
			// The stop position is Null too if the recording was extended between the two answers.
			if reached, err = c.StopPosition(ctx, recordingID); reached != Null && reached < position {
				return fmt.Errorf("recording %d stopped at position %d, short of %d", recordingID, reached, position)
			}
		}
		if err != nil || reached >= position {
			return err
		}
		if err := idle.after(ctx, 0); err != nil {
			return err
		}
	}
}
