package aeron

// #include "glue.h"
import "C"

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Subscription receives a stream, as one Image for each publication. One goroutine at a time may poll it;
// its other methods are safe for concurrent use.
type Subscription struct {
	destinations
	channel  string
	streamID int32
	// statusID is the counter for the state of its sockets, or negative if it has none.
	statusID int32

	// images is replaced, never changed, and only under mu.
	images atomic.Pointer[[]*Image]
	closed atomic.Bool
	mu     sync.Mutex
	// announced belongs to the conductor: the images that the handlers have seen come and not yet go.
	announced map[int64]*Image

	// turn rotates which image a poll starts with.
	turn int
}

// AddSubscription subscribes to a channel and stream. Its images arrive later.
func (c *Client) AddSubscription(ctx context.Context, channel string, streamID int32) (*Subscription, error) {
	return persist(ctx, func() *Pending[*Subscription] { return c.AddSubscriptionAsync(channel, streamID) })
}

// AddSubscriptionAsync is AddSubscription without the wait.
func (c *Client) AddSubscriptionAsync(channel string, streamID int32) *Pending[*Subscription] {
	return ask(c, request[*Subscription]{
		what:    describe("add subscription", channel),
		invalid: checkChannel(channel),
		send: func(k *conductor) (C.skein_result, error) {
			return C.skein_add_subscription(k.native, cString(channel), C.int32_t(streamID)), nil
		},
		adopt: func(k *conductor, answer unsafe.Pointer) *Subscription {
			native := *(**C.aeron_subscription_t)(answer)
			id := int64(native.registration_id)
			s := &Subscription{
				destinations: destinations{client: c, native: unsafe.Pointer(native), registrationID: id, errClosed: ErrSubscriptionClosed},
				channel:      channel,
				streamID:     streamID,
				statusID:     int32(native.channel_status_indicator_id),
				announced:    map[int64]*Image{},
			}
			s.images.Store(new([]*Image))
			k.resources[id] = s
			return s
		},
		discard: (*Subscription).Close,
	})
}

// Channel is the text that the subscription was added with.
func (s *Subscription) Channel() string { return s.channel }

// StreamID is the stream that the subscription was added with.
func (s *Subscription) StreamID() int32 { return s.streamID }

// RegistrationID is the driver's number for the subscription.
func (s *Subscription) RegistrationID() int64 { return s.registrationID }

// Images lists the open images, oldest first. The slice is shared and never changes, so do not write to it.
func (s *Subscription) Images() []*Image { return *s.images.Load() }

// ImageBySession finds the open image of a session, or returns nil.
func (s *Subscription) ImageBySession(sessionID int32) *Image {
	for _, image := range s.Images() {
		if image.info.SessionID == sessionID {
			return image
		}
	}
	return nil
}

// IsConnected reports whether there is an open image.
func (s *Subscription) IsConnected() bool { return len(s.Images()) > 0 }

// IsClosed reports that the subscription, or its client, has been closed.
func (s *Subscription) IsClosed() bool { return s.closed.Load() }

// LocalAddresses lists the host:port of each socket that the driver has bound for the subscription.
func (s *Subscription) LocalAddresses() []string {
	if s.statusID < 0 || s.IsClosed() {
		return nil
	}
	const active = C.AERON_COUNTER_CHANNEL_ENDPOINT_STATUS_ACTIVE
	var addresses []string
	counters := s.client.Counters()
	for socket := range counters.OfType(C.AERON_COUNTER_LOCAL_SOCKADDR_TYPE_ID) {
		// The key is the channel's status counter, then the address with its length first.
		statusID, length, text := binary.LittleEndian.Uint32(socket.Key), binary.LittleEndian.Uint32(socket.Key[4:]), socket.Key[8:]
		state, _ := counters.Value(socket.ID, socket.RegistrationID)
		if int32(statusID) == s.statusID && state == active && length > 0 && int(length) <= len(text) {
			addresses = append(addresses, string(text[:length]))
		}
	}
	return addresses
}

// ResolvedEndpoint is the first of LocalAddresses, or "" while there is none. It tells what port 0 became.
func (s *Subscription) ResolvedEndpoint() string {
	if addresses := s.LocalAddresses(); len(addresses) > 0 {
		return addresses[0]
	}
	return ""
}

// Close closes the images at once and does not wait for the driver.
func (s *Subscription) Close() {
	s.shut()
	s.client.close(kindSubscription, s.registrationID)
}

func (s *Subscription) shut() {
	s.closed.Store(true)
	s.closeImages(func(*Image) bool { return true })
}

func (s *Subscription) closeImages(match func(*Image) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var open []*Image
	for _, image := range s.Images() {
		if match(image) {
			image.shut()
		} else {
			open = append(open, image)
		}
	}
	open = slices.Clip(open)
	s.images.Store(&open)
}

func (s *Subscription) detach(k *conductor) {
	s.shut()
	for id := range s.announced {
		s.announceGone(k, id)
	}
}

func (s *Subscription) addImage(k *conductor, image *Image) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.IsClosed() {
		image.shut()
		return
	}
	images := slices.Clip(append(s.Images(), image))
	s.images.Store(&images)
	s.announced[image.info.CorrelationID] = image
	k.announce(k.cfg.OnAvailableImage, image)
}

func (s *Subscription) removeImage(k *conductor, id int64) {
	s.closeImages(func(image *Image) bool { return image.info.CorrelationID == id })
	s.announceGone(k, id)
}

func (s *Subscription) announceGone(k *conductor, id int64) {
	if image, ok := s.announced[id]; ok {
		delete(s.announced, id)
		k.announce(k.cfg.OnUnavailableImage, image)
	}
}

func (k *conductor) announce(handler func(*Image), image *Image) {
	k.changed = true
	if handler != nil {
		k.handle(func() { handler(image) })
	}
}
