package consensus

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/routine"
)

func FuzzMemberList(f *testing.F) {
	for _, text := range []string{
		"0,a:1,a:2,a:3,a:0,a:5|1,[::1]:1,b:2,b:3,b:4,b:5,,b:7|", " 2147483647 ,a:1,a:2,a:3,a:4,a:5", "-1,a:1,a:2,a:3,a:4,a:65536", "|", "0,,,,,,,,",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		members, err := ParseMembers(text)
		if err != nil {
			require.ErrorContains(t, err, "member")
			return
		}
		again, err := ParseMembers(members.String())
		require.NoError(t, err)
		require.Equal(t, members, again)
	})
}

func FuzzResponseChannel(f *testing.F) {
	for _, params := range []string{"term-length=1g", "term-length=1gb", "term-length= 1g", "linger=1000s|tags=1,2|session-id=tag:2", "mtu=8k"} {
		f.Add("aeron:udp?endpoint=client:1|" + params)
	}
	f.Fuzz(func(t *testing.T, requested string) {
		uri, err := trimResponse(requested)
		if err != nil {
			require.ErrorIs(t, err, channel.ErrInvalid)
			return
		}
		length, err := uri.Size(channel.TermLength)
		require.NoError(t, err)
		require.LessOrEqual(t, length, int64(maxResponseTerm))
		require.False(t, uri.Has(channel.Linger) || uri.Has(channel.Tags))
		require.NotRegexp(t, "^tag:", uri.Get(channel.SessionID))
	})
}

func FuzzPulse(f *testing.F) {
	sound := pulse{version: pulseVersion, capabilities: pulseCapabilities, digests: []int64{1, 2}}
	sound.snapshot.Services = []int64{3}
	fuzztest.Seed(f, sound.append(nil), 256)
	f.Fuzz(func(t *testing.T, message []byte) {
		var heard, again pulse
		var err error
		fuzztest.Bounded(t, len(message), func() { err = heard.decode(message) })
		if err != nil {
			require.ErrorIs(t, err, errNoPulse)
			return
		}
		require.NoError(t, again.decode(heard.append(nil)))
		require.Equal(t, heard, again)
	})
}

// FuzzSnapshotAndLog loads a snapshot, applies entries, and then needs the state to survive a snapshot of its own.
func FuzzSnapshotAndLog(f *testing.F) {
	const first = math.MinInt64
	snapshot := fuzztest.Join(
		&clustermsg.SnapshotMarker{TypeID: clusterenv.ModuleSnapshot, Mark: clustermsg.SnapshotMarkBegin},
		&clustermsg.ConsensusModule{NextSessionID: 3},
		&clustermsg.ClusterSession{ClusterSessionID: 2, ResponseChannel: []byte("aeron:ipc")},
		&clustermsg.Timer{CorrelationID: 1, Deadline: 5},
		&clustermsg.PendingMessageTracker{NextServiceSessionID: first + 2, LogServiceSessionID: first},
		&clustermsg.SessionMessageHeader{ClusterSessionID: first + 1},
		&clustermsg.SnapshotMarker{TypeID: clusterenv.ModuleSnapshot, Mark: clustermsg.SnapshotMarkEnd})
	log := fuzztest.Join(
		&clustermsg.SessionMessageHeader{ClusterSessionID: first + 1},
		&clustermsg.NewLeadershipTermEvent{LeadershipTermID: 1},
		&clustermsg.SessionOpenEvent{ClusterSessionID: 3, ResponseChannel: []byte("aeron:ipc")},
		&clustermsg.SessionCloseEvent{ClusterSessionID: 2},
		&clustermsg.TimerEvent{CorrelationID: 1},
		&clustermsg.ClusterActionRequest{Action: clustermsg.ClusterActionSnapshot})
	for damaged := range fuzztest.Damaged(snapshot, len(snapshot)) {
		f.Add(damaged, log)
	}
	for damaged := range fuzztest.Damaged(log, len(log)) {
		f.Add(snapshot, damaged)
	}
	f.Fuzz(func(t *testing.T, snapshotInput, logInput []byte) {
		fuzztest.Bounded(t, len(snapshotInput)+len(logInput), func() {
			s, err := loadMessages(t, fuzztest.Split(snapshotInput))
			if err != nil {
				require.NotEqual(t, snapshot, snapshotInput, err)
				return
			}
			for _, entry := range fuzztest.Split(logInput) {
				if s.apply(entry, 0) != nil {
					break
				}
			}
			again, err := loadMessages(t, saveMessages(t, s))
			require.NoError(t, err)
			require.Len(t, again.sessions, len(s.sessions))
			require.Equal(t, s.timers.sorted(), again.timers.sorted())
			require.Equal(t, s.outboxes[0].waiting.Size(), again.outboxes[0].waiting.Size())
		})
	})
}

func loadMessages(t *testing.T, messages [][]byte) (*state, error) {
	s := newState(&settings{Config: Config{TimeUnit: time.Millisecond}, Seat: Seat{Services: 1}}, 0)
	return s, fuzztest.Run(t, func(r *routine.Routine) error {
		return clusterenv.ReadSnapshotFrom(r, fuzztest.NewImage(messages), func() error { return nil }, s.load)
	})
}

func saveMessages(t *testing.T, s *state) [][]byte {
	var sink fuzztest.Sink
	require.NoError(t, fuzztest.Run(t, func(r *routine.Routine) error {
		return clusterenv.WriteSnapshotTo(r, &sink, func(w *clusterenv.SnapshotWriter) error { return s.save(w, 0, func(error) {}) })
	}))
	return sink.Messages
}
