package simaeron_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// contract is what cluster logic relies on. The fake and the real driver must both keep it.
var contract = []struct {
	name  string
	check func(*rig)
}{
	{"IPC frames are fragmented and padded", func(r *rig) { framing(r, channel.IPC()) }},
	{"UDP frames are fragmented and padded", func(r *rig) { framing(r, r.udp()) }},
	{"claims, blocks and padding", rawWrites},
	{"bad channels are refused", refusals},
	{"shared publications share a log", sharedPublications},
	{"IPC waits for its slowest subscriber", func(r *rig) { slowestSubscriber(r, channel.IPC(), termLength/2) }},
	{"UDP waits for its slowest subscriber", func(r *rig) { slowestSubscriber(r, r.udp(), termLength) }},
	{"the fastest receiver sets the pace", fastestReceiver},
	{"a late receiver joins where the sender is", lateReceiver},
	{"spies can stand in for receivers", spies},
	{"a replay merges into the live stream", merge},
	{"port 0 is resolved and sessions are filtered", wildcardPort},
	{"IPC ends after its last byte", func(r *rig) { endOfStream(r, channel.IPC()) }},
	{"UDP ends after its last byte", func(r *rig) { endOfStream(r, r.udp()) }},
	{"IPC revocation drops unread data", func(r *rig) { revocation(r, channel.IPC()) }},
	{"UDP revocation drops unread data", func(r *rig) { revocation(r, r.udp()) }},
	{"IPC rejection disconnects", func(r *rig) { rejection(r, channel.IPC()) }},
	{"UDP rejection disconnects", func(r *rig) { rejection(r, r.udp()) }},
	{"a silent session times out and rejoins", func(r *rig) { silence(r, true) }},
	{"a silent session stays out with rejoin=false", func(r *rig) { silence(r, false) }},
	{"a session id clashes until its publication has gone", sessionClash},
	{"a port stays bound until its images have gone", boundPort},
	{"counters", counters},
	{"a closed client releases everything", closedClient},
}

func TestTheFakeKeepsTheContract(t *testing.T) {
	for _, clause := range contract {
		t.Run(clause.name, func(t *testing.T) {
			for seed := range uint64(10) {
				clause.check(fakeRig(t, seed))
			}
		})
	}
}

func headers(frames []byte) (lines []string) {
	for f := frame.Frame(frames); len(f) > 0; f = f[f.Span():] {
		lines = append(lines, fmt.Sprintf("term %d+%d type %d flags %x length %d", f.TermID(), f.TermOffset(), f.Type(), f.Flags(), f.Length()))
	}
	return lines
}

func framing(r *rig, uri channel.URI) {
	const start = 2*termLength - 512
	pub, image := r.pair(uri.AtPosition(start, math.MaxInt32-1, termLength).WithInt(channel.MTU, 256))
	require.Equal(r, stream.ImageInfo{
		SourceIdentity: image.Info().SourceIdentity, CorrelationID: image.Info().CorrelationID, JoinPosition: start,
		SessionID: pub.Info().SessionID, InitialTermID: math.MaxInt32 - 1, TermLength: termLength, MTU: 256,
	}, *image.Info())
	require.Regexp(r, map[bool]string{true: "^aeron:ipc$", false: `^127\.0\.0\.1:\d+$`}[uri.IsIPC()], image.Info().SourceIdentity)

	r.offer(pub, 0)
	end := r.offer(pub, 500)
	require.EqualValues(r, 2*termLength+608, end)
	frames := r.readTo(image, 2*termLength+1)
	require.EqualValues(r, 2*termLength+256, image.Position(), "a frame that starts below the limit is read whole")
	require.Equal(r, []string{
		"term 2147483647+65024 type 1 flags c0 length 32",
		"term 2147483647+65056 type 0 flags c0 length 480",
		"term -2147483648+0 type 1 flags 80 length 256",
		"term -2147483648+256 type 1 flags 0 length 256",
		"term -2147483648+512 type 1 flags 40 length 84",
	}, headers(append(frames, r.readTo(image, end)...)))

	_, err := pub.Offer(nil, make([]byte, pub.Info().MaxMessageLength+1))
	require.Error(r, err)
	require.NotErrorIs(r, err, stream.ErrRetry)
}

