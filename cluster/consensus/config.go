package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/hostset"
)

// Config holds the module's settings. Each zero field takes its default.
type Config struct {
	// HeartbeatInterval is how often an idle leader and its followers signal each other. Default 200 ms.
	HeartbeatInterval time.Duration
	// HeartbeatTimeout is the silence after which a follower gives up on its leader, and the time without
	// a majority or without progress after which a leader steps down. Default 10 s.
	HeartbeatTimeout time.Duration
	// FailoverTimeout takes HeartbeatTimeout's place for the silence of a Skein member, which unlike Java's is never
	// silent while it lives. Default 800 ms, or HeartbeatTimeout if that is set.
	FailoverTimeout time.Duration
	// ElectionTimeout bounds one ballot. Default 1 s.
	ElectionTimeout time.Duration
	// StatusInterval is how often a member without a leader repeats itself. Default 100 ms.
	StatusInterval time.Duration
	// StartupCanvassTimeout is how long a starting member whose log is unsynced waits to hear from
	// all the others, before it settles for a majority. Default 60 s.
	StartupCanvassTimeout time.Duration
	// Bootstrap lets a new cluster start with only a majority of its members. Otherwise all must appear once,
	// since an empty directory could be one that was lost. It has effect only among members whose logs are empty.
	Bootstrap bool
	// TerminationTimeout is how long a leader that shuts the cluster down waits for its followers. Default 10 s.
	TerminationTimeout time.Duration
	// AppointedLeader, if set, is the only member that stands for election.
	AppointedLeader *int
	// NeverLead keeps this member from standing for election, as while a port of a service is on trial.
	// It still votes. Should its log alone be the longest, the others must make a majority without it.
	NeverLead bool

	// SnapshotBytes and SnapshotInterval have the leader take a snapshot once the log has grown by that much,
	// or for that long. By default it takes none unasked.
	SnapshotBytes    int64
	SnapshotInterval time.Duration
	// RetainSnapshots, if above zero, deletes all but that many snapshots, and the log before the oldest of them.
	RetainSnapshots int
	// AbsentReaderTimeout is how long a silent Java member or backup keeps the log from being purged. Default 2 h.
	AbsentReaderTimeout time.Duration
	// UncomparedSnapshots is for a service that writes equal states in different ways, which would raise [ErrDiverged].
	UncomparedSnapshots bool

	// SessionTimeout closes a session whose client has been silent. Default 10 s.
	SessionTimeout time.Duration
	// MaxSessions bounds open sessions. Default 10.
	MaxSessions int
	// MaxTimers bounds the timers that are set at once. A member whose services set more stops. Default ten million.
	MaxTimers int
	// Authenticator decides who may open a session. Without one, ingress must be on loopback or
	// AnonymousClients must be set.
	Authenticator Authenticator
	// AnonymousClients lets anyone who can reach the ingress endpoint open a session.
	AnonymousClients bool
	// AuthoriseSnapshot says whether a session's principal may ask for a snapshot. By default none may.
	// It runs on the member's loop, so it must not block.
	AuthoriseSnapshot func(principal []byte) bool
	// AllowedHosts may send member traffic, beside the hosts in the member list: for NAT and multi-homed hosts.
	AllowedHosts []string
	// IPCIngress lets clients on the leader's own driver send through shared memory.
	IPCIngress bool

	// TimeUnit is the resolution of the log's timestamps: a millisecond (the default), a microsecond or
	// a nanosecond. It is fixed for the cluster's life.
	TimeUnit time.Duration

	// LogChannel carries the log. Its term length, fixed when the log is first written, is eight times the
	// longest message. With an endpoint it is multicast. Default aeron:udp, with a term that suits the host.
	LogChannel string
	// IngressChannel and ConsensusChannel take their endpoints from the member list unless they name one.
	IngressChannel, ConsensusChannel string
	// EgressChannel's parameters override those of each client's response channel.
	EgressChannel string
	// CatchupChannel carries replays to followers, and ReplicationChannel receives older terms from the leader.
	CatchupChannel, ReplicationChannel string
}

// Seat is a member's place in a cluster. [github.com/skein/skein/cluster.Start] fills it in.
type Seat struct {
	// ID is this member's.
	ID int
	// Members is the whole cluster, this member included.
	Members Members
	// Services is the number of service containers.
	Services int
	// UnsyncedLog says that the archive acknowledges what a power cut can lose.
	// UnsyncedFiles leaves votes and the list of terms unsynced too.
	UnsyncedLog, UnsyncedFiles bool
	// Secret, shown as credentials, admits a backup from any host. It is the archive's.
	Secret []byte
	// Reloaded says that the services hold state already, which only a snapshot can replace.
	Reloaded bool
}

