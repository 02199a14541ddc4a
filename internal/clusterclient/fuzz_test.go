package clusterclient_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/handover"
	"github.com/skein/skein/internal/stream"
)

// FuzzEgress has the leader itself send anything, before or after it opens the session.
func FuzzEgress(f *testing.F) {
	for _, message := range []fuzztest.Message{
		&clustermsg.SessionMessageHeader{ClusterSessionID: sessionID},
		&clustermsg.NewLeaderEvent{ClusterSessionID: sessionID, LeadershipTermID: 1, LeaderMemberID: 1, IngressEndpoints: []byte(endpoints)},
		&clustermsg.SessionEvent{ClusterSessionID: sessionID, Code: clustermsg.EventCodeClosed, Detail: []byte("\n")},
		&clustermsg.AdminResponse{ClusterSessionID: sessionID},
		&handover.Notice{SessionID: sessionID},
	} {
		for damaged := range fuzztest.Damaged(fuzztest.Join(message), 44) {
			f.Add(damaged, len(damaged)%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, input []byte, early bool) {
		s, messages := newScene(t, 1, 0), fuzztest.Split(input)
		defer s.Close()
		leader := s.members[0]
		leader.onConnect = func(request *clustermsg.SessionConnectRequest) encodable {
			if early {
				leader.outbox = append(leader.outbox, messages...)
			}
			return leader.event(request.CorrelationID, clustermsg.EventCodeOK, "")
		}
		s.dial(clusterclient.Config{OnAdminResponse: func(int64, error) {}, OnMessage: func(payload []byte, _ int64) stream.Action {
			require.True(t, slices.ContainsFunc(messages, func(m []byte) bool {
				var header clustermsg.SessionMessageHeader
				n, err := header.Decode(m)
				return err == nil && header.ClusterSessionID == s.client.SessionID() && slices.Equal(m[n:], payload)
			}), "a reply that was never sent to this session")
			return stream.Continue
		}})
		s.await(func() bool { return s.client.State() != clusterclient.Connecting })
		if !early {
			leader.outbox = append(leader.outbox, messages...)
		}
		fuzztest.Bounded(t, len(input), func() { s.Run(100 * time.Millisecond) })
		if err := s.client.Err(); err != nil {
			require.ErrorIs(t, err, clusterclient.ErrClosed)
			require.NotContains(t, err.Error(), "\n")
		}
	})
}

func FuzzEndpoints(f *testing.F) {
	for _, list := range []string{endpoints, "0=[::1]:1,", "0=a:1,0=a:2", "2147483648=a:1", "0=a:0", ","} {
		f.Add(list)
	}
	f.Fuzz(func(t *testing.T, list string) {
		members, err := clusterclient.ParseEndpoints(list)
		require.NotEqual(t, err != nil, len(members) > 0)
		for _, m := range members {
			require.GreaterOrEqual(t, m.ID, int32(0))
			require.Contains(t, list, "="+m.Endpoint)
		}
	})
}
