package archiveserver_test

import (
	"bytes"
	"encoding/binary"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/stream"
)

// logged waits for a text to appear in the mark file's error log.
func (n *node) logged(text string) {
	n.t.Helper()
	n.Run(2 * time.Second)
	mark, err := markfile.Read(n.host.Disk.Mount(), markfile.Place{Kind: markfile.Archive, Dir: dir})
	require.NoError(n.t, err)
	require.Contains(n.t, markfile.Report(mark.Errors), text)
}

func (u *user) offer(pub stream.Publication, msg []byte) {
	u.t.Helper()
	u.until("an offer", func() bool {
		_, err := pub.Offer(msg, nil)
		return err == nil
	})
}

func TestUnknownHostIsRefusedAndToldWhichSettingWouldAllowIt(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	u := n.visit(n.AddHost("b"), n, "")
	require.ErrorIs(t, u.Err(), archiveclient.CodeAuthenticationRejected)
	require.ErrorContains(t, u.Err(), "skein.archive.allowed.hosts")
	n.logged("skein.archive.allowed.hosts")
}

func TestAllowedHostMayReadButNotChange(t *testing.T) {
	n := newNode(t, archiveserver.Config{AllowedHosts: []string{"gone", "b"}})
	s := n.record().send(10).stop()
	u := n.visit(n.AddHost("b"), n, "")
	n.AddHost("c")
	require.Equal(t, span(0, 10), u.replayOn("aeron:udp?endpoint=b:9000", s.id, everything).all())

	for _, call := range []*archiveclient.Call{
		u.Truncate(s.id, 0), u.PurgeRecording(s.id), u.PurgeSegments(s.id, 0), u.DetachSegments(s.id, 0), u.AttachSegments(s.id),
		u.DeleteDetachedSegments(s.id), u.MigrateSegments(s.id, s.id), u.UpdateChannel(s.id, "aeron:ipc"), u.StopRecording(s.id),
		u.StartRecording("aeron:ipc", 1, archiveclient.Local, true), u.StopRecordingChannel("aeron:ipc", 1),
		u.ExtendRecording(s.id, "aeron:ipc", dataStream, archiveclient.Local, true), u.StopRecordingSubscription(1),
		u.Replicate(0, controlOf("b"), 10, archiveclient.ReplicationParams{}), u.StopReplication(1),
	} {
		u.refused(call, archiveclient.CodeUnauthorisedAction, "skein.archive.secret")
	}
	for _, uri := range []string{
		"aeron:ipc", "aeron:udp?endpoint=c:9000", "aeron:udp?endpoint=127.0.0.1:9000", "aeron:udp?tags=1",
		"aeron:udp?control=a:9000|control-mode=dynamic", "aeron:udp?control=a:9000|endpoint=b:9000",
	} {
		u.refused(u.StartReplay(s.id, uri, replayStream, everything), archiveclient.CodeUnauthorisedAction, "may not have the archive send to")
	}

	live := n.record().send(1)
	others := n.replay(live.id, everything)
	u.do(u.StopReplay(others.id))
	u.do(u.StopAllReplays(archiveclient.Null))
	live.send(1)
	others.reach(2)
}

func TestNothingIsSentToAThirdHostThatAStrangerNames(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	stranger := n.connect(n.AddHost("b"), archiveclient.Config{})
	third := n.connect(n.AddHost("c"), archiveclient.Config{})
	sub := added(third, third.streams.AddSubscription("aeron:udp?endpoint=c:9000", 20))
	connect := archivemsg.AuthConnectRequest{
		ResponseStreamID: 20, Version: archiveclient.ProtocolVersion, ResponseChannel: []byte("aeron:udp?endpoint=c:9000"),
	}
	stranger.offer(added(stranger, stranger.streams.AddExclusivePublication(n.cfg.ControlChannel, 10)), connect.Append(nil))
	n.logged("neither the client's nor in skein.archive.allowed.hosts")
	require.Empty(t, sub.Images())
}

func TestSecretGivesFullRightsFromAnywhere(t *testing.T) {
	n := newNode(t, archiveserver.Config{Secret: []byte("open"), AllowedHosts: []string{"b"}})
	s := n.record().send(10).stop()
	require.ErrorIs(t, n.visit(n.AddHost("b"), n, "shut").Err(), archiveclient.CodeAuthenticationRejected)
	u := n.visit(n.AddHost("c"), n, "open")
	u.do(u.PurgeRecording(s.id))
}

