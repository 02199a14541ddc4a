package segment_test

import (
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simdisk"
)

const termLength = 8 << 10

// recording is a stream of seeded frames, and its files.
type recording struct {
	t      *testing.T
	rand   *rand.Rand
	dir    segment.Dir
	layout segment.Layout
	// starts has the position of each frame, and then the end.
	starts []int64
	frames []frame.Frame
	// ownReserved gives some frames a reserved value.
	sealed, ownReserved bool
	// afterWrite, if set, is given each new position.
	afterWrite func(int64)
}

func newRecording(t *testing.T, seed uint64) *recording {
	r := &recording{t: t, rand: rand.New(rand.NewPCG(seed, 0)), dir: segment.Dir{FS: simdisk.New(seed).Mount(), Path: "/"}}
	r.layout = segment.Layout{
		RecordingID: 7, StartPosition: int64(r.rand.IntN(1000)) * frame.Alignment, InitialTermID: 1<<31 - 3,
		TermLength: termLength, SegmentLength: termLength << r.rand.IntN(3), StreamID: 9,
	}
	r.starts = []int64{r.layout.StartPosition}
	return r
}

func (r *recording) end() int64 { return r.starts[len(r.starts)-1] }

// nextFrame tends to repeat the last length, so that there are runs.
func (r *recording) nextFrame() frame.Frame {
	termID, offset := frame.Locate(r.end(), r.layout.InitialTermID, termLength)
	h := frame.Header{
		Length: frame.HeaderLength + 1 + r.rand.IntN(300), Type: frame.TypeData, Flags: frame.Unfragmented,
		TermID: termID, TermOffset: offset, StreamID: r.layout.StreamID, SessionID: 5,
	}
	if n := len(r.frames); n > 0 && r.rand.IntN(8) > 0 && !r.frames[n-1].IsPadding() {
		h.Length = r.frames[n-1].Length()
	}
	if room := int(termLength - offset); h.Length > room || r.rand.IntN(50) == 0 {
		h.Type, h.Length = frame.TypePadding, min(20*h.Length, room)
	}
	if r.ownReserved && r.rand.IntN(4) == 0 {
		h.Reserved = r.rand.Int64()
	}
	f := make(frame.Frame, frame.Align(h.Length))
	for i := range f {
		f[i] = byte(1 + r.rand.IntN(255))
	}
	h.Put(f)
	r.frames, r.starts = append(r.frames, f), append(r.starts, r.end()+int64(len(f)))
	return f
}

func (r *recording) write(blocks int, checksum segment.Checksum) {
	writer, err := r.dir.NewWriter(r.layout, r.end())
	require.NoError(r.t, err)
	batch := segment.NewBatch(r.layout, checksum, 64+r.rand.IntN(3000))
	batch.Sealed = r.sealed
	for range blocks {
		block := slices.Clone(r.nextFrame())
		for r.end()%termLength != 0 && r.rand.IntN(20) > 0 {
			block = append(block, r.nextFrame()...)
		}
		for len(block) > 0 {
			batch.Reset(writer.Position())
			taken, err := batch.Add(block)
			require.NoError(r.t, errors.Join(err, r.store(writer, batch)))
			if r.afterWrite != nil {
				r.afterWrite(writer.Position())
			}
			if block = block[taken:]; batch.FillsSegment() {
				spare, err := r.dir.NewSpare(r.layout, batch.End())
				require.NoError(r.t, err)
				require.NoError(r.t, writer.Roll(spare))
			}
		}
	}
	require.Equal(r.t, r.end(), writer.Position())
	require.NoError(r.t, writer.Close())
}

// store takes any of the ways that are open to a batch.
func (r *recording) store(writer *segment.Writer, batch *segment.Batch) error {
	way := r.rand.IntN(3)
	if write, ok := writer.Overwrite(batch); ok && way == 2 {
		_, err := write.File.WriteAt(write.Data, write.Offset)
		return writer.Finish(batch, errors.Join(err, write.File.Sync()))
	}
	return writer.Write(batch, way == 0)
}

func (r *recording) bases() []int64 {
	bases, err := r.dir.Bases(r.layout.RecordingID)
	require.NoError(r.t, err)
	return bases
}

func (r *recording) someDataFrame() int {
	for {
		if i := r.rand.IntN(len(r.frames)); !r.frames[i].IsPadding() {
			return i
		}
	}
}

