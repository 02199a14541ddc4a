package clustersim

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/stream"
)

// babbler is a broken program with a publication to one stream.
type babbler struct {
	*scene
	pub stream.Publication
}

func (s *scene) babbler(from *sim.Host, channel string, streamID int32) babbler {
	adding := from.Start().Env("babbler").Streams.AddExclusivePublication(channel, streamID)
	var pub stream.Publication
	s.await("a stream to "+channel, func() bool {
		pub, _, _ = adding.Poll()
		return pub != nil && pub.IsConnected()
	})
	// The oracle would take what it says for a member's votes.
	tap := s.Network.Tap
	s.Network.Tap = func(p *simaeron.Packet) {
		if p.SessionID != pub.Info().SessionID || p.From.Addr() != from.Addr {
			tap(p)
		}
	}
	return babbler{s, pub}
}

func toEndpoint(endpoint string) string { return "aeron:udp?term-length=64k|endpoint=" + endpoint }

func (b babbler) say(message []byte) {
	b.await("room to babble", func() bool {
		_, err := b.pub.Offer(message, nil)
		return !errors.Is(err, stream.ErrRetry)
	})
}

// babble sends one of kinds with absurd fields, and now and then cut short, damaged or of another schema.
func (b babbler) babble(kinds []fuzztest.Message, numbers []int64) {
	texts := []string{
		"", "\x00", "aeron:", "aeron:ipc", "aeron:udp", "aeron-spy:aeron:udp?endpoint=n0:9002", "0=n0:9000,0=", strings.Repeat("=|", 1000),
		"aeron:udp?endpoint=n1:9001", "aeron:udp?endpoint=n2:9000", "aeron:udp?endpoint=nowhere:1", "aeron:udp?endpoint=stranger:1|term-length=1gb",
		"aeron:udp?endpoint=stranger:2|linger=100000s|tags=1,2", "aeron:udp?endpoint=stranger:3|control=n0:9003", "aeron:udp?endpoint=stranger:99999",
	}
	message := fuzztest.Absurd(b.Rand, kinds[b.Rand.IntN(len(kinds))], numbers, texts)
	switch b.Rand.IntN(8) {
	case 0:
		message = message[:b.Rand.IntN(len(message))]
	case 1:
		message[b.Rand.IntN(len(message))] ^= 0x80
	case 2:
		message[4]++
	}
	b.say(message)
}

func memberKinds() []fuzztest.Message {
	return []fuzztest.Message{
		new(clustermsg.CanvassPosition), new(clustermsg.RequestVote), new(clustermsg.Vote), new(clustermsg.NewLeadershipTerm),
		new(clustermsg.AppendPosition), new(clustermsg.CommitPosition), new(clustermsg.CatchupPosition),
		new(clustermsg.TerminationPosition), new(clustermsg.TerminationAck),
	}
}

func everyKind() []fuzztest.Message {
	return append(memberKinds(),
		new(clustermsg.StopCatchup), new(clustermsg.BackupQuery), new(clustermsg.HeartbeatRequest), new(clustermsg.SessionMessageHeader),
		new(clustermsg.SessionConnectRequest), new(clustermsg.SessionConnectRequest), new(clustermsg.ChallengeResponse), new(clustermsg.SessionKeepAlive),
		new(clustermsg.SessionCloseRequest), new(clustermsg.AdminRequest), new(clustermsg.AdminResponse), new(clustermsg.SessionEvent),
		new(clustermsg.NewLeaderEvent), new(clustermsg.Challenge), new(clustermsg.ScheduleTimer), new(clustermsg.CancelTimer),
		new(clustermsg.CloseSession), new(clustermsg.ServiceAck), new(clustermsg.ClusterMembersQuery), new(clustermsg.JoinLog),
		new(clustermsg.ServiceTerminationPosition), new(clustermsg.RequestServiceAck),
		new(archivemsg.AuthConnectRequest), new(archivemsg.ConnectRequest), new(archivemsg.ReplayRequest), new(archivemsg.TruncateRecordingRequest))
}

// absurdNumbers also has the true term and position, the members' and the session's ids, and the inner streams.
func (s *scene) absurdNumbers() []int64 {
	return append([]int64{s.first.status.Term, s.first.status.AppendPosition, 0, 1, 2, 10, 100, 101, 105, 108}, fuzztest.Extremes...)
}

// undisturbed needs the leader, the user's session and its replies to outlast rounds of trouble, in bounded memory.
func (s *scene) undisturbed(rounds int, trouble func()) {
	term, session, allocated := s.first.status.Term, s.user.client, fuzztest.Allocated()
	for range rounds {
		trouble()
		s.user.exchange(request{Offer: 20, TimerMillis: 5})
	}
	require.Less(s.t, fuzztest.Allocated()-allocated, uint64(256<<20))
	require.Same(s.t, session, s.user.client)
	for _, m := range s.members {
		require.True(s.t, m.serving())
		require.Equal(s.t, term, m.status.Term)
	}
}

