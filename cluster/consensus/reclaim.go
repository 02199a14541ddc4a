package consensus

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/stream"
)

// headStart is how long a new leader keeps each session for the host that its replies go to.
const headStart = 2 * time.Second

// reclaim guards the start of a term. The log does not say where a client sends from, so a new leader ties a
// session to the first stream that names it, and session ids are easy to guess. Other hosts therefore wait.
// They are not refused, since a client may send from another address than it listens on.
type reclaim struct {
	of    *sessions
	until time.Time
	open  bool
}

func (r *reclaim) poll(m *Module, s *sessions) {
	if s != r.of {
		r.of, r.until = s, m.now.Add(min(headStart, m.cfg.SessionTimeout/4))
	}
	r.open = s != nil && m.now.Before(r.until)
}

// mustWait relies on each message within a session starting with the term and the session's id.
func (r *reclaim) mustWait(message []byte, image stream.Image) bool {
	const idOffset = clustermsg.HeaderLength + clustermsg.SessionMessageHeaderClusterSessionIDOffset
	if len(message) < idOffset+8 {
		return false
	}
	c := r.of.byID[int64(binary.LittleEndian.Uint64(message[idOffset:]))]
	return c != nil && c.image == nil && isElsewhere(c.Channel, hostset.Host(image.Info().SourceIdentity))
}

// isElsewhere reports that a remote source is surely not a response channel's host. Names are not looked up.
func isElsewhere(response, source string) bool {
	uri, _ := channel.Parse(response) // One that is invalid has no endpoint.
	home, err := netip.ParseAddr(hostset.Host(uri.Get(channel.Endpoint)))
	return err == nil && !home.IsMulticast() && !hostset.IsLocal(source) && home.String() != source
}