// settings is a Config and a Seat, defaulted and checked.
type settings struct {
	Config
	Seat
	self                                                Member
	log, ingress, consensus, egress, catchup, replicate channel.URI
}

// Validate reports every setting that is not allowed, with its name and value.
func (c Config) Validate(seat Seat) error {
	_, err := resolve(c, seat)
	return err
}

func resolve(cfg Config, seat Seat) (*settings, error) {
	if err := seat.Members.validate(); err != nil {
		return nil, err
	}
	s := &settings{Config: cfg, Seat: seat}
	var found bool
	if s.self, found = seat.Members.Find(seat.ID); !found {
		return nil, fmt.Errorf("member id %d is not in the member list %q", seat.ID, seat.Members.IngressEndpoints())
	}
	s.applyDefaults()
	if err := errors.Join(s.parseChannels(), s.checkNumbers()); err != nil {
		return nil, err
	}
	return s, s.checkIngress()
}

func (s *settings) applyDefaults() {
	s.FailoverTimeout = cmp.Or(s.FailoverTimeout, s.HeartbeatTimeout, 800*time.Millisecond)
	s.AbsentReaderTimeout = cmp.Or(s.AbsentReaderTimeout, 2*time.Hour)
	s.HeartbeatTimeout = cmp.Or(s.HeartbeatTimeout, 10*time.Second)
	s.HeartbeatInterval = cmp.Or(s.HeartbeatInterval, min(200*time.Millisecond, s.HeartbeatTimeout/5))
	s.ElectionTimeout = cmp.Or(s.ElectionTimeout, time.Second)
	s.StatusInterval = cmp.Or(s.StatusInterval, min(100*time.Millisecond, s.ElectionTimeout/5))
	s.StartupCanvassTimeout = cmp.Or(s.StartupCanvassTimeout, time.Minute)
	s.TerminationTimeout = cmp.Or(s.TerminationTimeout, 10*time.Second)
	s.SessionTimeout = cmp.Or(s.SessionTimeout, 10*time.Second)
	s.MaxSessions = cmp.Or(s.MaxSessions, 10)
	s.MaxTimers = cmp.Or(s.MaxTimers, defaultMaxTimers)
	s.TimeUnit = cmp.Or(s.TimeUnit, time.Millisecond)
}

func (s *settings) parseChannels() error {
	var errs []error
	parse := func(name, text, fallback string, udpOnly bool) channel.URI {
		uri, err := channel.Parse(cmp.Or(text, fallback))
		if err == nil && (uri.IsSpy() || udpOnly && uri.IsIPC()) {
			err = errors.New("must start with aeron:udp")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s is %q: %w", name, text, err))
		}
		return uri
	}
	s.log = parse("aeron.cluster.log.channel", s.LogChannel, "aeron:udp", len(s.Members) > 1)
	s.consensus = parse("aeron.cluster.consensus.channel", s.ConsensusChannel, "aeron:udp", true).
		WithDefault(channel.TermLength, "64k")
	s.egress = parse("aeron.cluster.egress.channel", s.EgressChannel, "aeron:udp", false)
	s.catchup = parse("aeron.cluster.follower.catchup.channel", s.CatchupChannel, "aeron:udp", true)
	s.replicate = parse("aeron.cluster.replication.channel", s.ReplicationChannel, "aeron:udp", true).
		WithDefault(channel.Endpoint, anyPort(s.self.Archive))
	// An image that came back after a time-out, or skipped a loss, would leave a gap in a session.
	s.ingress = parse("aeron.cluster.ingress.channel", s.IngressChannel, "aeron:udp", true).
		WithDefault(channel.Endpoint, s.self.Ingress).With(channel.Rejoin, "false").With(channel.Reliable, "true")
	if control := s.log.Get(channel.Control); control != "" && control != anyPort(control) {
		errs = append(errs, fmt.Errorf("aeron.cluster.log.channel has control=%s, but its port must be 0: "+
			"a member that leads again would find it still bound", control))
	}
	return errors.Join(errs...)
}

