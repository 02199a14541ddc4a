package backup

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/backupagent"
	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// Config describes a backup. Endpoints and Dir are enough on a host that the cluster knows.
type Config struct {
	// Endpoints are the members' consensus endpoints, as "host:port,host:port,...", or the cluster's whole member list.
	Endpoints string
	// Dir keeps the copy, in the subdirectories archive and cluster.
	Dir string
	// Listen is the host:port to which the cluster sends. The default is a free port on the address
	// by which this host reaches the first endpoint.
	Listen string

	// Credentials go to each member, and to its archive. They cross the network in clear.
	Credentials []byte
	// OnChallenge answers a challenge from either. It must not block. By default the answer is Credentials.
	OnChallenge func(challenge []byte) []byte

	// Source defaults to Any.
	Source Source
	// FromSnapshot begins a new backup at the latest snapshot, in place of the start of the log.
	FromSnapshot bool

	// Interval is the longest time between queries. Default 2 s. A new snapshot is fetched sooner whatever it is.
	Interval time.Duration
	// ResponseTimeout is how long a member or its archive has to answer. Default 2 s.
	ResponseTimeout time.Duration
	// ProgressTimeout is how long a transfer may stand still. Default 10 s.
	ProgressTimeout time.Duration
	// CoolDown is the pause before trying the next member. Default 250 ms.
	CoolDown time.Duration

	// AeronDir is the media driver's directory. The embedded driver's default is private to the backup.
	AeronDir string
	// ExternalDriver uses the driver that is already running in AeronDir.
	ExternalDriver bool
	// ExternalArchive also uses the archive that is running on that driver, and on the backup's archive directory.
	ExternalArchive bool

	// Listener hears of each event, on the backup's own goroutine. It must not block, nor call Close.
	Listener func(Event)
	// Properties are further settings under Java's names, for the driver and the archive too.
	// They and the AERON_* variables apply where a field above is zero.
	Properties map[string]string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// plan is a Config turned into the settings of each part.
type plan struct {
	loop       loop.Config
	archive    archiveserver.Config
	hasArchive bool
	agent      backupagent.Config
	wiring     clusterenv.Wiring
	dir        string
}

func newPlan(cfg Config, settings *props.Set) (*plan, error) {
	p := &plan{wiring: clusterenv.ReadWiring(settings), archive: archiveserver.ConfigFrom(settings), hasArchive: !cfg.ExternalArchive}
	p.archive.SealedStreams = p.wiring.RecordedStreams()
	p.archive.LocalControlStreamID = cmp.Or(p.archive.LocalControlStreamID, p.wiring.ArchiveStream)
	p.loop = loop.Config{
		Driver:   driver.Config{Properties: settings.Select(driver.PropertyNames()...)},
		External: cfg.ExternalDriver || cfg.ExternalArchive, Name: "cluster-backup", Idle: loop.ReadIdle(settings),
		Logger: cmp.Or(cfg.Logger, slog.Default()),
	}
	if err := errors.Join(p.readBehaviour(cfg, settings), p.placeFiles(cfg, settings), p.readEndpoints(cfg, settings)); err != nil {
		return nil, errors.Join(err, settings.Err())
	}
	return p, errors.Join(p.placeChannels(cfg, settings), p.archive.Validate(), settings.Err())
}

func (p *plan) readBehaviour(cfg Config, settings *props.Set) (err error) {
	duration := func(name string, value, fallback time.Duration) time.Duration {
		if value < 0 {
			err = errors.Join(err, fmt.Errorf("%s is %v, but must be above 0", name, value))
		}
		return cmp.Or(value, settings.Duration(name, fallback, time.Millisecond, 365*24*time.Hour))
	}
	a := &p.agent
	a.Interval = duration("aeron.cluster.backup.interval", cfg.Interval, 2*time.Second)
	a.ResponseTimeout = duration("aeron.cluster.backup.response.timeout", cfg.ResponseTimeout, 2*time.Second)
	a.ProgressTimeout = duration("aeron.cluster.backup.progress.timeout", cfg.ProgressTimeout, 10*time.Second)
	a.CoolDown = duration("aeron.cluster.backup.cool.down.interval", cfg.CoolDown, 250*time.Millisecond)
	const sourceType = "aeron.cluster.backup.source.type"
	a.Source = cmp.Or(cfg.Source, Source(settings.Choice(sourceType, string(Any), string(Any), string(Leader), string(Follower))))
	if a.Source != Any && a.Source != Leader && a.Source != Follower {
		err = errors.Join(err, fmt.Errorf("the source (%s) is %q, but must be ANY, LEADER or FOLLOWER", sourceType, a.Source))
	}
	start := settings.Choice("cluster.backup.initial.replay.start", "BEGINNING", "BEGINNING", "LATEST_SNAPSHOT")
	a.FromSnapshot, a.Listener = cfg.FromSnapshot || start == "LATEST_SNAPSHOT", cfg.Listener

	shown := credentials{[]byte(cmp.Or(string(cfg.Credentials), settings.String("skein.backup.credentials", ""))), cfg.OnChallenge}
	if answer := cmp.Or(settings.String("skein.backup.challenge.answer", ""), string(shown.encoded)); shown.answer == nil {
		shown.answer = func([]byte) []byte { return []byte(answer) }
	}
	a.Credentials = shown
	// These tune Java's own threads and its way of copying snapshots.
	settings.Declare("aeron.cluster.idle.strategy", "aeron.cluster.replication.progress.timeout", "aeron.cluster.replication.progress.interval")
	return err
}

type credentials struct {
	encoded []byte
	answer  func([]byte) []byte
}

func (c credentials) Encoded() []byte                     { return c.encoded }
func (c credentials) OnChallenge(challenge []byte) []byte { return c.answer(challenge) }

func (p *plan) placeFiles(cfg Config, settings *props.Set) (err error) {
	place := backupdir.Place{Archive: p.archive.Dir, Cluster: settings.String("aeron.cluster.dir", "")}
	p.loop.Driver.Dir = cmp.Or(cfg.AeronDir, settings.String("aeron.dir", ""))
	if cfg.Dir != "" {
		place = backupdir.In(cfg.Dir)
	}
	if place.Archive == "" || place.Cluster == "" {
		return errors.New("the backup has no directory: give Dir (--dir), or aeron.cluster.dir and aeron.archive.dir")
	}
	if p.archive.DeleteOnStart {
		settings.Reject("aeron.archive.dir.delete.on.start", "false, since it would erase the backup at each start")
	}
	p.archive.Dir, p.agent.ArchiveDir = place.Archive, place.Archive
	if p.dir, err = filepath.Abs(place.Cluster); p.loop.Driver.Dir == "" && !p.loop.External {
		p.loop.Driver.Dir = loop.PrivateDir("backup", p.dir)
	}
	return err
}

func (p *plan) readEndpoints(cfg Config, settings *props.Set) error {
	text := cmp.Or(cfg.Endpoints, settings.String("aeron.cluster.consensus.endpoints", ""), settings.String("aeron.cluster.members", ""))
	if text == "" {
		return errors.New("the backup has no cluster: give Endpoints (--endpoints), or aeron.cluster.consensus.endpoints")
	}
	first, _, _ := strings.Cut(text, ",")
	if _, err := strconv.Atoi(strings.TrimSpace(first)); err == nil {
		members, err := consensus.ParseMembers(text)
		for _, member := range members {
			p.agent.Endpoints = append(p.agent.Endpoints, member.Consensus)
		}
		return err
	}
	for endpoint := range strings.SplitSeq(strings.TrimSuffix(text, ","), ",") {
		endpoint = strings.TrimSpace(endpoint)
		if _, port, ok := splitEndpoint(endpoint); !ok || port == 0 {
			return fmt.Errorf("endpoint %q must be a member's consensus endpoint: host:port, with a port from 1 to 65535", endpoint)
		}
		p.agent.Endpoints = append(p.agent.Endpoints, endpoint)
	}
	return nil
}

func splitEndpoint(endpoint string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(endpoint)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	return host, port, err == nil && host != "" && !strings.ContainsAny(host, "|,= \t\r\n")
}

// placeChannels has everything arrive at one port, unless Java's settings name others.
func (p *plan) placeChannels(cfg Config, settings *props.Set) error {
	var errs []error
	parse := func(name, text string) channel.URI {
		uri, err := channel.Parse(cmp.Or(text, "aeron:udp"))
		if err != nil || uri.IsIPC() || uri.IsSpy() {
			errs = append(errs, fmt.Errorf("%s is %q, but must be a channel that starts with aeron:udp", name, text))
		}
		return uri
	}
	const consensusChannel, catchupChannel = "aeron.cluster.consensus.channel", "aeron.cluster.backup.catchup.channel"
	a := &p.agent
	a.ArchiveRequests = channel.UDP().With(channel.TermLength, "64k")
	a.Answers = parse(consensusChannel, settings.String(consensusChannel, "")).WithDefault(channel.TermLength, "64k")
	a.ArchiveAnswers = parse("aeron.archive.control.response.channel", p.archive.ReplicationResponseChannel).WithDefault(channel.TermLength, "64k")
	a.Replays = parse(catchupChannel, settings.String(catchupChannel, ""))
	catchup := cmp.Or(settings.String("aeron.cluster.backup.catchup.endpoint", ""), a.Replays.Get(channel.Endpoint))
	listen, err := p.fixPort(cmp.Or(cfg.Listen, a.Answers.Get(channel.Endpoint)))
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	// A socket's buffers are sized when it is opened, so a channel that may size them gets its own.
	if host, _, _ := net.SplitHostPort(listen); catchup == "" && settings.Has(catchupChannel) {
		catchup = net.JoinHostPort(host, "0")
	}
	archiveAnswers, archiveErr := p.fixPort(cmp.Or(a.ArchiveAnswers.Get(channel.Endpoint), listen))
	catchup, err = p.fixPort(cmp.Or(catchup, listen))
	a.Answers, a.ArchiveAnswers = a.Answers.With(channel.Endpoint, listen), a.ArchiveAnswers.With(channel.Endpoint, archiveAnswers)
	a.Replays = a.Replays.With(channel.Endpoint, catchup)
	return errors.Join(archiveErr, err)
}

// fixPort chooses a port for an endpoint whose port is 0, and a host too for one that is empty.
// Several subscriptions share the endpoint, which the driver allows only for a port that is spelled out.
func (p *plan) fixPort(endpoint string) (string, error) {
	if endpoint == "" {
		var errs []error
		for _, member := range p.agent.Endpoints {
			// Connecting a UDP socket sends nothing.
			probe, err := net.Dial("udp", member)
			if err == nil {
				return probe.LocalAddr().String(), probe.Close()
			}
			errs = append(errs, err)
		}
		return "", fmt.Errorf("no route to the cluster; give Listen (--listen) to start regardless: %w", errors.Join(errs...))
	}
	host, port, ok := splitEndpoint(endpoint)
	if !ok || net.ParseIP(host).IsUnspecified() {
		return "", fmt.Errorf("the backup's endpoint %q must be host:port, with a host by which the cluster reaches this one", endpoint)
	}
	if port > 0 {
		return endpoint, nil
	}
	probe, err := net.ListenPacket("udp", endpoint)
	if err != nil {
		return "", err
	}
	return net.JoinHostPort(host, strconv.Itoa(probe.LocalAddr().(*net.UDPAddr).Port)), probe.Close()
}
