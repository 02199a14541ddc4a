package archiveserver

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/stream"
)

const reads, changes = false, true

// route serves one kind of request within a session. A returned error is the answer.
type route struct {
	name    string
	changes bool
	serve   func(s *Server, r request, msg []byte) error
}

type decoder[M any] interface {
	*M
	Decode(msg []byte) (int, error)
}

// decoded hands the message to serve. Its variable-length fields are valid only during that call.
func decoded[M any, P decoder[M]](msg []byte, serve func(P) error) error {
	m := P(new(M))
	if _, err := m.Decode(msg); err != nil {
		return fmt.Errorf("malformed request: %w", err)
	}
	return serve(m)
}

func to[M any, P decoder[M]](name string, changes bool, serve func(*Server, request, P) error) route {
	return route{name, changes, func(s *Server, r request, msg []byte) error {
		return decoded(msg, func(m P) error { return serve(s, r, m) })
	}}
}

var routes = map[int]route{
	archivemsg.ArchiveIDRequestID:                  to("archive id", reads, (*Server).onArchiveID),
	archivemsg.StartRecordingRequestID:             to("start recording", changes, (*Server).onStartRecordingV1),
	archivemsg.StartRecordingRequest2ID:            to("start recording", changes, (*Server).onStartRecording),
	archivemsg.ExtendRecordingRequestID:            to("extend recording", changes, (*Server).onExtendRecordingV1),
	archivemsg.ExtendRecordingRequest2ID:           to("extend recording", changes, (*Server).onExtendRecording),
	archivemsg.StopRecordingRequestID:              to("stop recording", changes, (*Server).onStopRecordingChannel),
	archivemsg.StopRecordingSubscriptionRequestID:  to("stop recording", changes, (*Server).onStopRecordingSubscription),
	archivemsg.StopRecordingByIdentityRequestID:    to("stop recording", changes, (*Server).onStopRecordingByID),
	archivemsg.ReplayRequestID:                     to("replay", reads, (*Server).onReplay),
	archivemsg.BoundedReplayRequestID:              to("replay", reads, (*Server).onBoundedReplay),
	archivemsg.ReplayTokenRequestID:                to("replay token", reads, (*Server).onReplayToken),
	archivemsg.StopReplayRequestID:                 to("stop replay", reads, (*Server).onStopReplay),
	archivemsg.StopAllReplaysRequestID:             to("stop all replays", reads, (*Server).onStopAllReplays),
	archivemsg.ListRecordingRequestID:              to("list recordings", reads, (*Server).onListRecording),
	archivemsg.ListRecordingsRequestID:             to("list recordings", reads, (*Server).onListRecordings),
	archivemsg.ListRecordingsForURIRequestID:       to("list recordings", reads, (*Server).onListRecordingsForURI),
	archivemsg.FindLastMatchingRecordingRequestID:  to("find recording", reads, (*Server).onFindLastMatching),
	archivemsg.ListRecordingSubscriptionsRequestID: to("list subscriptions", reads, (*Server).onListSubscriptions),
	archivemsg.StartPositionRequestID:              to("start position", reads, (*Server).onStartPosition),
	archivemsg.StopPositionRequestID:               to("stop position", reads, (*Server).onStopPosition),
	archivemsg.RecordingPositionRequestID:          to("recording position", reads, (*Server).onRecordingPosition),
	archivemsg.MaxRecordedPositionRequestID:        to("max recorded position", reads, (*Server).onMaxRecordedPosition),
	archivemsg.UpdateChannelRequestID:              to("update channel", changes, (*Server).onUpdateChannel),
	archivemsg.TruncateRecordingRequestID:          to("truncate recording", changes, (*Server).onTruncate),
	archivemsg.PurgeRecordingRequestID:             to("purge recording", changes, (*Server).onPurgeRecording),
	archivemsg.DetachSegmentsRequestID:             to("detach segments", changes, (*Server).onDetachSegments),
	archivemsg.DeleteDetachedSegmentsRequestID:     to("delete detached segments", changes, (*Server).onDeleteDetached),
	archivemsg.PurgeSegmentsRequestID:              to("purge segments", changes, (*Server).onPurgeSegments),
	archivemsg.AttachSegmentsRequestID:             to("attach segments", changes, (*Server).onAttachSegments),
	archivemsg.MigrateSegmentsRequestID:            to("migrate segments", changes, (*Server).onMigrateSegments),
	archivemsg.ReplicateRequestID:                  to("replicate", changes, (*Server).onReplicateV1),
	archivemsg.TaggedReplicateRequestID:            to("replicate", changes, (*Server).onTaggedReplicate),
	archivemsg.ReplicateRequest2ID:                 to("replicate", changes, (*Server).onReplicate),
	archivemsg.StopReplicationRequestID:            to("stop replication", changes, (*Server).onStopReplication),
}

