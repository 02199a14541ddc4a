package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skein/skein/cgo/driver"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/loop"
	"github.com/skein/skein/internal/props"
)

// plan is a Config turned into the settings of each part.
type plan struct {
	hasArchive, hasModule bool

	loop      loop.Config
	archive   archiveserver.Config
	consensus consensus.Config
	seat      consensus.Seat
	services  []seatedService
	wiring    clusterenv.Wiring

	dir, servicesDir string
	httpAddress      string
}

type seatedService struct {
	service.Service
	seat service.Seat
}

// newPlan checks every setting, and touches neither the disk nor the network.
func newPlan(cfg Config, settings *props.Set) (*plan, error) {
	switch {
	case cfg.ExternalModule && cfg.ExternalServices:
		return nil, errors.New("ExternalModule and ExternalServices together leave nothing to run")
	case cfg.AppVersion < 0 || cfg.AppVersion > math.MaxUint8:
		return nil, fmt.Errorf("AppVersion is %d, but must be from 0 to 255", cfg.AppVersion)
	}
	p := &plan{
		hasModule: !cfg.ExternalModule, hasArchive: !cfg.ExternalModule && !cfg.ExternalArchive,
		wiring:  clusterenv.ReadWiring(settings),
		archive: archiveserver.ConfigFrom(settings), consensus: readConsensus(cfg.Consensus, settings),
	}
	p.archive.SealedStreams = p.wiring.RecordedStreams()
	p.wiring.AppVersion |= int32(cfg.AppVersion) << 16
	p.loop = loop.Config{
		Driver:   driver.Config{Properties: settings.Select(driver.PropertyNames()...)},
		External: cfg.ExternalDriver || !p.hasArchive, Idle: loop.ReadIdle(settings), Logger: readLogger(cfg.Logger, settings),
		CPU: loop.ReadCPU(settings),
	}
	checkJavaOnly(settings, p.hasModule, !cfg.ExternalServices)
	p.checkTuningClasses(settings)
	checkInnerChannels(settings)
	p.settleArchiveStream(settings)
	err := errors.Join(p.seatServices(cfg, settings), p.seatModule(cfg, settings), p.placeFiles(cfg, settings),
		p.placeHTTP(cfg, settings), settings.Err())
	if err != nil {
		return nil, err
	}
	if p.hasArchive {
		err = p.archive.Validate()
	}
	if !p.hasModule {
		p.name("service", p.services[0].seat.ID)
		return p, nil
	}
	p.name("member", p.seat.ID)
	return p, errors.Join(err, p.consensus.Validate(p.seat))
}

func (p *plan) name(kind string, id int) {
	p.loop.Name, p.loop.Logger = fmt.Sprintf("%s-%d", kind, id), p.loop.Logger.With(kind, id)
}

// checkTuningClasses lets Java's own choices for its threads and timers pass, but not somebody's code.
func (p *plan) checkTuningClasses(settings *props.Set) {
	if p.hasModule {
		settings.IdleStrategies("aeron.cluster.idle.strategy")
		settings.Class("aeron.cluster.timer.service.supplier", "the module keeps timers in a heap",
			"io.aeron.cluster.WheelTimerServiceSupplier", "io.aeron.cluster.PriorityHeapTimerServiceSupplier")
	}
}

// settleArchiveStream keeps to one stream id, since a member addresses its own archive and its peers' alike.
func (p *plan) settleArchiveStream(settings *props.Set) {
	local, remote := p.archive.LocalControlStreamID, p.archive.ControlStreamID
	if local != 0 && remote != 0 && local != remote && p.hasModule {
		settings.Reject("aeron.archive.local.control.stream.id", "equal to aeron.archive.control.stream.id")
	}
	id := cmp.Or(local, p.wiring.ArchiveStream)
	p.wiring.ArchiveStream, p.archive.LocalControlStreamID, p.archive.ControlStreamID = id, id, id
}

