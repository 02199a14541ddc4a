package archive

import (
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/archive"
)

func (s *session) replicate(id int64, params archive.ReplicationParams) int64 {
	s.Helper()
	return s.must(s.client.Replicate(s.ctx, id, s.peer.controlChannel(), controlStream, params))
}

// copied waits for a replication to end and its copy to stop, and returns the copy's id.
func (s *session) copied() int64 {
	s.Helper()
	s.signal(archive.SignalReplicateEnd)
	return s.signal(archive.SignalStop).RecordingID
}

var replicateCases = cases{
	"copies a stopped recording": func(s *session) {
		src := s.peer.open(s.T)
		want := src.describe(src.stopped(300))
		replicationID := s.replicate(want.ID, archive.ReplicationParams{})
		assert.Equal(s, replicationID, s.signal(archive.SignalSync).CorrelationID)
		got := s.describe(s.copied())
		want.ID, want.StopTime = got.ID, got.StopTime
		assert.Equal(s, want, got)
		s.holds(got.ID, 0, 300)
	},
	"stops at a position and goes on later": func(s *session) {
		id := s.peer.open(s.T).stopped(200)
		s.replicate(id, archive.ReplicationParams{StopPosition: 70 * span, SessionID: new(newStream()), MaxIOLength: 8192})
		copied := s.copied()
		s.holds(copied, 0, 70)
		s.replicate(id, archive.ReplicationParams{DstRecordingID: &copied, SessionID: new(newStream())})
		assert.Equal(s, copied, s.copied())
		s.holds(copied, 0, 200)
	},
	"follows an active recording until stopped": func(s *session) {
		src := s.peer.open(s.T)
		f := src.append(src.start(ipc), 10)
		replicationID := s.replicate(f.id, archive.ReplicationParams{
			ChannelTag: s.aeron.NextCorrelationID(), SubscriptionTag: s.aeron.NextCorrelationID(),
		})
		copied := s.signal(archive.SignalExtend).RecordingID
		require.NoError(s, s.client.AwaitRecorded(s.ctx, copied, src.append(f, 200).Position()))
		require.NoError(s, s.client.StopReplication(s.ctx, replicationID))
		s.holds(s.copied(), 0, 210)
		assert.ErrorIs(s, s.client.StopReplication(s.ctx, replicationID), archive.CodeUnknownReplication)
	},
	"merges with the live stream": func(s *session) {
		src := s.peer.open(s.T)
		f, destination := src.startLive()
		s.replicate(src.append(f, 200).id, archive.ReplicationParams{LiveDestination: destination})
		copied := s.signal(archive.SignalMerge).RecordingID
		// With the source's recording stopped, the rest can only come from the live stream.
		src.stop(f)
		src.write(f, 100)
		require.NoError(s, s.client.AwaitRecorded(s.ctx, copied, f.Position()))
		f.Close()
		s.holds(s.copied(), 0, 300)
	},
	"copies over a response channel": func(s *session) {
		routed := s.peer.responseChannel()
		s.replicate(s.peer.open(s.T).stopped(100), archive.ReplicationParams{ReplicationChannel: routed, SrcResponseChannel: routed})
		s.holds(s.copied(), 0, 100)
	},
	"a refusal by the source reaches the watch": func(s *session) {
		replicationID := s.replicate(noSuchID, archive.ReplicationParams{Credentials: []byte("open sesame")})
		late := s.lateError()
		assert.Equal(s, archive.CodeUnknownRecording, late.Code)
		assert.Equal(s, replicationID, late.CorrelationID)
		s.replicate(0, archive.ReplicationParams{Credentials: []byte("barley")})
		assert.Equal(s, archive.CodeReplicationConnectionFailure, s.lateError().Code)
	},
}