func rawWrites(r *rig) {
	pub, image := r.pair(channel.IPC().AtPosition(0, 5, termLength))
	claim := func() (int64, error) {
		payload, position, err := pub.Claim(5)
		copy(payload, "hello")
		return position, err
	}
	r.write(claim)
	require.Zero(r, image.Read(stream.NoLimit, 1024, func(block []byte) int { return len(block) }))
	pub.Commit()
	r.write(claim)
	pub.Abort()
	r.write(func() (int64, error) { return pub.AppendPadding(40) })

	block := make([]byte, 64)
	header := frame.Header{Length: 33, Flags: frame.Unfragmented, Type: frame.TypeData, SessionID: pub.Info().SessionID, StreamID: r.streamID, TermID: 5}
	header.Put(block)
	_, err := pub.OfferBlock(block)
	require.Error(r, err, "the block names the wrong offset")
	header.TermOffset = 224
	header.Put(block)
	end := r.write(func() (int64, error) { return pub.OfferBlock(block) })

	require.Equal(r, 64, image.Read(stream.NoLimit, 1, func(block []byte) int {
		require.Equal(r, "hello", string(frame.Frame(block).Payload()))
		return len(block)
	}))
	require.Equal(r, []string{
		"term 5+64 type 0 flags c0 length 37", "term 5+128 type 0 flags c0 length 72", "term 5+224 type 1 flags c0 length 33",
	}, headers(r.readTo(image, end)))
}

func refusals(r *rig) {
	for _, uri := range []string{
		"aeron:tcp", "aeron:udp", "aeron:udp?endpoint=127.0.0.1:0", "aeron:ipc?term-length=100000", "aeron:ipc?mtu=100",
		"aeron:ipc?term-id=1", "aeron:ipc?init-term-id=1|term-id=1|term-offset=8", "aeron:ipc?init-term-id=2|term-id=1|term-offset=0",
	} {
		_, err := result(r, r.AddExclusivePublication(uri, r.streamID))
		require.Error(r, err, uri)
	}
	uri := r.udp()
	_, err := result(r, r.subscribe(uri).AddDestination(r.udp().String()))
	require.Error(r, err, "the subscription is not manual")
	_, err = result(r, r.AddSubscription(uri.With(channel.Rejoin, "false").String(), r.streamID))
	require.ErrorContains(r, err, "conflicts with existing subscription")
}

func sharedPublications(r *rig) {
	first, second := must(r, r.AddPublication("aeron:ipc", r.streamID)), must(r, r.AddPublication("aeron:ipc", r.streamID))
	require.Equal(r, first.Info().SessionID, second.Info().SessionID)
	_, err := first.Offer(nil, nil)
	require.ErrorIs(r, err, stream.ErrNotConnected)
	image := r.image(r.subscribe(channel.IPC()), first)
	r.offer(first, 1)
	first.Close()
	_, err = first.Offer(nil, nil)
	require.ErrorIs(r, err, stream.ErrClosed)
	require.Len(r, r.readTo(image, r.offer(second, 1)), 128)
	require.False(r, image.IsEndOfStream())
}

// fill writes until position, and checks that the publication then takes no more.
func fill(r *rig, pub stream.Publication, position int64) {
	r.Helper()
	for pub.Position() < position {
		r.offer(pub, 1024-frame.HeaderLength)
	}
	r.sleep(settle)
	_, err := pub.Offer(nil, nil)
	require.ErrorIs(r, err, stream.ErrBackPressured)
}

func slowestSubscriber(r *rig, uri channel.URI, room int64) {
	pub, slow := r.pair(uri)
	fast := r.image(r.subscribe(uri), pub)
	r.readTo(slow, r.offer(pub, 1024-frame.HeaderLength))
	r.readTo(fast, r.offer(pub, 1024-frame.HeaderLength))
	r.sleep(settle)
	late := r.image(r.subscribe(uri), pub)
	require.EqualValues(r, 1024, late.Info().JoinPosition)

	// Limits move in steps, so one small message does not open the window further.
	for pub.Position() < room {
		r.offer(pub, 1024-frame.HeaderLength)
	}
	r.readTo(fast, termLength/2)
	r.sleep(settle)
	require.LessOrEqual(r, pub.Limit(), room+1024)
	r.readTo(slow, termLength/2)
	r.readTo(late, termLength/2)
	r.await("the window to open", func() bool { return pub.Limit() > room+termLength/4 })
}

