package aeron_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/frame"
)

func everySizeArrives(t *testing.T, r *rig, channel string) {
	random := rand.New(rand.NewPCG(1, 2))
	sub := r.subscribe(channel)
	for _, pub := range []*aeron.Publication{r.share(channel), &r.publish(channel).Publication} {
		image := r.image(sub, pub)
		payload, most := pub.Info().MTU-frame.HeaderLength, pub.Info().MaxMessageLength
		lengths := []int{0, 0, 0, 0, 1, 31, 32, 33, payload - 1, payload, payload + 1, 2 * payload, most}
		for range 80 {
			lengths = append(lengths, random.IntN(most))
		}
		in, position := inbox{from: image}, int64(0)
		var want []string
		for i, length := range lengths {
			message := noise(random, length)
			a := random.IntN(length + 1)
			b := a + random.IntN(length-a+1)
			parts := [][][]byte{{message}, {message[:a], message[a:]}, {message[:a], nil, message[a:b], message[b:]}, {nil, message}}
			position = write(t, func() (int64, error) { return pub.OfferVector(parts[i%len(parts)]...) }, in.poll)
			want = append(want, string(message))
		}
		assert.True(t, slices.Equal(want, in.await(t, len(want))))
		assert.Greater(t, position, int64(4*termLength), "the terms were reused")
		assert.Equal(t, position, pub.Position())
		assert.Equal(t, position, image.Position())
	}
}

func batchesArrive(t *testing.T, r *rig) {
	random := rand.New(rand.NewPCG(5, 6))
	sub := r.subscribe(ipc)
	for _, pub := range []*aeron.Publication{r.share(ipc), &r.publish(ipc).Publication} {
		in := inbox{from: r.image(sub, pub)}
		var batch aeron.Batch
		var want []string
		for batch.Size() < 4*termLength {
			message := noise(random, random.IntN(3*pub.Info().MTU)*random.IntN(2))
			batch.Push(message[:len(message)/2], message[len(message)/2:])
			want = append(want, string(message))
		}
		sent := 0
		write(t, func() (int64, error) {
			count, err := pub.OfferBatch(&batch)
			sent += count
			return pub.Position(), err
		}, in.poll)
		require.Equal(t, len(want), sent)
		assert.True(t, slices.Equal(want, in.await(t, len(want))))

		batch.Push(make([]byte, pub.Info().MaxMessageLength+1), nil)
		count, err := pub.OfferBatch(&batch)
		require.Zero(t, count)
		require.ErrorContains(t, err, fmt.Sprint(pub.Info().MaxMessageLength))
		require.Equal(t, 1, batch.Len())
	}
}

func committedClaimsArrive(t *testing.T, r *rig) {
	random := rand.New(rand.NewPCG(3, 4))
	sub := r.subscribe(ipc)
	for _, pub := range []*aeron.Publication{r.share(ipc), &r.publish(ipc).Publication} {
		in := inbox{from: r.image(sub, pub)}
		var want []string
		for pub.Position() < 4*termLength {
			message := noise(random, random.IntN(pub.Info().MTU-frame.HeaderLength+1))
			var claim aeron.Claim
			position := write(t, func() (_ int64, err error) {
				claim, err = pub.Claim(len(message))
				return claim.Position, err
			}, in.poll)
			require.Equal(t, pub.Position(), position)
			copy(claim.Payload, message)
			if random.IntN(3) > 0 {
				require.NoError(t, claim.Commit())
				want = append(want, string(message))
			}
			claim.Abort()
			require.ErrorIs(t, claim.Commit(), aeron.ErrClaimLost)
		}
		assert.True(t, slices.Equal(want, in.await(t, len(want))))
	}
}

func exclusiveSessionsDiffer(t *testing.T, r *rig) {
	one, other := r.publish(ipc), r.publish(ipc)
	assert.NotEqual(t, one.Info().SessionID, other.Info().SessionID)

	first, second := r.share(ipc), r.share(ipc)
	assert.Equal(t, first.Info().SessionID, second.Info().SessionID)
	image := r.image(r.subscribe(ipc), second)
	first.Close()
	send(t, second, "still open")
	assert.Equal(t, []string{"still open"}, receive(t, image, 1))
}

func concurrentWriters(t *testing.T, r *rig) {
	const writers, each = 3, 2000
	pub := r.share(ipc)
	in := inbox{from: r.image(r.subscribe(ipc), pub)}
	var running sync.WaitGroup
	for w := range writers {
		running.Go(func() {
			for i := range each {
				send(t, pub, fmt.Sprint(w, " ", i))
			}
		})
	}
	got := in.await(t, writers*each)
	running.Wait()
	next := map[string]int{}
	for _, message := range got {
		writer, _, _ := strings.Cut(message, " ")
		require.Equal(t, fmt.Sprint(writer, " ", next[writer]), message)
		next[writer]++
	}
}

func writeErrors(t *testing.T, r *rig) {
	pub := r.publish(ipc)
	_, err := pub.Offer(nil)
	require.EqualError(t, err, "publication is not connected")

	r.image(r.subscribe(ipc), &pub.Publication)
	for err = nil; err == nil; {
		_, err = pub.Offer(make([]byte, 992))
	}
	require.ErrorIs(t, err, aeron.ErrBackPressured)
	require.ErrorIs(t, err, aeron.ErrRetry)

	position := pub.Position()
	pub.Close()
	_, err = pub.Offer(nil)
	require.EqualError(t, err, "publication is closed")
	assert.Equal(t, position, pub.Position())
	assert.False(t, pub.IsConnected())
}

