package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/stream"
)

func (s *Session) recovery(cfg Config) clusterclient.Recovery {
	if !cfg.Reconnect {
		return clusterclient.Recovery{}
	}
	log := cmp.Or(cfg.Logger, slog.Default())
	return clusterclient.Recovery{
		Redial: func() stream.Pending[clusterclient.Route] { return s.redial(&cfg) },
		OnLost: func(sessionID, sent int64, cause error) {
			s.doubt = &SessionLostError{SessionID: sessionID, Sent: sent, Cause: cause}
		},
		OnFailure: func(err error) { log.Warn("cannot reconnect to the cluster yet", "error", err) },
		Rand:      rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}
}

// redialing replaces a session's transport on a goroutine of its own, as resolving names and joining a driver both block.
type redialing struct {
	session *Session
	cancel  context.CancelFunc
	done    chan struct{}

	transport *transport
	route     clusterclient.Route
	err       error
}

func (s *Session) redial(cfg *Config) *redialing {
	ctx, cancel := context.WithCancel(context.Background())
	r, old := &redialing{session: s, cancel: cancel, done: make(chan struct{})}, s.transport
	s.transport = new(transport)
	go func() {
		defer close(r.done)
		if cfg.Aeron != nil && cfg.Aeron.Err() != nil {
			r.err = fmt.Errorf("%w: %w", ErrClosed, cfg.Aeron.Err())
			return
		}
		// The old one goes first, since the new one may need its directory and its port.
		closeErr := old.close()
		var protocol clusterclient.Config
		if r.transport, protocol, r.err = dial(ctx, cfg); r.err != nil {
			r.err = errors.Join(r.err, closeErr)
			return
		}
		r.route = clusterclient.Route{Streams: r.transport.streams, EgressChannel: protocol.EgressChannel}
	}()
	return r
}

// Poll hands the new transport to the session.
func (r *redialing) Poll() (route clusterclient.Route, done bool, err error) {
	select {
	case <-r.done:
	default:
		return route, false, nil
	}
	if r.cancel(); r.err == nil {
		r.session.transport = r.transport
	}
	return r.route, true, r.err
}

// Cancel leaves whatever was opened for the session to close.
func (r *redialing) Cancel() {
	r.cancel()
	<-r.done
	_, _, _ = r.Poll()
}