var everywhere = segment.Ranges{}.With(0, segment.Onward)

func TestFramesComeBackWithJavasChecksumOfTheAlignedPayload(t *testing.T) {
	for checksum, polynomial := range map[segment.Checksum]uint32{segment.CRC32C: crc32.Castagnoli, segment.CRC32: crc32.IEEE} {
		for seed := range uint64(50) {
			r := newRecording(t, seed)
			r.sealed, r.ownReserved = seed%2 == 0, true
			r.write(20, checksum)
			r.layout.Checksummed = everywhere
			reader, read := r.dir.NewReader(r.layout, r.starts[0]), 0
			for reader.Position() < r.end() {
				block, err := reader.Read(nil, r.rand.IntN(3000), r.end())
				require.NoError(t, err)
				for f := range segment.Frames(block) {
					want := slices.Clone(r.frames[read])
					if read++; want.IsPadding() {
						want, f = want[:frame.HeaderLength], f[:frame.HeaderLength]
					} else {
						want.SetSessionID(int32(crc32.Checksum(want[frame.HeaderLength:], crc32.MakeTable(polynomial))))
					}
					require.True(t, slices.Equal(want, f), "seed %d, frame %d", seed, read)
				}
			}
			require.Len(t, r.frames, read)
			end, err := r.dir.FindEnd(r.layout, r.bases(), 0)
			require.NoError(t, err)
			require.Equal(t, r.end(), end)
		}
	}
}

// Direct and cached writes to one file, and reads in between, rely on the kernel to keep them coherent.
func TestRealFileReadsBackBetweenDirectAndCachedWrites(t *testing.T) {
	for _, unsynced := range []bool{false, true} {
		r := newRecording(t, 1)
		r.dir, r.layout.Checksummed = segment.Dir{FS: disk.OS, Path: t.TempDir(), Unsynced: unsynced}, everywhere
		r.afterWrite = func(position int64) {
			_, err := r.dir.Walk(r.layout, r.starts[0], position, func(int64, frame.Frame) bool { return true })
			require.NoError(t, err)
		}
		for range 3 {
			r.write(15, segment.CRC32C)
		}
		end, err := r.dir.FindEnd(r.layout, r.bases(), 0)
		require.NoError(t, err)
		require.Equal(t, r.end(), end)
	}
}

func TestAnyFlippedPayloadBitIsFoundAtItsFrame(t *testing.T) {
	for seed := range uint64(200) {
		r := newRecording(t, seed)
		r.write(5, segment.CRC32C)
		r.layout.Checksummed = everywhere
		i := r.someDataFrame()
		offset := frame.HeaderLength + r.rand.IntN(len(r.frames[i])-frame.HeaderLength)
		base := r.layout.Base(r.starts[i])
		file, err := r.dir.FS.OpenFile(r.dir.File(r.layout.RecordingID, base), os.O_RDWR)
		require.NoError(t, err)
		_, err = file.WriteAt([]byte{r.frames[i][offset] ^ 1<<r.rand.IntN(8)}, r.starts[i]-base+int64(offset))
		require.NoError(t, err)

		visited := 0
		end, err := r.dir.Walk(r.layout, r.starts[0], r.end(), func(int64, frame.Frame) bool { visited++; return true })
		var damage *segment.DamageError
		require.ErrorAs(t, err, &damage)
		require.Equal(t, []int64{r.starts[i], r.starts[i], int64(i)}, []int64{end, damage.Position, int64(visited)})
	}
}

func TestChecksummedRangeIsCutWhereAnotherWriterTookOver(t *testing.T) {
	for seed := range uint64(100) {
		r := newRecording(t, seed)
		r.write(30, segment.CRC32C)
		kept := r.someDataFrame() + 1
		r.frames, r.starts = r.frames[:kept], r.starts[:kept+1]
		seam := r.end()
		_, err := r.dir.Cut(r.layout, r.bases(), seam)
		require.NoError(t, err)
		r.write(r.rand.IntN(30), segment.NoChecksum)

		r.layout.Checksummed = everywhere
		for _, stop := range []int64{r.end(), r.layout.MaxPosition()} {
			ranges, err := r.dir.StillChecksummed(r.layout, stop)
			require.NoError(t, err)
			require.Equal(t, segment.Ranges{{From: r.starts[0], To: seam}}, ranges, "seed %d", seed)
		}
	}
}

