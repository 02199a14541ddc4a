package archiveclient

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/stream"
)

func errOf(call *Call) error {
	_, err := call.Result()
	return err
}

func TestConnectsWithAResolvedPortAndSmallTerms(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{Name: "orders", Credentials: StaticCredentials("secret")})
	assert.EqualValues(t, scriptArchive, c.ArchiveID())
	assert.EqualValues(t, scriptSession, c.ControlSessionID())
	assert.Regexp(t, `endpoint=client:[1-9]`, string(s.connect.ResponseChannel))
	assert.Contains(t, string(s.connect.ResponseChannel), "term-length=64k")
	assert.Contains(t, string(s.connect.ResponseChannel), "session-id=")
	assert.Equal(t, "secret", string(s.connect.EncodedCredentials))
	assert.Equal(t, "name=orders", string(s.connect.ClientInfo))
}

func TestSendsEarlyRequestsInOrderThroughBackPressure(t *testing.T) {
	s := newScript(t)
	c := s.client(Config{})
	var want []request
	for range 3000 {
		want = append(want, request{archivemsg.StopPositionRequestID, scriptSession, c.StopPosition(1).CorrelationID()})
	}
	s.until(func() bool { return len(s.requests) > 0 })
	s.agent.Stall(time.Second)
	s.until(func() bool { return len(s.requests) == len(want) })
	assert.Equal(t, want, s.requests)
}

func TestMatchesAnswersOutOfOrderAndOnlyForItsOwnSession(t *testing.T) {
	s := newScript(t)
	signals := 0
	c := s.connected(Config{OnSignal: func(Signal) { signals++ }})
	first, second := c.StopPosition(1), c.StopPosition(2)
	require.ErrorIs(t, errOf(first), ErrPending)
	s.until(func() bool { return len(s.requests) == 2 })
	s.send(&archivemsg.ControlResponse{ControlSessionID: scriptSession + 1, CorrelationID: first.CorrelationID(), RelevantID: 666})
	s.send(&archivemsg.RecordingSignalEvent{ControlSessionID: scriptSession + 1})
	s.send(&archivemsg.RecordingSignalEvent{ControlSessionID: scriptSession})
	s.ok(second.CorrelationID(), 20)
	s.ok(first.CorrelationID(), 10)
	s.until(first.Done)
	assert.Equal(t, []int64{10, 20}, []int64{first.value, second.value})
	assert.Equal(t, 1, signals)
}

func TestRunsOneListingAtATime(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{})
	page, one := c.ListRecordings(0, 5), c.ListRecording(9)
	s.world.Run(time.Second)
	require.Len(t, s.requests, 1)
	s.send(&archivemsg.RecordingDescriptor{ControlSessionID: scriptSession, CorrelationID: page.CorrelationID(), RecordingID: 3})
	s.respond(page.CorrelationID(), 4, archivemsg.ControlResponseCodeRecordingUnknown, "")
	s.until(func() bool { return len(s.requests) == 2 })
	s.respond(one.CorrelationID(), 9, archivemsg.ControlResponseCodeRecordingUnknown, "")
	s.until(one.Done)
	require.NoError(t, errOf(page))
	assert.Len(t, page.Recordings(), 1)
	assert.ErrorIs(t, errOf(one), CodeUnknownRecording)
}

func TestAnUnansweredCallTimesOutAndItsLateErrorIsReported(t *testing.T) {
	s := newScript(t)
	var late *Error
	c := s.connected(Config{MessageTimeout: 2 * time.Second, OnError: func(e *Error) { late = e }})
	call := c.Truncate(1, 0)
	s.world.Run(1900 * time.Millisecond)
	require.False(t, call.Done())
	s.world.Run(200 * time.Millisecond)
	require.ErrorIs(t, errOf(call), ErrTimeout)
	assert.True(t, c.Connected())

	s.respond(call.CorrelationID(), int64(CodeActiveRecording), archivemsg.ControlResponseCodeError, "busy\x1b[2J\n")
	s.until(func() bool { return late != nil })
	assert.Equal(t, call.CorrelationID(), late.CorrelationID)
	assert.EqualError(t, late, `archive error ACTIVE_RECORDING: "busy\x1b[2J\n"`)
}