func fastestReceiver(r *rig) {
	pub, a, b := r.publish(manual()), r.udp(), r.udp()
	subA, subB := r.subscribe(a), r.subscribe(b)
	must(r, pub.AddDestination(a.String()))
	must(r, pub.AddDestination(b.String()))
	fast, stalled := r.image(subA, pub), r.image(subB, pub)
	for pub.Position() < 3*termLength {
		r.readTo(fast, r.offer(pub, 4000))
	}
	require.Zero(r, stalled.Position())
}

func lateReceiver(r *rig) {
	pub, early, late := r.publish(manual()), r.udp(), r.udp()
	must(r, pub.AddDestination(early.String()))
	must(r, pub.AddDestination(late.String()))
	image := r.image(r.subscribe(early), pub)
	position := r.offer(pub, 100)
	r.readTo(image, position)
	r.await("the sender's counter", func() bool {
		const senderPositionType = 2
		return slices.ContainsFunc(slices.Collect(r.Counters().OfType(senderPositionType)), func(c stream.CounterInfo) bool {
			sent, _ := r.Counters().Value(c.ID, pub.Info().RegistrationID)
			return sent == position
		})
	})
	require.Equal(r, position, r.image(r.subscribe(late), pub).Info().JoinPosition)
}

func spies(r *rig) {
	for _, simulate := range []bool{false, true} {
		tags := fmt.Sprint(r.NextCorrelationID(), ",", r.NextCorrelationID())
		pub := r.publish(manual().With(channel.Tags, tags).With(channel.SpiesSimulateConnect, fmt.Sprint(simulate)).AtPosition(1024, 0, termLength))
		tag, _, _ := strings.Cut(tags, ",")
		spy := channel.UDP().With(channel.Tags, tag).WithInt(channel.SessionID, int64(pub.Info().SessionID)).Spy()
		image := r.image(r.subscribe(spy), pub)
		require.Equal(r, "aeron:ipc", image.Info().SourceIdentity)
		require.EqualValues(r, 1024, image.Info().JoinPosition)
		if !simulate {
			r.sleep(settle)
			require.False(r, pub.IsConnected())
			continue
		}
		fill(r, pub, 1024+termLength/2)
		require.EqualValues(r, 1024, r.image(r.subscribe(spy), pub).Info().JoinPosition, "the sender waits for the spies")
		end := pub.Position()
		pub.Close()
		r.await("the end to be known", func() bool { return image.EndOfStreamPosition() == end })
		r.readTo(image, end)
		require.True(r, image.IsEndOfStream())
	}
}

// merge follows a member that catches up: it reads a replay, adds the live log and drops the replay.
func merge(r *rig) {
	live, spyTag := r.udp(), fmt.Sprint(r.NextCorrelationID())
	leader := r.publish(manual().With(channel.Tags, spyTag).With(channel.SpiesSimulateConnect, "true").AtPosition(0, 0, termLength))
	must(r, leader.AddDestination(live.String()))
	session := int64(leader.Info().SessionID)
	recorder := r.image(r.subscribe(channel.UDP().With(channel.Tags, spyTag).Spy()), leader)
	var history []byte
	for i := range 10 {
		history = append(history, r.readTo(recorder, r.offer(leader, 100+i))...)
	}

	shared := channel.UDP().WithInt(channel.Tags, r.NextCorrelationID()).WithInt(channel.SessionID, session).With(channel.Rejoin, "false")
	sub, catchUp := r.subscribe(shared.With(channel.ControlMode, channel.ControlModeManual)), r.udp()
	must(r, sub.AddDestination(catchUp.String()))
	replay := r.publish(catchUp.WithInt(channel.SessionID, session).With(channel.EOS, "false").With(channel.Linger, "0").AtPosition(0, 0, termLength))
	image := r.image(sub, replay)
	service := r.image(r.subscribe(shared), replay)
	r.write(func() (int64, error) { return replay.OfferBlock(history[:5*160]) })
	got := r.readTo(image, 5*160)

	// The live sender starts once it is asked, and fills the gap that the replay left.
	other := r.udp()
	must(r, leader.AddDestination(other.String()))
	r.image(r.subscribe(other), leader)
	must(r, sub.AddDestination(live.String()))
	r.await("both transports", func() bool { return image.ActiveTransportCount() == 2 })
	replay.Close()
	must(r, sub.RemoveDestination(catchUp.String()))
	end := r.offer(leader, 50)
	history = append(history, r.readTo(recorder, end)...)
	require.Equal(r, history, append(got, r.readTo(image, end)...))
	require.Equal(r, history, r.readTo(service, end))
	require.Len(r, sub.Images(), 1)
	leader.Close()
	r.await("the end of the stream", image.IsEndOfStream)
}

