// Package offline proves a port of a service before it joins a cluster. It replays a member's stored log,
// Java's or Skein's, through the service, and compares the service's snapshots with those that the member took.
//
// It needs no media driver and writes nothing, so it may read the directory of a running member.
package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"

	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/recorded"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// ErrNothingToCompare says that the replay would meet no snapshot, and so would prove nothing.
var ErrNothingToCompare = errors.New("no snapshot to compare with")

// Config describes a proof. Dir and Service are enough.
type Config struct {
	// Dir is the member's directory, or its cluster directory.
	Dir string
	// ArchiveDir defaults to the directory named archive beside the cluster directory.
	ArchiveDir string
	// Service is in its initial state. It runs as on a follower, so its replies go nowhere.
	Service service.Service
	// ServiceID says whose snapshots to compare, where members have several services.
	ServiceID int
	// AppVersion is the service's major version, which must be the log's.
	AppVersion int

	// From is the log position of a snapshot to restore and start from. Zero starts as early as the stored log allows.
	From int64
	// AnyOrder accepts a snapshot's messages in any order, as when Java wrote them out of a hash map.
	// It takes memory in proportion to their number.
	AnyOrder bool
	// Skip lists the ends of the log entries that the members were told to skip.
	Skip []int64

	// Progress, if set, is told how many bytes of the log have been replayed.
	Progress func(done, total int64)
	// Logger gets the errors that the service returns for messages. The default is slog.Default().
	Logger *slog.Logger
}

// Report says how far a proof came.
type Report struct {
	// From and To are the log positions between which the service was given every entry.
	From int64 `json:"from"`
	To   int64 `json:"to"`
	// Restored says that the service began from the snapshot at From, which is then the first to be compared.
	Restored bool `json:"restored"`
	// Matched has the log positions of the snapshots that were equal.
	Matched []int64 `json:"matched"`
	// Errors counts those that the service returned and a member would survive.
	Errors int64 `json:"errors"`
}

// Prove replays the log to its end. It fails with a [*DifferenceError] at the first snapshot that differs, and with
// a [*service.PanicError] if the service panics. The report is valid either way.
func Prove(ctx context.Context, cfg Config) (Report, error) {
	p := proof{cfg: cfg, report: Report{Matched: []int64{}}}
	err := p.plan()
	if err == nil {
		err = recorded.Run(ctx, p.run)
	}
	return p.report, err
}

type proof struct {
	cfg     Config
	archive *recorded.Archive
	log     *recorded.Recording
	// sets are the snapshots to compare with, oldest first.
	sets   []recordinglog.SnapshotSet
	report Report

	r         *routine.Routine
	image     *recorded.Image
	container *service.Offline
}

func (c *Config) validate() error {
	switch {
	case c.Service == nil:
		return errors.New("there is no Service to prove")
	case c.Dir == "":
		return errors.New("there is no directory to read: give Dir (--dir)")
	case c.ServiceID < 0 || c.ServiceID >= clusterenv.MaxServices:
		return fmt.Errorf("the service id is %d, but must be from 0 to %d", c.ServiceID, clusterenv.MaxServices-1)
	case c.AppVersion < 0 || c.AppVersion > math.MaxUint8:
		return fmt.Errorf("AppVersion is %d, but must be from 0 to 255", c.AppVersion)
	}
	return nil
}

func (p *proof) plan() error {
	if err := p.cfg.validate(); err != nil {
		return err
	}
	dir, archiveDir := recorded.MemberDirs(p.cfg.Dir, p.cfg.ArchiveDir)
	// The index is read first, so that beside a running member the catalog has all that it names.
	read, err := recordinglog.Read(disk.OS, dir)
	if err != nil {
		return fmt.Errorf("%q is not a member's directory: %w", p.cfg.Dir, err)
	}
	entries := recordinglog.Entries(read)
	if entries.RecordingID() == recordinglog.None {
		return fmt.Errorf("%w: the member has no log yet", ErrNothingToCompare)
	}
	if p.archive, err = recorded.Open(archiveDir); err != nil {
		return err
	}
	if p.log, err = p.archive.Recording(entries.RecordingID()); err != nil {
		return fmt.Errorf("find the log in %q: %w", archiveDir, err)
	}
	for set := range entries.Snapshots(p.cfg.ServiceID + 1) {
		if p.log.Holds(set.LogPosition) {
			p.sets = append(p.sets, set)
		}
	}
	slices.Reverse(p.sets)
	return p.chooseStart()
}

