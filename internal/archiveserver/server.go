// Package archiveserver is the Aeron Archive: it records streams to disk, replays them and copies them
// from other archives, under Java's control protocol and in Java's files.
//
// The server is a host.Agent. Whatever may block runs on workers. Requests are read only while no change
// to the catalog is under way, so each one sees the outcome of all that came before it.
package archiveserver

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/catalog"
	"github.com/skein/skein/internal/codec/archivemark"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

const (
	null = archiveclient.Null
	// tickInterval spaces out the checks of deadlines and liveness, which an idle poll should not pay for.
	tickInterval = time.Millisecond
	requestBytes = 4 << 10
)

var errClosed = errors.New("archive is closed")

// Server is a running archive. It belongs to one goroutine at a time.
type Server struct {
	cfg     Config
	env     host.Env
	mark    *markfile.File
	errors  *markfile.Errors
	dir     segment.Dir
	catalog *catalog.Catalog
	gate    *gate
	jobs    jobs
	stats   stats

	// starting holds what the driver has yet to add. Each reports whether it is done.
	starting []func() (bool, error)
	// held releases what those have added or will add.
	held    []func()
	inboxes []*stream.Inbox
	events  events

	sessions      []*session
	subscriptions []*subscription
	recorders     []*recorder
	replays       []*replay
	replications  []*replication
	// lastID numbers sessions and replications.
	lastID       int64
	replaysBegun int32
	// damage is the latest that a replay has met, until Damage takes it.
	damage     *segment.DamageError
	readFailed bool

	now, nextTick time.Time
	// ticking is set during the polls that check deadlines.
	ticking bool
	scratch []byte
	err     error
}

// New claims the directory and repairs whatever a crash left, which blocks on the disk.
// The server adds its streams and counters as it is polled.
func New(cfg Config, env host.Env) (*Server, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg.fillDefaults()
	cfg.ArchiveID = cmp.Or(cfg.ArchiveID, env.Streams.ClientID())
	header := archivemark.MarkFileHeader{
		ControlStreamID: cfg.ControlStreamID, LocalControlStreamID: cfg.LocalControlStreamID, EventsStreamID: cfg.EventsStreamID,
		ControlChannel: []byte(cfg.ControlChannel), LocalControlChannel: []byte(cfg.LocalControlChannel),
		EventsChannel: []byte(cfg.EventsChannel), AeronDirectory: []byte(cfg.AeronDir), ArchiveID: cfg.ArchiveID,
	}
	mark, err := markfile.Open(env, markfile.Config{
		Place: markfile.Place{Kind: markfile.Archive, Dir: cfg.Dir}, MarkDir: cfg.MarkDir,
		Header: header.Append(nil), ErrorBufferLength: cfg.ErrorBufferLength,
	})
	if err != nil {
		return nil, fmt.Errorf("archive: %w", err)
	}
	s := &Server{
		cfg: cfg, env: env, mark: mark, errors: mark.Errors(), now: env.Now(),
		dir:  segment.Dir{FS: env.Disk, Path: cfg.Dir, Unsynced: cfg.Unsynced},
		gate: newGate(&cfg, env.LookupHost), jobs: newJobs(env.NewWorker), stats: stats{stopwatch: cfg.Stopwatch},
		lastID: int64(env.Rand.Int32()),
	}
	if err := s.openFiles(); err != nil {
		s.errors.Record(s.now, err)
		return nil, errors.Join(fmt.Errorf("archive: %w", err), s.Close())
	}
	s.addStreams()
	return s, nil
}

func (s *Server) openFiles() (err error) {
	if s.cfg.DeleteOnStart {
		if err := s.deleteRecordings(); err != nil {
			return err
		}
	}
	catalogDir := s.dir
	catalogDir.Unsynced = s.cfg.CatalogUnsynced
	if s.catalog, err = catalog.Open(catalogDir, catalog.Options{Create: true, Checksum: s.cfg.Checksum, OnLoss: s.noteLoss}); err != nil {
		return err
	}
	for _, fault := range s.catalog.Faults() {
		s.errors.Record(s.now, fault)
	}
	stopped, garbage, err := s.catalog.Recover(s.dir, s.now)
	for _, r := range stopped {
		s.env.Log.Info("recovered a recording that was not stopped", "recording", r.RecordingID, "stop", r.StopPosition)
	}
	if err == nil {
		s.sweep(garbage, func(err error) {
			s.errors.Record(s.now, err)
			s.reclaim()
		})
	}
	return err
}

func (s *Server) deleteRecordings() error {
	names, err := s.env.Disk.List(s.cfg.Dir)
	if err != nil {
		return err
	}
	paths := []string{filepath.Join(s.cfg.Dir, catalog.FileName), filepath.Join(s.cfg.Dir, catalog.RangesFileName)}
	for _, name := range names {
		if _, _, ok := segment.ParseName(name); ok {
			paths = append(paths, filepath.Join(s.cfg.Dir, name))
		}
	}
	return s.dir.Remove(paths...)
}

