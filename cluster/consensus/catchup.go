package consensus

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
)

// catchup is a replay of the leader's recording to a follower that is behind in the current term.
// It has the live log's session id, so the follower's driver merges the two into one image.
type catchup struct {
	// endpoint is empty unless the follower wants a replay from position.
	endpoint   string
	position   int64
	replay     *clusterenv.Watch
	retryAfter time.Time
	// served says that a replay has been started since the follower's last canvass.
	served bool
	// dismissed says that the follower has been told to drop the replay.
	dismissed bool
	hunger    hunger
}

func (l *leader) requestCatchup(f *progress, request *clustermsg.CatchupPosition) {
	f.heard = l.m.now
	if c := &f.catchup; c.endpoint == "" {
		c.endpoint, c.position = string(request.CatchupEndpoint), request.LogPosition
		l.serveCatchup(f)
	}
}

// serveCatchup tries again after a failure, since the driver refuses a replay while the last one lingers.
func (l *leader) serveCatchup(f *progress) {
	m, c := l.m, &f.catchup
	if c.replay != nil {
		if !c.replay.Call.Done() {
			return
		}
		_, err := c.replay.Call.Result()
		if err = errors.Join(err, c.replay.Err); err == nil {
			return
		}
		m.errors.Warn(m.now, fmt.Errorf("catchup replay failed for member %d: %w", f.peer.ID, err))
		c.replay.Forget()
		l.supply.catchupFailed = true
		c.replay, c.retryAfter = nil, m.now.Add(2*m.cfg.StatusInterval)
		// A follower that is still alive asks again.
		if m.now.Sub(f.heard) > m.cfg.joinTimeout() {
			l.stopCatchup(f)
		}
	}
	// A follower can hold more of the log than the leader's own disk does yet.
	if c.endpoint == "" || m.now.Before(c.retryAfter) || c.position > m.ledger.end {
		return
	}
	uri := m.cfg.catchup.With(channel.Endpoint, c.endpoint).WithInt(channel.SessionID, int64(l.log.pub.Info().SessionID)).
		With(channel.Linger, "0").With(channel.EOS, "false").With(channel.Alias, fmt.Sprintf("catchup-followerId-%d", f.peer.ID))
	params := archiveclient.ReplayParams{Position: c.position, Length: archiveclient.Follow}
	c.replay, c.served = m.archive.Watch(m.archive.StartReplay(m.ledger.recordingID, uri.String(), m.env.LogStream, params)), true
}

// finishCatchup has the follower drop the replay once the live log can resend whatever it still lacks. The replay
// runs until it has, since its end would end the follower's image unless the live log feeds that already.
func (l *leader) finishCatchup(f *progress, catchingUp bool) {
	if !catchingUp && f.catchup.dismissed {
		l.stopCatchup(f)
	}
	if !catchingUp && f.catchup.endpoint == "" {
		return
	}
	m := l.m
	lag := l.log.position() - f.report.position
	// A Java follower that has yet to apply the term's first entry must get it from the replay.
	if lag > int64(m.ledger.shape.termLength/8) || lag > 0 && f.report.position <= f.catchup.position {
		return
	}
	f.catchup.dismissed = true
	message := clustermsg.StopCatchup{LeadershipTermID: f.report.term, FollowerMemberID: f.peer.id}
	m.peers.out = message.Append(m.peers.out[:0])
	f.peer.send(m.peers.out)
}

func (l *leader) stopCatchupsBefore(position int64) {
	for _, f := range l.followers {
		if max(f.report.position, f.catchup.position) < position {
			l.stopCatchup(f)
		}
	}
}

func (l *leader) stopCatchup(f *progress) {
	f.catchup.dismissed = false
	if c := &f.catchup; c.endpoint != "" {
		if c.replay != nil {
			l.m.archive.Abandon(c.replay)
		}
		c.endpoint, c.replay, c.retryAfter = "", nil, time.Time{}
	}
}