func TestAuthenticatorChallengesAndAuthoriserRefuses(t *testing.T) {
	n := newNode(t, archiveserver.Config{
		Authenticate: func(login archiveserver.Login) archiveserver.Verdict {
			if login.Source != "aeron:ipc" && login.Challenge == nil {
				return archiveserver.Verdict{Challenge: []byte("again?")}
			}
			return archiveserver.Verdict{Accept: string(login.Credentials) != "eve", Principal: login.Credentials}
		},
		Authorise: func(principal []byte, action archiveserver.Action) bool {
			return string(principal) != "bob" || action.Name != "purge recording"
		},
	})
	s, elsewhere := n.record().send(10).stop(), n.AddHost("b")
	require.ErrorIs(t, n.visit(elsewhere, n, "eve").Err(), archiveclient.CodeAuthenticationRejected)
	require.ErrorContains(t, n.visit(elsewhere, n, "").Err(), "skein.archive.allowed.hosts", "anonymous logins have their host's rights")
	bob := n.visit(elsewhere, n, "bob")
	bob.do(bob.Truncate(s.id, 0))
	bob.refused(bob.PurgeRecording(s.id), archiveclient.CodeUnauthorisedAction, "Authorise")
}

func TestOldConnectRequestGoesThroughTheAuthenticator(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	n.cfg.Authenticate = func(archiveserver.Login) archiveserver.Verdict { return archiveserver.Verdict{} }
	require.NoError(t, n.process.Stop())
	require.NoError(t, n.tryStart())
	connect := archivemsg.ConnectRequest{ResponseStreamID: 20, Version: archiveclient.ProtocolVersion, ResponseChannel: []byte("aeron:ipc")}
	n.offer(added(n.user, n.streams.AddExclusivePublication(dataChannel, 10)), connect.Append(nil))
	n.logged("authentication rejected")
}

func TestRequestIsTakenOnlyFromThePublicationThatOpenedTheSession(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(10).stop()
	other := added(n.user, n.streams.AddExclusivePublication(dataChannel, 10))
	n.offer(other, (&archivemsg.PurgeRecordingRequest{ControlSessionID: n.ControlSessionID(), RecordingID: s.id}).Append(nil))
	n.offer(other, (&archivemsg.CloseSessionRequest{ControlSessionID: n.ControlSessionID()}).Append(nil))
	n.logged("another publication opened")
	n.holds(s.id, span(0, 10))

	replay := archivemsg.ReplayRequest{
		ControlSessionID: n.ControlSessionID(), CorrelationID: -5, Length: archiveclient.Follow, ReplayStreamID: 9,
		ReplayToken: n.do(n.ReplayToken(s.id)), ReplayChannel: []byte("aeron:ipc"),
	}
	sub := added(n.user, n.streams.AddSubscription("aeron:ipc", 9))
	n.offer(other, replay.Append(nil))
	n.until("a replay by token", func() bool { return len(sub.Images()) == 1 })
	n.Run(6 * time.Second)
	n.offer(other, replay.Append(nil))
	require.ErrorContains(t, n.failure(), "expired replay token")
}

func TestSessionLimitIsNamed(t *testing.T) {
	n := newNode(t, archiveserver.Config{MaxSessions: 1})
	u := n.connect(n.host, archiveclient.Config{})
	n.until("a refusal", func() bool { return u.Err() != nil })
	require.ErrorContains(t, u.Err(), "skein.archive.max.sessions")
}

// rawSession opens a session that the test speaks for, and whose responses it reads only when it calls read.
func rawSession(n *node, version int32) (pub stream.Publication, first archivemsg.ControlResponse, read func() int) {
	pub = added(n.user, n.streams.AddExclusivePublication(dataChannel, 10))
	inbox := stream.NewInbox(added(n.user, n.streams.AddSubscription("aeron:ipc", 21)), func(msg []byte, _ *stream.Reader) stream.Action {
		if first.ControlSessionID == 0 {
			_, _ = first.Decode(bytes.Clone(msg))
		}
		return stream.Continue
	})
	n.offer(pub, (&archivemsg.AuthConnectRequest{ResponseStreamID: 21, Version: version, ResponseChannel: []byte("aeron:ipc")}).Append(nil))
	read = func() int { return inbox.Poll(termLength) }
	n.until("a response", func() bool { return read() > 0 })
	return pub, first, read
}

