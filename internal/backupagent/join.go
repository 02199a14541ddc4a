package backupagent

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/backupdir"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/stream"
)

const (
	feedBatch = 1 << 20
	// shorterPatience outlasts a deposed leader, which answers until its heartbeat time-out of 10 s by default.
	shorterPatience = 15 * time.Second
)

// feed is a replay of the source's log, bounded by its commit counter. The backup reads it beside the recorder.
type feed struct {
	channel   string
	sessionID int32
	sub       stream.Subscription
	replay    *archiveclient.Call
	image     stream.Image

	// Frames that begin below limit go to visit. Holding the image back there is what makes the recorder,
	// which joins at the slowest subscriber, begin exactly at it.
	limit   int64
	visit   func(frame.Frame)
	consume func([]byte) int
}

func (f *feed) poll() int {
	if f.image == nil {
		return 0
	}
	return f.image.Read(f.limit, feedBatch, f.consume)
}

func (f *feed) walk(block []byte) (n int) {
	for len(block)-n >= frame.HeaderLength {
		next := frame.Frame(block[n:])
		if next.Length() < frame.HeaderLength || next.Span() > len(next) {
			break
		}
		f.visit(next)
		n += next.Span()
	}
	return n
}

// join has the local archive record the source's log, from where the backup's own committed log ends.
func (t *tether) join() error {
	a, s := t.a, t.store
	a.enter(LiveLogRecord)
	source, err := clusterenv.Describe(a.r, t.source, t.answer.LogRecordingID)
	if err != nil {
		return fmt.Errorf("failed to fetch remote recording descriptor: %w", err)
	}
	if s.log.ID == none {
		err = t.begin(&source)
	} else {
		err = t.match(&source)
	}
	if err != nil {
		return err
	}
	if err := s.sweep(); err != nil {
		return err
	}
	clear(a.shorter)
	a.passedOver = 0
	f := t.feed
	s.note.Term = max(s.note.Term, t.answer.LastLeadershipTermID)
	if err := s.resumeAt(f.limit, t.answer.exact); err != nil {
		return err
	}
	if s.log.ID == none {
		t.recording = a.archive.Watch(a.archive.StartRecording(f.channel, a.env.LogStream, archiveclient.Remote, true))
	} else {
		t.recording = a.archive.Watch(a.archive.ExtendRecording(s.log.ID, f.channel, a.env.LogStream, archiveclient.Remote, true))
	}
	counter, err := t.awaitRecording(t.recording, f.sessionID)
	if err != nil {
		return fmt.Errorf("record the log: %w", err)
	}
	if s.log, err = a.archive.Describe(a.r, counter.RecordingID); err != nil {
		return err
	}
	s.counter, s.scan.Position, t.moved = counter, f.limit, a.now
	f.limit, f.visit = stream.NoLimit, s.scan.Take
	return nil
}

func (t *tether) awaitRecording(w *clusterenv.Watch, sessionID int32) (counter *archiveclient.PositionCounter, err error) {
	a := t.a
	if _, err := clusterenv.Result(a.r, w.Call); err != nil {
		return nil, err
	}
	err = t.await("the recording to begin", a.cfg.ProgressTimeout, func() bool {
		t.breakWith(w.Err)
		if w.RecordingID != none {
			counter = archiveclient.FindRecordingPosition(a.env.Streams.Counters(), a.archive.ArchiveID(), sessionID)
		}
		return counter != nil
	})
	return counter, err
}

// begin starts a new backup. One that starts at a snapshot takes the entry which asked for it too,
// so that it always has some log by which to know its cluster.
func (t *tether) begin(source *archiveclient.Recording) error {
	const actionSpan = 96
	from := source.StartPosition
	scan := backupdir.NewScan(from)
	if from > 0 || t.a.cfg.FromSnapshot && t.offered() != none {
		if t.offered() < from {
			return fmt.Errorf("its log begins at %d, and it has no snapshot from there on", from)
		}
		snapshot := t.answer.Snapshots[0]
		from = max(from, snapshot.LogPosition-actionSpan)
		scan = backupdir.NewScan(from)
		scan.Terms = []backupdir.Term{{
			ID: snapshot.LeadershipTermID, Base: snapshot.TermBaseLogPosition, Timestamp: snapshot.Timestamp,
			Proof: max(snapshot.LogPosition, from+1),
		}}
	}
	t.store.scan = scan
	return t.openFeed(from, from, nil)
}

