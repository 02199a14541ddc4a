package consensus

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// catchupFlag marks the reports of a follower that is still fed by a replay.
const catchupFlag = 1

// joining is a follower's hold on the leader's log. One image carries it: the recorder, the module and the
// services share that image through a tagged subscription, and a catch-up replay and the live log feed it
// through a destination each.
type joining struct {
	sub   stream.Subscription
	image stream.Image
	live  *liveLog
	// destinations are those to remove on leaving, and changing is a change that the driver has yet to answer.
	destinations []string
	changing     stream.Pending[struct{}]

	catchingUp, caughtUp bool
	// advanced is when the recording last moved, or last had no reason to.
	advanced time.Time
}

func (f *follower) join() error {
	m := f.m
	f.catchingUp = m.ledger.end < f.terms.LogPosition
	uri, err := f.subscribe()
	if err != nil {
		return err
	}
	if f.catchingUp {
		err = f.awaitCatchup()
	} else {
		err = f.awaitLive()
	}
	if err != nil {
		return err
	}
	info := f.image.Info()
	if info.JoinPosition != m.ledger.end {
		return fmt.Errorf("the leader's log moved to %d while this member joined it at %d", info.JoinPosition, m.ledger.end)
	}
	joined := shape{info.InitialTermID, info.TermLength, int32(info.MTU)}
	if err := m.ledger.record(f.r, uri, archiveclient.Remote, info.SessionID, joined, f.image.IsClosed); err != nil {
		return err
	}

	f.live = &liveLog{
		position: info.JoinPosition, channel: uri, sessionID: info.SessionID,
		role: Follower, startup: f.terms.IsStartup, image: f.image, release: f.sub.Close,
	}
	m.applier.offer(f.live)
	m.followed = true
	f.advanced, f.nextReport = m.now, m.now
	m.enter(Follower, FollowerReplay)
	if err := f.follow("the log to be applied", func() bool { return f.live.joined }); err != nil {
		return err
	}
	if f.catchingUp {
		if err := f.merge(); err != nil {
			return err
		}
	}
	m.enter(Follower, FollowerReady)
	return nil
}

func (f *follower) subscribe() (channelText string, err error) {
	m := f.m
	state := FollowerLogInit
	if f.catchingUp {
		state = FollowerCatchupInit
	}
	m.enter(Follower, state)
	tags := fmt.Sprintf("%d,%d", m.env.Streams.NextCorrelationID(), m.env.Streams.NextCorrelationID())
	// Only true multicast gains from delaying NAKs in the hope that another follower sends them.
	// A driver's own defaults could otherwise turn a lost datagram into padding, or skip a slow reader ahead.
	uri := m.cfg.log.Only(channel.SocketReceiveBuffer, channel.ReceiverWindow).
		With(channel.Tags, tags).With(channel.ControlMode, channel.ControlModeManual).
		WithInt(channel.SessionID, int64(f.terms.LogSessionID)).
		With(channel.Group, strconv.FormatBool(m.cfg.log.Has(channel.Endpoint))).
		With(channel.Reliable, "true").With(channel.Tether, "true").
		With(channel.Rejoin, "false").With(channel.Alias, "log-cm")
	f.sub, err = m.env.Subscribe(f.r, uri.String(), m.env.LogStream)
	return uri.String(), err
}

func (f *follower) awaitLive() error {
	if err := f.addDestination(f.liveDestination()); err != nil {
		return err
	}
	f.m.enter(Follower, FollowerLogAwait)
	return f.awaitImage(func() {})
}

func (f *follower) awaitCatchup() error {
	m := f.m
	if err := f.addDestination(m.cfg.logDestination(m.cfg.self.Catchup)); err != nil {
		return err
	}
	m.enter(Follower, FollowerCatchupAwait)
	// The leader ignores a repeat while its replay runs, and starts another if that has failed.
	var next time.Time
	err := f.awaitImage(func() {
		_, port, err := net.SplitHostPort(f.sub.ResolvedEndpoint())
		if err != nil || m.now.Before(next) {
			return
		}
		next = m.now.Add(m.cfg.ElectionTimeout / 2)
		request := clustermsg.CatchupPosition{
			LeadershipTermID: f.term, LogPosition: m.ledger.end, FollowerMemberID: int32(m.cfg.ID),
			CatchupEndpoint: []byte(net.JoinHostPort(hostOf(m.cfg.self.Catchup), port)),
		}
		f.leader.send(request.Append(nil))
		f.r.Worked(1)
	})
	if errors.Is(err, routine.ErrTimeout) {
		return fmt.Errorf("%w from %d: check the catchup endpoint", err, m.ledger.end)
	}
	return err
}

func (f *follower) awaitImage(meanwhile func()) error {
	return f.r.Await("the leader's log", f.m.cfg.joinTimeout(), func() (bool, error) {
		if f.image = stream.ImageBySession(f.sub, f.terms.LogSessionID); f.image == nil {
			meanwhile()
		}
		return f.image != nil, f.checkLeader()
	})
}

