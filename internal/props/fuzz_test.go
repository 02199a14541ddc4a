package props_test

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/fuzztest"
	"github.com/skein/skein/internal/props"
)

func FuzzFile(f *testing.F) {
	for _, text := range []string{
		"a=1k\r\nb : 5ms\n# c\n", "a=x\\\n  y", "a=${a}", "a=\\u12", "a=\\", "\xff\xfea\x00=\x001\x00", "a=\xff", "=", "a=9223372036854775807g",
	} {
		f.Add([]byte(text))
	}
	path := filepath.Join(f.TempDir(), "member.properties")
	f.Fuzz(func(t *testing.T, text []byte) {
		require.NoError(t, os.WriteFile(path, text, 0o600))
		var set *props.Set
		var err error
		fuzztest.Bounded(t, len(text), func() { set, err = props.Load(nil, []string{path}) })
		if err != nil {
			require.ErrorContains(t, err, path)
			return
		}
		for name, value := range set.Values() {
			one := props.New(map[string]string{name: value})
			size := one.Size(name, -1, 0, math.MaxInt64)
			require.Equal(t, size < 0, one.Err() != nil)
			require.Equal(t, size, props.New(map[string]string{name: props.FormatSize(size)}).Size(name, -1, 0, math.MaxInt64))
		}
	})
}
