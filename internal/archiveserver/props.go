package archiveserver

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/props"
	"github.com/skein/skein/internal/segment"
)

// The settings that refusals name.
const (
	allowedHostsProp  = "skein.archive.allowed.hosts"
	secretProp        = "skein.archive.secret" //nolint:gosec // The setting's name.
	maxSessionsProp   = "skein.archive.max.sessions"
	maxRecordingsProp = "aeron.archive.max.concurrent.recordings"
	maxReplaysProp    = "aeron.archive.max.concurrent.replays"
	lowStorageProp    = "aeron.archive.low.storage.space.threshold"
	replicationProp   = "aeron.archive.replication.channel"
	responseProp      = "aeron.archive.control.response.channel"
)

// ConfigFrom reads Java's aeron.archive.* settings, and Skein's skein.archive.* ones. A setting that is
// absent leaves its field at zero, Dir included. Faults are left in set.Err.
func ConfigFrom(set *props.Set) Config {
	var c Config
	c.readFiles(set)
	c.readChannels(set)
	c.readLimits(set)
	c.readAccess(set)
	// These tune Java's threads and mappings, of which this archive has none.
	set.IdleStrategies("aeron.archive.idle.strategy", "aeron.archive.recorder.idle.strategy", "aeron.archive.replayer.idle.strategy")
	set.Declare("aeron.archive.threading.mode", "aeron.archive.recorder.cycle.threshold",
		"aeron.archive.replayer.cycle.threshold", "aeron.archive.catalog.capacity", "aeron.archive.max.catalog.entries",
		"aeron.archive.control.term.buffer.sparse")
	return c
}

func (c *Config) readFiles(set *props.Set) {
	c.Dir = set.String("aeron.archive.dir", "")
	c.MarkDir = set.String("aeron.archive.mark.file.dir", "")
	c.DeleteOnStart = set.Bool("aeron.archive.dir.delete.on.start", false)
	if id := set.Int("aeron.archive.id", 0, math.MinInt64, math.MaxInt64); id != null {
		c.ArchiveID = id
	}
	const fileLevel, catalogLevel = "aeron.archive.file.sync.level", "aeron.archive.catalog.file.sync.level"
	c.Unsynced = set.Int(fileLevel, 1, 0, 2) == 0
	if c.CatalogUnsynced = set.Int(catalogLevel, 1, 0, 2) == 0; c.CatalogUnsynced && !c.Unsynced {
		set.Reject(catalogLevel, "1 or 2 unless "+fileLevel+" is 0")
	}
	c.CachedWrites = set.Bool("skein.archive.cached.writes", false)
	c.Checksum, _ = readChecksum(set, "aeron.archive.record.checksum")
	replayChecksum, given := readChecksum(set, "aeron.archive.replay.checksum")
	c.VerifyAll = given && replayChecksum != segment.NoChecksum
	c.SegmentLength = int32(set.PowerOfTwo("aeron.archive.segment.file.length", 0, 64<<10, segment.MaxLength))
	c.MaxIOLength = int32(set.PowerOfTwo("aeron.archive.file.io.max.length", 0, 64<<10, segment.MaxLength))
	c.ErrorBufferLength = int(set.Size("aeron.archive.error.buffer.length", 0,
		markfile.MinErrorBufferLength, markfile.MaxErrorBufferLength))
	if c.LowStorageThreshold = set.Size(lowStorageProp, 0, 0, math.MaxInt64); c.LowStorageThreshold == 0 && set.Has(lowStorageProp) {
		c.LowStorageThreshold = -1
	}
}

func readChecksum(set *props.Set, name string) (checksum segment.Checksum, given bool) {
	text := set.String(name, "")
	checksum, err := segment.ParseChecksum(text)
	if text != "" && err != nil {
		set.Reject(name, "CRC-32C, CRC-32 or none")
	}
	return checksum, err == nil
}