func maxPosition(t *testing.T, r *rig) {
	const end = termLength << 31
	pub, image := r.pipe(aeron.IPC().AtPosition(end-64, math.MaxInt32-5, termLength).String())
	assert.EqualValues(t, end, send(t, pub, "last"))
	assert.Equal(t, []string{"last"}, receive(t, image, 1))

	_, err := pub.Offer(nil)
	require.EqualError(t, err, "publication at max position: term-length=65536")
	_, err = pub.OfferBlock(blockAt(pub, 32))
	var atMax *aeron.MaxPositionError
	require.ErrorAs(t, err, &atMax)
}

// blockAt is one frame of that length, addressed to the publication's position.
func blockAt(pub *aeron.ExclusivePublication, length int) []byte {
	info := pub.Info()
	header := frame.Header{Length: length, Flags: frame.Unfragmented, Type: frame.TypeData, SessionID: info.SessionID, StreamID: info.StreamID}
	header.TermID, header.TermOffset = frame.Locate(pub.Position(), info.InitialTermID, info.TermLength)
	block := make([]byte, frame.Align(min(max(length, frame.HeaderLength), termLength)))
	header.Put(block)
	return block
}

// blocksCopyAStream replays one stream into another, as an archive does.
func blocksCopyAStream(t *testing.T, r *rig) {
	const start, initialTermID = 3*termLength + 96, -7
	source, recorder := r.pipe(aeron.IPC().AtPosition(start, initialTermID, termLength).String())
	uri, err := aeron.ParseURI(udp(t))
	require.NoError(t, err)
	replay, image := r.pipe(uri.AtPosition(start, initialTermID, termLength).String())
	in := inbox{from: image}

	relay := func() {
		recorder.Read(aeron.NoLimit, 4096, func(shared []byte) int {
			first := frame.Frame(shared)
			if first.IsPadding() {
				write(t, func() (int64, error) { return replay.AppendPadding(first.Length() - frame.HeaderLength) }, in.poll)
				return first.Span()
			}
			block := slices.Clone(shared)
			for f := frame.Frame(block); len(f) > 0; f = f[f.Span():] {
				f.SetSessionID(replay.Info().SessionID)
			}
			write(t, func() (int64, error) { return replay.OfferBlock(block) }, in.poll)
			return len(block)
		})
	}
	random := rand.New(rand.NewPCG(5, 6))
	longest := source.Info().MaxMessageLength
	var want []string
	for range 12 {
		message := noise(random, longest-random.IntN(64))
		write(t, func() (int64, error) { return source.Offer(message) }, relay)
		want = append(want, string(message))
		// The gap that a lost message of the greatest length leaves.
		write(t, func() (int64, error) { return source.AppendPadding(frame.MessageSpan(longest, source.Info().MTU)) }, relay)
	}
	await(t, "the copy", func() bool {
		relay()
		in.poll()
		return image.Position() == source.Position()
	})
	assert.True(t, slices.Equal(want, in.got))
}

func revoke(t *testing.T, r *rig) {
	pub, image := r.pipe(ipc)
	send(t, pub, "never read")
	pub.Revoke()
	await(t, "the image to close", image.IsClosed)
	assert.True(t, image.IsRevoked())
	assert.Zero(t, image.Position())
}

func TestPaddingMaySpanHalfATerm(t *testing.T) {
	r := embedded(t)
	for _, channel := range []string{ipc, udp(t)} {
		pub, image := r.pipe(channel)
		in := inbox{from: image}
		assert.EqualValues(t, termLength/2, write(t, func() (int64, error) { return pub.AppendPadding(termLength/2 - frame.HeaderLength) }))
		write(t, func() (int64, error) { return pub.Offer([]byte("after")) }, in.poll)
		assert.Equal(t, []string{"after"}, in.await(t, 1))
	}
}

func TestBadLengthsAndBlocksAreRefused(t *testing.T) {
	pub, image := embedded(t).pipe(ipc)
	most, mtu := pub.Info().MaxMessageLength, pub.Info().MTU
	failure := func(_ any, err error) error { return err }
	for name, err := range map[string]error{
		"long message":     failure(pub.Offer(make([]byte, most+1))),
		"long pair":        failure(pub.OfferPair(make([]byte, most), []byte{1})),
		"long vector":      failure(pub.OfferVector(make([]byte, most), nil, []byte{1})),
		"long claim":       failure(pub.Claim(mtu - frame.HeaderLength + 1)),
		"negative claim":   failure(pub.Claim(-1)),
		"long padding":     failure(pub.AppendPadding(termLength/2 - frame.HeaderLength + 1)),
		"negative padding": failure(pub.AppendPadding(-1)),
		"empty block":      failure(pub.OfferBlock(nil)),
		"cut block":        failure(pub.OfferBlock(blockAt(pub, 100)[:100])),
		"trailing bytes":   failure(pub.OfferBlock(append(blockAt(pub, 64), 0))),
		"short frame":      failure(pub.OfferBlock(blockAt(pub, 8))),
		"huge frame":       failure(pub.OfferBlock(blockAt(pub, math.MaxInt32))),
		"frame over MTU":   failure(pub.OfferBlock(blockAt(pub, mtu+1))),
	} {
		assert.ErrorIs(t, err, aeron.ErrInvalidArgument, name)
	}

	foreign := blockAt(pub, 64)
	frame.Frame(foreign).SetStreamID(-1)
	fromC, ok := errors.AsType[*aeron.Error](failure(pub.OfferBlock(foreign)))
	require.True(t, ok)
	assert.Contains(t, fromC.Message, "stream_id=-1")

	assert.Zero(t, pub.Position())
	send(t, pub, "unharmed")
	assert.Equal(t, []string{"unharmed"}, receive(t, image, 1))
}