func (s *settings) checkNumbers() error {
	var errs []error
	require := func(ok bool, name string, value any, allowed string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s is %v, but must be %s", name, value, allowed))
		}
	}
	require(s.HeartbeatInterval > 0 && s.HeartbeatInterval*2 <= s.HeartbeatTimeout, "aeron.cluster.leader.heartbeat.interval",
		s.HeartbeatInterval, fmt.Sprintf("above 0 and at most half of aeron.cluster.leader.heartbeat.timeout (%v)", s.HeartbeatTimeout))
	require(s.StatusInterval > 0 && s.StatusInterval*2 <= s.ElectionTimeout, "aeron.cluster.election.status.interval",
		s.StatusInterval, fmt.Sprintf("above 0 and at most half of aeron.cluster.election.timeout (%v)", s.ElectionTimeout))
	require(s.FailoverTimeout >= 5*choreInterval && s.FailoverTimeout <= s.HeartbeatTimeout, "skein.failover.timeout",
		s.FailoverTimeout, fmt.Sprintf("from 50ms to aeron.cluster.leader.heartbeat.timeout (%v)", s.HeartbeatTimeout))
	require(s.SnapshotBytes >= 0 && s.SnapshotInterval >= 0, "skein.snapshot.every", min(s.SnapshotBytes, int64(s.SnapshotInterval)), "0 or more")
	require(s.RetainSnapshots >= 0, "skein.retain.snapshots", s.RetainSnapshots, "0 or more")
	require(s.AbsentReaderTimeout > 0, "skein.retain.absent", s.AbsentReaderTimeout, "above 0")
	require(s.StartupCanvassTimeout > 0, "aeron.cluster.startup.canvass.timeout", s.StartupCanvassTimeout, "above 0")
	require(s.TerminationTimeout > 0, "aeron.cluster.termination.timeout", s.TerminationTimeout, "above 0")
	require(s.SessionTimeout > 0, "aeron.cluster.session.timeout", s.SessionTimeout, "above 0")
	require(s.MaxTimers > 0, "skein.max.timers", s.MaxTimers, "1 or more")
	require(s.MaxSessions > 0, "aeron.cluster.max.sessions", s.MaxSessions, "1 or more")
	require(s.Services >= 0 && s.Services <= clusterenv.MaxServices, "aeron.cluster.service.count", s.Services, "from 0 to 10")
	require(clusterenv.Unit(clusterenv.UnitCode(s.TimeUnit)) == s.TimeUnit, "the time unit", s.TimeUnit, "1ms, 1µs or 1ns")
	require(!s.NeverLead || len(s.Members) > 1, "skein.never.lead", true, "false in a cluster of one")
	for _, entry := range s.AllowedHosts {
		require(hostset.ValidEntry(entry), "an entry of skein.allowed.hosts", strconv.Quote(entry), hostset.EntryForms)
	}
	if s.AppointedLeader != nil {
		_, found := s.Members.Find(*s.AppointedLeader)
		require(found, "aeron.cluster.appointed.leader.id", *s.AppointedLeader, "a member's id")
	}
	return errors.Join(errs...)
}

func (s *settings) checkIngress() error {
	if f, ok := s.Authenticator.(AuthenticatorFunc); ok && f == nil {
		return ErrNilAuthenticator
	}
	endpoint := s.ingress.Get(channel.Endpoint)
	address, _ := netip.ParseAddr(hostOf(endpoint))
	if s.Authenticator != nil || s.AnonymousClients || address.IsLoopback() || hostOf(endpoint) == "localhost" {
		return nil
	}
	return fmt.Errorf("ingress endpoint %s is beyond loopback, so anyone who reaches it could open a session: "+
		"give an Authenticator, or set AnonymousClients (skein.anonymous.clients=true)", endpoint)
}

func (s *settings) mayLead() bool {
	return !s.NeverLead && (s.AppointedLeader == nil || *s.AppointedLeader == s.ID)
}

// ownConsensus is the channel on which the member hears the others.
func (s *settings) ownConsensus() string {
	return s.consensus.WithDefault(channel.Endpoint, s.self.Consensus).String()
}

func (s *settings) multicastIngress() bool {
	address, _ := netip.ParseAddr(hostOf(s.ingress.Get(channel.Endpoint)))
	return address.IsMulticast()
}

// logDestination is the channel of one member's endpoint on the log's multi-destination channel.
func (s *settings) logDestination(endpoint string) string {
	return s.log.Only(channel.Interface).With(channel.Endpoint, endpoint).String()
}

// joinTimeout bounds each step of joining a log. It has a floor because a driver may take seconds to free
// a port or a session id, however short the heartbeats are.
func (s *settings) joinTimeout() time.Duration { return max(s.HeartbeatTimeout, 5*time.Second) }
