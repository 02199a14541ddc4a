package archiveserver

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/stream"
)

const maxTokens = 1024

// replayToken lets a replay request arrive on another image than its session's. A replay over a response
// channel needs that, because the driver routes it back along the publication that carried the request.
type replayToken struct {
	value, recordingID int64
	expiry             time.Time
}

func (s *Server) onReplayToken(r request, m *archivemsg.ReplayTokenRequest) error {
	r.tokens = slices.DeleteFunc(r.tokens, func(t replayToken) bool { return s.now.After(t.expiry) })
	if len(r.tokens) >= maxTokens {
		return refusal(archiveclient.CodeMaxReplays, "the session holds %d replay tokens already", maxTokens)
	}
	token := replayToken{value: s.env.Rand.Int64(), recordingID: m.RecordingID, expiry: s.now.Add(s.cfg.ConnectTimeout)}
	r.tokens = append(r.tokens, token)
	r.ok(token.value)
	return nil
}

func (s *Server) dispatchByToken(r request, templateID int, msg []byte, image stream.Image) error {
	if r.handshake == nil && hostset.Host(image.Info().SourceIdentity) == r.host {
		switch templateID {
		case archivemsg.ReplayRequestID:
			return decoded(msg, func(m *archivemsg.ReplayRequest) error { return s.replayByToken(r, templateID, unbounded(m), image) })
		case archivemsg.BoundedReplayRequestID:
			return decoded(msg, func(m *archivemsg.BoundedReplayRequest) error {
				return s.replayByToken(r, templateID, bounded(m), image)
			})
		}
	}
	return fmt.Errorf("template %d names a session that another publication opened", templateID)
}

func (s *Server) replayByToken(r request, templateID int, m replayRequest, image stream.Image) error {
	if m.ReplayToken < 0 {
		return errors.New("a replay names a session that another publication opened, and has no token")
	}
	_, err := s.authorise(r, templateID)
	if err == nil && !slices.ContainsFunc(r.tokens, func(t replayToken) bool {
		return t.value == m.ReplayToken && t.recordingID == m.RecordingID && !s.now.After(t.expiry)
	}) {
		err = refusal(archiveclient.CodeGeneric, "unknown or expired replay token for recording %d", m.RecordingID)
	}
	if err == nil {
		err = s.startReplay(r, m, image)
	}
	if err != nil {
		r.refuse(err)
	}
	return nil
}
