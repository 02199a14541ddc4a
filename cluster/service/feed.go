package service

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	applyBatch = 256 << 10
	// imageTimeout is generous: the module has the image already, so it is missing only if it has since closed.
	imageTimeout = 5 * time.Second
	// replayAttempts outlasts the mending of a damaged log.
	replayAttempts = 50
	replayPause    = 200 * time.Millisecond
	leaderRole     = 2
)

// feed is the stream that the log is being read from.
type feed struct {
	image stream.Image
	end   int64
	close func()
	// fault, for a replay of the container's own, says why it has stopped short.
	fault func() error
}

func (k *Container) setFeed(f *feed) {
	if k.feed != nil {
		k.feed.close()
	}
	if k.feed = f; f != nil {
		k.reader.Resume(f.image)
	}
}

// advance applies a batch of what is committed. The module can be ahead of a slow service when a stream
// is lost, so whatever no stream holds any more comes from the archive.
func (k *Container) advance(commit int64) error {
	if k.invitation != nil {
		commit = min(commit, k.invitation.LogPosition)
	}
	f := k.feed
	if f == nil {
		if commit > k.fed {
			return k.replay(commit)
		}
		return nil
	}
	if limit := min(commit, f.end); limit > k.fed {
		k.cluster.proxy.replicated = true
		read := k.reader.Poll(limit, applyBatch)
		k.cluster.proxy.replicated = false
		if read > 0 {
			k.fed, k.failures = k.fed+int64(read), 0
			k.env.Gauge.SetPosition(k.fed)
			k.routine.Worked(read)
			return k.halt
		}
	}
	if f.fault != nil && k.fed < f.end {
		if err := f.fault(); err != nil {
			k.setFeed(nil)
			return k.retry(err)
		}
	} else if k.fed >= f.end || f.image.IsClosed() || commit > k.fed && f.image.IsEndOfStream() {
		k.setFeed(nil)
		k.routine.Worked(1)
	}
	return nil
}

func (k *Container) replay(end int64) error {
	entries, err := recordinglog.Read(k.env.Disk, k.env.Dir)
	i := slices.IndexFunc(entries, func(e recordinglog.Entry) bool { return e.Type == recordinglog.Term })
	if i < 0 {
		return k.retry(errors.Join(errors.New("the list of terms names no recording"), err))
	}
	replay, err := k.archive.OpenReplay(k.routine, entries[i].RecordingID, k.fed, end)
	if err != nil {
		return k.retry(err)
	}
	k.setFeed(&feed{image: replay.Image, end: end, close: replay.Close, fault: replay.Err})
	return nil
}

func (k *Container) retry(cause error) error {
	cause = fmt.Errorf("replay the log from %d: %w", k.fed, cause)
	if k.failures++; k.failures == replayAttempts || errors.Is(cause, ErrInterrupted) {
		return cause
	}
	k.errors.Warn(k.now, cause)
	return k.routine.Sleep(replayPause)
}

// accept moves to the stream that the module has named, now that everything before it is applied.
func (k *Container) accept(join *clustermsg.JoinLog) error {
	if join.LogPosition != k.fed {
		return fmt.Errorf("cluster log must be contiguous: the service is at %d, but the module joins at %d", k.fed, join.LogPosition)
	}
	k.setFeed(nil)
	k.setLeader(false)
	f, err := k.subscribe(join)
	if errors.Is(err, ErrInterrupted) {
		return err
	}
	if err != nil {
		k.errors.Warn(k.now, fmt.Errorf("reading the log from the archive: %w", err))
	}
	k.setFeed(f)
	c := &k.cluster
	c.memberID = int(join.MemberID)
	if join.Role == leaderRole {
		// The module closes every session that is older than a start.
		for _, s := range c.sessions {
			if !join.IsStartup {
				k.connect(s)
			}
		}
		k.setLeader(true)
	}
	return k.ack(join.LogPosition, clusterenv.None)
}

func (k *Container) subscribe(join *clustermsg.JoinLog) (*feed, error) {
	uri, err := channel.Parse(string(join.LogChannel))
	if err != nil {
		return nil, err
	}
	sub, err := k.env.Subscribe(k.routine, uri.With(channel.Alias, fmt.Sprintf("log-sc-%d", k.id)).String(), join.LogStreamID)
	if err != nil {
		return nil, err
	}
	var image stream.Image
	err = k.routine.Until("the log's image", imageTimeout, func() bool {
		if image == nil {
			image = stream.ImageBySession(sub, join.LogSessionID)
		}
		// A spy joins where the sender is, which can be a little behind.
		if image != nil {
			image.Read(k.fed, applyBatch, func(block []byte) int { return len(block) })
		}
		return image != nil && image.Position() >= k.fed
	})
	if err == nil && image.Position() != k.fed {
		err = fmt.Errorf("the log's image is at %d, past %d", image.Position(), k.fed)
	}
	if err != nil {
		sub.Close()
		return nil, err
	}
	return &feed{image: image, end: join.MaxLogPosition, close: sub.Close}, nil
}

func (k *Container) setLeader(leader bool) {
	c := &k.cluster
	if leader == c.leader {
		return
	}
	if c.leader = leader; !leader {
		k.disconnectAll()
	}
	if observer, ok := k.service.(RoleObserver); ok {
		observer.RoleChanged(c, leader)
	}
}

func (k *Container) disconnectAll() {
	for _, s := range k.cluster.sessions {
		s.egress.Disconnect()
	}
	k.replies.evicted = nil
}

// follow is the container's life once it has started.
func (k *Container) follow(r *routine.Routine) error {
	background, _ := k.service.(BackgroundWorker)
	counters := k.env.Streams.Counters()
	for {
		// The role is read first: once it has changed, the commit that follows is this leader's last.
		role := int64(leaderRole)
		if k.cluster.leader {
			role, _ = counters.Value(k.role.ID, k.role.RegistrationID)
		}
		commit, alive := counters.Value(k.commit.ID, k.commit.RegistrationID)
		if !alive {
			return errors.Join(errors.New("commit-pos counter unexpectedly closed, terminating"), k.env.Streams.Err())
		}
		err := k.advance(commit)
		switch join := k.invitation; {
		case err != nil:
		case k.snapshotDue:
			k.snapshotDue = false
			err = k.takeSnapshot()
		case join != nil && k.fed >= join.LogPosition:
			k.invitation = nil
			err = k.accept(join)
		case k.ackAt != clusterenv.None && k.fed >= k.ackAt:
			err = k.answerRollCall(r)
		case k.stopAt != nil && k.fed >= k.stopAt.LogPosition:
			return k.terminate()
		case role != leaderRole && k.fed >= commit:
			k.setLeader(false)
		}
		if err != nil {
			return err
		}
		if background != nil && background.DoBackgroundWork(k.now) {
			r.Worked(1)
		}
		if err := r.Yield(); err != nil {
			return err
		}
	}
}
