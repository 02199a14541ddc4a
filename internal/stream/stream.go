// Package stream is what protocol logic sees of Aeron. The C client and the simulator both implement it.
//
// No call waits. A Client may be used from several goroutines; everything that it hands out belongs to
// one goroutine at a time. Close may be called twice, and a closed object stays safe to call.
package stream

import (
	"errors"

	"github.com/skein/skein/internal/msgqueue"
)

// Client adds publications, subscriptions and counters on one media driver.
type Client interface {
	// AddPublication shares a log with every other shared publication of that channel and stream.
	AddPublication(channel string, streamID int32) Pending[Publication]
	AddExclusivePublication(channel string, streamID int32) Pending[Publication]
	AddSubscription(channel string, streamID int32) Pending[Subscription]
	AddCounter(typeID int32, key []byte, label string) Pending[Counter]
	// NextSessionID asks the driver for a session id that is free on that stream.
	NextSessionID(streamID int32) Pending[int32]
	// NextCorrelationID is unique among all clients of the driver.
	NextCorrelationID() int64
	ClientID() int64
	Counters() Counters
	// Err is nil until the client is closed, has timed out or has lost its driver.
	Err() error
}

// Pending is a request that the driver has yet to answer.
type Pending[T any] interface {
	// Poll reports done once there is a value or an error, and keeps giving that answer.
	Poll() (value T, done bool, err error)
	// Cancel releases whatever the request made or will make, unless Poll has handed it out.
	Cancel()
}

// PublicationInfo holds the facts that are fixed for a publication's life.
type PublicationInfo struct {
	Channel                                        string
	RegistrationID                                 int64
	SessionID, StreamID, InitialTermID, TermLength int32
	MTU, MaxMessageLength                          int
}

// Publication writes to a stream. Every write returns the position after it, or one of this package's errors.
type Publication interface {
	Info() *PublicationInfo
	// Offer sends head and body, either of which may be empty, as one message.
	Offer(head, body []byte) (int64, error)
	// OfferBatch offers and removes messages until one is refused, and returns their number.
	OfferBatch(messages *msgqueue.Queue) (int, error)
	// Claim reserves the payload of one frame. Commit or Abort must follow before the next write.
	Claim(length int) (payload []byte, position int64, err error)
	Commit()
	Abort()
	// OfferBlock sends whole frames whose headers already name this publication and its position.
	// The block must end within the current term. Exclusive publications only.
	OfferBlock(block []byte) (int64, error)
	// AppendPadding adds a padding frame with length bytes after its header. Exclusive publications only.
	AppendPadding(length int) (int64, error)
	Position() int64
	// Limit is the position from which writes are back pressured.
	Limit() int64
	IsConnected() bool
	AddDestination(channel string) Pending[struct{}]
	RemoveDestination(channel string) Pending[struct{}]
	// Revoke closes an exclusive publication without lingering: subscribers lose what they have not read.
	Revoke()
	Close()
}

// Subscription receives a stream, as one image for each publication.
type Subscription interface {
	RegistrationID() int64
	// Images lists the open images without allocating. The slice is valid until the next call;
	// the same image is always the same value, and stays safe to use after it has left the list.
	Images() []Image
	// ResolvedEndpoint is the bound host:port of the first local socket, or "" while there is none.
	ResolvedEndpoint() string
	AddDestination(channel string) Pending[struct{}]
	RemoveDestination(channel string) Pending[struct{}]
	Close()
}

// ImageInfo holds the facts that are fixed for an image's life.
type ImageInfo struct {
	// SourceIdentity is the sender's host:port, or "aeron:ipc".
	SourceIdentity                       string
	CorrelationID, JoinPosition          int64
	SessionID, InitialTermID, TermLength int32
	MTU                                  int
}

// Image is one subscriber's view of one publication.
type Image interface {
	Info() *ImageInfo
	// Read shows consume the frames that start at the position and below limit, and moves the position
	// by the bytes that consume returns, which is also its result. The block holds whole frames of one
	// term, padding included: at most maxBytes, but never less than one frame. It is read-only and valid
	// during the call, which is not made when there is nothing to read.
	Read(limit int64, maxBytes int, consume func(block []byte) int) int
	// Position keeps its last value once the image has closed.
	Position() int64
	IsClosed() bool
	// IsEndOfStream reports that the publisher has closed and the position has reached its last byte.
	IsEndOfStream() bool
	// EndOfStreamPosition is math.MaxInt64 until the publisher is known to have closed.
	EndOfStreamPosition() int64
	ActiveTransportCount() int
	// Reject closes the image and tells the publisher why.
	Reject(reason string)
}

// ImageBySession finds the open image of a session, or returns nil.
func ImageBySession(sub Subscription, sessionID int32) Image {
	for _, image := range sub.Images() {
		if image.Info().SessionID == sessionID {
			return image
		}
	}
	return nil
}

// Offer tries once more after a term has rotated. Nothing announces the end of that, so a loop that took it
// for back pressure would sleep.
func Offer(pub Publication, head, body []byte) (int64, error) {
	position, err := pub.Offer(head, body)
	if err != nil && errors.Is(err, ErrAdminAction) {
		return pub.Offer(head, body)
	}
	return position, err
}