func TestCallsThatCannotBeSentTimeOutTogether(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{MessageTimeout: time.Second})
	s.agent.Stall(time.Hour)
	var last *Call
	for range 5000 {
		last = c.StopPosition(1)
	}
	s.world.Run(1500 * time.Millisecond)
	assert.ErrorIs(t, errOf(last), ErrTimeout)
}

func TestADeadArchiveFailsEveryCall(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{MessageTimeout: time.Hour})
	s.host.Crash()
	calls := []*Call{
		c.ListRecording(1), c.ListRecording(2),
		c.StartReplay(1, "aeron:udp?control-mode=response|control=server:8020", 5, ReplayParams{Length: Follow, SubscriptionID: 9}),
	}
	s.until(func() bool { return c.Err() != nil })
	for _, call := range append(calls, c.StopPosition(1)) {
		assert.ErrorIs(t, errOf(call), ErrNotConnected)
	}
}

func TestConnectingToNothingSaysWhatItWaitedFor(t *testing.T) {
	s := newScript(t)
	c := s.client(Config{RequestChannel: "aeron:udp?endpoint=server:9"})
	call := c.StopPosition(1)
	s.until(call.Done)
	require.ErrorIs(t, errOf(call), ErrNotConnected)
	assert.ErrorContains(t, c.Err(), "an archive to listen on the request channel (requests to aeron:udp?endpoint=server:9")
}

func TestCloseSendsTheQueueButNotCancelledCalls(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{})
	c.PurgeRecording(1).Cancel()
	stop := c.StopReplay(5)
	require.NoError(t, c.Close())
	s.until(func() bool { return len(s.requests) == 2 })
	assert.Equal(t, []request{
		{archivemsg.StopReplayRequestID, scriptSession, stop.CorrelationID()}, {archivemsg.CloseSessionRequestID, scriptSession, 0},
	}, s.requests)
	assert.ErrorIs(t, errOf(stop), stream.ErrClientClosed)
}

func TestAReplayThatNoOneWaitsForIsStopped(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{})
	start := c.StartReplay(1, "aeron:ipc", 5, ReplayParams{Length: Follow})
	s.until(func() bool { return len(s.requests) == 1 })
	c.StopReplayOf(start)
	s.ok(start.CorrelationID(), 77)
	s.until(func() bool { return len(s.requests) == 2 })
	assert.Equal(t, archivemsg.StopReplayRequestID, s.requests[1].template)
}

func TestBadRequestsFailAloneAndNameTheCause(t *testing.T) {
	s := newScript(t)
	c := s.connected(Config{})
	huge := c.StartRecording("aeron:ipc?alias="+strings.Repeat("x", 9000), 1, Local, false)
	s.until(huge.Done)
	require.ErrorContains(t, errOf(huge), "term length allows 8192")
	require.ErrorContains(t, errOf(c.StartReplay(1, "aeron:ipc", 1, ReplayParams{})), "Length=0")
	require.ErrorContains(t, errOf(c.StartReplay(1, "ipc", 1, ReplayParams{Length: ToEnd})), "replay channel")
	require.ErrorContains(t, errOf(c.ListRecordings(0, 0)), "count=0")
	assert.True(t, c.Connected())
}

func TestBadSettingsAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"ResponseChannel is required": {RequestChannel: scriptChannel},
		"RequestChannel":              {RequestChannel: "udp"},
		"MessageTimeout=-1s":          {MessageTimeout: -time.Second},
		"Name has 101 bytes":          {Name: strings.Repeat("n", 101)},
	} {
		_, err := New(nil, cfg)
		assert.ErrorContains(t, err, want)
	}
}

func TestAnIdlePollAllocatesNothing(t *testing.T) {
	c := newScript(t).connected(Config{})
	now := c.now
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		now = now.Add(checkInterval)
		if work, err := c.Poll(now); work != 0 || err != nil {
			t.Error(work, err)
		}
	}))
}
