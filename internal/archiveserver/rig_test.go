package archiveserver_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

const (
	dir           = "/archive"
	termLength    = 64 << 10
	segmentLength = 2 * termLength
	dataChannel   = "aeron:ipc?term-length=64k"
	dataStream    = 1001
	replayStream  = 1002
	patience      = time.Minute
)

// inBothModes runs a test with syncs and without.
func inBothModes(t *testing.T, test func(t *testing.T, cfg archiveserver.Config)) {
	t.Run("synced", func(t *testing.T) { test(t, archiveserver.Config{}) })
	t.Run("unsynced", func(t *testing.T) { test(t, archiveserver.Config{Unsynced: true, CatalogUnsynced: true}) })
}

type world struct {
	*sim.World
	t *testing.T
}

func newWorld(t *testing.T, seed uint64) *world {
	cfg := sim.DefaultConfig(seed)
	cfg.Driver.BackPressure = 0.05
	return &world{sim.New(cfg), t}
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	require.True(w.t, w.RunUntil(patience, done), "waiting for %s", what)
}

// node is a host with an archive, and a user of it over IPC.
type node struct {
	*user
	cfg     archiveserver.Config
	process *sim.Process
	server  *archiveserver.Server
}

func newNode(t *testing.T, cfg archiveserver.Config) *node { return newWorld(t, 1).addNode("a", cfg) }

func (w *world) addNode(name string, cfg archiveserver.Config) *node {
	cfg.Dir, cfg.ControlChannel, cfg.SegmentLength = dir, controlOf(name), segmentLength
	if cfg.MaxIOLength == 0 {
		cfg.MaxIOLength = 16 << 10
	}
	n := &node{user: &user{world: w, host: w.AddHost(name)}, cfg: cfg}
	n.start()
	return n
}

func controlOf(host string) string { return "aeron:udp?endpoint=" + host + ":8010" }

func (n *node) tryStart() (err error) {
	n.process = n.host.Start()
	if n.server, err = archiveserver.New(n.cfg, n.process.Env("archive")); err == nil {
		n.process.Add("archive", n.server)
	}
	return err
}

func (n *node) start() {
	n.t.Helper()
	require.NoError(n.t, n.tryStart())
	n.until("the archive", n.server.Ready)
	n.user = n.connect(n.host, archiveclient.Config{})
	n.until("the session", n.Connected)
}

func (n *node) restart() {
	n.t.Helper()
	require.NoError(n.t, n.process.Stop())
	n.start()
}

// files lists the archive's segments, spare and discarded ones included.
func (n *node) files() []string {
	names, err := n.host.Disk.Mount().List(dir)
	require.NoError(n.t, err)
	return slices.DeleteFunc(names, func(name string) bool { return !strings.Contains(name, ".rec") })
}

// overwrite changes a recording's bytes from a position on, within one segment.
func (n *node) overwrite(recordingID, position int64, data []byte) {
	base := position &^ (segmentLength - 1)
	file, err := n.host.Disk.Mount().OpenFile(dir+"/"+segment.Name(recordingID, base), os.O_RDWR)
	require.NoError(n.t, err)
	_, err = file.WriteAt(data, position-base)
	require.NoError(n.t, errors.Join(err, file.Sync(), file.Close()))
}

// user is a process with a control session, whose publishers and subscribers the test drives.
type user struct {
	*world
	*archiveclient.Client
	host     *sim.Host
	streams  stream.Client
	signals  []archiveclient.Signal
	failures []*archiveclient.Error
	steps    []func() int
	exit     func() error
}

func (w *world) connect(host *sim.Host, cfg archiveclient.Config) *user {
	process := host.Start()
	u := &user{world: w, host: host, streams: process.Env("user").Streams, exit: process.Stop}
	cfg.OnSignal = func(s archiveclient.Signal) { u.signals = append(u.signals, s) }
	cfg.OnError = func(e *archiveclient.Error) { u.failures = append(u.failures, e) }
	var err error
	u.Client, err = archiveclient.New(u.streams, cfg)
	require.NoError(w.t, err)
	process.Add("user", u)
	return u
}

