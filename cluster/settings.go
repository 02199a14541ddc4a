package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/props"
)

// The settings that flags stand for.
const (
	memberIDSetting = "aeron.cluster.member.id"
	logLevelSetting = "skein.log.level"
)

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
		"skein.failover.timeout":                  &c.FailoverTimeout,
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
	c.MaxTimers = cmp.Or(c.MaxTimers, int(settings.Int("skein.max.timers", 0, 1, math.MaxInt32)))
	c.Bootstrap = settings.Bool("skein.bootstrap", false) || c.Bootstrap
	c.UncomparedSnapshots = !settings.Bool("skein.snapshot.compare", true) || c.UncomparedSnapshots
	c.RetainSnapshots = cmp.Or(c.RetainSnapshots, int(settings.Int("skein.retain.snapshots", 0, 0, 1<<20)))
	c.AbsentReaderTimeout = cmp.Or(c.AbsentReaderTimeout, settings.Duration("skein.retain.absent", 0, time.Second, math.MaxInt64))
	if bytes, interval := settings.SizeOrDuration("skein.snapshot.every"); c.SnapshotBytes == 0 && c.SnapshotInterval == 0 {
		c.SnapshotBytes, c.SnapshotInterval = bytes, interval
	}
	c.IPCIngress = settings.Bool("aeron.cluster.ingress.ipc.allowed", false) || c.IPCIngress
	c.NeverLead = settings.Bool("skein.never.lead", false) || c.NeverLead
	c.AnonymousClients = settings.Bool("skein.anonymous.clients", false) || c.AnonymousClients
	if hosts := readList(settings, "skein.allowed.hosts"); c.AllowedHosts == nil {
		c.AllowedHosts = hosts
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

func readList(settings *props.Set, name string) []string {
	return strings.Fields(strings.ReplaceAll(settings.String(name, ""), ",", " "))
}

func readSkips(settings *props.Set) (positions []int64) {
	const name = "skein.skip.positions"
	for _, text := range readList(settings, name) {
		position, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			settings.Reject(name, "a comma-separated list of log positions")
			return nil
		}
		positions = append(positions, position)
	}
	return positions
}

// checkInnerChannels finds at the start what would otherwise fail at the first snapshot or replay.
func checkInnerChannels(settings *props.Set) {
	for _, name := range []string{"aeron.cluster.control.channel", "aeron.cluster.snapshot.channel", "aeron.cluster.replay.channel"} {
		if uri, err := channel.Parse(settings.String(name, "aeron:ipc")); err != nil || uri.IsSpy() {
			settings.Reject(name, "a channel such as aeron:ipc?term-length=1m")
		}
	}
}

// readLogger applies the level setting, if there is one, in place of the logger's own.
func readLogger(logger *slog.Logger, settings *props.Set) *slog.Logger {
	logger = cmp.Or(logger, slog.Default())
	var level slog.Level
	if level.UnmarshalText([]byte(settings.Choice(logLevelSetting, "", "debug", "info", "warn", "error"))) != nil {
		return logger
	}
	return slog.New(levelled{logger.Handler(), level})
}

type levelled struct {
	slog.Handler
	level slog.Level
}

func (h levelled) Enabled(_ context.Context, level slog.Level) bool { return level >= h.level }

func (h levelled) WithAttrs(attrs []slog.Attr) slog.Handler {
	return levelled{h.Handler.WithAttrs(attrs), h.level}
}

func (h levelled) WithGroup(name string) slog.Handler {
	return levelled{h.Handler.WithGroup(name), h.level}
}

// inert are the names, less "aeron.cluster.", that a member accepts and has no use for.
var inert = []string{
	// These tune Java's own threads, batches and timers.
	"ingress.fragment.limit", "log.fragment.limit", "idle.strategy", "wheel.tick.resolution", "ticks.per.wheel",
	"timer.service.supplier", "consensus.module.agent.role.name", "replication.progress.interval", "replication.progress.timeout",
	// These are for clients, backups and tools, which may share a member's properties file.
	"client.name", "ingress.endpoints", "egress.stream.id", "message.timeout", "consensus.endpoints",
	"backup.catchup.channel", "backup.catchup.endpoint", "backup.cool.down.interval", "backup.interval",
	"backup.progress.timeout", "backup.response.timeout", "backup.source.type",
	"tool.delay", "tool.replay.channel", "tool.replay.stream.id", "tool.timeout",
}

// checkJavaOnly accepts the settings that change nothing here, and refuses those whose loss would matter.
// A part that runs in another process may have any.
func checkJavaOnly(settings *props.Set, hasModule, hasServices bool) {
	const prefix = "aeron.cluster."
	for _, name := range inert {
		settings.Declare(prefix + name)
	}
	noClass := func(here bool, name, harmless, instead string) {
		if class := settings.String(prefix+name, ""); here && class != "" && class != harmless {
			settings.Reject(prefix+name, "unset, since a Java class cannot run here: "+instead)
		}
	}
	noClass(hasModule, "authenticator.supplier", "io.aeron.security.DefaultAuthenticatorSupplier", "use Config.Consensus.Authenticator")
	noClass(hasModule, "authorisation.service.supplier", "", "use Config.Consensus.AuthoriseSnapshot")
	noClass(hasModule, "consensus.module.extension", "", "extensions are not supported")
	noClass(hasServices, "service.class.name", "", "use Config.Service")
	noClass(hasServices, "service.delegating.error.handler", "", "errors go to Config.Logger")

	fixed := func(here bool, name string, value bool, reason string) {
		if settings.Bool(prefix+name, value) != value && here {
			settings.Reject(prefix+name, strconv.FormatBool(value)+", since "+reason)
		}
	}
	fixed(hasModule, "accept.standby.snapshots", false, "standby snapshots are not supported")
	fixed(hasServices, "standby.snapshot.enabled", false, "standby snapshots are not supported")
	fixed(hasModule, "consensus.control.enable", true, "members know each other by the address that they send from")
	fixed(hasModule, "log.control.enable", true, "members know each other by the address that they send from")

	const leaderArchive = prefix + "leader.archive.control.channel"
	uri, err := channel.Parse(settings.String(leaderArchive, "aeron:udp"))
	if hasModule && (err != nil || uri.Without(channel.TermLength, channel.Alias).String() != channel.UDP().String()) {
		settings.Reject(leaderArchive, "aeron:udp, with no parameter but term-length and alias")
	}
}
