package service

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

// apply gives the service one entry of the log.
func (k *Container) apply(entry []byte, from *stream.Reader) stream.Action {
	c := &k.cluster
	// The module takes a position that stands still for a stall, however long the batch.
	k.env.Gauge.SetPosition(c.position)
	c.position = from.Position()
	if len(k.skips) > 0 && k.skipsEntry() {
		return k.applyWithoutService(entry, from)
	}
	if header, ok := clusterenv.PeekSessionMessage(entry); ok {
		c.timestamp = header.Timestamp
		k.message = Message{Data: entry[clusterenv.SessionHeaderLength:], Session: c.Session(header.ClusterSessionID)}
		if err := k.service.Apply(c, &k.message); err != nil {
			k.complain(err)
		}
	} else if err := k.applyEvent(entry); err != nil && k.halt == nil {
		k.halt = fmt.Errorf("log entry ending at %d: %w", c.position, err)
	}
	if k.halt != nil || k.snapshotDue {
		return stream.Break
	}
	return stream.Continue
}

// skipsEntry reports whether the operator has named the current entry, and warns of a position that names none.
func (k *Container) skipsEntry() bool {
	position := k.cluster.position
	for ; len(k.skips) > 0 && k.skips[0] <= position; k.skips = k.skips[1:] {
		if k.skips[0] == position {
			k.skipped = position
			k.errors.Warn(k.now, fmt.Errorf("skipped the log entry ending at %d, as skein.skip.positions asks", position))
		} else {
			k.errors.Warn(k.now, fmt.Errorf("skein.skip.positions has %d, where no log entry ends", k.skips[0]))
		}
	}
	return k.skipped == position
}

// applyWithoutService still keeps the container's own record of sessions, terms and time.
func (k *Container) applyWithoutService(entry []byte, from *stream.Reader) stream.Action {
	service, skips := k.service, k.skips
	defer func() { k.service, k.skips = service, skips }()
	k.service, k.skips = deaf{}, nil
	return k.apply(entry, from)
}

// deaf ignores messages and has none of the optional callbacks.
type deaf struct{ Service }

func (deaf) Apply(*Cluster, *Message) error { return nil }

// complain takes a callback's error, which does not stop the member.
func (k *Container) complain(err error) {
	if errors.Is(err, ErrInterrupted) && k.closing {
		k.halt = err
	} else if err != nil {
		k.errors.Record(k.now, fmt.Errorf("service: %w", err))
	}
}

func (k *Container) applyEvent(entry []byte) error {
	template, err := clusterenv.Template(entry)
	if err != nil {
		return err
	}
	switch template {
	case clustermsg.SessionMessageHeaderID:
		return clusterenv.ErrSessionHeader
	case clustermsg.TimerEventID:
		return k.applyTimer(entry)
	case clustermsg.SessionOpenEventID:
		return k.applyOpen(entry)
	case clustermsg.SessionCloseEventID:
		return k.applyClose(entry)
	case clustermsg.NewLeadershipTermEventID:
		return k.applyTerm(entry)
	case clustermsg.ClusterActionRequestID:
		var request clustermsg.ClusterActionRequest
		_, err = request.Decode(entry)
		k.cluster.timestamp, k.snapshotDue = request.Timestamp, err == nil && clusterenv.IsMemberSnapshot(&request)
	}
	return err
}

func (k *Container) applyTimer(entry []byte) error {
	var event clustermsg.TimerEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	c := &k.cluster
	c.timestamp = event.Timestamp
	// The module sees this service's requests and the log's expiries in no fixed order. Cancelling puts
	// the expiry among the requests, so every module ends up with the same timers.
	if k.cfg.Alone {
		if err := c.CancelTimer(event.CorrelationID); err != nil {
			return err
		}
	}
	if handler, ok := k.service.(TimerHandler); ok {
		k.complain(handler.TimerFired(c, event.CorrelationID))
	}
	return nil
}

func (k *Container) applyOpen(entry []byte) error {
	var event clustermsg.SessionOpenEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	k.cluster.timestamp = event.Timestamp
	s, err := k.addSession(event.ClusterSessionID, event.ResponseStreamID, event.ResponseChannel, event.EncodedPrincipal)
	if observer, ok := k.service.(SessionObserver); ok && err == nil {
		err = observer.SessionOpened(&k.cluster, s)
	}
	k.complain(err)
	return nil
}

func (k *Container) applyClose(entry []byte) error {
	var event clustermsg.SessionCloseEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	c := &k.cluster
	c.timestamp = event.Timestamp
	i, found := c.findSession(event.ClusterSessionID)
	if !found {
		k.errors.Warn(k.now, fmt.Errorf("unknown session close: clusterSessionId=%d", event.ClusterSessionID))
		return nil
	}
	s := c.sessions[i]
	c.sessions, c.last = slices.Delete(c.sessions, i, i+1), nil
	k.flush(s)
	s.egress.Disconnect()
	if observer, ok := k.service.(SessionObserver); ok {
		k.complain(observer.SessionClosed(c, s, CloseReason(event.CloseReason)))
	}
	return nil
}

func (k *Container) applyTerm(entry []byte) error {
	var event clustermsg.NewLeadershipTermEvent
	if _, err := event.Decode(entry); err != nil {
		return err
	}
	if err := clusterenv.CheckVersion(k.env.AppVersion, event.AppVersion, "log"); err != nil {
		return err
	}
	c := &k.cluster
	c.term, c.timestamp, c.unit = event.LeadershipTermID, event.Timestamp, clusterenv.Unit(event.TimeUnit)
	if observer, ok := k.service.(TermObserver); ok {
		k.complain(observer.TermStarted(c, event.LeadershipTermID, int(event.LeaderMemberID)))
	}
	return nil
}
