package clustersim

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

// addressedClient listens at an address and not at a name, and counts its replies.
func (s *scene) addressedClient(replies *int) *clusterclient.Client {
	process := s.outside.Start()
	client, err := clusterclient.New(process.Env("client").Streams, clusterclient.Config{
		Endpoints: s.list.IngressEndpoints(), EgressChannel: fmt.Sprintf("aeron:udp?endpoint=%s:0", s.outside.Addr),
		OnMessage: func([]byte, int64) stream.Action {
			*replies++
			return stream.Continue
		},
	})
	require.NoError(s.t, err)
	process.Add("client", client)
	s.await("the session", client.Connected)
	return client
}

func TestAStrangerThatIsFirstAtANewLeaderDoesNotGetAClientsSession(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		replies, stranger := 0, s.AddHost("stranger")
		client, strangers := s.addressedClient(&replies), map[*member]babbler{}
		for _, m := range s.others(s.first) {
			strangers[m] = s.babbler(stranger, toEndpoint(s.list[m.id].Ingress), 101)
		}
		s.first.Crash()
		leader := s.awaitLeader()
		strangers[leader].say((&clustermsg.SessionCloseRequest{LeadershipTermID: leader.status.Term, ClusterSessionID: client.SessionID()}).Append(nil))

		s.await("the client to follow", func() bool { return client.TermID() == leader.status.Term && client.Connected() || client.Err() != nil })
		s.pass(3 * time.Second)
		require.NoError(s.t, client.Offer(request{Number: 1}.encode()))
		s.await("the reply", func() bool { return replies == 1 })
		require.NoError(s.t, client.Close())
	})
}

func TestASessionMayBeTakenUpFromAnotherAddressAfterAMoment(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		id := s.addressedClient(new(int)).SessionID()
		s.user.stop()
		s.Isolate(s.outside)
		s.first.Crash()
		leader := s.awaitLeader()
		header := clustermsg.SessionMessageHeader{LeadershipTermID: leader.status.Term, ClusterSessionID: id}
		s.babbler(s.AddHost("gateway"), toEndpoint(s.list[leader.id].Ingress), 101).say(append(header.Append(nil), request{Number: 1}.encode()...))
		s.await("the message", func() bool { return leader.services[0].Sessions[id].Number == 1 })
		s.outside.Crash()
	})
}