func TestNothingThatAStrangerSendsDisturbsTheClusterOrItsClient(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		var egress string
		s.Network.Drop = func(p *simaeron.Packet) bool {
			if p.Kind == simaeron.Data && p.StreamID == 102 {
				egress = p.To.String()
			}
			return false
		}
		s.user.exchange(request{})
		s.Network.Drop = nil

		before := s.first.Driver().Resources()
		stranger, numbers := s.AddHost("stranger"), s.absurdNumbers()
		var babblers []babbler
		for _, m := range s.list {
			babblers = append(babblers, s.babbler(stranger, toEndpoint(m.Ingress), 101),
				s.babbler(stranger, toEndpoint(m.Consensus), 108), s.babbler(stranger, toEndpoint(m.Consensus), 10108),
				s.babbler(stranger, toEndpoint(m.Archive), 10))
		}
		// A client takes whoever names its session for the cluster.
		toClient := s.babbler(stranger, toEndpoint(egress), 102)
		otherSessions := slices.DeleteFunc(slices.Clone(numbers), func(n int64) bool { return n&math.MaxInt32 == s.user.client.SessionID() })
		s.undisturbed(30, func() {
			for range 20 {
				for _, b := range babblers {
					b.babble(everyKind(), numbers)
				}
				toClient.babble(everyKind(), otherSessions)
			}
		})
		require.Len(s.t, s.first.services[0].Sessions, 1)

		late := s.addUser()
		late.exchange(request{})
		late.stop()
		stranger.Crash()
		s.pass(40 * time.Second)
		require.LessOrEqual(s.t, s.first.Driver().Resources(), before)
	})
}

// A container cannot tell its module from another program on their driver, so it may stop.
func TestAbsurdOrdersToAServiceAtWorstStopItsMember(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		m := s.others(s.first)[0]
		for range 5 {
			m.process.OnError = func(err error) { require.NotErrorAs(s.t, err, new(*service.PanicError)) }
			b := s.babbler(m.Host, "aeron:ipc", 104)
			for range 30 {
				b.babble(everyKind(), s.absurdNumbers())
				s.user.exchange(request{})
			}
			m.Crash()
			m.start()
			s.await("every member", s.settled)
		}
	})
}

func TestAFloodOfConnectsHoldsFewResourcesAndShutsOutOnlyItsSender(t *testing.T) {
	for name, flood := range map[string]struct {
		host    string
		streams int
		version int32
	}{
		"never completed, from the client's own host": {"outside", 1, 0},
		"never completed, on many streams":            {"stranger", 40, 0},
		"refused at once":                             {"stranger", 1, 9 << 16},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, 1, nil, func(s *scene) {
				from := s.outside
				if flood.host != from.Name {
					from = s.AddHost(flood.host)
				}
				var babblers []babbler
				for range flood.streams {
					babblers = append(babblers, s.babbler(from, toEndpoint(s.list[0].Ingress), 101))
				}
				listener, before := from.Start().Env("listener").Streams, s.first.Driver().Resources()
				var late *user
				for i := range int32(300) {
					channel := fmt.Sprintf("aeron:udp?endpoint=%s:7000", from.Name)
					if flood.version != 0 {
						listener.AddSubscription(channel, 1000+i)
					}
					babblers[int(i)%len(babblers)].say((&clustermsg.SessionConnectRequest{
						ResponseStreamID: 1000 + i, Version: flood.version, ResponseChannel: []byte(channel),
					}).Append(nil))
					if i == 200 {
						late = s.addUser()
					}
					s.pass(5 * time.Millisecond)
					require.Less(s.t, s.first.Driver().Resources()-before, 3*(10+16))
				}
				require.True(s.t, late.connected(), "its first attempt should have succeeded")
			})
		})
	}
}

func TestAClientCannotHaveTheLeaderSendIntoAMembersStreamsOrBindItsPorts(t *testing.T) {
	play(t, 3, nil, func(s *scene) {
		b, other, own := s.babbler(s.outside, toEndpoint(s.list[s.first.id].Ingress), 101), s.list[s.others(s.first)[0].id], s.list[s.first.id]
		s.pass(10 * time.Second)
		before := s.first.Driver().Resources()
		streams := []int32{108, 10108, 101, 10, 100, 7, 8}
		for i, params := range []string{
			other.Consensus, other.Consensus, other.Ingress, other.Archive, "n1:40000", "outside:1|control=" + own.Log, "outside:1|interface=" + own.Catchup + "/24",
		} {
			b.say((&clustermsg.SessionConnectRequest{ResponseStreamID: streams[i], ResponseChannel: []byte(toEndpoint(params))}).Append(nil))
		}
		s.pass(time.Second)
		require.Equal(s.t, before, s.first.Driver().Resources())
	})
}
