package archive

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
)

// knocker asks for a challenge.
type knocker struct{ answer, challenge string }

func (k *knocker) Encoded() []byte { return []byte("knock") }

func (k *knocker) OnChallenge(challenge []byte) []byte {
	k.challenge = string(challenge)
	return []byte(k.answer)
}

func (s *session) login(credentials archive.Credentials) error {
	cfg := s.config()
	cfg.Credentials = credentials
	client, err := archive.Connect(s.ctx, s.aeron, cfg)
	if err != nil {
		return err
	}
	assert.Equal(s, s.client.ArchiveID(), client.ArchiveID())
	return client.Close()
}

func (s *session) overResponseChannel() *session {
	return s.open(s.T, func(cfg *archive.ClientConfig) { cfg.ResponseChannel = s.responseChannel() })
}

var controlCases = cases{
	"the zero config connects over IPC": func(s *session) {
		local := s.open(s.T, func(cfg *archive.ClientConfig) { *cfg = archive.ClientConfig{} })
		assert.Equal(s, s.client.ArchiveID(), local.client.ArchiveID())
		assert.NotEqual(s, s.client.ControlSessionID(), local.client.ControlSessionID())
		local.holds(local.stopped(3), 0, 3)
	},
	"connects over a response channel": func(s *session) {
		s.equal(2 * span)(s.overResponseChannel().client.StopPosition(s.ctx, s.stopped(2)))
	},
	"credentials and challenges": func(s *session) {
		require.NoError(s, s.login(archive.StaticCredentials("open sesame")))
		polite := &knocker{answer: "open sesame"}
		require.NoError(s, s.login(polite))
		assert.Equal(s, "who is there?", polite.challenge)
		assert.ErrorIs(s, s.login(archive.StaticCredentials("barley")), archive.CodeAuthenticationRejected)
		assert.ErrorIs(s, s.login(&knocker{answer: "barley"}), archive.CodeAuthenticationRejected)
	},
	"goroutines share a client": func(s *session) {
		first := s.stopped(1)
		s.stopped(2)
		var group sync.WaitGroup
		for i := range int64(8) {
			group.Go(func() {
				for range 20 {
					recording, err := s.client.Recording(s.ctx, first+i%2)
					assert.NoError(s, err)
					assert.Equal(s, (1+i%2)*span, recording.StopPosition)
				}
			})
		}
		group.Wait()
	},
	"an ended context sends nothing": func(s *session) {
		id := s.stopped(1)
		ctx, cancel := context.WithCancel(s.ctx)
		cancel()
		require.ErrorIs(s, errOf(s.client.PurgeRecording(ctx, id)), context.Canceled)
		s.holds(id, 0, 1)
	},
	"close ends calls and watches": func(s *session) {
		waited := make(chan error)
		go func() { waited <- errOf(s.watch.Next(s.ctx)) }()
		require.NoError(s, s.client.Close())
		<-s.client.Done()
		assert.ErrorIs(s, <-waited, archive.ErrClientClosed)
		assert.ErrorIs(s, errOf(s.client.StopPosition(s.ctx, 0)), archive.ErrClientClosed)
	},
	"a poller queues requests before it has connected": func(s *session) {
		id := s.stopped(2 * perSegment)
		var signals []archive.Signal
		poller, err := archive.NewPoller(s.aeron, s.config(), archive.PollerHandlers{
			OnSignal: func(signal archive.Signal) { signals = append(signals, signal) },
		})
		require.NoError(s, err)
		defer poller.Close()
		poller.KeepAlive()
		before, cut, after := poller.StopPosition(id), poller.Truncate(id, span), poller.ListRecording(id)
		s.until("the answers", func() bool {
			require.NoError(s, errOf(poller.Poll(time.Now())))
			return after.Done() && len(signals) > 0
		})
		s.equal(2 * segmentLength)(before.Result())
		assert.EqualValues(s, span, after.Recordings()[0].StopPosition)
		assert.Equal(s, archive.SignalDelete, signals[0].Kind)
		assert.Equal(s, cut.CorrelationID(), signals[0].CorrelationID)
		assert.Zero(s, testing.AllocsPerRun(100, func() { _, _ = poller.Poll(time.Now()) }))
	},
}
