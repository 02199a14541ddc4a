package codec_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/codec/archivemark"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
)

type message interface {
	Append(dst []byte) []byte
	Decode(msg []byte) (int, error)
	EncodedLength() int
}

type kind struct {
	zero                        message
	headerLength, requiredBlock int
}

func (k kind) empty() message {
	return reflect.New(reflect.TypeOf(k.zero).Elem()).Interface().(message)
}

func (k kind) random(seed uint64) message {
	m := k.empty()
	fill(reflect.ValueOf(m).Elem(), rand.New(rand.NewPCG(seed, 0)))
	return m
}

func fill(v reflect.Value, r *rand.Rand) {
	switch v.Kind() {
	case reflect.Struct:
		for _, field := range v.Fields() {
			fill(field, r)
		}
	case reflect.Slice:
		for range 1 + r.IntN(5) {
			v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
			fill(v.Index(v.Len()-1), r)
		}
	case reflect.Bool:
		v.SetBool(r.IntN(2) == 1)
	case reflect.Uint8:
		v.SetUint(uint64('a' + r.IntN(26)))
	default:
		if _, isEnum := reflect.TypeAssert[fmt.Stringer](v); isEnum {
			v.SetInt(0)
		} else {
			v.SetInt(int64(r.Uint64()))
		}
	}
}

func forEachKind(t *testing.T, check func(t *testing.T, k kind, m message, encoded []byte)) {
	t.Helper()
	for _, k := range everyMessage {
		t.Run(reflect.TypeOf(k.zero).Elem().String(), func(t *testing.T) {
			m := k.random(1)
			check(t, k, m, m.Append(nil))
		})
	}
}

// resizeBlock rewrites a message as a sender with another block length and version would.
func resizeBlock(encoded []byte, headerLength, blockLength, version int) []byte {
	h, _ := sbe.ReadHeader(encoded)
	block := slices.Concat(encoded[headerLength:headerLength+h.BlockLength], bytes.Repeat([]byte{0xEE}, blockLength))
	rest := encoded[headerLength+h.BlockLength:]
	h.BlockLength, h.Version = blockLength, version
	return slices.Concat(h.Append(nil), encoded[sbe.HeaderLength:headerLength], block[:blockLength], rest)
}

func TestRoundTripReplacesEveryField(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, m message, encoded []byte) {
		require.Len(t, encoded, m.EncodedLength())
		require.Equal(t, encoded, m.Append([]byte("prefix"))[6:])
		got := k.random(2)
		n, err := got.Decode(append(encoded, "payload"...))
		require.NoError(t, err)
		require.Len(t, encoded, n)
		require.Equal(t, m, got)
	})
}

func TestEveryTruncationIsAnError(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, _ message, encoded []byte) {
		for n := range encoded {
			_, err := k.empty().Decode(encoded[:n])
			require.ErrorIs(t, err, sbe.ErrTruncated, "length %d", n)
		}
	})
}

func TestLongerBlockOfNewerSenderIsSkipped(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, m message, encoded []byte) {
		h, _ := sbe.ReadHeader(encoded)
		longer := resizeBlock(encoded, k.headerLength, h.BlockLength+13, h.Version+1)
		got := k.empty()
		n, err := got.Decode(longer)
		require.NoError(t, err)
		require.Len(t, longer, n)
		require.Equal(t, m, got)
	})
}

func TestBlockMayBeShortOnlyOfOptionalFields(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, _ message, encoded []byte) {
		h, _ := sbe.ReadHeader(encoded)
		for length := range h.BlockLength {
			shorter := resizeBlock(encoded, k.headerLength, length, h.Version)
			n, err := k.empty().Decode(shorter)
			if length < k.requiredBlock {
				require.ErrorIs(t, err, sbe.ErrShortBlock)
			} else {
				require.NoError(t, err)
				require.Len(t, shorter, n)
			}
		}
	})
}

func TestOtherTemplateOrSchemaIsRefused(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, _ message, encoded []byte) {
		for _, offset := range []int{2, 4} {
			other := bytes.Clone(encoded)
			other[offset]++
			_, err := k.empty().Decode(other)
			require.ErrorIs(t, err, sbe.ErrWrongMessage)
		}
	})
}

func TestDamageNeverReadsBeyondTheMessage(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, _ message, encoded []byte) {
		for i := range encoded {
			for _, b := range []byte{0, 0x7F, 0x80, 0xFF} {
				damaged := bytes.Clone(encoded)
				damaged[i] = b
				n, _ := k.empty().Decode(slices.Clip(damaged))
				require.LessOrEqual(t, n, len(damaged))
			}
		}
	})
}

func TestNothingIsAllocated(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind, m message, encoded []byte) {
		got := k.empty()
		require.Zero(t, testing.AllocsPerRun(10, func() {
			_, _ = got.Decode(m.Append(encoded[:0]))
			_, _ = got.Decode(encoded[:len(encoded)-1])
		}))
	})
}

func TestAbsentFieldsTakeTheirNullValues(t *testing.T) {
	decodeAs := func(m message, blockLength, version int) message {
		_, err := m.Decode(resizeBlock(m.Append(nil), sbe.HeaderLength, blockLength, version))
		require.NoError(t, err)
		return m
	}
	require.Equal(t, &clustermsg.NewLeadershipTerm{IsStartup: true, CommitPosition: sbe.NullInt64},
		decodeAs(&clustermsg.NewLeadershipTerm{IsStartup: true, CommitPosition: 7}, 88, 14))
	require.Equal(t, &clustermsg.JoinLog{LogChannel: []byte("log")},
		decodeAs(&clustermsg.JoinLog{IsStandby: true, LogChannel: []byte("log")}, 36, 14))
	require.Equal(t, &clustermsg.BackupQuery{LogPosition: sbe.NullInt64}, decodeAs(&clustermsg.BackupQuery{LogPosition: 7}, 16, 14))
	require.Equal(t, &clustermsg.ServiceTerminationPosition{AckRequired: true}, decodeAs(&clustermsg.ServiceTerminationPosition{}, 8, 14))
	require.Equal(t, &clustermsg.SnapshotMarker{TimeUnit: clustermsg.ClusterTimeUnitNull}, decodeAs(&clustermsg.SnapshotMarker{AppVersion: 1}, 32, 3))
	require.Equal(t, &archivemsg.AuthConnectRequest{}, decodeAs(&archivemsg.AuthConnectRequest{ClientInfo: []byte("x")}, 16, 11))
	// Here the block keeps its length, so only the version tells.
	require.Equal(t, &archivemark.MarkFileHeader{ArchiveID: -1}, decodeAs(&archivemark.MarkFileHeader{ArchiveID: 7}, 128, 1))
}

func TestHugeGroupCountFailsWithoutGrowing(t *testing.T) {
	var m clustermsg.BackupResponse
	encoded := m.Append(nil)
	binary.LittleEndian.PutUint16(encoded[sbe.HeaderLength+clustermsg.BackupResponseBlockLength+2:], 0xFFFF)
	_, err := m.Decode(encoded)
	require.ErrorIs(t, err, sbe.ErrTruncated)
	require.Zero(t, cap(m.Snapshots))
}

func BenchmarkDecodeSessionMessageHeader(b *testing.B) {
	var m clustermsg.SessionMessageHeader
	encoded := m.Append(nil)
	for b.Loop() {
		if _, err := m.Decode(encoded); err != nil {
			b.Fatal(err)
		}
	}
}
