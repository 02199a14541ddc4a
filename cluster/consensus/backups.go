package consensus

import (
	"crypto/subtle"
	"encoding/binary"
	"fmt"
	"net"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/stream"
)

// errand is a backup's query or a heartbeat request. Any serving member answers one, and writes nothing to the log.
type errand struct {
	heartbeat bool
	// hostKnown holds for loopback, members' hosts and allowed hosts.
	hostKnown bool
	// need is nil unless a Skein backup asks.
	need *clusterenv.Need
}

// hearErrand reports whether the message was part of an errand.
func (b *lobby) hearErrand(template int, message []byte, image stream.Image, hostKnown bool) (bool, error) {
	var (
		query clustermsg.BackupQuery
		need  *clusterenv.Need
		err   error
	)
	switch template {
	case clustermsg.BackupQueryID:
		var length int
		if length, err = query.Decode(message); err == nil {
			need = clusterenv.ReadNeed(message[length:])
		}
	case clustermsg.HeartbeatRequestID:
		var request clustermsg.HeartbeatRequest
		_, err = request.Decode(message)
		query = clustermsg.BackupQuery{
			CorrelationID: request.CorrelationID, ResponseStreamID: request.ResponseStreamID, Version: clientProtocolVersion,
			ResponseChannel: request.ResponseChannel, EncodedCredentials: request.EncodedCredentials,
		}
	case clustermsg.ChallengeResponseID:
		var response clustermsg.ChallengeResponse
		if _, err = response.Decode(message); err == nil {
			b.onAnswer(&response, image)
		}
		return true, err
	default:
		return false, nil
	}
	if err == nil && !hostKnown {
		query.ResponseChannel, err = backTo(image, string(query.ResponseChannel))
	}
	if err != nil {
		return true, err
	}
	return true, b.receive(&clustermsg.SessionConnectRequest{
		CorrelationID: query.CorrelationID, ResponseStreamID: query.ResponseStreamID, Version: query.Version,
		ResponseChannel: query.ResponseChannel, EncodedCredentials: query.EncodedCredentials,
	}, image, &errand{heartbeat: template == clustermsg.HeartbeatRequestID, hostKnown: hostKnown, need: need})
}

// backTo keeps only the port of a stranger's response channel, so that nobody can have this member send
// to a third host, or map a large buffer, before showing credentials.
func backTo(image stream.Image, requested string) ([]byte, error) {
	uri, err := channel.Parse(requested)
	if err != nil {
		return nil, err
	}
	_, port, err := net.SplitHostPort(uri.Get(channel.Endpoint))
	if err != nil {
		return nil, fmt.Errorf("the response channel %q needs an endpoint: %w", requested, err)
	}
	endpoint := net.JoinHostPort(hostset.Host(image.Info().SourceIdentity), port)
	return []byte(channel.UDP().With(channel.TermLength, "64k").With(channel.Endpoint, endpoint).String()), nil
}

func (b *lobby) runErrand(v *visitor) {
	switch v.stage {
	case arriving:
		if v.IsConnected() && b.checkVersion(v) {
			b.identify(v)
		}
	case judging:
		if !v.judge.Busy() {
			b.takeVerdict(v)
		}
	case admitted:
		b.answer(v)
	default:
	}
}

// identify judges credentials as the member's archive does, since a backup goes there next.
func (b *lobby) identify(v *visitor) {
	secret, shown := b.m.cfg.Secret, v.attempt.Credentials
	switch {
	case len(secret) > 0 && subtle.ConstantTimeCompare(secret, shown) == 1:
		v.stage, v.verdict.Principal = admitted, []byte("secret")
	case len(secret) > 0 && len(shown) > 0 && b.m.cfg.Authenticator == nil:
		b.refuse(v, clustermsg.EventCodeAuthenticationRejected, failedAuthentication, nil)
	default:
		b.authenticate(v)
	}
}

func (b *lobby) answer(v *visitor) {
	m := b.m
	switch {
	case !v.errand.hostKnown && len(v.verdict.Principal) == 0:
		b.refuse(v, clustermsg.EventCodeAuthenticationRejected, fmt.Sprintf("host %s is not allowed: add it to skein.allowed.hosts, "+
			"or show credentials (skein.archive.secret)", hostset.Host(v.attempt.Source)), nil)
	case m.staged.Election != ElectionClosed:
		// The answer waits for the election, or the visitor times out.
	case v.errand.heartbeat:
		v.stage, v.hold = leaving, briefHold
		v.send(&clustermsg.HeartbeatResponse{CorrelationID: v.correlationID})
	default:
		v.stage, v.hold = leaving, briefHold
		m.keeper.noteBackup(v)
		response := m.describeForBackup(v.correlationID)
		m.errors.Warn(m.now, v.Send(response.Append(nil), binary.LittleEndian.AppendUint64([]byte(clusterenv.ExactCommitTag), uint64(m.kin.run))))
	}
}

// describeForBackup offers the commit counter as the bound of a replay. It shows what this member has applied,
// which is never more than is committed.
func (m *Module) describeForBackup(correlationID int64) *clustermsg.BackupResponse {
	log := m.ledger
	response := &clustermsg.BackupResponse{
		CorrelationID: correlationID, LogRecordingID: log.recordingID,
		LogLeadershipTermID: log.term, LogTermBaseLogPosition: log.termBase,
		LastLeadershipTermID: log.term, LastTermBaseLogPosition: log.termBase,
		CommitPositionCounterID: m.counters.commit.ID(), LeaderMemberID: m.leaderID, MemberID: int32(m.cfg.ID),
		ClusterMembers: []byte(m.cfg.Members.String()),
	}
	if set, ok := log.terms.LatestSnapshots(m.cfg.Services); ok {
		for i, recordingID := range set.Recordings() {
			response.Snapshots = append(response.Snapshots, clustermsg.BackupResponseSnapshot{
				RecordingID: recordingID, LeadershipTermID: set.TermID, TermBaseLogPosition: set.TermBase,
				LogPosition: set.LogPosition, Timestamp: set.Timestamp, ServiceID: recordinglog.ModuleID + int32(i),
			})
		}
	}
	return response
}
