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

// Template returns the template id of a message in the cluster's schema.
func Template(message []byte) (int, error) {
	header, err := sbe.ReadHeader(message)
	if err == nil && header.SchemaID != clustermsg.SchemaID {
		err = fmt.Errorf("expected schemaId=%d, actual=%d", clustermsg.SchemaID, header.SchemaID)
	}
	return header.TemplateID, err
}

// ErrSessionHeader describes a session message that PeekSessionMessage does not accept.
var ErrSessionHeader = errors.New("a session message must have a header of 32 bytes")

// sessionMessagePrefix is a session message's SBE header, less the schema version.
const sessionMessagePrefix = clustermsg.SessionMessageHeaderBlockLength | clustermsg.SessionMessageHeaderID<<16 | clustermsg.SchemaID<<32

// PeekSessionMessage recognises and reads the commonest message in one step. Its header can never grow,
// since Java finds the payload at a constant offset.
func PeekSessionMessage(message []byte) (header clustermsg.SessionMessageHeader, ok bool) {
	if len(message) < SessionHeaderLength || le.Uint64(message)<<16>>16 != sessionMessagePrefix {
		return header, false
	}
	header.LeadershipTermID = int64(le.Uint64(message[8:]))
	header.ClusterSessionID = int64(le.Uint64(message[16:]))
	header.Timestamp = int64(le.Uint64(message[24:]))
	return header, true
}

// IsMemberSnapshot tells a snapshot that every member takes from one that only standbys do.
func IsMemberSnapshot(request *clustermsg.ClusterActionRequest) bool {
	return request.Action == clustermsg.ClusterActionSnapshot && (request.Flags == 0 || request.Flags == sbe.NullInt32)
}