func wildcardPort(r *rig) {
	uri, sessionID := channel.UDP().With(channel.Endpoint, "127.0.0.1:0"), must(r, r.NextSessionID(r.streamID))
	sub, other := r.subscribe(uri.WithInt(channel.SessionID, int64(sessionID))), r.subscribe(uri)
	r.await("ports", func() bool { return sub.ResolvedEndpoint() != "" && other.ResolvedEndpoint() != "" })
	require.NotEqual(r, sub.ResolvedEndpoint(), other.ResolvedEndpoint())
	uri = uri.WithResolvedPort(sub.ResolvedEndpoint())
	wanted, unwanted := r.publish(uri.WithInt(channel.SessionID, int64(sessionID))), r.publish(uri)
	r.image(sub, wanted)
	r.sleep(settle)
	require.Len(r, sub.Images(), 1)
	require.False(r, unwanted.IsConnected())
}

func endOfStream(r *rig, uri channel.URI) {
	pub, image := r.pair(uri)
	end := r.offer(pub, 100)
	require.EqualValues(r, math.MaxInt64, image.EndOfStreamPosition())
	pub.Close()
	r.await("the end to be known", func() bool { return image.EndOfStreamPosition() == end })
	r.sleep(6 * settle)
	require.False(r, image.IsEndOfStream() || image.IsClosed(), "there is unread data")
	r.readTo(image, end)
	require.True(r, image.IsEndOfStream())
	r.await("the image to close", image.IsClosed)
	require.True(r, image.IsEndOfStream())
	require.Equal(r, end, image.Position())
}

func revocation(r *rig, uri channel.URI) {
	pub, image := r.pair(uri)
	r.offer(pub, 100)
	pub.Revoke()
	r.await("the image to close", image.IsClosed)
	require.Zero(r, image.Read(stream.NoLimit, 1024, func(block []byte) int { return len(block) }))
}

func rejection(r *rig, uri channel.URI) {
	pub, image := r.pair(uri)
	image.Reject("unwanted")
	r.await("the publisher to be told", func() bool { return !pub.IsConnected() })
	r.await("the image to close", image.IsClosed)
}

func silence(r *rig, rejoin bool) {
	uri := r.udp().WithInt(channel.SessionID, 77)
	sub, pub := r.subscribe(uri.With(channel.Rejoin, fmt.Sprint(rejoin))), r.publish(uri.With(channel.EOS, "false"))
	image := r.image(sub, pub)
	r.readTo(image, r.offer(pub, 1))
	pub.Close()
	r.await("the image to time out", image.IsClosed)
	require.False(r, image.IsEndOfStream())

	pub = r.publish(uri)
	if !rejoin {
		r.sleep(2 * settle)
		require.False(r, pub.IsConnected())
		sub.Close()
		r.await("a new subscription", func() bool {
			var err error
			sub, err = result(r, r.AddSubscription(uri.String(), r.streamID))
			return !errors.Is(err, stream.ErrTemporarilyUnavailable)
		})
	}
	require.NotEqual(r, image.Info().CorrelationID, r.image(sub, pub).Info().CorrelationID)
}