func (s *Server) onRequest(msg []byte, from *stream.Reader) stream.Action {
	if err := s.dispatch(msg, from.Image()); err != nil {
		s.errors.Warn(s.now, fmt.Errorf("control request from %s dropped: %w", hostset.Host(from.Image().Info().SourceIdentity), err))
	}
	if s.settled() {
		return stream.Continue
	}
	return stream.Break
}

// dispatch returns an error only when there is no session to answer on.
func (s *Server) dispatch(msg []byte, image stream.Image) error {
	header, err := sbe.ReadHeader(msg)
	switch {
	case err != nil:
		return err
	case header.SchemaID != archivemsg.SchemaID:
		return fmt.Errorf("expected schemaId=%d, actual=%d", archivemsg.SchemaID, header.SchemaID)
	case header.TemplateID == archivemsg.AuthConnectRequestID:
		return decoded(msg, func(m *archivemsg.AuthConnectRequest) error { return s.connect(m, image) })
	case header.TemplateID == archivemsg.ConnectRequestID:
		return decoded(msg, func(m *archivemsg.ConnectRequest) error {
			return s.connect(&archivemsg.AuthConnectRequest{
				CorrelationID: m.CorrelationID, ResponseStreamID: m.ResponseStreamID, Version: m.Version, ResponseChannel: m.ResponseChannel,
			}, image)
		})
	}
	// Every other request starts with its session's id and, but for the one that closes it, a correlation id.
	var ids [16]byte
	copy(ids[:], msg[sbe.HeaderLength:])
	r := request{s.sessionByID(int64(binary.LittleEndian.Uint64(ids[:]))), int64(binary.LittleEndian.Uint64(ids[8:]))}
	switch {
	case r.session == nil && header.TemplateID == archivemsg.CloseSessionRequestID:
		return nil
	case r.session == nil:
		return fmt.Errorf("template %d names an unknown session", header.TemplateID)
	case r.image != image:
		return s.dispatchByToken(r, header.TemplateID, msg, image)
	}
	return s.dispatchInSession(r, header.TemplateID, msg)
}

func (s *Server) dispatchInSession(r request, templateID int, msg []byte) error {
	switch {
	case templateID == archivemsg.CloseSessionRequestID:
		r.close(nil)
	case templateID == archivemsg.ChallengeResponseID:
		return decoded(msg, func(m *archivemsg.ChallengeResponse) error {
			if r.handshake != nil {
				r.handshake.onChallengeResponse(m)
			}
			return nil
		})
	case !r.activate():
		return errors.New("its session has not been accepted")
	case templateID != archivemsg.KeepAliveRequestID:
		route, err := s.authorise(r, templateID)
		if err == nil {
			err = route.serve(s, r, msg)
		}
		if err != nil {
			r.refuse(err)
		}
	}
	return nil
}

func (s *Server) authorise(r request, templateID int) (route, error) {
	route, known := routes[templateID]
	var err error
	switch {
	case !known:
		return route, fmt.Errorf("unknown request template %d", templateID)
	case route.changes && !r.mayChange:
		err = refusal(archiveclient.CodeUnauthorisedAction,
			"unauthorised action: %s from %s needs credentials (%s)", route.name, r.host, secretProp)
	// A client cannot finish connecting without the archive's id.
	case s.cfg.Authorise != nil && templateID != archivemsg.ArchiveIDRequestID &&
		!s.cfg.Authorise(r.Principal, Action{templateID, route.name, route.changes}):
		err = refusal(archiveclient.CodeUnauthorisedAction,
			"unauthorised action: %s from %s was refused by the archive's Authorise function", route.name, r.host)
	}
	s.errors.Warn(s.now, err)
	return route, err
}
