package consensus

import (
	"cmp"
	"fmt"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// source is a session with a peer's archive. The module polls it while it is open.
type source struct {
	*archiveclient.Client
	m    *Module
	peer *peer
	// failure is the first that came between requests, such as a replay's.
	failure error
}

func (m *Module) openSource(p *peer) (*source, error) {
	s := &source{m: m, peer: p}
	answers := channel.UDP().With(channel.Endpoint, anyPort(m.cfg.self.Archive))
	if p.ArchiveResponse != "" {
		answers = p.respondingOn(answers)
	}
	var err error
	s.Client, err = archiveclient.New(m.env.Streams, archiveclient.Config{
		RequestChannel: p.archiveChannel(), RequestStreamID: m.env.ArchiveStream,
		ResponseChannel: answers.String(),
		MessageTimeout:  m.cfg.joinTimeout(), Name: fmt.Sprint("member-", m.cfg.ID),
		OnError: func(err *archiveclient.Error) { s.failure = cmp.Or(s.failure, error(err)) },
	})
	if err == nil {
		m.source = s
	}
	return s, err
}

func (s *source) poll() int {
	if s == nil {
		return 0
	}
	work, err := s.Poll(s.m.now)
	s.failure = cmp.Or(s.failure, err)
	return work
}

func (s *source) close() {
	s.m.source = nil
	_ = s.Close() // It always succeeds.
}

func (s *source) describe(r *routine.Routine, recordingID int64) (archiveclient.Recording, error) {
	return clusterenv.Describe(r, s.Client, recordingID)
}

func (p *peer) archiveChannel() string {
	return channel.UDP().With(channel.TermLength, "64k").With(channel.Endpoint, p.Archive).String()
}

// respondingOn turns a channel into a response channel of the peer's archive.
func (p *peer) respondingOn(uri channel.URI) channel.URI {
	return uri.Without(channel.Endpoint).With(channel.Control, p.ArchiveResponse).With(channel.ControlMode, channel.ControlModeResponse)
}

// copyParams says how this member's archive is to receive a copy from the peer's.
func (m *Module) copyParams(from *peer, stop int64) archiveclient.ReplicationParams {
	// A session id of its own keeps it apart from an earlier copy that is still lingering at the source.
	params := archiveclient.ReplicationParams{StopPosition: stop, ReplicationChannel: m.cfg.replicate.String(), SessionID: new(m.env.Rand.Int32())}
	if from.ArchiveResponse != "" {
		params.ReplicationChannel = from.respondingOn(m.cfg.replicate).String()
		params.SrcResponseChannel = params.ReplicationChannel
	}
	return params
}

// inquire asks a Java member, as a backup would, for what a pulse would have said.
func (ps *peers) inquire(p *peer) {
	m := ps.m
	query := clustermsg.BackupQuery{
		CorrelationID: m.kin.run, ResponseStreamID: m.env.ConsensusStream, Version: clientProtocolVersion, LogPosition: none,
		ResponseChannel:    []byte(channel.UDP().With(channel.TermLength, "64k").With(channel.Endpoint, m.cfg.self.Consensus).String()),
		EncodedCredentials: m.cfg.Secret,
	}
	p.send(query.Append(nil))
}

func (ps *peers) takeAnswer(message []byte) error {
	var answer clustermsg.BackupResponse
	_, err := answer.Decode(message)
	p := ps.find(answer.MemberID)
	if err != nil || p == nil || answer.CorrelationID != ps.m.kin.run {
		return err
	}
	p.noteTerm(answer.LastLeadershipTermID)
	set := recordinglog.SnapshotSet{LogPosition: none, Module: none, Services: make([]int64, ps.m.cfg.Services)}
	parts := 0
	for _, part := range answer.Snapshots {
		switch id := int(part.ServiceID); {
		case id == recordinglog.ModuleID:
			set.TermID, set.TermBase, set.Timestamp, set.Module = part.LeadershipTermID, part.TermBaseLogPosition, part.Timestamp, part.RecordingID
		case id >= 0 && id < len(set.Services):
			set.Services[id] = part.RecordingID
		default:
			continue
		}
		if parts++; parts == 1+len(set.Services) && set.Module != none {
			set.LogPosition = part.LogPosition
		}
	}
	p.answer = &holdings{logRecording: answer.LogRecordingID, snapshot: set}
	return nil
}