func (p *plan) seatServices(cfg Config, settings *props.Set) error {
	const most = clusterenv.MaxServices
	first := cmp.Or(cfg.ServiceID, int(settings.Int("aeron.cluster.service.id", 0, 0, most-1)))
	count := cmp.Or(cfg.ServiceCount, int(settings.Int("aeron.cluster.service.count", 0, 1, most)))
	seat := service.Seat{
		Name: settings.String("aeron.cluster.service.name", ""), Silent: !settings.Bool("aeron.cluster.service.responder", true),
		Skip: slices.Concat(cfg.SkipPositions, readSkips(settings)),
	}
	if cfg.ExternalServices {
		p.seat.Services = cmp.Or(count, 1)
		return nil
	}
	services := append([]service.Service{cfg.Service}, cfg.MoreServices...)
	end := first + len(services)
	p.seat.Services = cmp.Or(count, end)
	if i := slices.IndexFunc(seat.Skip, func(at int64) bool { return at <= 0 || at%frame.Alignment != 0 }); i >= 0 {
		return fmt.Errorf("skein.skip.positions has %d, but log entries end at positive multiples of %d", seat.Skip[i], frame.Alignment)
	}
	switch {
	case cfg.Service == nil:
		return errors.New("the member has no Service: give one, or set ExternalServices")
	case slices.Contains(services, nil):
		return errors.New("MoreServices holds a nil service")
	case first < 0 || end > p.seat.Services || p.seat.Services > most:
		return fmt.Errorf("this process has service ids %d to %d, but they must be from 0 to below aeron.cluster.service.count (%d), which is at most %d",
			first, end-1, p.seat.Services, most)
	}
	// Beside another process's module, only the setting can rule out other services.
	seat.Alone = p.seat.Services == 1 && (p.hasModule || count == 1)
	for i, s := range services {
		seat.ID = first + i
		p.services = append(p.services, seatedService{s, seat})
	}
	return nil
}

func (p *plan) seatModule(cfg Config, settings *props.Set) (err error) {
	list, endpoints := settings.String("aeron.cluster.members", ""), settings.String("aeron.cluster.member.endpoints", "")
	p.seat.ID = cmp.Or(cfg.ID, int(settings.Int(memberIDSetting, 0, 0, math.MaxInt32)))
	p.seat.UnsyncedFiles = settings.Int("aeron.cluster.file.sync.level", 1, 0, 2) == 0 || cfg.Unsynced
	if !p.hasModule {
		return nil
	}
	if list = cmp.Or(cfg.Members, list); list == "" {
		return errors.New("the member has no list of the cluster's members: give Members (--members), or aeron.cluster.members")
	}
	if p.seat.Members, err = consensus.ParseMembers(list); err != nil {
		return err
	}
	self, found := p.seat.Members.Find(p.seat.ID)
	if !found {
		return fmt.Errorf("member id %d is not in the member list, which has %s", p.seat.ID, p.seat.Members.IngressEndpoints())
	}
	listed := strings.Join([]string{self.Ingress, self.Consensus, self.Log, self.Catchup, self.Archive}, ",")
	if endpoints != "" && strings.ReplaceAll(endpoints, " ", "") != listed {
		return fmt.Errorf("%w: %s != %s (aeron.cluster.member.endpoints)", ErrEndpointsDiffer, listed, endpoints)
	}

	p.archive.Unsynced = p.archive.Unsynced || cfg.Unsynced
	p.archive.CatalogUnsynced = p.archive.CatalogUnsynced || cfg.Unsynced
	p.archive.ControlChannel = cmp.Or(p.archive.ControlChannel, channel.UDP().With(channel.Endpoint, self.Archive).String())
	p.archive.AllowedHosts = slices.Concat(p.archive.AllowedHosts, p.seat.Members.Hosts(), p.consensus.AllowedHosts)
	p.seat.Secret = p.archive.Secret
	// Java's archive does not sync unless told to, so one that runs elsewhere counts as synced only on the operator's word.
	p.seat.UnsyncedLog = p.archive.Unsynced || !p.hasArchive && !settings.Has("aeron.archive.file.sync.level")
	return nil
}

func (p *plan) placeFiles(cfg Config, settings *props.Set) (err error) {
	p.dir, p.servicesDir = settings.String("aeron.cluster.dir", ""), settings.String("aeron.cluster.services.dir", "")
	p.loop.Driver.Dir = cmp.Or(cfg.AeronDir, settings.String("aeron.dir", ""))
	if cfg.Dir != "" {
		p.dir, p.archive.Dir = filepath.Join(cfg.Dir, "cluster"), filepath.Join(cfg.Dir, "archive")
	}
	if p.dir == "" || p.hasArchive && p.archive.Dir == "" {
		return errors.New("the member has no directory for its data: give Dir (--dir), or aeron.cluster.dir and aeron.archive.dir")
	}
	// Mark files and links hold these paths, for tools that run elsewhere.
	for _, dir := range []*string{&p.dir, &p.servicesDir, &p.wiring.Monitoring.MarkDir} {
		if *dir != "" && err == nil {
			*dir, err = filepath.Abs(*dir)
		}
	}
	if p.loop.Driver.Dir == "" && !p.loop.External && len(p.services) == p.seat.Services {
		p.loop.Driver.Dir = loop.PrivateDir("member", p.dir)
	}
	return err
}
