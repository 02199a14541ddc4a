package archiveserver

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/segment"
)

// Config describes an archive. Only Dir is required, and the zero value of every other field is safe.
type Config struct {
	// Dir holds the catalog and the segments. It is created if need be.
	Dir string
	// MarkDir keeps the mark file somewhere other than Dir.
	MarkDir string
	// DeleteOnStart removes every recording before starting.
	DeleteOnStart bool
	// AeronDir is the driver's directory, which tools find in the mark file.
	AeronDir string
	// ArchiveID tells this archive's counters from others on the driver. The default is the client's id.
	ArchiveID int64

	// ControlChannel takes requests over UDP. Without it the archive is reachable only through its own driver.
	ControlChannel  string
	ControlStreamID int32
	// LocalControlChannel takes requests over IPC.
	LocalControlChannel  string
	LocalControlStreamID int32
	// ControlTermLength and ControlMTU apply to response channels that do not name their own. The first
	// also applies to requests to a source archive.
	ControlTermLength, ControlMTU int32
	// EventsChannel turns on recording events.
	EventsChannel  string
	EventsStreamID int32

	// ReplicationChannel receives copies whose request names no channel. The default is the control
	// channel's host, with any free port.
	ReplicationChannel string
	// ReplicationResponseChannel and its stream receive a source archive's replies. The default is the
	// replication channel's host, with any free port.
	ReplicationResponseChannel  string
	ReplicationResponseStreamID int32
	// ReplicationCredentials are shown to a source archive when a request brings none.
	ReplicationCredentials []byte

	// Unsynced reports frames as recorded once they are in the page cache, where a power cut can lose them.
	Unsynced bool
	// CatalogUnsynced does the same for the catalog. It requires Unsynced.
	CatalogUnsynced bool
	// CachedWrites sends every frame through the page cache even when no replay is following them. That
	// costs processor time, and speeds up a replay that comes soon after.
	CachedWrites bool
	// Checksum is put in each recorded frame. Replays check the frames that were recorded with one.
	Checksum segment.Checksum
	// SealedStreams are the stream ids whose recordings also get a check of each frame's header. It takes the place
	// of a reserved value of zero, and a Java archive would replay it.
	SealedStreams []int32
	// OnLoss is told at the start, before a recording that a crash left with a damaged last frame loses that frame.
	OnLoss func(streamID int32) error
	// VerifyAll makes replays demand a checksum in every frame, as for recordings by a Java archive that had them on.
	VerifyAll bool
	// SegmentLength is a power of two, by default 128 MiB. A recording with longer terms uses its term length.
	SegmentLength int32
	// MaxIOLength is the most that one read of a stream or a file moves, by default 1 MiB. A replay has two
	// buffers of this length, and 4 MiB more to read ahead from the disk. A recording has the equal of eight.
	MaxIOLength int32
	// LowStorageThreshold refuses new recordings once no more bytes than this are free. The default is
	// SegmentLength, and a negative value turns the check off.
	LowStorageThreshold int64
	// ErrorBufferLength is the size of the mark file's error log.
	ErrorBufferLength int

	// MaxRecordings and MaxReplays default to 20 at a time, and MaxSessions to 256.
	MaxRecordings, MaxReplays, MaxSessions int
	// ConnectTimeout bounds the wait for a client or a replay's subscriber, by default 5 s.
	ConnectTimeout time.Duration
	// PingInterval is how often a session is shown that the archive lives, by default 1 s.
	PingInterval time.Duration
	// ReplayLinger is how long a finished replay can still resend, by default 5 s.
	ReplayLinger time.Duration
	// MessageTimeout bounds each wait for a source archive, by default 10 s.
	MessageTimeout time.Duration

	// AllowedHosts are the names, addresses and CIDR ranges that may list and replay without credentials.
	// Sessions over IPC or loopback need no entry and may do everything.
	AllowedHosts []string
	// Secret, when a session shows it as its credentials, gives full rights from anywhere.
	Secret []byte
	// Authenticate judges every login that does not show Secret, local ones included. It runs off the
	// loop and may block; several calls may run at once.
	Authenticate func(Login) Verdict
	// Authorise may refuse a request that the session's rights allow. It runs on the loop and must not block.
	Authorise func(principal []byte, action Action) bool

	// Stopwatch is the clock for the counters of read, write and cycle times. Without it they stay at zero.
	Stopwatch func() time.Time
	// CycleThreshold is the length of a poll that is counted as too long, by default 1 ms.
	CycleThreshold time.Duration
}

const (
	defaultSegmentLength     = 128 << 20
	defaultMaxIOLength       = 1 << 20
	defaultControlTermLength = 64 << 10
	defaultControlMTU        = 1408
	maxMTU                   = 65504
	defaultConcurrency       = 20
	defaultMaxSessions       = 256
)

