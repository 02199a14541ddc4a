package consensus

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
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

	// canvassed outlasts elections, and firstTerm is for a member with amnesia.
	canvassed time.Time
	firstTerm int64

	// pulse is its last, heard at pulsed. Since then, it has spoken without pulsing from foreignSince to foreign,
	// as a Java member does and a Skein member may while it starts.
	pulse                         pulse
	pulsed, foreignSince, foreign time.Time
	// heard is its last word on either stream, and back its first after a silence.
	heard, back time.Time
	// answer is a Java member's reply to inquire.
	answer *holdings
	// address is its consensus endpoint, on the host that it was last heard from.
	address netip.AddrPort

	channel          string
	messages, pulses line
}

func (p *peer) send(message []byte) bool { return p.messages.send(message) }

// line is a publication to a peer.
type line struct {
	wanted     bool
	pub        stream.Publication
	adding     stream.Pending[stream.Publication]
	retryAfter time.Time
}

// send reports whether the message went out. Nothing is queued: whatever matters is sent again.
func (l *line) send(message []byte) bool {
	if l.pub == nil {
		return false
	}
	_, err := stream.Offer(l.pub, message, nil)
	return err == nil
}

func (l *line) maintain(m *Module, p *peer, streamID int32) {
	if l.wanted && l.pub == nil && l.adding == nil && !m.now.Before(l.retryAfter) {
		l.adding = m.env.Streams.AddExclusivePublication(p.channel, streamID)
	}
	if l.adding == nil {
		return
	}
	pub, done, err := l.adding.Poll()
	if err != nil {
		m.errors.Warn(m.now, fmt.Errorf("cannot reach member %d: %w", p.ID, err))
		l.adding, l.retryAfter = nil, m.now.Add(retryInterval)
	} else if done {
		l.adding, l.pub = nil, pub
	}
}

func (l *line) close() {
	if l.adding != nil {
		l.adding.Cancel()
	}
	if l.pub != nil {
		l.pub.Close()
	}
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
	// trusted holds the host of each image that has been vetted.
	trusted map[stream.Image]netip.Addr
	// backups holds those who ask for something on this stream without being members.
	backups lobby
	// out is scratch space for whoever sends.
	out []byte
}

type sender struct {
	message decoder
	id      *int32
}

func newPeers(m *Module) *peers {
	cfg := m.cfg
	ps := &peers{m: m, quorum: len(cfg.Members)/2 + 1, senders: newSenders(m), trusted: map[stream.Image]netip.Addr{}, backups: lobby{m: m}}
	resolver := m.env.NewWorker()
	m.atClose(resolver.Close)
	ps.hosts = hostset.NewGuard(hostset.New(append(cfg.Members.Hosts(), cfg.AllowedHosts...), m.env.LookupHost), resolver)
	m.atClose(ps.close)
	for _, member := range cfg.Members {
		if member.ID != cfg.ID {
			// Sending from this member's own address is what lets the peer recognise it.
			uri := cfg.consensus.With(channel.Endpoint, member.Consensus).With(channel.Control, anyPort(cfg.self.Consensus))
			_, port, _ := net.SplitHostPort(member.Consensus)
			number, _ := strconv.ParseUint(port, 10, 16) // The list has been validated.
			ps.all = append(ps.all, &peer{
				Member: member, id: int32(member.ID), voter: true, firstTerm: unknownTerm, channel: uri.String(),
				address: netip.AddrPortFrom(netip.Addr{}, uint16(number)),
			})
		}
	}
	return ps
}

// open comes when the member is ready to elect, so that it never acts on what has waited unread.
func (ps *peers) open(r *routine.Routine) error {
	m := ps.m
	sub, err := m.env.Subscribe(r, m.cfg.ownConsensus(), m.env.ConsensusStream)
	if err != nil {
		return err
	}
	m.atClose(sub.Close)
	ps.inbox = stream.NewInbox(sub, ps.hear)
	for _, p := range ps.all {
		p.messages.wanted = true
	}
	ps.maintain()
	return nil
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
	if action, ok := ps.vet(message, reader.Image()); !ok {
		return action
	}
	template, err := clusterenv.Template(message)
	s, known := ps.senders[template]
	switch {
	case err != nil:
	case known:
		if _, err = s.message.Decode(message); err == nil {
			err = checkPlausible(s.message, ps.m.ledger.term)
		}
	case template == clustermsg.BackupResponseID:
		err = ps.takeAnswer(message)
	default:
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
	ps.noteSpeaker(from, template, reader.Image())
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

// noteSpeaker keeps what is worth knowing of a message whoever listens to it.
func (ps *peers) noteSpeaker(from *peer, template int, image stream.Image) {
	m := ps.m
	m.noteWord(from)
	if m.isSilent(from.pulsed) || from.pulsed.IsZero() {
		if from.foreign.IsZero() {
			from.foreignSince = m.now
		}
		from.foreign = m.now
	}
	switch template {
	case clustermsg.CanvassPositionID:
		from.canvassed = m.now
	case clustermsg.NewLeadershipTermID:
		from.address = netip.AddrPortFrom(ps.trusted[image], from.address.Port())
	}
}

// vet admits images from members' hosts. It guards against mistakes, and is no authentication.
func (ps *peers) vet(message []byte, image stream.Image) (stream.Action, bool) {
	if _, vetted := ps.trusted[image]; vetted {
		return stream.Continue, true
	}
	source := image.Info().SourceIdentity
	switch allowed, known := ps.hosts.Check(source, ps.m.now); {
	case !known:
		return stream.Abort, false
	case allowed:
		ps.trusted[image], _ = netip.ParseAddr(hostset.Host(source))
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
		p.messages.maintain(m, p, m.env.ConsensusStream)
		p.pulses.maintain(m, p, m.env.ConsensusStream+kinStreamOffset)
	}
}

func (ps *peers) close() {
	ps.backups.close()
	for _, p := range ps.all {
		p.messages.close()
		p.pulses.close()
	}
}