func (p *proof) chooseStart() error {
	if from := p.cfg.From; from != 0 {
		var positions []int64
		for _, set := range p.sets {
			positions = append(positions, set.LogPosition)
		}
		i := slices.Index(positions, from)
		if i < 0 {
			return fmt.Errorf("no snapshot to start from is at log position %d: there are %v", from, positions)
		}
		p.sets = p.sets[i:]
	}
	// A snapshot at position 0 is a seed: the log begins with the state that it holds.
	if len(p.sets) > 0 && (p.cfg.From != 0 || p.log.StartPosition > 0 || p.sets[0].LogPosition == 0) {
		p.report.Restored, p.report.From, p.report.To = true, p.sets[0].LogPosition, p.sets[0].LogPosition
	}
	if len(p.sets) == 0 || p.sets[len(p.sets)-1].LogPosition == p.report.From {
		return fmt.Errorf("%w: service %d has none after log position %d; take one with skein cluster snapshot",
			ErrNothingToCompare, p.cfg.ServiceID, max(p.report.From, p.log.StartPosition))
	}
	return nil
}

func (p *proof) run(r *routine.Routine) (err error) {
	p.r, p.image = r, p.log.Image(p.report.From)
	defer p.image.Close()
	var env clusterenv.Env
	env.Log, env.AppVersion = cmp.Or(p.cfg.Logger, slog.Default()), int32(p.cfg.AppVersion)<<16
	requests := newSink(p.log, func([]byte) error { return nil })
	p.container = service.NewOffline(r, p.cfg.Service, service.Seat{ID: p.cfg.ServiceID, Skip: p.cfg.Skip}, env, p.image, requests)
	defer func() {
		err = errors.Join(err, p.container.Stop())
		p.report.Errors = p.container.Errors()
	}()
	if err := p.start(); err != nil {
		return fmt.Errorf("start the service at log position %d: %w", p.report.From, err)
	}
	for _, set := range p.sets {
		if err := p.replayTo(set.LogPosition); err != nil {
			return err
		}
		if err := p.compare(set); err != nil {
			return err
		}
		p.report.Matched = append(p.report.Matched, set.LogPosition)
	}
	return p.replayTo(p.log.End)
}

func (p *proof) start() error {
	if p.report.Restored {
		set := p.sets[0]
		snapshot, err := p.archive.Recording(set.Services[p.cfg.ServiceID])
		if err != nil {
			return err
		}
		err = snapshot.ReadSnapshot(p.r, func(in *clusterenv.SnapshotReader) error {
			return p.container.Restore(set.TermID, set.Timestamp, in)
		})
		if err != nil {
			return err
		}
	}
	return p.container.Start()
}

func (p *proof) replayTo(position int64) error {
	for p.report.To < position {
		if err := p.container.Apply(position); err != nil {
			return errors.Join(err, p.image.Err())
		}
		if p.report.To = p.image.Position(); p.cfg.Progress != nil {
			p.cfg.Progress(p.report.To-p.report.From, p.log.End-p.report.From)
		}
		if err := p.r.Yield(); err != nil {
			return err
		}
	}
	return nil
}

// compare leaves out the sessions, which the container keeps and the service cannot get wrong.
func (p *proof) compare(set recordinglog.SnapshotSet) error {
	id := set.Services[p.cfg.ServiceID]
	snapshot, err := p.archive.Recording(id)
	if err == nil {
		err = snapshot.ReadSnapshot(p.r, func(in *clusterenv.SnapshotReader) error {
			version := int32(p.cfg.AppVersion) << 16
			if _, err := in.ReadMarked(clusterenv.ServiceSnapshot, version, func(int, []byte) error { return nil }); err != nil {
				return err
			}
			write := func(take func([]byte) error) error {
				return clusterenv.WriteSnapshotTo(p.r, newSink(snapshot, take), p.container.Snapshot)
			}
			if p.cfg.AnyOrder {
				return compareInAnyOrder(in.Next, write)
			}
			return compareInOrder(in.Next, write)
		})
	}
	if difference, ok := errors.AsType[*DifferenceError](err); ok {
		difference.LogPosition, difference.RecordingID = set.LogPosition, id
		return difference
	}
	if err != nil {
		return fmt.Errorf("compare the snapshot at log position %d: %w", set.LogPosition, err)
	}
	return nil
}
