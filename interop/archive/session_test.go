package archive

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
	"github.com/skein/skein/cgo/aeron"
)

const (
	// span is how far a message of the default length moves the position.
	span       = 1024
	perSegment = segmentLength / span
	noSuchID   = 1 << 40
)

var (
	everything = archive.ReplayParams{Position: archive.FromStart, Length: archive.ToEnd}
	lastStream atomic.Int32
)

// newStream stays clear of the Java suite's streams.
func newStream() int32 { return 100_000 + lastStream.Add(1) }

// session is one case's client of an archive, on that archive's own driver.
type session struct {
	*testing.T
	*site
	ctx    context.Context
	client *archive.Client
	watch  *archive.Watch
	// passed holds the signals that were read while waiting for another kind.
	passed []archive.Signal
	// peer is another archive, to copy from.
	peer *site
}

func (s *site) open(t *testing.T, adjust ...func(*archive.ClientConfig)) *session {
	t.Helper()
	cfg := s.config()
	for _, change := range adjust {
		change(&cfg)
	}
	ctx := patient(t)
	client, err := archive.Connect(ctx, s.aeron, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close()) })
	return &session{T: t, site: s, ctx: ctx, client: client, watch: client.Watch()}
}

func (s *session) must(value int64, err error) int64 {
	s.Helper()
	require.NoError(s, err)
	return value
}

func (s *session) equal(want int64) func(int64, error) {
	return func(got int64, err error) {
		s.Helper()
		require.NoError(s, err)
		require.Equal(s, want, got)
	}
}

func errOf[T any](_ T, err error) error { return err }

// signal waits for the first signal of a kind that has not been taken yet.
func (s *session) signal(kind archive.SignalKind) archive.Signal {
	s.Helper()
	for i := 0; ; i++ {
		if i == len(s.passed) {
			next, err := s.watch.Next(s.ctx)
			require.NoError(s, err, "waiting for %v", kind)
			s.passed = append(s.passed, next)
		}
		if found := s.passed[i]; found.Kind == kind {
			s.passed = append(s.passed[:i], s.passed[i+1:]...)
			return found
		}
	}
}

func (s *session) lateError() *archive.Error {
	s.Helper()
	_, err := s.watch.Await(s.ctx, -1)
	var late *archive.Error
	require.ErrorAs(s, err, &late)
	return late
}

func (s *session) until(what string, done func() bool) {
	s.Helper()
	for !done() {
		require.NoError(s, s.ctx.Err(), "waiting for %s", what)
		time.Sleep(time.Millisecond)
	}
}

func (s *session) describe(id int64) archive.Recording {
	s.Helper()
	recording, err := s.client.Recording(s.ctx, id)
	require.NoError(s, err)
	return recording
}

// feed is a publication of numbered messages, and perhaps its recording.
type feed struct {
	*aeron.ExclusivePublication
	id   int64
	next int
}

func (s *session) publish(channel string, stream int32) *feed {
	s.Helper()
	publication, err := s.aeron.AddExclusivePublication(s.ctx, channel, stream)
	require.NoError(s, err)
	s.Cleanup(publication.Close)
	return &feed{ExclusivePublication: publication}
}

func (f *feed) sessionChannel() string {
	return "aeron:ipc?session-id=" + strconv.Itoa(int(f.Info().SessionID))
}

// after is a publication that goes on where a recording stopped, or gap bytes later.
func (s *session) after(r archive.Recording, gap int64) *feed {
	f := s.publish(aeron.IPC().AtPosition(r.StopPosition+gap, r.InitialTermID, r.TermLength).String(), r.StreamID)
	f.next = int(r.StopPosition / span)
	return f
}

func (s *session) record(f *feed) *feed {
	s.Helper()
	f.id = s.must(s.client.Record(s.ctx, f.Info()))
	return f
}

func (s *session) start(channel string) *feed { return s.record(s.publish(channel, newStream())) }

func message(number, length int) []byte {
	data := bytes.Repeat([]byte{byte(number)}, length)
	binary.LittleEndian.PutUint64(data, uint64(number))
	return data
}

func (s *session) offer(f *feed, length int) {
	s.Helper()
	s.until("room for a message", func() bool {
		_, err := f.Offer(message(f.next, length))
		require.True(s, err == nil || errors.Is(err, aeron.ErrRetry) || errors.Is(err, aeron.ErrNotConnected), "%v", err)
		return err == nil
	})
	f.next++
}

func (s *session) write(f *feed, count int) {
	for range count {
		s.offer(f, span-32)
	}
}

func (s *session) append(f *feed, count int) *feed {
	s.Helper()
	s.write(f, count)
	require.NoError(s, s.client.AwaitRecorded(s.ctx, f.id, f.Position()))
	return f
}

func (s *session) stop(f *feed) int64 {
	s.Helper()
	wasActive, err := s.client.StopRecording(s.ctx, f.id)
	require.NoError(s, err)
	require.True(s, wasActive)
	require.Equal(s, f.Position(), s.signal(archive.SignalStop).Position)
	return f.id
}

// stopped makes a stopped recording.
func (s *session) stopped(count int) int64 {
	f := s.start(ipc)
	defer f.Close()
	return s.stop(s.append(f, count))
}

// expect checks that messages are those from first up to end, and calls each hook after every one.
func (s *session) expect(messages iter.Seq2[archive.Message, error], first, end int, hooks ...func(number int, m archive.Message)) {
	s.Helper()
	next := first
	for m, err := range messages {
		require.NoError(s, err)
		require.True(s, bytes.Equal(message(next, len(m.Data)), m.Data), "message %d starts with % x", next, m.Data[:8])
		for _, hook := range hooks {
			hook(next, m)
		}
		next++
	}
	require.Equal(s, end, next)
}

func (s *session) replay(id int64, params archive.ReplayParams) iter.Seq2[archive.Message, error] {
	return s.client.Replay(s.ctx, id, "aeron:ipc", newStream(), params)
}

func (s *session) holds(id int64, first, end int) {
	s.Helper()
	s.expect(s.replay(id, everything), first, end)
}

func lastError[T any](seq iter.Seq2[T, error]) (last error) {
	for _, err := range seq {
		last = err
	}
	return last
}

func collect[T any](s *session, seq iter.Seq2[T, error], id func(T) int64) (ids []int64) {
	s.Helper()
	for value, err := range seq {
		require.NoError(s, err)
		ids = append(ids, id(value))
	}
	return ids
}

func (s *session) ids(seq iter.Seq2[archive.Recording, error]) []int64 {
	return collect(s, seq, func(r archive.Recording) int64 { return r.ID })
}