// visit connects to a node's archive over the network.
func (w *world) visit(from *sim.Host, to *node, credentials string) *user {
	u := w.connect(from, archiveclient.Config{
		RequestChannel: to.cfg.ControlChannel, ResponseChannel: "aeron:udp?endpoint=" + from.Name + ":0",
		Credentials: archiveclient.StaticCredentials(credentials),
	})
	w.until("an answer", func() bool { return u.Connected() || u.Err() != nil })
	return u
}

// Poll outlives the session, whose end the test reads from Err.
func (u *user) Poll(now time.Time) (int, error) {
	work, _ := u.Client.Poll(now)
	for _, step := range u.steps {
		work += step()
	}
	return work, nil
}

func (u *user) try(call *archiveclient.Call) (int64, error) {
	u.t.Helper()
	u.until("a call", call.Done)
	return call.Result()
}

func (u *user) do(call *archiveclient.Call) int64 {
	u.t.Helper()
	result, err := u.try(call)
	require.NoError(u.t, err)
	return result
}

func (u *user) refused(call *archiveclient.Call, code archiveclient.ErrorCode, text string) {
	u.t.Helper()
	_, err := u.try(call)
	require.ErrorIs(u.t, err, code)
	require.ErrorContains(u.t, err, text)
}

func (u *user) describe(recordingID int64) archiveclient.Recording {
	u.t.Helper()
	call := u.ListRecording(recordingID)
	u.do(call)
	return call.Recordings()[0]
}

// signal takes the next signal of a kind, and those before it.
func (u *user) signal(kind archiveclient.SignalKind) (signal archiveclient.Signal) {
	u.t.Helper()
	u.until(kind.String(), func() bool {
		for len(u.signals) > 0 {
			if signal, u.signals = u.signals[0], u.signals[1:]; signal.Kind == kind {
				return true
			}
		}
		return false
	})
	return signal
}

func (u *user) failure() *archiveclient.Error {
	u.t.Helper()
	u.until("an error", func() bool { return len(u.failures) > 0 })
	first := u.failures[0]
	u.failures = u.failures[1:]
	return first
}

func isDone[T any](pending stream.Pending[T]) func() bool {
	return func() bool {
		_, done, _ := pending.Poll()
		return done
	}
}

func added[T any](u *user, pending stream.Pending[T]) T {
	u.t.Helper()
	u.until("the driver", isDone(pending))
	value, _, err := pending.Poll()
	require.NoError(u.t, err)
	return value
}

// message is what the tests send as number n: of many lengths, fragmented ones included, and never zeros.
func message(n int) []byte {
	msg := binary.LittleEndian.AppendUint64(nil, uint64(n))
	for i := range n * 397 % 3000 {
		msg = append(msg, byte(1+(n+i)%255))
	}
	return msg
}

// source publishes numbered messages into a recording.
type source struct {
	*user
	pub             stream.Publication
	id              int64
	counter         *archiveclient.PositionCounter
	first, next, to int
	// ends has the position after each message.
	ends []int64
}

func (u *user) publish(uri string, first int) *source {
	u.t.Helper()
	return u.publishWith(u.streams.AddExclusivePublication(uri, dataStream), first)
}

func (u *user) publishWith(pending stream.Pending[stream.Publication], first int) *source {
	u.t.Helper()
	s := &source{user: u, pub: added(u, pending), first: first, next: first, to: first}
	u.steps = append(u.steps, func() (work int) {
		for ; s.next < s.to && work < 4; s.next++ {
			position, err := s.pub.Offer(message(s.next), nil)
			if err != nil {
				break
			}
			s.ends, work = append(s.ends, position), work+1
		}
		return work
	})
	return s
}

func (s *source) channel() string {
	return fmt.Sprintf("aeron:ipc?session-id=%d", s.pub.Info().SessionID)
}

func (s *source) await(kind archiveclient.SignalKind) *source {
	s.t.Helper()
	s.id = s.signal(kind).RecordingID
	s.counter = archiveclient.FindRecordingPositionByRecording(s.streams.Counters(), s.ArchiveID(), s.id)
	require.NotNil(s.t, s.counter)
	return s
}