func (c *Config) readChannels(set *props.Set) {
	streamID := func(name string) int32 { return int32(set.Int(name, 0, math.MinInt32, math.MaxInt32)) }
	uri := func(name, media string) string {
		text := set.String(name, "")
		if parsed, err := channel.Parse(text); text != "" && (err != nil || media != "" && parsed.Media != media) {
			set.Reject(name, "a channel that starts with aeron:"+media)
		}
		return text
	}
	if c.ControlChannel = uri("aeron.archive.control.channel", channel.MediaUDP); !set.Bool("aeron.archive.control.channel.enabled", true) {
		c.ControlChannel = ""
	}
	c.ControlStreamID = streamID("aeron.archive.control.stream.id")
	c.LocalControlChannel = uri("aeron.archive.local.control.channel", channel.MediaIPC)
	c.LocalControlStreamID = streamID("aeron.archive.local.control.stream.id")
	c.ControlTermLength = int32(set.PowerOfTwo("aeron.archive.control.term.buffer.length", 0, 64<<10, segment.MaxLength))
	const mtu = "aeron.archive.control.mtu.length"
	if c.ControlMTU = int32(set.Size(mtu, 0, 64, maxMTU)); c.ControlMTU != 0 && !validMTU(c.ControlMTU) {
		set.Reject(mtu, "a multiple of 32")
	}
	const events, eventsEnabled = "aeron.archive.recording.events.channel", "aeron.archive.recording.events.enabled"
	if c.EventsChannel = uri(events, ""); !set.Bool(eventsEnabled, false) {
		c.EventsChannel = ""
	} else if c.EventsChannel == "" {
		set.Reject(eventsEnabled, "false unless "+events+" is set")
	}
	c.EventsStreamID = streamID("aeron.archive.recording.events.stream.id")
	c.ReplicationChannel = uri(replicationProp, "")
	c.ReplicationResponseChannel = uri(responseProp, "")
	c.ReplicationResponseStreamID = streamID("aeron.archive.control.response.stream.id")
}

func (c *Config) readLimits(set *props.Set) {
	count := func(name string) int { return int(set.Int(name, 0, 1, math.MaxInt32)) }
	duration := func(name string) time.Duration { return set.Duration(name, 0, time.Nanosecond, 24*time.Hour) }
	c.MaxRecordings, c.MaxReplays, c.MaxSessions = count(maxRecordingsProp), count(maxReplaysProp), count(maxSessionsProp)
	c.ConnectTimeout = duration("aeron.archive.connect.timeout")
	c.PingInterval = duration("aeron.archive.session.liveness.check.interval")
	c.MessageTimeout = duration("aeron.archive.message.timeout")
	c.CycleThreshold = duration("aeron.archive.conductor.cycle.threshold")
	if linger := "aeron.archive.replay.linger.timeout"; set.Has(linger) {
		c.ReplayLinger = max(set.Duration(linger, 0, 0, 24*time.Hour), time.Nanosecond)
	}
}

func (c *Config) readAccess(set *props.Set) {
	c.AllowedHosts = strings.Fields(strings.ReplaceAll(set.String(allowedHostsProp, ""), ",", " "))
	if slices.ContainsFunc(c.AllowedHosts, func(entry string) bool { return !hostset.ValidEntry(entry) }) {
		set.Reject(allowedHostsProp, "a comma-separated list, each entry "+hostset.EntryForms)
	}
	c.Secret = []byte(set.String(secretProp, ""))
	c.ReplicationCredentials = []byte(set.String("skein.archive.replication.credentials", ""))
	// Ignoring a Java class that guards the archive would leave it more open than its owner thinks.
	const authenticator, authoriser = "aeron.archive.authenticator.supplier", "aeron.archive.authorisation.service.supplier"
	if class := set.String(authenticator, ""); class != "" && class != "io.aeron.security.DefaultAuthenticatorSupplier" {
		set.Reject(authenticator, "unset, as Java classes cannot be loaded: use "+secretProp+" or the Authenticate function")
	}
	if set.String(authoriser, "") != "" {
		set.Reject(authoriser, "unset, as Java classes cannot be loaded: use the Authorise function")
	}
}
