package consensus

import (
	"fmt"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	// protocolVersion is 1.0.0, packed one byte to a part.
	protocolVersion = 1 << 16
	// retryInterval separates attempts to reach a member whose name did not resolve.
	retryInterval = time.Second
	inboxBatch    = 16 << 10
)

// logMark is the end of a log. Of two logs, the one with the greater mark holds everything committed that the other does.
type logMark struct{ term, position int64 }

func (a logMark) before(b logMark) bool {
	return a.term < b.term || a.term == b.term && a.position < b.position
}

// peer is another member.
type peer struct {
	Member
	id int32
	// voter says that it counts towards a majority.
	voter bool

	// claim is its log as of its last canvass or vote, which was heard at claimed.
	claim   logMark
	claimed time.Time

	channel    string
	pub        stream.Publication
	adding     stream.Pending[stream.Publication]
	retryAfter time.Time
}

// send reports whether the message went out. Nothing is queued: whatever matters is sent again.
func (p *peer) send(message []byte) bool {
	if p.pub == nil {
		return false
	}
	_, err := stream.Offer(p.pub, message, nil)
	return err == nil
}

// A listener is the election, leader or follower of the moment. Its error ends the round, and the
// message is then heard again by the next listener. message points to a clustermsg struct.
type listener func(from *peer, message any) error

type decoder interface {
	Decode(message []byte) (int, error)
}

// peers sends to and hears from the other members.
type peers struct {
	m      *Module
	all    []*peer
	quorum int
	hosts  *hostset.Guard

	inbox    *stream.Inbox
	listener listener
	// sender, for each template, decodes into a struct and points to its sender's id.
	senders map[int]sender
	trusted map[stream.Image]bool
	// backups holds those who ask for something on this stream without being members.
	backups lobby
	// out is scratch space for whoever sends.
	out []byte
}

type sender struct {
	message decoder
	id      *int32
}

func openPeers(m *Module, r *routine.Routine) (*peers, error) {
	cfg := m.cfg
	ps := &peers{m: m, quorum: len(cfg.Members)/2 + 1, senders: newSenders(m), trusted: map[stream.Image]bool{}, backups: lobby{m: m}}
	resolver := m.env.NewWorker()
	m.atClose(resolver.Close)
	ps.hosts = hostset.NewGuard(hostset.New(append(cfg.Members.Hosts(), cfg.AllowedHosts...), m.env.LookupHost), resolver)
	m.atClose(ps.close)
	sub, err := m.env.Subscribe(r, cfg.consensus.WithDefault(channel.Endpoint, cfg.self.Consensus).String(), m.env.ConsensusStream)
	if err != nil {
		return nil, err
	}
	m.atClose(sub.Close)
	ps.inbox = stream.NewInbox(sub, ps.hear)
	for _, member := range cfg.Members {
		if member.ID != cfg.ID {
			// Sending from this member's own address is what lets the peer recognise it.
			uri := cfg.consensus.With(channel.Endpoint, member.Consensus).With(channel.Control, anyPort(cfg.self.Consensus))
			ps.all = append(ps.all, &peer{Member: member, id: int32(member.ID), voter: true, channel: uri.String()})
		}
	}
	ps.maintain()
	return ps, nil
}

func newSenders(m *Module) map[int]sender {
	var (
		canvass    clustermsg.CanvassPosition
		request    clustermsg.RequestVote
		vote       clustermsg.Vote
		term       clustermsg.NewLeadershipTerm
		appended   clustermsg.AppendPosition
		commit     clustermsg.CommitPosition
		catchup    clustermsg.CatchupPosition
		terminated clustermsg.TerminationAck
	)
	return map[int]sender{
		clustermsg.CanvassPositionID:   {&canvass, &canvass.FollowerMemberID},
		clustermsg.RequestVoteID:       {&request, &request.CandidateMemberID},
		clustermsg.VoteID:              {&vote, &vote.FollowerMemberID},
		clustermsg.NewLeadershipTermID: {&term, &term.LeaderMemberID},
		clustermsg.AppendPositionID:    {&appended, &appended.FollowerMemberID},
		clustermsg.CommitPositionID:    {&commit, &commit.LeaderMemberID},
		clustermsg.CatchupPositionID:   {&catchup, &catchup.FollowerMemberID},
		clustermsg.TerminationAckID:    {&terminated, &terminated.MemberID},
		// These two name no sender, only the term of the leader that sent them.
		clustermsg.StopCatchupID:         {new(clustermsg.StopCatchup), &m.leaderID},
		clustermsg.TerminationPositionID: {new(clustermsg.TerminationPosition), &m.leaderID},
	}
}

