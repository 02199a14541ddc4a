package archiveserver

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
)

// copyPlan is what a request asks of a replication. Absent numbers are null.
type copyPlan struct {
	srcID, dstID, stopPosition  int64
	channelTag, subscriptionTag int64
	maxIOLength, sessionID      int32
	route                       channel.URI
	// live is the destination to merge with, or "".
	live string
}

// shared reports whether the copy arrives as one destination of a subscription that can have others.
func (p *copyPlan) shared() bool {
	return p.live != "" || p.channelTag != null || p.subscriptionTag != null
}

func (s *Server) onReplicateV1(r request, m *archivemsg.ReplicateRequest) error {
	return s.onTaggedReplicate(r, &archivemsg.TaggedReplicateRequest{
		SrcRecordingID: m.SrcRecordingID, DstRecordingID: m.DstRecordingID, ChannelTagID: null, SubscriptionTagID: null,
		SrcControlStreamID: m.SrcControlStreamID, SrcControlChannel: m.SrcControlChannel, LiveDestination: m.LiveDestination,
	})
}

func (s *Server) onTaggedReplicate(r request, m *archivemsg.TaggedReplicateRequest) error {
	return s.onReplicate(r, &archivemsg.ReplicateRequest2{
		SrcRecordingID: m.SrcRecordingID, DstRecordingID: m.DstRecordingID, StopPosition: null,
		ChannelTagID: m.ChannelTagID, SubscriptionTagID: m.SubscriptionTagID, FileIOMaxLength: null, ReplicationSessionID: null,
		SrcControlStreamID: m.SrcControlStreamID, SrcControlChannel: m.SrcControlChannel, LiveDestination: m.LiveDestination,
	})
}

func (s *Server) onReplicate(r request, m *archivemsg.ReplicateRequest2) error {
	plan, err := s.planCopy(m)
	if err != nil {
		return err
	}
	if count(s.replications) >= s.cfg.MaxRecordings {
		return refusal(archiveclient.CodeMaxRecordings, "max concurrent replications reached %d (%s)", s.cfg.MaxRecordings, maxRecordingsProp)
	}
	rep := &replication{owner: request{r.session, s.nextID()}, copyPlan: plan, position: null, srcStop: null}
	cfg, err := s.sourceConfig(m, plan.route)
	if err != nil {
		return err
	}
	cfg.Name = fmt.Sprintf("archive archiveId=%d replicationSessionId=%d", s.cfg.ArchiveID, rep.owner.correlationID)
	cfg.OnError = func(err *archiveclient.Error) { rep.sourceErr = err }
	if rep.source, err = archiveclient.New(s.env.Streams, cfg); err != nil {
		return err
	}
	rep.await(rep.source.ListRecording(plan.srcID), rep.onDescriptor)
	s.replications = append(s.replications, rep)
	r.ok(rep.owner.correlationID)
	return nil
}

func (s *Server) planCopy(m *archivemsg.ReplicateRequest2) (plan copyPlan, err error) {
	plan = copyPlan{
		srcID: m.SrcRecordingID, dstID: m.DstRecordingID, stopPosition: m.StopPosition, live: string(m.LiveDestination),
		channelTag: m.ChannelTagID, subscriptionTag: m.SubscriptionTagID, maxIOLength: m.FileIOMaxLength, sessionID: m.ReplicationSessionID,
	}
	if plan.sessionID == sbe.NullInt32 || plan.live != "" {
		plan.sessionID = null
	}
	route := cmp.Or(string(m.ReplicationChannel), s.cfg.ReplicationChannel, anyPortOn(s.cfg.ControlChannel))
	if route == "" {
		return plan, fmt.Errorf("the request names no replication channel, and %s is not set", replicationProp)
	}
	if plan.route, err = parseChannel([]byte(route)); err != nil {
		return plan, err
	}
	switch isResponse := archiveclient.IsResponseChannel(plan.route); {
	case isResponse && plan.live != "":
		err = errors.New("response channels can't be used with live destinations")
	case isResponse && plan.shared():
		err = errors.New("response channels can't be used with tagged replication")
	case plan.stopPosition < null:
		err = fmt.Errorf("stopPosition=%d: must be a position or -1", plan.stopPosition)
	case plan.live != "":
		_, err = parseChannel(m.LiveDestination)
	}
	if err == nil && plan.dstID != null {
		_, err = s.stoppedRecording(plan.dstID, "replicate to")
	}
	return plan, err
}

func (s *Server) sourceConfig(m *archivemsg.ReplicateRequest2, route channel.URI) (archiveclient.Config, error) {
	cfg := archiveclient.Config{
		RequestChannel: string(m.SrcControlChannel), RequestStreamID: m.SrcControlStreamID,
		ResponseChannel: string(m.SrcResponseChannel), ResponseStreamID: s.cfg.ReplicationResponseStreamID,
		MessageTimeout: s.cfg.MessageTimeout, Credentials: archiveclient.StaticCredentials(s.cfg.ReplicationCredentials),
	}
	if len(m.EncodedCredentials) > 0 {
		cfg.Credentials = archiveclient.StaticCredentials(slices.Clone(m.EncodedCredentials))
	}
	requests, err := parseChannel(m.SrcControlChannel)
	if err != nil {
		return cfg, err
	}
	cfg.RequestChannel = requests.WithDefault(channel.TermLength, strconv.Itoa(int(s.cfg.ControlTermLength))).String()
	if requests.IsIPC() {
		return cfg, nil
	}
	cfg.ResponseChannel = cmp.Or(cfg.ResponseChannel, s.cfg.ReplicationResponseChannel,
		anyPortOn(route.String()), anyPortOn(s.cfg.ControlChannel))
	if cfg.ResponseChannel == "" {
		return cfg, fmt.Errorf("the request names no channel for the source archive's responses, and %s is not set", responseProp)
	}
	return cfg, nil
}

func (s *Server) onStopReplication(r request, m *archivemsg.StopReplicationRequest) error {
	rep := find(s.replications, func(rep *replication) bool { return rep.owner.correlationID == m.ReplicationID })
	if rep == nil {
		return refusal(archiveclient.CodeUnknownReplication, "unknown replication id %d", m.ReplicationID)
	}
	r.ok(0)
	rep.end(nil)
	return nil
}
