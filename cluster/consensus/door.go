package consensus

import (
	"fmt"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// ingressBatch is the most that one client adds to the log before the others and the sender have their turn.
const ingressBatch = 256 << 10

// door reads ingress. It stays open through elections, so that a client which connects during one is answered
// the moment there is a leader.
type door struct {
	m       *Module
	inboxes []*stream.Inbox
	lobby   lobby
	// sessions is set while the member serves as leader.
	sessions *sessions
	reclaim  reclaim
	readers  []*stream.Reader
	turn     int
}

func openDoor(m *Module, r *routine.Routine) (*door, error) {
	d := &door{m: m, lobby: lobby{m: m}}
	m.atClose(d.lobby.close)
	channels := []string{m.cfg.ingress.String()}
	if m.cfg.IPCIngress {
		channels = append(channels, "aeron:ipc")
	}
	for _, channel := range channels {
		sub, err := m.env.Subscribe(r, channel, m.env.IngressStream)
		if err != nil {
			return nil, err
		}
		m.atClose(sub.Close)
		d.inboxes = append(d.inboxes, stream.NewInbox(sub, d.hear))
	}
	return d, nil
}

func (d *door) poll() (work int) {
	leader := d.m.leader
	if d.sessions = nil; leader != nil {
		d.sessions = leader.sessions
	}
	d.reclaim.poll(d.m, d.sessions)
	// During a transfer what clients have sent stays unread, so that they can still give it to the next leader.
	if d.sessions == nil && d.m.transfer == nil {
		work = d.read(func(read int) int64 { return int64(ingressBatch - read) })
	} else if d.sessions != nil && leader.accepting() {
		limit := leader.ingressLimit()
		if leader.log.position() < limit {
			d.sessions.hadRoom = d.m.now
		}
		work = d.read(func(int) int64 { return limit - leader.log.position() })
	}
	if d.sessions != nil {
		work += d.sessions.poll()
	}
	return work + d.lobby.poll(d.sessions)
}

// read goes on from the reader that used up the last room, so that floods shut nobody out.
// One client that cannot be served must not hold up the rest, so each reader stops alone.
func (d *door) read(room func(read int) int64) (work int) {
	d.readers = d.readers[:0]
	for _, inbox := range d.inboxes {
		d.readers = append(d.readers, inbox.Readers()...)
	}
	left := room(0)
	for i := 0; i < len(d.readers) && left > 0; i++ {
		d.turn = (d.turn + 1) % len(d.readers)
		if read := d.readers[d.turn].Poll(stream.NoLimit, int(min(left, ingressBatch))); read > 0 {
			work += read
			left = room(work)
		}
	}
	if work > 0 && left > 0 {
		d.turn++ // The publication itself may have been full.
	}
	return work
}

func (d *door) hear(message []byte, from *stream.Reader) stream.Action {
	if d.reclaim.open && d.reclaim.mustWait(message, from.Image()) {
		return stream.Abort
	}
	if header, ok := clusterenv.PeekSessionMessage(message); ok {
		if d.sessions == nil || header.LeadershipTermID != d.m.term {
			return stream.Continue
		}
		return d.sessions.onMessage(header.ClusterSessionID, message[clusterenv.SessionHeaderLength:], from)
	}
	template, err := clusterenv.Template(message)
	if err == nil {
		err = d.handle(template, message, from.Image())
	}
	if err != nil {
		d.m.errors.Warn(d.m.now, fmt.Errorf("ingress from %s: %w", hostset.Host(from.Image().Info().SourceIdentity), err))
		// A refusal costs far more than a message, so a flood of them gets one for each turn.
		return stream.Break
	}
	return stream.Continue
}

func (d *door) handle(template int, message []byte, image stream.Image) (err error) {
	switch template {
	case clustermsg.SessionMessageHeaderID:
		err = clusterenv.ErrSessionHeader
	case clustermsg.SessionConnectRequestID:
		var request clustermsg.SessionConnectRequest
		if _, err = request.Decode(message); err == nil {
			err = d.lobby.onConnect(&request, image)
		}
	case clustermsg.ChallengeResponseID:
		var response clustermsg.ChallengeResponse
		if _, err = response.Decode(message); err == nil {
			d.lobby.onAnswer(&response, image)
		}
	case clustermsg.SessionKeepAliveID:
		var request clustermsg.SessionKeepAlive
		if _, err = request.Decode(message); err == nil {
			d.find(request.LeadershipTermID, request.ClusterSessionID, image)
		}
	case clustermsg.SessionCloseRequestID:
		var request clustermsg.SessionCloseRequest
		if _, err = request.Decode(message); err == nil {
			if c := d.find(request.LeadershipTermID, request.ClusterSessionID, image); c != nil {
				d.sessions.beginClosing(c, clustermsg.CloseReasonClientAction)
			}
		}
	case clustermsg.AdminRequestID:
		var request clustermsg.AdminRequest
		if _, err = request.Decode(message); err == nil {
			if c := d.find(request.LeadershipTermID, request.ClusterSessionID, image); c != nil {
				d.sessions.onAdminRequest(c, &request)
			}
		}
	}
	return err
}

func (d *door) find(term, sessionID int64, image stream.Image) *client {
	if d.sessions == nil || term != d.m.term {
		return nil
	}
	return d.sessions.hearFrom(sessionID, image)
}