func TestClientOfAnotherMajorVersionIsRefused(t *testing.T) {
	_, response, _ := rawSession(newNode(t, archiveserver.Config{}), 2<<16)
	require.Equal(t, "invalid client version 2.0.0, archive is 1.12.0", string(response.ErrorMessage))
}

func TestClientThatStopsReadingLosesOnlyItsOwnSession(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	s := n.record().send(1).stop()
	pub, response, _ := rawSession(n, archiveclient.ProtocolVersion)
	for range 500 {
		n.offer(pub, (&archivemsg.ListRecordingRequest{ControlSessionID: response.ControlSessionID}).Append(nil))
	}
	n.holds(s.id, span(0, 1))
	n.Run(5 * time.Second)
	n.logged("the client has read no response for 5s")
}

// Requests of every template are cut short and filled with extreme numbers.
func TestMalformedRequestsLeaveTheArchiveServing(t *testing.T) {
	n := newNode(t, archiveserver.Config{})
	n.record().send(100).stop()
	n.record().send(100)
	pub, response, read := rawSession(n, archiveclient.ProtocolVersion)
	n.steps = append(n.steps, read)
	extremes := []int64{0, 0, 0, 1, 1, -1, -1, -2, 32, dataStream, segmentLength, 1 << 31, 1<<63 - 32, 1<<63 - 1, -1 << 63}
	texts := []string{"", "aeron:ipc", "aeron:udp", "aeron:udp?endpoint=a:0", "../../x", "aeron:ipc?session-id=x|linger=-1", "aeron:\x00"}
	le := binary.LittleEndian
	for range 20000 {
		template := uint16(n.Rand.IntN(110))
		if template == archivemsg.CloseSessionRequestID {
			continue
		}
		blockLength := 8 + 4*n.Rand.IntN(18)
		msg := le.AppendUint16(le.AppendUint16(le.AppendUint16(le.AppendUint16(nil, uint16(blockLength)), template), archivemsg.SchemaID), 13)
		for msg = le.AppendUint64(msg, uint64(response.ControlSessionID)); len(msg) < 8+blockLength; {
			msg = le.AppendUint64(msg, uint64(extremes[n.Rand.IntN(len(extremes))]))
		}
		msg = msg[:8+blockLength]
		for range 5 {
			text := texts[n.Rand.IntN(len(texts))]
			msg = append(le.AppendUint32(msg, uint32(len(text))), text...)
		}
		if n.Rand.IntN(4) == 0 {
			msg = msg[:1+n.Rand.IntN(len(msg))]
		}
		n.offer(pub, msg)
	}
	n.Run(30 * time.Second)
	require.NoError(t, n.process.Err())
	n.restart()
	n.holds(n.record().send(3).stop().id, span(0, 3))
	names, err := n.host.Disk.Mount().List("/")
	require.NoError(t, err)
	require.Equal(t, []string{"archive"}, names)
}

// Such a stream would come from this host, and so pass the other's check of its sources.
func TestRefusalIsNotSentToAnAllowedHostThatAStrangerNames(t *testing.T) {
	n := newNode(t, archiveserver.Config{AllowedHosts: []string{"c"}})
	stranger := n.connect(n.AddHost("b"), archiveclient.Config{})
	member := n.connect(n.AddHost("c"), archiveclient.Config{})
	sub := added(member, member.streams.AddSubscription("aeron:udp?endpoint=c:9000", 20))
	connect := archivemsg.AuthConnectRequest{
		ResponseStreamID: 20, Version: archiveclient.ProtocolVersion, ResponseChannel: []byte("aeron:udp?endpoint=c:9000"),
	}
	stranger.offer(added(stranger, stranger.streams.AddExclusivePublication(n.cfg.ControlChannel, 10)), connect.Append(nil))
	n.logged("skein.archive.allowed.hosts")
	require.Empty(t, sub.Images())
}
