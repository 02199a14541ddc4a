package archiveserver_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/native"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

// bench is an archive on the real driver and disk, with a live replay of a recording. The test polls it.
type bench struct {
	tb       testing.TB
	server   *archiveserver.Server
	client   *archiveclient.Client
	pub      stream.Publication
	replayed stream.Image
}

func newBench(tb testing.TB, cfg archiveserver.Config) *bench {
	log := testenv.Logger(tb)
	client, err := aeron.Connect(tb.Context(), aeron.Config{Dir: testenv.EmbeddedDriver(tb).Dir(), Logger: log})
	require.NoError(tb, err)
	b, env := &bench{tb: tb}, native.Env(client, log, nil)
	cfg.Dir, cfg.Stopwatch = tb.TempDir(), time.Now
	b.server, err = archiveserver.New(cfg, env)
	require.NoError(tb, err)
	b.client, err = archiveclient.New(env.Streams, archiveclient.Config{MessageTimeout: testenv.Patience})
	require.NoError(tb, err)
	tb.Cleanup(func() {
		assert.NoError(tb, b.client.Close())
		assert.NoError(tb, b.server.Close())
		assert.NoError(tb, client.Close())
	})

	adding, joining := env.Streams.AddExclusivePublication(dataChannel, dataStream), env.Streams.AddSubscription("aeron:ipc", replayStream)
	b.until(isDone(adding))
	b.until(isDone(joining))
	b.pub, _, _ = adding.Poll()
	sub, _, _ := joining.Poll()
	b.client.StartRecording("aeron:ipc", dataStream, archiveclient.Local, true)
	b.until(func() bool {
		return archiveclient.FindRecordingPositionByRecording(env.Streams.Counters(), archiveclient.Null, 0) != nil
	})
	b.client.StartReplay(0, "aeron:ipc", replayStream, everything)
	b.until(func() bool { return len(sub.Images()) > 0 })
	b.replayed = sub.Images()[0]
	return b
}

func (b *bench) until(done func() bool) {
	for deadline := time.Now().Add(testenv.Patience); !done(); runtime.Gosched() {
		now := time.Now()
		_, serverErr := b.server.Poll(now)
		if _, err := b.client.Poll(now); err != nil || serverErr != nil || now.After(deadline) {
			b.tb.Fatal("gave up waiting:", serverErr, err)
		}
	}
}

// pass sends a message through the recording and its replay.
func (b *bench) pass(msg []byte) {
	b.until(func() bool {
		_, err := b.pub.Offer(msg, nil)
		return err == nil
	})
	b.until(func() bool {
		b.replayed.Read(stream.NoLimit, termLength, consumeAll)
		return b.replayed.Position() == b.pub.Position()
	})
}

func consumeAll(block []byte) int { return len(block) }

func TestRecordingAndReplayingAllocateNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, cfg archiveserver.Config) {
		b, msg := newBench(t, cfg), make([]byte, 2000)
		require.Zero(t, testing.AllocsPerRun(100, func() { b.pass(msg) }))
	})
}

// The C library pads at most a message's length at a time, which is less than the longest message's frames take.
func TestGapLeftByTheLongestMessageIsReplayed(t *testing.T) {
	b := newBench(t, archiveserver.Config{Unsynced: true})
	longest := make([]byte, b.pub.Info().MaxMessageLength)
	for b.pub.Position() < termLength-8352 {
		b.pass(longest[:min(1024, termLength-8352-b.pub.Position())-32])
	}
	b.pass(longest)
	require.EqualValues(t, termLength+8384, b.replayed.Position())
}

func BenchmarkIdlePoll(b *testing.B) {
	idle := newBench(b, archiveserver.Config{})
	now := time.Now()
	for b.Loop() {
		_, _ = idle.server.Poll(now)
	}
}
