package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// Config describes one member. ID, Members, Dir and Service are enough.
type Config struct {
	ID int
	// Members lists the whole cluster, alike on every member, in Java's form:
	// "id,ingress,consensus,log,catchup,archive" for each member, joined by "|". Endpoints are host:port.
	Members string
	// Dir keeps the member's data, in the subdirectories archive and cluster.
	Dir     string
	Service service.Service

	// AppVersion is the service's major version, from 0 to 255. A member refuses a log or a snapshot of another.
	AppVersion int
	// Unsynced acknowledges a message once a majority has it in the page cache, as Java does by default.
	// That is faster, and survives killed processes but not power cuts.
	Unsynced  bool
	Consensus consensus.Config

	// AeronDir is the media driver's directory. The embedded driver's default is private to the member.
	AeronDir string
	// ExternalDriver uses the driver that is already running in AeronDir.
	ExternalDriver bool

	// Properties are further settings under Java's names, for the driver and the archive too.
	// They and the AERON_* variables apply where a field above is zero.
	Properties map[string]string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// plan is a Config turned into the settings of each part.
type plan struct {
	loop      loop.Config
	archive   archiveserver.Config
	consensus consensus.Config
	seat      consensus.Seat
	service   service.Seat
	wiring    clusterenv.Wiring
	dir       string
}

func newPlan(cfg Config, settings *props.Set) (*plan, error) {
	members, err := consensus.ParseMembers(cmp.Or(cfg.Members, settings.String("aeron.cluster.members", "")))
	if err != nil {
		return nil, err
	}
	id := cmp.Or(cfg.ID, int(settings.Int("aeron.cluster.member.id", 0, 0, math.MaxInt32)))
	self, found := members.Find(id)
	switch {
	case !found:
		return nil, fmt.Errorf("member id %d is not in the member list, which has %s", id, members.IngressEndpoints())
	case cfg.Service == nil:
		return nil, errors.New("the member has no Service")
	case cfg.AppVersion < 0 || cfg.AppVersion > math.MaxUint8:
		return nil, fmt.Errorf("AppVersion is %d, but must be from 0 to 255", cfg.AppVersion)
	}

	p := &plan{wiring: clusterenv.ReadWiring(settings), archive: archiveserver.ConfigFrom(settings), consensus: readConsensus(cfg.Consensus, settings)}
	p.wiring.AppVersion |= int32(cfg.AppVersion) << 16
	if err := p.placeFiles(cfg, settings); err != nil {
		return nil, err
	}
	p.archive.Unsynced = p.archive.Unsynced || cfg.Unsynced
	p.archive.CatalogUnsynced = p.archive.CatalogUnsynced || cfg.Unsynced
	p.archive.ControlChannel = cmp.Or(p.archive.ControlChannel, channel.UDP().With(channel.Endpoint, self.Archive).String())
	p.archive.AllowedHosts = append(append(p.archive.AllowedHosts, members.Hosts()...), p.consensus.AllowedHosts...)
	p.seat = consensus.Seat{
		ID: id, Members: members, Services: int(settings.Int("aeron.cluster.service.count", 1, 1, clusterenv.MaxServices)),
		UnsyncedLog: p.archive.Unsynced, UnsyncedFiles: settings.Int("aeron.cluster.file.sync.level", 1, 0, 2) == 0 || cfg.Unsynced,
	}
	p.service = service.Seat{
		ID:    int(settings.Int("aeron.cluster.service.id", 0, 0, int64(p.seat.Services-1))),
		Alone: p.seat.Services == 1, Silent: !settings.Bool("aeron.cluster.service.responder", true),
	}
	p.loop.Driver.Properties = settings.Select(driver.PropertyNames()...)
	p.loop.External, p.loop.Idle, p.loop.Name = cfg.ExternalDriver, loop.ReadIdle(settings), fmt.Sprintf("member-%d", id)
	p.loop.Logger = cmp.Or(cfg.Logger, slog.Default()).With("member", id)
	checkJavaOnly(settings)
	return p, errors.Join(settings.Err(), p.archive.Validate(), p.consensus.Validate(p.seat))
}

func (p *plan) placeFiles(cfg Config, settings *props.Set) (err error) {
	p.dir = settings.String("aeron.cluster.dir", "")
	if cfg.Dir != "" {
		p.dir, p.archive.Dir = filepath.Join(cfg.Dir, "cluster"), filepath.Join(cfg.Dir, "archive")
	}
	if p.dir == "" || p.archive.Dir == "" {
		return errors.New("the member has no directory for its data: give Dir (--dir), or aeron.cluster.dir and aeron.archive.dir")
	}
	if p.dir, err = filepath.Abs(p.dir); err != nil {
		return err
	}
	p.loop.Driver.Dir = cmp.Or(cfg.AeronDir, settings.String("aeron.dir", ""))
	if p.loop.Driver.Dir == "" && !cfg.ExternalDriver {
		// The same name at each start lets a member take over what it left in shared memory when it was killed.
		name := fnv.New64a()
		name.Write([]byte(p.dir))
		p.loop.Driver.Dir = fmt.Sprintf("%s-member-%x", driver.DefaultDir(), name.Sum64())
	}
	return nil
}

// readConsensus fills in c's zero fields.
func readConsensus(c consensus.Config, settings *props.Set) consensus.Config {
	for name, field := range map[string]*time.Duration{
		"aeron.cluster.leader.heartbeat.interval": &c.HeartbeatInterval,
		"aeron.cluster.leader.heartbeat.timeout":  &c.HeartbeatTimeout,
		"aeron.cluster.election.timeout":          &c.ElectionTimeout,
		"aeron.cluster.election.status.interval":  &c.StatusInterval,
		"aeron.cluster.startup.canvass.timeout":   &c.StartupCanvassTimeout,
		"aeron.cluster.termination.timeout":       &c.TerminationTimeout,
		"aeron.cluster.session.timeout":           &c.SessionTimeout,
	} {
		*field = cmp.Or(*field, settings.Duration(name, 0, time.Millisecond, 24*time.Hour))
	}
	for name, field := range map[string]*string{
		"aeron.cluster.log.channel":              &c.LogChannel,
		"aeron.cluster.ingress.channel":          &c.IngressChannel,
		"aeron.cluster.egress.channel":           &c.EgressChannel,
		"aeron.cluster.consensus.channel":        &c.ConsensusChannel,
		"aeron.cluster.follower.catchup.channel": &c.CatchupChannel,
		"aeron.cluster.replication.channel":      &c.ReplicationChannel,
	} {
		*field = cmp.Or(*field, settings.String(name, ""))
	}
	c.MaxSessions = cmp.Or(c.MaxSessions, int(settings.Int("aeron.cluster.max.sessions", 0, 1, 1<<20)))
	c.IPCIngress = settings.Bool("aeron.cluster.ingress.ipc.allowed", false) || c.IPCIngress
	c.NeverLead = settings.Bool("skein.never.lead", false) || c.NeverLead
	c.AnonymousClients = settings.Bool("skein.anonymous.clients", false) || c.AnonymousClients
	if hosts := settings.String("skein.allowed.hosts", ""); c.AllowedHosts == nil {
		c.AllowedHosts = strings.Fields(strings.ReplaceAll(hosts, ",", " "))
	}
	if id := settings.Int("aeron.cluster.appointed.leader.id", -1, -1, math.MaxInt32); id >= 0 && c.AppointedLeader == nil {
		c.AppointedLeader = new(int(id))
	}
	clocks := map[string]time.Duration{
		"io.aeron.cluster.MillisecondClusterClock": time.Millisecond, "io.aeron.cluster.NanosecondClusterClock": time.Nanosecond,
	}
	clock := settings.Choice("aeron.cluster.clock", "", "io.aeron.cluster.MillisecondClusterClock", "io.aeron.cluster.NanosecondClusterClock")
	c.TimeUnit = cmp.Or(c.TimeUnit, clocks[clock])
	return c
}

// checkJavaOnly accepts the settings that only tune Java's own code, and refuses those whose loss would matter.
func checkJavaOnly(settings *props.Set) {
	settings.Declare("aeron.cluster.ingress.fragment.limit", "aeron.cluster.log.fragment.limit", "aeron.cluster.idle.strategy",
		"aeron.cluster.wheel.tick.resolution", "aeron.cluster.ticks.per.wheel", "aeron.cluster.timer.service.supplier")
	for name, field := range map[string]string{
		"aeron.cluster.authenticator.supplier":         "Consensus.Authenticator",
		"aeron.cluster.authorisation.service.supplier": "Consensus.AuthoriseSnapshot",
		"aeron.cluster.service.class.name":             "Service",
	} {
		if settings.Has(name) {
			settings.Reject(name, "unset, since a Java class cannot run here: Config."+field+" takes its place")
		}
	}
}
