package clusterclient

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/stream"
)

// addRetryDelay spaces attempts to add a stream that the driver has refused.
const addRetryDelay = 100 * time.Millisecond

// ingress finds and holds the publication to one member.
type ingress struct {
	streams stream.Client
	cfg     *settings

	// publication is that of the chosen link, or nil.
	publication stream.Publication
	maxMessage  int
	links       []*link
	// turn is the link to prefer, so that a member that connects but never answers cannot hide the others.
	turn int
	// Until turnEnds no other link is taken, however quickly it connects.
	turnEnds time.Time
	// redirected makes a client without an endpoint list follow the cluster's from then on.
	redirected bool
}

// link is a publication to one member, in the making.
type link struct {
	channel     string
	name        string
	pending     stream.Pending[stream.Publication]
	publication stream.Publication
	err         error
	retryAt     time.Time
}

// dialAll starts afresh with every configured member.
func (in *ingress) dialAll() {
	in.close()
	for _, m := range in.cfg.members {
		in.links = append(in.links, in.linkTo(m))
	}
	if len(in.links) == 0 {
		uri := in.cfg.ingressURI.String()
		in.links = append(in.links, &link{channel: uri, name: uri})
	}
}

// dialLeader keeps only a link to the leader, whose endpoint is in the cluster's own list.
func (in *ingress) dialLeader(leaderID int32, endpoints string) error {
	if in.cfg.ingressURI.IsIPC() || (len(in.cfg.members) == 0 && !in.redirected) {
		in.dialAll()
		return nil
	}
	members, err := ParseEndpoints(endpoints)
	if err != nil {
		return fmt.Errorf("the cluster sent bad %w", err)
	}
	i := slices.IndexFunc(members, func(m Member) bool { return m.ID == leaderID })
	if i < 0 {
		return fmt.Errorf("the cluster's endpoints %q lack its leader, member %d", endpoints, leaderID)
	}
	leader := in.linkTo(members[i])
	if known := slices.IndexFunc(in.links, func(l *link) bool { return l.channel == leader.channel }); known >= 0 {
		leader = in.links[known]
	}
	in.keepOnly(leader)
	in.publication = nil
	return nil
}

func (in *ingress) linkTo(m Member) *link {
	return &link{
		channel: in.cfg.ingressURI.With(channel.Endpoint, m.Endpoint).String(),
		name:    fmt.Sprintf("member %d at %q", m.ID, m.Endpoint),
	}
}

// choose sets publication to that of a connected link, if there is one.
func (in *ingress) choose(now time.Time) bool {
	for _, l := range in.links {
		in.advance(l, now)
	}
	for i := range in.links {
		at := (in.turn + i) % len(in.links)
		if p := in.links[at].publication; p != nil && p.IsConnected() {
			in.publication, in.maxMessage, in.turn = p, p.Info().MaxMessageLength, at+1
			return true
		}
		if now.Before(in.turnEnds) {
			break
		}
	}
	return false
}

func (in *ingress) advance(l *link, now time.Time) {
	if l.publication != nil || now.Before(l.retryAt) {
		return
	}
	if l.pending == nil && in.cfg.SharedIngress {
		l.pending = in.streams.AddPublication(l.channel, in.cfg.IngressStreamID)
	} else if l.pending == nil {
		l.pending = in.streams.AddExclusivePublication(l.channel, in.cfg.IngressStreamID)
	}
	publication, done, err := l.pending.Poll()
	if !done {
		return
	}
	l.pending, l.err = nil, err
	if err != nil {
		l.retryAt = now.Add(addRetryDelay)
		return
	}
	if l.publication = publication; in.cfg.Batched && !in.cfg.SharedIngress {
		l.publication = stream.NewBatch(publication)
	}
}

// refusal is the driver's reason once it has refused every link for good.
func (in *ingress) refusal() error {
	for _, l := range in.links {
		if l.err == nil || errors.Is(l.err, stream.ErrTemporarilyUnavailable) {
			return nil
		}
	}
	return fmt.Errorf("cannot publish to %s: %w", in.links[0].name, in.links[0].err)
}

// describe says how far each link has come.
func (in *ingress) describe() string {
	var parts []string
	for _, l := range in.links {
		switch {
		case l.err != nil:
			parts = append(parts, fmt.Sprintf("%s failed (%v)", l.name, l.err))
		case l.publication != nil && l.publication == in.publication:
			parts = append(parts, l.name+" was asked but did not answer")
		case l.publication != nil && l.publication.IsConnected():
			parts = append(parts, l.name+" is listening")
		default:
			parts = append(parts, l.name+" is not listening")
		}
	}
	return strings.Join(parts, ", ")
}

// closeSpares leaves the chosen link alone.
func (in *ingress) closeSpares() {
	in.keepOnly(in.links[slices.IndexFunc(in.links, func(l *link) bool { return l.publication == in.publication })])
}

func (in *ingress) keepOnly(kept *link) {
	for _, l := range in.links {
		switch {
		case l == kept:
		case l.publication != nil:
			l.publication.Close()
		case l.pending != nil:
			l.pending.Cancel()
		}
	}
	in.links = []*link{kept}
}

func (in *ingress) close() {
	in.keepOnly(nil)
	in.links, in.publication = nil, nil
}
