package clusterenv

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/msgqueue"
	"github.com/skein/skein/internal/stream"
)

// ErrAlreadyConnected is the answer to connecting an Egress twice.
var ErrAlreadyConnected = errors.New("response publication already added")

// connectPatience outlasts the closing of an earlier publication to the same client.
const connectPatience = 10 * time.Second

// Egress sends to one client, in order and without gaps: what the publication cannot take yet waits here.
// The module and the services share that publication, so events and replies keep their order too.
type Egress struct {
	Channel  string
	StreamID int32

	adding  *stream.Adding[stream.Publication]
	pub     stream.Publication
	backlog msgqueue.Queue
}

// Connect starts to add the publication. Send may be called at once.
func (e *Egress) Connect(streams stream.Client) error {
	if e.IsOpen() {
		return ErrAlreadyConnected
	}
	e.adding = &stream.Adding[stream.Publication]{
		Start:    func() stream.Pending[stream.Publication] { return streams.AddPublication(e.Channel, e.StreamID) },
		Patience: connectPatience,
	}
	return nil
}

// IsOpen holds from Connect until Disconnect or an error.
func (e *Egress) IsOpen() bool { return e.pub != nil || e.adding != nil }

// IsConnected reports that the client is listening.
func (e *Egress) IsConnected() bool { return e.pub != nil && e.pub.IsConnected() }

// Publication is nil until the driver has added it.
func (e *Egress) Publication() stream.Publication { return e.pub }

// Backlog is the number of bytes that are waiting.
func (e *Egress) Backlog() int { return e.backlog.Size() }

// Send does nothing unless the egress is open. After an error it is not, so nothing follows a lost message.
func (e *Egress) Send(head, body []byte) error {
	if e.pub != nil && e.backlog.Len() == 0 {
		if _, err := stream.Offer(e.pub, head, body); err == nil || e.isFinal(err) {
			return err
		}
	}
	e.Queue(head, body)
	return nil
}

// Queue is Send that leaves the sending to Poll, which is cheaper for many short messages.
func (e *Egress) Queue(head, body []byte) {
	if e.IsOpen() {
		e.backlog.Push(head, body)
	}
}

// Poll finishes connecting and sends what is waiting.
func (e *Egress) Poll(now time.Time) (work int, err error) {
	if e.adding != nil {
		pub, done, err := e.adding.Poll(now)
		if err != nil {
			e.Disconnect()
			return 1, fmt.Errorf("failed to connect session response publication: %w", err)
		}
		if !done {
			return 0, nil
		}
		e.adding, e.pub = nil, pub
	}
	if e.backlog.Len() == 0 {
		return 0, nil
	}
	work, err = e.pub.OfferBatch(&e.backlog)
	if errors.Is(err, stream.ErrAdminAction) {
		// The term has rotated, which is no sign of congestion.
		var more int
		more, err = e.pub.OfferBatch(&e.backlog)
		work += more
	}
	if err != nil && e.isFinal(err) {
		return work, err
	}
	return work, nil
}

// isFinal disconnects unless a later offer may succeed.
func (e *Egress) isFinal(err error) bool {
	if errors.Is(err, stream.ErrRetry) || errors.Is(err, stream.ErrNotConnected) {
		return false
	}
	e.Disconnect()
	return true
}

// Disconnect drops what is waiting.
func (e *Egress) Disconnect() {
	if e.adding != nil {
		e.adding.Cancel()
	}
	if e.pub != nil {
		e.pub.Close()
	}
	e.adding, e.pub, e.backlog = nil, nil, msgqueue.Queue{}
}
