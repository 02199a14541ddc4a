package archive

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

// startLive records a publication that subscribers can join, and returns a destination that does so.
func (s *session) startLive() (f *feed, destination string) {
	control := testenv.Endpoint(s)
	return s.start("aeron:udp?term-length=64k|ssc=true|control-mode=dynamic|control=" + control),
		"aeron:udp?endpoint=" + testenv.Endpoint(s) + "|control=" + control
}

// purgeWhenIdle relies on an archive's refusal to purge a recording that is being replayed.
func (s *session) purgeWhenIdle(id int64) {
	s.until("replays to end", func() bool {
		_, err := s.client.PurgeRecording(s.ctx, id)
		require.True(s, err == nil || errors.Is(err, archive.CodeActiveRecording), "%v", err)
		return err == nil
	})
}

var following = archive.ReplayParams{Position: archive.FromStart, Length: archive.Follow}

var replayCases = cases{
	"replays a range": func(s *session) {
		id := s.stopped(300)
		s.expect(s.replay(id, archive.ReplayParams{Position: 100 * span, Length: 50 * span}), 100, 150, func(number int, m archive.Message) {
			require.EqualValues(s, (number+1)*span, m.Position)
		})
		s.expect(s.replay(id, archive.ReplayParams{Position: 290 * span, Length: 1 << 50}), 290, 300)
		s.expect(s.replay(id, archive.ReplayParams{Position: 0, Length: span + 1}), 0, 2)
	},
	"replays to another driver": func(s *session) {
		remote := *s.site
		remote.aeron = s.peer.aeron
		params := archive.ReplayParams{Position: archive.FromStart, Length: archive.ToEnd, MaxIOLength: 4096}
		s.expect(remote.open(s.T).client.Replay(s.ctx, s.stopped(200), anyPort, newStream(), params), 0, 200)
	},
	"replays over a response channel": func(s *session) {
		s.expect(s.overResponseChannel().client.Replay(s.ctx, s.stopped(100), s.responseChannel(), newStream(), everything), 0, 100)
	},
	"two replays share a stream": func(s *session) {
		id, stream := s.stopped(300), newStream()
		s.expect(s.client.Replay(s.ctx, id, "aeron:ipc", stream, everything), 0, 300, func(number int, _ archive.Message) {
			if number == 0 {
				s.expect(s.client.Replay(s.ctx, id, "aeron:ipc", stream, everything), 0, 300)
			}
		})
	},
	"follows an active recording until it stops": func(s *session) {
		f := s.append(s.start(ipc), 10)
		s.holds(f.id, 0, 10)
		s.expect(s.replay(f.id, following), 0, 290, func(number int, _ archive.Message) {
			switch number {
			case 289:
				s.stop(f)
			case f.next - 1:
				s.append(f, 20)
			}
		})
	},
	"stays below a limit counter": func(s *session) {
		id := s.stopped(40)
		limit, err := s.aeron.AddCounter(s.ctx, 10_001, nil, "limit")
		require.NoError(s, err)
		defer limit.Close()
		limit.Set(10 * span)
		s.expect(s.replay(id, archive.ReplayParams{Length: archive.ToEnd, LimitCounterID: limit.ID()}), 0, 10)
		s.expect(s.replay(id, archive.ReplayParams{Length: 30 * span, LimitCounterID: limit.ID()}), 0, 30, func(number int, _ archive.Message) {
			if number == 9 {
				limit.Set(40 * span)
			}
		})
	},
	"allocates nothing for a message": func(s *session) {
		const count = 20_000
		f := s.start("aeron:ipc?term-length=1m")
		for range count {
			s.offer(f, 8)
		}
		id := s.stop(s.append(f, 0))
		// Starting a replay allocates, and so do the archives that share this process.
		assert.Less(s, testing.AllocsPerRun(1, func() { require.NoError(s, lastError(s.replay(id, everything))) }), count/4.0)
	},
	"leaving the loop stops the replay": func(s *session) {
		id := s.stopped(300)
		for _, err := range s.replay(id, everything) {
			require.NoError(s, err)
			break
		}
		s.purgeWhenIdle(id)
	},
	"a replay that is stopped from outside is an error": func(s *session) {
		f := s.append(s.start(ipc), 1)
		var last error
		for _, last = range s.replay(f.id, following) {
			require.NoError(s, s.client.StopAllReplays(s.ctx, f.id))
		}
		assert.ErrorIs(s, last, archive.ErrReplayCut)
	},
	"a lost tail is an error that names the position": func(s *session) {
		id := s.stopped(100)
		s.zeroFrom(s.T, id, 70*span)
		err := lastError(s.replay(id, everything))
		var cause *archive.Error
		require.ErrorAs(s, err, &cause)
		assert.Contains(s, cause.Message, "71680")
	},
	"starts and stops a replay for another subscriber": func(s *session) {
		f := s.append(s.start(ipc), 1)
		subscription, err := s.aeron.AddSubscription(s.ctx, "aeron:ipc", newStream())
		require.NoError(s, err)
		defer subscription.Close()
		replayID := s.must(s.client.StartReplay(s.ctx, f.id, "aeron:ipc", subscription.StreamID(), following))
		s.until("a message", func() bool { return subscription.Poll(func([]byte, aeron.Header) {}, 1) > 0 })
		image := subscription.ImageBySession(archive.ReplaySessionID(replayID))
		require.NoError(s, s.client.StopReplay(s.ctx, replayID))
		s.until("the end", func() bool { return image.IsEndOfStream() || image.IsClosed() })
	},
	"refuses bad replays": func(s *session) {
		assert.ErrorIs(s, lastError(s.replay(noSuchID, everything)), archive.CodeUnknownRecording)
		assert.ErrorIs(s, lastError(s.replay(s.stopped(0), everything)), archive.CodeEmptyRecording)
		var refusal *archive.Error
		assert.ErrorAs(s, lastError(s.replay(s.stopped(1), archive.ReplayParams{Position: 7, Length: archive.ToEnd})), &refusal)
	},
	"merges a replay with a stream that keeps going": func(s *session) {
		f, destination := s.startLive()
		s.append(f, 300)
		params := archive.MergeParams{RecordingID: f.id, Position: 10 * span, ReplayDestination: anyPort, LiveDestination: destination}
		read, live := 10, 0
		for m, err := range s.client.ReplayMerge(s.ctx, params) {
			require.NoError(s, err)
			require.Equal(s, message(read, span-32), m.Data)
			if read++; m.Live {
				live++
			}
			switch {
			case live == 100:
				f.Close()
			case live == 1:
				// From here on only the live stream can carry the messages.
				s.stop(s.append(f, 0))
				s.write(f, 1)
			case read == f.next:
				s.write(f, 1)
			}
		}
		assert.Equal(s, 100, live)
		assert.ErrorContains(s, lastError(s.client.ReplayMerge(s.ctx, params)), "it has stopped")
	},
}