func sessionClash(r *rig) {
	uri := r.udp().WithInt(channel.SessionID, 5)
	pub := r.publish(uri.With(channel.Linger, "2s"))
	r.publish(r.udp().WithInt(channel.SessionID, 5))
	add := func() error {
		_, err := result(r, r.AddExclusivePublication(uri.String(), r.streamID))
		return err
	}
	require.ErrorContains(r, add(), "clashing sessionId=5")
	pub.Close()
	require.ErrorContains(r, add(), "clashing sessionId=5")
	r.await("the old publication to go", func() bool { r.sleep(timerInterval); return add() == nil })
}

func boundPort(r *rig) {
	const socketType = 14
	uri, sub, next := r.udp(), r.subscribe(manual()), r.subscribe(manual())
	sockets := func() int {
		return len(slices.DeleteFunc(slices.Collect(r.Counters().OfType(socketType)), func(c stream.CounterInfo) bool {
			return c.RegistrationID != sub.RegistrationID()
		}))
	}
	must(r, sub.AddDestination(uri.String()))
	r.image(sub, r.publish(uri))
	require.Equal(r, 1, sockets())
	sub.Close()
	_, err := result(r, next.AddDestination(uri.String()))
	require.ErrorContains(r, err, "already in use")
	r.await("the socket to close", func() bool { return sockets() == 0 })
	r.await("the port to be free", func() bool {
		_, err := result(r, next.AddDestination(uri.String()))
		return err == nil
	})
}

func counters(r *rig) {
	counter := must(r, r.AddCounter(1000+r.streamID, []byte("key"), "label"))
	other, _ := r.connect()
	all := other.Counters()
	require.Equal(r, []stream.CounterInfo{{
		ID: counter.ID(), TypeID: 1000 + r.streamID, RegistrationID: counter.RegistrationID(), OwnerID: r.ClientID(),
		Key: append([]byte("key"), bytes.Repeat([]byte{0}, 109)...), Label: "label",
	}}, zeroKeyTails(slices.Collect(all.OfType(1000+r.streamID))))
	counter.Set(4)
	require.False(r, all.CompareAndSet(counter.ID(), counter.RegistrationID()+1, 4, 5))
	require.True(r, all.CompareAndSet(counter.ID(), counter.RegistrationID(), 4, 6))
	require.EqualValues(r, 6, counter.Get())
	counter.Close()
	r.await("the counter to be freed", func() bool {
		_, ok := all.Value(counter.ID(), counter.RegistrationID())
		return !ok
	})

	r.AddCounter(1000+r.streamID, nil, "cancelled").Cancel()
	must(r, r.NextSessionID(r.streamID))
	r.await("the cancelled counter to go", func() bool { return len(slices.Collect(all.OfType(1000+r.streamID))) == 0 })
}

// zeroKeyTails hides what a counter id's earlier user may have left beyond the key.
func zeroKeyTails(infos []stream.CounterInfo) []stream.CounterInfo {
	for _, info := range infos {
		clear(info.Key[3:])
	}
	return infos
}

func closedClient(r *rig) {
	other, closeOther := r.connect()
	pub, counter := must(r, other.AddExclusivePublication("aeron:ipc", r.streamID)), must(r, other.AddCounter(1000, nil, "gone"))
	image, counterID, registrationID := r.image(r.subscribe(channel.IPC()), pub), counter.ID(), counter.RegistrationID()
	const heartbeatType = 11
	otherID := other.ClientID()
	beating := func() bool {
		return slices.ContainsFunc(slices.Collect(r.Counters().OfType(heartbeatType)), func(c stream.CounterInfo) bool {
			return int64(binary.LittleEndian.Uint64(c.Key)) == otherID
		})
	}
	require.True(r, beating())
	closeOther()
	require.ErrorIs(r, other.Err(), stream.ErrClientClosed)
	_, err := pub.Offer(nil, nil)
	require.ErrorIs(r, err, stream.ErrClosed)
	_, err = result(r, other.AddSubscription("aeron:ipc", r.streamID))
	require.ErrorIs(r, err, stream.ErrClientClosed)
	r.await("the driver to let go", func() bool {
		_, held := r.Counters().Value(counterID, registrationID)
		return !held && !beating() && image.IsClosed()
	})
}
