package votefile_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/disk"
	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/votefile"
)

func FuzzOpen(f *testing.F) {
	env := sim.New(sim.DefaultConfig(0)).AddHost("host").Start().Env("member")
	file, err := votefile.Open(env, "/", 7, true)
	require.NoError(f, err)
	require.NoError(f, file.Close())
	sound, err := disk.ReadPrefix(env.Disk, "/"+votefile.Name, 96)
	require.NoError(f, err)
	fuzztest.Seed(f, sound, len(sound))

	f.Fuzz(func(t *testing.T, data []byte) {
		env := sim.New(sim.DefaultConfig(0)).AddHost("host").Start().Env("member")
		env.Disk = fuzztest.Disk(t, map[string][]byte{votefile.Name: data})
		fuzztest.Bounded(t, len(data), func() {
			file, err := votefile.Open(env, "/", votefile.None, true)
			if err != nil {
				require.ErrorContains(t, err, votefile.Name)
				return
			}
			file.Raise(votefile.Vote{TermID: math.MaxInt64, Timestamp: 1, LogPosition: 2})
			require.NoError(t, file.Close())
			stored, err := votefile.Read(env.Disk, "/")
			require.NoError(t, err)
			require.Equal(t, file.Vote(), stored)
		})
	})
}