func (c *Config) fillDefaults() {
	c.ControlStreamID = cmp.Or(c.ControlStreamID, archiveclient.DefaultRequestStreamID)
	c.LocalControlChannel = cmp.Or(c.LocalControlChannel, archiveclient.DefaultLocalChannel)
	c.LocalControlStreamID = cmp.Or(c.LocalControlStreamID, archiveclient.DefaultRequestStreamID)
	c.ControlTermLength = cmp.Or(c.ControlTermLength, defaultControlTermLength)
	c.ControlMTU = cmp.Or(c.ControlMTU, defaultControlMTU)
	c.EventsStreamID = cmp.Or(c.EventsStreamID, archiveclient.DefaultEventsStreamID)
	c.SegmentLength = cmp.Or(c.SegmentLength, defaultSegmentLength)
	c.MaxIOLength = cmp.Or(c.MaxIOLength, defaultMaxIOLength)
	c.LowStorageThreshold = cmp.Or(c.LowStorageThreshold, int64(c.SegmentLength))
	c.MaxRecordings = cmp.Or(c.MaxRecordings, defaultConcurrency)
	c.MaxReplays = cmp.Or(c.MaxReplays, defaultConcurrency)
	c.MaxSessions = cmp.Or(c.MaxSessions, defaultMaxSessions)
	c.ConnectTimeout = cmp.Or(c.ConnectTimeout, 5*time.Second)
	c.PingInterval = cmp.Or(c.PingInterval, time.Second)
	c.ReplayLinger = cmp.Or(c.ReplayLinger, 5*time.Second)
	c.MessageTimeout = cmp.Or(c.MessageTimeout, archiveclient.DefaultMessageTimeout)
	c.CycleThreshold = cmp.Or(c.CycleThreshold, time.Millisecond)
}

// Validate reports every setting that is not allowed, with its name and value.
func (c Config) Validate() error {
	c.fillDefaults()
	var errs []error
	check := func(ok bool, name string, value any, allowed string) {
		if !ok {
			errs = append(errs, fmt.Errorf("archive setting %s=%v: must be %s", name, value, allowed))
		}
	}
	checkChannel := func(name, text, media string) {
		uri, err := channel.Parse(text)
		check(text == "" || err == nil && (media == "" || uri.Media == media), name, fmt.Sprintf("%q", text),
			"a channel such as aeron:"+cmp.Or(media, channel.MediaUDP)+"?name=value")
	}
	const powerOfTwo = "a power of two from 1 KiB to 1 GiB"
	check(c.Dir != "", "Dir", `""`, "a directory")
	checkChannel("ControlChannel", c.ControlChannel, channel.MediaUDP)
	checkChannel("LocalControlChannel", c.LocalControlChannel, channel.MediaIPC)
	checkChannel("EventsChannel", c.EventsChannel, "")
	checkChannel("ReplicationChannel", c.ReplicationChannel, "")
	checkChannel("ReplicationResponseChannel", c.ReplicationResponseChannel, "")
	check(segment.ValidLength(int64(c.ControlTermLength)), "ControlTermLength", c.ControlTermLength, powerOfTwo)
	check(validMTU(c.ControlMTU), "ControlMTU", c.ControlMTU, "a multiple of 32 from 64 to 65504")
	check(c.Unsynced || !c.CatalogUnsynced, "CatalogUnsynced", true, "false while segments are synced")
	check(c.Checksum >= segment.CRC32C && c.Checksum <= segment.NoChecksum, "Checksum", c.Checksum, "CRC-32C, CRC-32 or none")
	check(segment.ValidLength(int64(c.SegmentLength)), "SegmentLength", c.SegmentLength, powerOfTwo)
	check(segment.ValidLength(int64(c.MaxIOLength)), "MaxIOLength", c.MaxIOLength, powerOfTwo)
	check(c.MaxRecordings > 0, "MaxRecordings", c.MaxRecordings, "positive")
	check(c.MaxReplays > 0, "MaxReplays", c.MaxReplays, "positive")
	check(c.MaxSessions > 0, "MaxSessions", c.MaxSessions, "positive")
	check(c.ConnectTimeout > 0, "ConnectTimeout", c.ConnectTimeout, "positive")
	check(c.PingInterval > 0, "PingInterval", c.PingInterval, "positive")
	check(c.ReplayLinger > 0, "ReplayLinger", c.ReplayLinger, "positive")
	check(c.MessageTimeout > 0, "MessageTimeout", c.MessageTimeout, "positive")
	check(c.CycleThreshold > 0, "CycleThreshold", c.CycleThreshold, "positive")
	for _, entry := range c.AllowedHosts {
		check(hostset.ValidEntry(entry), "AllowedHosts", fmt.Sprintf("%q", entry), hostset.EntryForms)
	}
	return errors.Join(errs...)
}

func validMTU(mtu int32) bool {
	return mtu > frame.HeaderLength && mtu <= maxMTU && mtu%frame.Alignment == 0
}