func TestBatchRefusesAMalformedFrame(t *testing.T) {
	for _, h := range []frame.Header{{Length: 0}, {Length: -96}, {Length: 31}, {Length: 4096}, {Length: 64, Type: 5}} {
		block := blockOf(3, 96)
		h.Put(block[96:])
		batch := segment.NewBatch(benchLayout, segment.CRC32C, 1<<10)
		batch.Reset(0)
		taken, err := batch.Add(block)
		require.ErrorContains(t, err, "malformed frame at position 96")
		require.Equal(t, 96, taken)
	}
}

func TestRangesAgreeWithASetOfPositions(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var ranges segment.Ranges
	var want [41]bool
	for range 2000 {
		from, to, add := random.Int64N(40), random.Int64N(41), random.IntN(2) == 0
		if add {
			ranges = ranges.With(from, to)
		} else {
			ranges = ranges.Without(from, to)
		}
		for p := from; p < to; p++ {
			want[p] = add
		}
		for p := range want {
			wantUntil := int64(segment.Onward)
			if i := slices.Index(want[p:], !want[p]); i >= 0 {
				wantUntil = int64(p + i)
			}
			if held, until := ranges.At(int64(p)); held != want[p] || until != wantUntil {
				t.Fatalf("%v at %d: got %v until %d", ranges, p, held, until)
			}
		}
	}
}

func TestOnlyCanonicalNamesAreSegments(t *testing.T) {
	id, base, ok := segment.ParseName("12-134217728.rec")
	require.Equal(t, []any{int64(12), int64(134217728), true}, []any{id, base, ok})
	for _, name := range []string{"1-0", "1-0.rec.del", "01-0.rec", "-1-0.rec", "1--32.rec", "1-+32.rec", "1.rec", "a-0.rec"} {
		_, _, ok := segment.ParseName(name)
		require.False(t, ok, name)
	}
}

// Any of a last write's sectors may be lost, and the frames that survive beyond a lost one do not count.
func TestSyncedRecordingEndsAtTheFirstLostSector(t *testing.T) {
	for seed := range uint64(200) {
		r := newRecording(t, seed)
		r.layout.SegmentLength, r.layout.Checksummed = 64*termLength, everywhere
		r.write(5, segment.CRC32C)
		i, base := r.someDataFrame(), r.layout.Base(r.starts[0])
		lost := max(r.starts[i], (r.starts[i+1]-1)&^511)
		file, err := r.dir.FS.OpenFile(r.dir.File(r.layout.RecordingID, base), os.O_RDWR)
		require.NoError(t, err)
		_, err = file.WriteAt(make([]byte, 512-lost%512), lost-base)
		require.NoError(t, err)
		if inside := r.starts[i] + frame.HeaderLength; inside < lost {
			termID, offset := frame.Locate(inside, r.layout.InitialTermID, termLength)
			imitation := make([]byte, frame.HeaderLength)
			(&frame.Header{Length: frame.HeaderLength, TermID: termID, TermOffset: offset, StreamID: r.layout.StreamID}).Put(imitation)
			_, err = file.WriteAt(imitation, inside-base)
			require.NoError(t, err)
		}
		end, err := r.dir.FindEnd(r.layout, r.bases(), r.starts[0])
		require.NoError(t, err)
		require.Equal(t, r.starts[i], end, "seed %d", seed)
	}
}

func TestARecordingCanEndAtADamagedHeaderThatFollowsAnother(t *testing.T) {
	r := newRecording(t, 1)
	r.write(5, segment.CRC32C)
	last := 2
	for r.starts[last-2]/termLength != r.starts[last]/termLength || r.frames[last-2].Length() <= 2*frame.HeaderLength {
		last++
	}
	require.Error(t, r.dir.CheckEnd(r.layout, r.starts[last-2]+frame.Alignment, r.end()), "within a sound frame")
	for _, position := range []int64{r.starts[last-2], r.starts[last]} {
		base := r.layout.Base(position)
		file, err := r.dir.FS.OpenFile(r.dir.File(r.layout.RecordingID, base), os.O_RDWR)
		require.NoError(t, err)
		_, err = file.WriteAt(make([]byte, frame.HeaderLength), position-base)
		require.NoError(t, errors.Join(err, file.Close()))
	}
	require.NoError(t, r.dir.CheckEnd(r.layout, r.starts[last], r.end()))
}
