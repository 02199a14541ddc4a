// Package fuzztest gives fuzz targets their seeds, their surroundings and a bound on memory.
package fuzztest

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime/metrics"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/sim/simdisk"
)

// Extremes are the numbers at which lengths, counts and sums tend to go wrong.
var Extremes = []int64{-1, -2, 0, 1, 32, 1 << 30, math.MaxInt32, math.MinInt32, 1 << 62, math.MaxInt64 - 31, math.MaxInt64, math.MinInt64}

// Damaged yields sound, and then copies of it that are cut short or have an extreme word, within its first
// span bytes. They make a fuzz target a useful test without fuzzing.
func Damaged(sound []byte, span int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yield(sound) {
			return
		}
		for at := 0; at+4 <= min(span, len(sound)); at += 4 {
			if !yield(sound[:at]) {
				return
			}
			for _, word := range []uint32{0, 1 << 30, math.MaxInt32, 1 << 31, math.MaxUint32} {
				damaged := bytes.Clone(sound)
				if binary.LittleEndian.PutUint32(damaged[at:], word); !yield(damaged) {
					return
				}
			}
		}
	}
}

// Seed adds what Damaged yields to a target that takes one input.
func Seed(f *testing.F, sound []byte, span int) {
	for input := range Damaged(sound, span) {
		f.Add(input)
	}
}

// Bounded fails the test if read allocates out of proportion to an input of that length.
func Bounded(t testing.TB, length int, read func()) {
	t.Helper()
	const buffers, perByte = 8 << 20, 256
	before := Allocated()
	read()
	require.Less(t, Allocated()-before, uint64(buffers+perByte*length), "bytes allocated for an input of %d", length)
}

// Allocated is the number of bytes that the process has allocated so far.
func Allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// Disk is a simulated disk whose root holds files.
func Disk(t testing.TB, files map[string][]byte) disk.FS {
	t.Helper()
	fsys := simdisk.New(0).Mount()
	for name, data := range files {
		require.NoError(t, disk.WriteAtomic(fsys, "/"+name, data))
	}
	return fsys
}

// Message is any message of the generated codecs.
type Message interface{ Append(dst []byte) []byte }

// Absurd fills each field of message with one of numbers or texts, and encodes it.
func Absurd(r *rand.Rand, message Message, numbers []int64, texts []string) []byte {
	for _, field := range reflect.ValueOf(message).Elem().Fields() {
		switch {
		case field.CanInt():
			field.SetInt(numbers[r.IntN(len(numbers))])
		case field.Kind() == reflect.Bool:
			field.SetBool(r.IntN(2) == 0)
		case field.Type() == reflect.TypeFor[[]byte]():
			field.SetBytes([]byte(texts[r.IntN(len(texts))]))
		}
	}
	return message.Append(nil)
}