func (s *Server) addStreams() {
	listen := func(uri string, streamID int32) {
		addAtStart(s, "control channel "+uri,
			func() stream.Pending[stream.Subscription] { return s.env.Streams.AddSubscription(uri, streamID) },
			func(sub stream.Subscription) { s.inboxes = append(s.inboxes, stream.NewInbox(sub, s.onRequest)) })
	}
	listen(s.cfg.LocalControlChannel, s.cfg.LocalControlStreamID)
	if s.cfg.ControlChannel != "" {
		listen(sparse(s.cfg.ControlChannel), s.cfg.ControlStreamID)
	}
	if uri := s.cfg.EventsChannel; uri != "" {
		addAtStart(s, "recording events channel "+uri,
			func() stream.Pending[stream.Publication] {
				return s.env.Streams.AddExclusivePublication(uri, s.cfg.EventsStreamID)
			},
			func(pub stream.Publication) { s.events.pub = pub })
	}
	s.addCounters()
}

// addAtStart has the driver add something that the server needs before it is ready, and keeps until it closes.
func addAtStart[T interface{ Close() }](s *Server, what string, start func() stream.Pending[T], use func(T)) {
	adding := &stream.Adding[T]{Start: start, Patience: s.cfg.ConnectTimeout}
	s.held = append(s.held, adding.Cancel)
	s.starting = append(s.starting, func() (bool, error) {
		value, done, err := adding.Poll(s.now)
		if err != nil {
			return false, fmt.Errorf("add the archive's %s: %w", what, err)
		}
		if done {
			s.held = append(s.held, value.Close)
			use(value)
		}
		return done, nil
	})
}

// Ready reports that the server is listening for requests.
func (s *Server) Ready() bool { return len(s.starting) == 0 && s.err == nil }

// ArchiveID is the id in the keys of this archive's counters.
func (s *Server) ArchiveID() int64 { return s.cfg.ArchiveID }

// Record only moves the active recordings along: it takes what their streams hold, and publishes the
// positions that have reached the disk. Poll does this too; a loop calls Record to do it at a better moment.
func (s *Server) Record(time.Time) (work int) {
	for _, r := range s.recorders {
		work += r.record()
	}
	return work
}

// Poll implements host.Agent.
func (s *Server) Poll(now time.Time) (int, error) {
	if s.err != nil {
		return 0, s.err
	}
	s.now = now
	if s.ticking = !now.Before(s.nextTick); s.ticking {
		s.nextTick = now.Add(tickInterval)
	}
	var work int
	if len(s.starting) > 0 {
		work = s.start()
	} else {
		work = s.serve()
	}
	if s.ticking {
		work += s.mark.Poll(now)
		s.publishStats()
		s.fail(cmp.Or(s.env.Streams.Err(), s.catalog.Err()))
	}
	if work > 0 {
		s.stats.cycle(now, s.cfg.CycleThreshold)
	}
	return work, s.err
}

func (s *Server) start() (work int) {
	s.starting = slices.DeleteFunc(s.starting, func(poll func() (bool, error)) bool {
		done, err := poll()
		s.fail(err)
		if done {
			work++
		}
		return done
	})
	return work
}

func (s *Server) serve() int {
	work := s.Record(s.now) + s.jobs.poll()
	work += pollEach(&s.recorders)
	work += pollEach(&s.subscriptions)
	work += pollEach(&s.replications)
	for _, inbox := range s.inboxes {
		if s.settled() && inbox.Poll(requestBytes) > 0 {
			work++
		}
	}
	return work + pollEach(&s.replays) + pollEach(&s.sessions)
}

// activity is something with a life of its own in the server.
type activity interface {
	poll() (work int)
	ended() bool
}

// pollEach polls a list's activities, which may add to the list, and drops those that have ended.
func pollEach[T activity](list *[]T) (work int) {
	anyEnded := false
	for _, a := range *list {
		if !a.ended() {
			work += a.poll()
		}
		anyEnded = anyEnded || a.ended()
	}
	if anyEnded {
		*list = slices.DeleteFunc(*list, T.ended)
	}
	return work
}

// find returns the first activity of a list that is running and matches, or nil.
func find[T activity](list []T, match func(T) bool) (found T) {
	for _, a := range list {
		if !a.ended() && match(a) {
			return a
		}
	}
	return found
}

// count is the number of a list's activities that are running.
func count[T activity](list []T) (n int) {
	for _, a := range list {
		if !a.ended() {
			n++
		}
	}
	return n
}

// settled reports that the catalog and the recorders agree, so that decisions can be taken on them.
func (s *Server) settled() bool {
	return len(s.jobs.changes) == 0 && !slices.ContainsFunc(s.recorders, (*recorder).inTransition)
}

func (s *Server) nextID() int64 {
	s.lastID++
	return s.lastID
}

// fail ends the server, unless err is nil.
func (s *Server) fail(err error) {
	if err != nil && s.err == nil {
		s.err = fmt.Errorf("archive: %w", err)
		s.errors.Record(s.now, s.err)
	}
}

// Close stops every recording at what it has taken from its stream, and gives up the directory.
func (s *Server) Close() error {
	if s.mark == nil {
		return nil
	}
	s.now, s.err = s.env.Now(), cmp.Or(s.err, errClosed)
	for _, r := range s.replications {
		r.release()
	}
	for _, r := range s.replays {
		r.abort(nil)
	}
	for _, sub := range s.subscriptions {
		sub.close()
	}
	s.jobs.close()
	var errs []error
	for _, r := range s.recorders {
		errs = append(errs, r.closeNow())
	}
	for _, c := range s.sessions {
		c.close(nil)
	}
	s.errors.SetCounter(nil)
	for _, release := range s.held {
		release()
	}
	if s.catalog != nil {
		errs = append(errs, s.catalog.Close())
	}
	errs = append(errs, s.mark.Close())
	s.mark, s.recorders = nil, nil
	return errors.Join(errs...)
}