// match makes sure that the source's log continues the backup's. Every entry holds its term and its time,
// so two logs with the same entry at the same position have the same history.
func (t *tether) match(source *archiveclient.Recording) error {
	s := t.store
	own, end := &s.log, s.scan.DataEnd
	switch {
	case source.InitialTermID != own.InitialTermID || source.TermLength != own.TermLength || source.MTU != own.MTU:
		return t.diverged("has term length %d and MTU %d, but the backup has %d and %d", source.TermLength, source.MTU, own.TermLength, own.MTU)
	case t.sourceEnd < end:
		return t.judgeShorter(end)
	case source.StartPosition > s.scan.EntryStart:
		return fmt.Errorf("its log begins at %d, too late to continue the backup, which ends at %d: "+
			"if every member has purged that far, start a new backup in another directory", source.StartPosition, end)
	}
	err := t.compare(s.scan.EntryStart, end)
	// Another history need not have a frame where this one has, except at the start of a term buffer.
	if from := max(s.bufferStart(end), source.StartPosition); errors.As(err, new(*archiveclient.Error)) && from < s.scan.EntryStart {
		t.closeFeed()
		t.broken = nil
		err = t.compare(from, end)
	}
	return err
}

func (t *tether) compare(from, end int64) error {
	var own, theirs backupdir.Print
	if err := t.store.walk(from, end, own.Add); errors.As(err, new(*segment.DamageError)) {
		return t.diverged("begins at %d, where the backup has no frame", from)
	} else if err != nil {
		return final(err)
	}
	if err := t.openFeed(from, end, theirs.Add); err != nil {
		return err
	}
	image := t.feed.image
	for position := from; position < end; position = image.Position() {
		if err := t.await("the end of the backup's log to be replayed", t.a.cfg.ProgressTimeout, func() bool { return image.Position() > position }); err != nil {
			return err
		}
	}
	if own != theirs || image.Position() != end {
		return t.diverged("differs from the backup's between positions %d and %d", from, end)
	}
	return nil
}

// judgeShorter tells a member that is behind from one that has lost, or never had, what the backup holds.
func (t *tether) judgeShorter(end int64) error {
	a, r := t.a, t.answer
	key := [2]int64{int64(r.MemberID), r.LastLeadershipTermID}
	if _, seen := a.shorter[key]; !seen {
		a.shorter[key] = a.now
	}
	last, _ := t.store.terms.LastTerm()
	// A follower's log may stay short because its disk is slow, so its word counts only if no leader is ever asked.
	lasting := a.now.Sub(a.shorter[key]) > shorterPatience && (r.fromLeader() || a.cfg.Source == Follower)
	if lasting || r.fromLeader() && r.LastLeadershipTermID >= last.TermID {
		return t.diverged("ends at %d in term %d, but the backup holds committed entries up to %d in term %d",
			t.sourceEnd, r.LastLeadershipTermID, end, last.TermID)
	}
	return fmt.Errorf("its log ends before the backup's, at %d", t.sourceEnd)
}

func (t *tether) diverged(format string, args ...any) error {
	return final(fmt.Errorf("%w: member %d's log %s. It is another cluster, or one that was restored to an earlier point: "+
		"check the endpoints, or back it up into a new directory", ErrDiverged, t.answer.MemberID, fmt.Sprintf(format, args...)))
}

// replayChannel has a session id of its own, so that it cannot clash with an earlier replay that lingers.
func (t *tether) replayChannel() (string, int32) {
	sessionID := t.a.env.Rand.Int32()
	uri := t.a.cfg.Replays.WithInt(channel.SessionID, int64(sessionID)).With(channel.Alias, t.store.alias()).With(channel.Rejoin, "false")
	return uri.String(), sessionID
}

func (t *tether) openFeed(from, limit int64, visit func(frame.Frame)) (err error) {
	a := t.a
	f := &feed{limit: limit, visit: visit}
	f.consume = f.walk
	f.channel, f.sessionID = t.replayChannel()
	if f.sub, err = a.env.Subscribe(a.r, f.channel, a.env.LogStream); err != nil {
		return err
	}
	t.feed = f
	a.enter(LiveLogReplay)
	if t.answer.CommitPositionCounterID <= 0 {
		return fmt.Errorf("it names counter %d as its commit position", t.answer.CommitPositionCounterID)
	}
	f.replay = t.source.StartReplay(t.answer.LogRecordingID, f.channel, a.env.LogStream,
		archiveclient.ReplayParams{Position: from, Length: archiveclient.Follow, LimitCounterID: t.answer.CommitPositionCounterID})
	if _, err := clusterenv.Result(a.r, f.replay); err != nil {
		return fmt.Errorf("live log replay failed: %w", err)
	}
	// If the member has restarted since it answered, the id names some other counter, which bounds nothing.
	if _, err := t.askAgain(); err != nil {
		return err
	}
	var image stream.Image
	if err := t.await("the log's replay to arrive at "+a.cfg.Replays.Get(channel.Endpoint), a.cfg.ProgressTimeout, func() bool {
		image = stream.ImageBySession(f.sub, f.sessionID)
		return image != nil
	}); err != nil {
		return err
	}
	if image.Position() != from {
		return fmt.Errorf("the log's replay began at %d, not at %d", image.Position(), from)
	}
	f.image = image
	return nil
}

func (t *tether) closeFeed() {
	if f := t.feed; f != nil {
		if f.replay != nil {
			t.source.StopReplayOf(f.replay)
		}
		f.sub.Close()
	}
	t.feed = nil
}
