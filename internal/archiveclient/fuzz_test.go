package archiveclient

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/fuzztest"
)

// FuzzReplies needs every call to end, whatever the archive answers. Correlation ids 0 to 2 stand for the calls'.
func FuzzReplies(f *testing.F) {
	for _, message := range []fuzztest.Message{
		&archivemsg.ControlResponse{ControlSessionID: scriptSession, Code: archivemsg.ControlResponseCodeError, ErrorMessage: []byte("no")},
		&archivemsg.RecordingDescriptor{ControlSessionID: scriptSession, CorrelationID: 1},
		&archivemsg.RecordingSubscriptionDescriptor{ControlSessionID: scriptSession, CorrelationID: 1},
		&archivemsg.RecordingSignalEvent{ControlSessionID: scriptSession},
		&archivemsg.RecordingStarted{Channel: []byte("aeron:ipc")},
	} {
		fuzztest.Seed(f, fuzztest.Join(message, message, message), 32)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		s := newScript(t)
		defer s.world.Close()
		c := s.connected(Config{MessageTimeout: 20 * checkInterval, OnSignal: func(signal Signal) { require.NotEmpty(t, signal.Kind.String()) }})
		calls := []*Call{c.StopPosition(0), c.ListRecordings(0, 2), c.StartPosition(0)}
		s.until(func() bool { return len(s.requests) == len(calls) })
		for _, message := range fuzztest.Split(slices.Clone(input)) {
			if len(message) >= 24 && binary.LittleEndian.Uint64(message[16:]) < uint64(len(calls)) {
				binary.LittleEndian.PutUint64(message[16:], uint64(s.requests[message[16]].correlationID))
			}
			if event, ok := DecodeEvent(message); ok {
				require.Contains(t, string(message), event.Channel)
			}
			s.outbox = append(s.outbox, message)
		}
		fuzztest.Bounded(t, len(input), func() {
			for _, call := range calls {
				s.until(call.Done)
			}
		})
		require.LessOrEqual(t, len(calls[1].Recordings()), 2)
	})
}
