package clusterenv

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// SessionHeaderLength is the fixed distance from the start of a session message to its payload.
const SessionHeaderLength = sbe.HeaderLength + clustermsg.SessionMessageHeaderBlockLength

// Subscribe waits for a new subscription.
func (e *Env) Subscribe(r *routine.Routine, channel string, streamID int32) (stream.Subscription, error) {
	return routine.Add(r, "subscription to "+channel, func() stream.Pending[stream.Subscription] {
		return e.Streams.AddSubscription(channel, streamID)
	})
}

// Publish waits for a new exclusive publication.
func (e *Env) Publish(r *routine.Routine, channel string, streamID int32) (stream.Publication, error) {
	return routine.Add(r, "publication to "+channel, func() stream.Pending[stream.Publication] {
		return e.Streams.AddExclusivePublication(channel, streamID)
	})
}

// Offer tries once more after a term has rotated, which is no sign of congestion.
func Offer(pub stream.Publication, head, body []byte) (int64, error) {
	position, err := pub.Offer(head, body)
	if err != nil && errors.Is(err, stream.ErrAdminAction) {
		return pub.Offer(head, body)
	}
	return position, err
}

// Template returns the template id of a message in the cluster's schema.
func Template(message []byte) (int, error) {
	header, err := sbe.ReadHeader(message)
	if err == nil && header.SchemaID != clustermsg.SchemaID {
		err = fmt.Errorf("expected schemaId=%d, actual=%d", clustermsg.SchemaID, header.SchemaID)
	}
	return header.TemplateID, err
}

// DecodeSessionMessage fills in header and returns the payload.
func DecodeSessionMessage(message []byte, header *clustermsg.SessionMessageHeader) ([]byte, error) {
	if _, err := header.Decode(message); err != nil {
		return nil, err
	}
	if len(message) < SessionHeaderLength {
		return nil, sbe.ErrTruncated
	}
	return message[SessionHeaderLength:], nil
}
