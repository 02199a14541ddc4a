package archiveserver

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/stream"
)

// replay publishes part of a recording.
type replay struct {
	owner request
	extent
	feed *feed

	// vetting checks, off the loop, where the replay starts and where it is sent.
	vetting  *host.Task
	adding   stream.Adding[stream.Publication]
	pub      stream.Publication
	id       int64
	deadline time.Time
	// connected is set once there has been a subscriber.
	connected, closed bool
}

func newReplay(owner request, feed *feed, e extent, uri channel.URI, streamID int32) *replay {
	s := owner.server
	r := &replay{owner: owner, extent: e, feed: feed}
	r.adding = stream.Adding[stream.Publication]{Patience: s.cfg.ConnectTimeout, Start: func() stream.Pending[stream.Publication] {
		return s.env.Streams.AddExclusivePublication(uri.String(), streamID)
	}}
	now, layout, position, restricted := s.now, feed.reader.Layout, feed.position, !owner.mayChange
	r.vetting = host.Go(feed.worker, func() error {
		if restricted {
			if err := s.gate.checkTarget(uri, owner.host, now); err != nil {
				return err
			}
		}
		if position >= e.recorded {
			return nil
		}
		return s.dir.CheckStart(layout, position, e.recorded)
	})
	return r
}

func (r *replay) ended() bool { return r.closed }

func (r *replay) poll() (work int) {
	s := r.owner.server
	if r.pub == nil {
		return r.open()
	}
	limit := r.limit(s)
	work = r.feed.poll(limit, r.end)
	if !r.connected {
		if r.connected = r.pub.IsConnected(); !r.connected {
			if s.now.After(r.deadline) {
				info := r.pub.Info()
				r.abort(fmt.Errorf("no connection established for replayChannel=%s, replayStreamId=%d", info.Channel, info.StreamID))
			}
			return work
		}
	}
	switch piece := r.feed.next(); {
	case s.ticking && !r.pub.IsConnected():
		r.abort(nil)
	case piece != nil:
		return work + r.send(piece)
	case !r.feed.idle():
		return work
	case r.feed.err != nil:
		r.abort(r.feed.err)
	case r.feed.position < r.end && r.feed.fruitless == r.recorded:
		r.abort(r.feed.reader.Overrun(r.recorded))
	case r.feed.position >= r.end || r.bound != nil && r.bound.gone && r.feed.fruitless == r.bound.value:
		r.pub.Close()
		r.release()
	default:
		return work
	}
	return work + 1
}

func (r *replay) open() (work int) {
	s := r.owner.server
	if r.vetting.Busy() {
		return 0
	}
	if err := r.vetting.Err(); err != nil {
		r.abort(err)
		return 1
	}
	pub, done, err := r.adding.Poll(s.now)
	if err != nil {
		r.abort(fmt.Errorf("failed to create replay publication: %w", err))
		return 1
	} else if !done {
		return 0
	}
	info := pub.Info()
	s.replaysBegun = s.replaysBegun%(1<<31-1) + 1
	r.pub, r.id, r.deadline = pub, int64(s.replaysBegun)<<32|int64(uint32(info.SessionID)), s.now.Add(s.cfg.ConnectTimeout)
	r.feed.sessionID, r.feed.streamID = info.SessionID, info.StreamID
	r.owner.ok(r.id)
	return 1
}

func (r *replay) send(p *piece) (work int) {
	if r.pub.Position() >= r.pub.Limit() {
		return 0
	}
	var err error
	// The client library pads no more than a message's length at a time, which a recorded gap can exceed.
	part := min(p.padding, r.pub.Info().MaxMessageLength+frame.HeaderLength)
	if p.padding > part && p.padding-part < frame.HeaderLength {
		part -= frame.Alignment
	}
	if p.frames != nil {
		_, err = r.pub.OfferBlock(p.frames)
	} else {
		_, err = r.pub.AppendPadding(part - frame.HeaderLength)
	}
	switch {
	case err == nil:
		if p.padding -= part; p.padding == 0 {
			r.feed.ready.sent++
		}
	case errors.Is(err, stream.ErrBackPressured):
		return 0
	case errors.Is(err, stream.ErrNotConnected):
		r.abort(nil)
	case !errors.Is(err, stream.ErrRetry):
		r.abort(err)
	}
	return 1
}

// abort ends the replay without an end of stream, so that no subscriber takes a part for the whole.
// The error goes first: a client that sees the image close looks for it.
func (r *replay) abort(cause error) {
	if r.closed {
		return
	}
	switch {
	case cause != nil:
		r.owner.server.noteDamage(cause)
		r.owner.fail(fmt.Errorf("replay of recording %d: %w", r.recordingID, cause))
	case r.pub == nil:
		r.owner.refuse(fmt.Errorf("replay of recording %d was stopped before it began", r.recordingID))
	}
	if r.pub != nil {
		r.pub.Revoke()
	} else {
		r.adding.Cancel()
	}
	r.release()
}

func (r *replay) release() {
	r.closed = true
	r.feed.close()
}