// listen with nil leaves messages unread.
func (ps *peers) listen(l listener) { ps.listener = l }

func (ps *peers) poll() int {
	work := ps.backups.poll(nil)
	if ps.listener == nil {
		return work
	}
	for _, reader := range ps.inbox.Readers() {
		if ps.listener != nil {
			work += reader.Poll(stream.NoLimit, inboxBatch)
		}
	}
	return work
}

func (ps *peers) hear(message []byte, reader *stream.Reader) stream.Action {
	if !ps.trusted[reader.Image()] {
		if action, ok := ps.vet(message, reader.Image()); !ok {
			return action
		}
	}
	template, err := clusterenv.Template(message)
	s, known := ps.senders[template]
	if err == nil && known {
		if _, err = s.message.Decode(message); err == nil {
			err = checkPlausible(s.message, ps.m.ledger.term)
		}
	} else if err == nil {
		_, err = ps.backups.hearErrand(template, message, reader.Image(), true)
	}
	if err != nil {
		ps.m.errors.Warn(ps.m.now, fmt.Errorf("member message from %s: %w", reader.Image().Info().SourceIdentity, err))
	}
	if err != nil || !known {
		return stream.Continue
	}
	from := ps.find(*s.id)
	if from == nil {
		return stream.Continue
	}
	if err := ps.listener(from, s.message); err != nil {
		ps.listener = nil
		ps.m.rounds.Interrupt(err)
		return stream.Abort
	}
	if ps.listener == nil {
		return stream.Break
	}
	return stream.Continue
}

// vet admits images from members' hosts. It guards against mistakes, and is no authentication.
func (ps *peers) vet(message []byte, image stream.Image) (stream.Action, bool) {
	source := image.Info().SourceIdentity
	switch allowed, known := ps.hosts.Check(source, ps.m.now); {
	case !known:
		return stream.Abort, false
	case allowed:
		ps.trusted[image] = true
		return stream.Continue, true
	}
	host := hostset.Host(source)
	template, err := clusterenv.Template(message)
	heard := false
	if err == nil {
		heard, err = ps.backups.hearErrand(template, message, image, hostset.IsLocal(host))
	}
	if !heard {
		ps.m.errors.Warn(ps.m.now, fmt.Errorf("ignored member traffic from %s, which is not a member's host: "+
			"add it to skein.allowed.hosts to accept it", host))
	} else if err != nil {
		ps.m.errors.Warn(ps.m.now, fmt.Errorf("backup request from %s: %w", host, err))
	}
	return stream.Continue, false
}

func (ps *peers) find(id int32) *peer {
	for _, p := range ps.all {
		if p.id == id {
			return p
		}
	}
	return nil
}

// isMajority reports whether this member and the voters that pass the test make a majority.
func (ps *peers) isMajority(test func(*peer) bool) bool {
	count := 1
	for _, p := range ps.all {
		if p.voter && test(p) {
			count++
		}
	}
	return count >= ps.quorum
}

// maintain keeps a publication to each peer.
func (ps *peers) maintain() {
	m := ps.m
	for image := range ps.trusted {
		if image.IsClosed() {
			delete(ps.trusted, image)
		}
	}
	for _, p := range ps.all {
		if p.pub == nil && p.adding == nil && !m.now.Before(p.retryAfter) {
			p.adding = m.env.Streams.AddExclusivePublication(p.channel, m.env.ConsensusStream)
		}
		if p.adding == nil {
			continue
		}
		pub, done, err := p.adding.Poll()
		if err != nil {
			m.errors.Warn(m.now, fmt.Errorf("cannot reach member %d: %w", p.ID, err))
			p.adding, p.retryAfter = nil, m.now.Add(retryInterval)
		} else if done {
			p.adding, p.pub = nil, pub
		}
	}
}

func (ps *peers) close() {
	ps.backups.close()
	for _, p := range ps.all {
		if p.adding != nil {
			p.adding.Cancel()
		}
		if p.pub != nil {
			p.pub.Close()
		}
	}
}
