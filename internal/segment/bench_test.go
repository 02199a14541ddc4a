package segment_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/segment"
)

var benchLayout = segment.Layout{TermLength: 64 << 20, SegmentLength: 128 << 20}

func blockOf(frames, length int) []byte {
	block := make([]byte, frames*length)
	for offset := 0; offset < len(block); offset += length {
		(&frame.Header{Length: length, Type: frame.TypeData, Flags: frame.Unfragmented, TermOffset: int32(offset)}).Put(block[offset:])
	}
	return block
}

func BenchmarkGather(b *testing.B) {
	for _, length := range []int{96, 1088} {
		for _, checksum := range []segment.Checksum{segment.NoChecksum, segment.CRC32C} {
			b.Run(fmt.Sprintf("%dB/%v", length, checksum), func(b *testing.B) {
				frames := 64 << 10 / length
				block, batch := blockOf(frames, length), segment.NewBatch(benchLayout, checksum, 1<<20)
				b.SetBytes(int64(len(block)))
				for b.Loop() {
					batch.Reset(0)
					_, _ = batch.Add(block)
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*frames), "ns/frame")
			})
		}
	}
}

func BenchmarkRead(b *testing.B) {
	for _, length := range []int{96, 1088} {
		b.Run(fmt.Sprintf("%dB", length), func(b *testing.B) {
			dir, layout := segment.Dir{FS: disk.OS, Path: b.TempDir(), Unsynced: true}, benchLayout
			layout.Checksummed = layout.Checksummed.With(0, segment.Onward)
			writer, err := dir.NewWriter(layout, 0)
			require.NoError(b, err)
			frames := 1 << 20 / length
			block, batch := blockOf(frames, length), segment.NewBatch(layout, segment.CRC32C, 1<<20)
			batch.Reset(0)
			_, err = batch.Add(block)
			require.NoError(b, errors.Join(err, writer.Write(batch, true), writer.Close()))
			b.SetBytes(int64(len(block)))
			for b.Loop() {
				reader := dir.NewReader(layout, 0)
				block, err = reader.Read(block, len(block), batch.End())
				require.NoError(b, errors.Join(err, reader.Close()))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*frames), "ns/frame")
		})
	}
}

func BenchmarkSyncedWrite(b *testing.B) {
	for _, length := range []int{96, 4 << 10, 32 << 10, 256 << 10, 4 << 20} {
		b.Run(fmt.Sprintf("%dB", length), func(b *testing.B) {
			layout := segment.Layout{TermLength: segment.MaxLength, SegmentLength: segment.MaxLength}
			writer, err := segment.Dir{FS: disk.OS, Path: b.TempDir()}.NewWriter(layout, 0)
			require.NoError(b, err)
			block, batch := blockOf(max(length/1024, 1), min(length, 1024)), segment.NewBatch(layout, segment.CRC32C, length)
			b.SetBytes(int64(length))
			for b.Loop() {
				batch.Reset(writer.Position() % segment.MaxLength)
				_, _ = batch.Add(block)
				if err := writer.Write(batch, false); err != nil {
					b.Fatal(err)
				}
			}
			require.NoError(b, writer.Close())
		})
	}
}
