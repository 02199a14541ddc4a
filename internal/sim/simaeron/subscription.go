package simaeron

import (
	"github.com/skein/skein/internal/stream"
)

// subscription is one client's stream.Subscription.
type subscription struct {
	client   *Client
	id       int64
	params   *params
	streamID int32
	// endpoint is nil for IPC and for spies.
	endpoint *receiveEndpoint
	// linked is the driver's list of images, and open is the client's, which follows it.
	linked           []*image
	open             []stream.Image
	closed, released bool
}

func (d *Driver) addSubscription(sub *subscription) (err error) {
	if !sub.params.IsIPC() && !sub.params.IsSpy() {
		if sub.endpoint, err = d.openReceiveEndpoint(sub); err != nil {
			return err
		}
		sub.endpoint.add(sub)
	}
	d.subscriptions = append(d.subscriptions, sub)
	d.log.Debug("subscription added", "stream", sub.streamID, "channel", sub.params.URI)
	for _, s := range d.sources {
		s.offerTo(sub)
	}
	return nil
}

func (s *subscription) RegistrationID() int64  { return s.id }
func (s *subscription) Images() []stream.Image { return s.open }

func (s *subscription) ResolvedEndpoint() string {
	if s.closed || s.endpoint == nil || len(s.endpoint.transports) == 0 {
		return ""
	}
	return s.endpoint.transports[0].addr.String()
}

func (s *subscription) AddDestination(channel string) stream.Pending[struct{}] {
	return s.changeDestination(channel, func(p *params) error { return s.endpoint.addTransport(p, s) })
}

func (s *subscription) RemoveDestination(channel string) stream.Pending[struct{}] {
	return s.changeDestination(channel, func(p *params) error {
		if t := find(s.endpoint.transports, func(t *transport) bool { return t.name == endpointOf(p) }); t != nil {
			s.endpoint.removeTransport(t)
		}
		return nil
	})
}

func (s *subscription) changeDestination(channel string, change func(*params) error) stream.Pending[struct{}] {
	return s.client.destinationCommand(channel, func(p *params) error {
		switch {
		case s.released:
			return stream.ErrClosed
		case s.endpoint == nil || !s.endpoint.params.manual:
			return errNotManual
		case p.IsIPC() || p.IsSpy():
			return notSimulated("IPC or spy destinations")
		}
		return change(p)
	})
}

func (s *subscription) Close() {
	if !s.closed {
		s.disable()
		s.client.command(s.release)
	}
}

func (s *subscription) disable() {
	s.closed = true
	for _, im := range s.linked {
		im.close()
	}
	for _, im := range s.open {
		im.(*image).close() //nolint:forcetypeassert // The list holds nothing else.
	}
}

func (s *subscription) release() {
	if !s.client.disown(s) {
		return
	}
	d := s.client.driver
	d.log.Debug("subscription closed", "stream", s.streamID, "channel", s.params.URI)
	s.released, d.subscriptions = true, remove(d.subscriptions, s)
	for _, im := range s.linked {
		im.unlink()
		im.log.consumed()
	}
	if s.endpoint != nil {
		s.endpoint.remove(s)
	}
}
