package clusterclient

import (
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

const (
	shortestBackOff = 50 * time.Millisecond
	longestBackOff  = 5 * time.Second
)

// Route is a driver, and the channel by which replies reach it.
type Route struct {
	Streams       stream.Client
	EgressChannel string
}

// Recovery is how a Reconnector replaces a session. With the zero value it does not.
type Recovery struct {
	// Redial starts to find the route anew. The last one is no longer in use. An error that matches ErrClosed is final.
	Redial func() stream.Pending[Route]
	// OnLost is called from Poll once for each session that was open, ahead of anything to do with the next.
	// Of the first sent messages, those without a reply may or may not be applied.
	OnLost func(sessionID, sent int64, cause error)
	// OnFailure hears why an attempt at a new session failed.
	OnFailure func(err error)
	// Rand spreads the attempts of clients that lost their sessions together.
	Rand *rand.Rand
}

// Reconnector is a Client that opens a new session when one is lost, and sends nothing of the old one to it.
// Meanwhile sends get ErrNoLeader. It gives up only if the first session never opens, or the cluster turns it away.
type Reconnector struct {
	*Client
	config   Config
	recovery Recovery

	route   stream.Pending[Route]
	backOff time.Duration
	// retryAt is zero until the latest client's end has been dealt with.
	retryAt time.Time
}

// NewReconnector starts to connect, as New does.
func NewReconnector(streams stream.Client, cfg Config, recovery Recovery) (*Reconnector, error) {
	c, err := New(streams, cfg)
	if err != nil {
		return nil, err
	}
	c.replaceable = recovery.Redial != nil
	return &Reconnector{Client: c, config: cfg, recovery: recovery}, nil
}

// Poll is that of the current session. An error is final.
func (r *Reconnector) Poll(now time.Time) (work int, err error) {
	if work, err = r.Client.Poll(now); !r.lost {
		return work, err
	}
	switch {
	case r.retryAt.IsZero():
		r.noteLoss(now)
	case r.route != nil:
		if !r.replace(now) {
			return 0, nil
		}
	case now.Before(r.retryAt), r.config.PolledByProxy && !r.used:
		// An application that is doing nothing would only lose the next session too.
		return 0, nil
	default:
		r.route = r.recovery.Redial()
	}
	return work + 1, r.Err()
}

func (r *Reconnector) noteLoss(now time.Time) {
	if r.sessionID < 0 {
		r.recovery.OnFailure(r.cause)
	} else {
		// Sessions that end as soon as they open count as failures.
		if now.Sub(r.openedAt) > longestBackOff {
			r.backOff = 0
		}
		r.farewell.unconfirmed = false
		r.recovery.OnLost(r.sessionID, r.sent, r.cause)
	}
	r.waitFrom(now)
}

func (r *Reconnector) waitFrom(now time.Time) {
	r.backOff = min(max(2*r.backOff, shortestBackOff), longestBackOff)
	r.retryAt = now.Add(r.backOff/2 + time.Duration(r.recovery.Rand.Int64N(int64(r.backOff/2))))
}

func (r *Reconnector) replace(now time.Time) (done bool) {
	route, done, err := r.route.Poll()
	if !done {
		return false
	}
	var next *Client
	if r.route = nil; err == nil {
		r.config.EgressChannel = route.EgressChannel
		next, err = New(route.Streams, r.config)
	}
	switch {
	case errors.Is(err, ErrClosed):
		r.lost, r.err = false, err
	case err != nil:
		r.recovery.OnFailure(err)
		r.waitFrom(now)
	default:
		next.replaceable, next.replacement, next.sent, next.used = true, true, r.sent, r.used
		r.Client, r.retryAt = next, time.Time{}
	}
	return true
}

// Shutdown is that of the current session, and no other follows.
func (r *Reconnector) Shutdown() {
	if r.route != nil {
		r.route.Cancel()
		r.route = nil
	}
	if r.replaceable = false; r.lost {
		r.lost, r.err = false, ErrClosed
	}
	r.Client.Shutdown()
}

// Close is that of the current session, and no other follows.
func (r *Reconnector) Close() error {
	r.Shutdown()
	return r.Client.Close()
}

// turnedAway reports that the cluster does not want this client, so that asking again would be a nuisance.
func turnedAway(cause error) bool {
	refusal, ok := errors.AsType[*ClusterError](cause)
	return ok && (refusal.Code == clustermsg.EventCodeAuthenticationRejected.String() ||
		refusal.Code == clustermsg.EventCodeClosed.String() && strings.HasPrefix(refusal.Detail, "SERVICE_ACTION"))
}
