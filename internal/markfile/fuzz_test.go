package markfile_test

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/markfile"
	"github.com/skein/skein/internal/sim"
)

// errorRecords is an error log with two records.
var errorRecords = slices.Repeat(append(binary.LittleEndian.AppendUint32(nil, 32), "count..first..last..an error"...), 2)

func FuzzMark(f *testing.F) {
	kinds := []markfile.Kind{markfile.Archive, markfile.ConsensusModule}
	names := []string{"archive-mark.dat", "cluster-mark.dat"}
	for i, lengthsAt := range []int{8 + 44, 8 + 64} {
		header := config(kinds[i], "/").Header
		binary.LittleEndian.PutUint64(header[lengthsAt:], uint64(len(header))|uint64(len(errorRecords))<<32)
		fuzztest.Seed(f, append(header, errorRecords...), 80)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for i, kind := range kinds {
			world := sim.New(sim.DefaultConfig(0))
			env := world.AddHost("host").Start().Env("member")
			env.Disk = fuzztest.Disk(t, map[string][]byte{names[i]: data})
			fuzztest.Bounded(t, len(data), func() {
				file, err := markfile.Open(env, config(kind, "/"))
				if err != nil {
					require.ErrorContains(t, err, names[i])
					return
				}
				require.NoError(t, file.Close())
				require.False(t, read(t, env, config(kind, "/")).Foreign, "the file is not this process's after it took over")
			})
		}
	})
}

func FuzzErrorLog(f *testing.F) {
	header := make([]byte, 128)
	binary.LittleEndian.PutUint32(header[20:], 1<<31)
	fuzztest.Seed(f, slices.Concat(header, errorRecords), 192)
	f.Fuzz(func(t *testing.T, data []byte) {
		fuzztest.Bounded(t, len(data), func() {
			observations, err := markfile.DriverErrors(fuzztest.Disk(t, map[string][]byte{"cnc.dat": data}), "/")
			if err != nil {
				require.ErrorContains(t, err, "cnc.dat")
			}
			for _, o := range observations {
				require.Contains(t, string(data), o.Text)
			}
			require.Contains(t, markfile.Report(observations), "distinct errors")
		})
	})
}
