package archive

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/testenv"
)

func TestClientsOnOneResponseStreamGetTheirOwnRepliesAndThenLearnOfADeadArchive(t *testing.T) {
	for name, start := range map[string]func(*site, *testing.T) *site{"java": (*site).startJava, "go": (*site).serve} {
		t.Run(name, func(t *testing.T) {
			target := start(newSite(t), t)
			first := target.open(t)
			ids := []int64{first.stopped(1), first.stopped(2)}

			remote := *target
			remote.aeron = joinDriver(t, testenv.EmbeddedDriver(t, "aeron.image.liveness.timeout=4s", "aeron.timer.interval=100ms").Dir())
			shared := "aeron:udp?endpoint=" + testenv.Endpoint(t)
			var sessions []*session
			for range ids {
				sessions = append(sessions, remote.open(t, func(cfg *archive.ClientConfig) { cfg.ResponseChannel = shared }))
			}

			var asking, underWay sync.WaitGroup
			underWay.Add(len(sessions))
			for i, s := range sessions {
				asking.Go(func() {
					arrive := sync.OnceFunc(underWay.Done)
					defer arrive()
					for answers := 1; ; answers++ {
						recording, err := s.client.Recording(s.ctx, ids[i])
						if err != nil {
							assert.ErrorIs(t, err, archive.ErrNotConnected)
							assert.Greater(t, answers, 200)
							return
						}
						assert.EqualValues(t, (i+1)*span, recording.StopPosition)
						if answers == 200 {
							arrive()
						}
					}
				})
			}
			idle := remote.open(t, func(cfg *archive.ClientConfig) { cfg.ResponseChannel = shared })
			underWay.Wait()
			target.process.Kill()
			asking.Wait()

			_, err := idle.watch.Next(idle.ctx)
			require.ErrorIs(t, err, archive.ErrNotConnected, "a client with no call waiting learns of it too")
			<-idle.client.Done()
			assert.ErrorContains(t, idle.client.Err(), "archive is not connected")
		})
	}
}

// zeroFrom loses a segment's tail, as a power cut does to an archive that does not sync.
func (s *site) zeroFrom(t *testing.T, id, position int64) {
	base := position &^ (segmentLength - 1)
	path := filepath.Join(s.dir, segment.Name(id, base))
	require.NoError(t, os.Truncate(path, position-base))
	require.NoError(t, os.Truncate(path, segmentLength))
}