func (u *user) record() *source { return u.recordOn(dataChannel) }

func (u *user) recordOn(uri string) *source {
	u.t.Helper()
	s := u.publish(uri, 0)
	u.do(u.StartRecording(s.channel(), dataStream, archiveclient.Local, true))
	return s.await(archiveclient.SignalStart)
}

func channelAt(position int64, initialTermID int32) string {
	return fmt.Sprintf("%s|init-term-id=%d|term-id=%d|term-offset=%d",
		dataChannel, initialTermID, initialTermID+int32(position/termLength), position%termLength)
}

func (u *user) extend(recordingID int64, first int) *source {
	u.t.Helper()
	rec := u.describe(recordingID)
	s := u.publish(channelAt(rec.StopPosition, rec.InitialTermID), first)
	u.do(u.ExtendRecording(recordingID, s.channel(), dataStream, archiveclient.Local, true))
	return s.await(archiveclient.SignalExtend)
}

func (s *source) recorded() int64 {
	position, _ := s.counter.Get()
	return position
}

// send waits until the messages are recorded.
func (s *source) send(count int) *source {
	s.t.Helper()
	s.to += count
	s.until("the recording", func() bool { return s.next == s.to && s.recorded() == s.pub.Position() })
	return s
}

func (s *source) stop() *source {
	s.t.Helper()
	s.do(s.StopRecording(s.id))
	s.signal(archiveclient.SignalStop)
	s.pub.Close()
	return s
}

// below is the number of this source's messages that end at or below position.
func (s *source) below(position int64) int {
	count, _ := slices.BinarySearch(s.ends, position+1)
	return count
}

// sink subscribes to a replay, and checks each message against its number.
type sink struct {
	*user
	id      int64
	reader  *stream.Reader
	numbers []int
}

func (u *user) replay(recordingID int64, p archiveclient.ReplayParams) *sink {
	u.t.Helper()
	return u.replayOn("aeron:ipc", recordingID, p)
}

func (u *user) replayOn(uri string, recordingID int64, p archiveclient.ReplayParams) *sink {
	u.t.Helper()
	sub := added(u, u.streams.AddSubscription(uri, replayStream))
	s := &sink{user: u, id: u.do(u.StartReplay(recordingID, uri, replayStream, p))}
	u.steps = append(u.steps, func() int {
		if s.reader != nil {
			return s.reader.Poll(stream.NoLimit, 8<<10)
		}
		if image := stream.ImageBySession(sub, archiveclient.ReplaySessionID(s.id)); image != nil {
			s.reader = stream.NewReader(image, s.onMessage)
			return 1
		}
		return 0
	})
	u.steps = append(u.steps, func() int {
		if s.over() {
			sub.Close()
		}
		return 0
	})
	return s
}

func (s *sink) onMessage(msg []byte, _ *stream.Reader) stream.Action {
	n := int(binary.LittleEndian.Uint64(msg))
	if !slices.Equal(message(n), msg) {
		s.t.Fatalf("message %d was replayed damaged", n)
	}
	s.numbers = append(s.numbers, n)
	return stream.Continue
}

func (s *sink) over() bool {
	return s.reader != nil && (s.reader.Image().IsEndOfStream() || s.reader.Image().IsClosed())
}

func (s *sink) all() []int {
	s.t.Helper()
	s.until("the end of the replay", s.over)
	return s.numbers
}

func (s *sink) reach(count int) {
	s.t.Helper()
	s.until("replayed messages", func() bool { return len(s.numbers) >= count })
	s.Run(100 * time.Millisecond)
	require.Len(s.t, s.numbers, count)
}

var everything = archiveclient.ReplayParams{Position: archiveclient.FromStart, Length: archiveclient.Follow}

// holds replays a whole recording, and checks its messages' numbers.
func (u *user) holds(recordingID int64, numbers ...[]int) {
	u.t.Helper()
	require.Equal(u.t, slices.Concat(numbers...), u.replay(recordingID, everything).all())
	require.Empty(u.t, u.failures)
}

func span(from, to int) (numbers []int) {
	for n := from; n < to; n++ {
		numbers = append(numbers, n)
	}
	return numbers
}