// merge adds the live log once the replay is near enough for the two to meet, and drops the replay when
// the leader says so.
func (f *follower) merge() error {
	m := f.m
	m.enter(Follower, FollowerCatchup)
	// Word that came during this member's own replay is out of date, and a Skein leader repeats it.
	if f.leader.isKin() {
		f.caughtUp, f.nextReport = false, m.now
	}
	window := int64(m.ledger.shape.termLength / 4)
	// A leader that is shutting down may never say so, and has nothing more to send.
	over := func() bool { return f.caughtUp || f.stopAt != none && m.ledger.end >= f.stopAt }
	err := f.follow("the replay to near the live log", func() bool {
		return over() || m.ledger.end >= max(f.terms.LogPosition, f.commit)-window
	})
	if err == nil {
		err = f.addDestination(f.liveDestination())
	}
	if err == nil {
		err = f.follow("the end of the catch-up", over)
	}
	if err != nil {
		return err
	}
	f.catchingUp = false
	f.sub.RemoveDestination(f.destinations[0])
	f.destinations = f.destinations[1:]
	return nil
}

func (f *follower) liveDestination() string {
	if cfg := f.m.cfg; !cfg.log.Has(channel.Endpoint) {
		return cfg.logDestination(cfg.self.Log)
	}
	return f.m.cfg.log.Only(channel.Endpoint, channel.Interface, channel.TTL).String()
}

// addDestination tries again because the last term's socket on that port closes in the background.
func (f *follower) addDestination(destination string) error {
	for giveUp := f.m.now.Add(f.m.cfg.joinTimeout()); ; {
		var refusal error
		f.changing = f.sub.AddDestination(destination)
		f.destinations = append(f.destinations, destination)
		err := f.follow("the media driver", func() (done bool) {
			_, done, refusal = f.changing.Poll()
			return done
		})
		if err != nil || refusal == nil {
			return err
		}
		f.destinations = f.destinations[:len(f.destinations)-1]
		if f.m.now.After(giveUp) {
			return fmt.Errorf("listen for the log on %s: %w", destination, refusal)
		}
		resume := f.m.now.Add(choreInterval)
		if err := f.follow("", func() bool { return !f.m.now.Before(resume) }); err != nil {
			return err
		}
	}
}

// follow does a follower's duties until done. Their own checks bound the wait.
func (f *follower) follow(what string, done func() bool) error {
	return f.r.Await(what, routine.Forever, func() (bool, error) {
		if f.live != nil {
			if err := f.track(); err != nil {
				return false, err
			}
		}
		return done(), f.checkLeader()
	})
}

// track reports what has been recorded, and passes on what is committed.
func (f *follower) track() error {
	m, log := f.m, f.m.ledger
	before := log.end
	err := log.refresh()
	m.applier.commit(f.commit)
	if m.amnesia.active && log.end >= f.terms.LogPosition {
		m.remember()
	}
	if log.end > f.reported || !m.now.Before(f.nextReport) {
		var flags uint8
		if f.catchingUp {
			flags = catchupFlag
		}
		f.report(f.term, log.end, flags)
	}
	// A leader that is shutting down may go first, since the last entries and the snapshot need it no more.
	if f.stopAt != none && min(f.commit, log.end) >= f.stopAt && (!f.image.IsClosed() || m.applier.position >= f.stopAt) {
		f.heard = m.now
		return nil
	}
	if log.end >= f.image.EndOfStreamPosition() {
		return fmt.Errorf("%w: the leader closed its log", errSuperseded)
	}
	if err = cmp.Or(err, m.checkDamage()); err != nil {
		return err
	}
	if f.image.IsClosed() {
		return errors.New("log disconnected from leader")
	}
	// The image's window waits for the applier, so only a silence with the applier idle is the stream's fault:
	// this member has fallen further behind than the leader can resend.
	if log.end > before || log.end >= f.commit || !m.applier.restingAt(log.end) {
		f.advanced = m.now
	}
	if m.now.Sub(f.advanced) > 2*m.cfg.ElectionTimeout {
		return fmt.Errorf("the log stopped arriving at %d, behind the leader's %d", log.end, f.commit)
	}
	return nil
}

// leave frees the ports at once. Services hold the subscription for as long as they need the image.
func (f *follower) leave() {
	f.m.peers.listen(nil)
	if f.sub == nil {
		return
	}
	if f.changing != nil {
		// Removing a destination that is still being added would miss it.
		_ = f.r.Until("the media driver", f.m.cfg.joinTimeout(), func() bool {
			_, done, _ := f.changing.Poll()
			return done
		})
	}
	for _, destination := range slices.Backward(f.destinations) {
		f.sub.RemoveDestination(destination)
	}
	if f.live == nil {
		f.sub.Close()
		return
	}
	f.m.applier.withdraw(f.live)
}
