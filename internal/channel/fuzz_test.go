package channel_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
)

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"aeron:ipc", "aeron-spy:aeron:udp?endpoint=[::1]:0|mtu=8k|", "aeron:udp?a=1|a=2|b==", "aeron:udp?|", "aeron:udp?a=9223372036854775807g", "aeron:\x00",
	} {
		f.Add(text, "a", "x|endpoint=elsewhere:1")
	}
	f.Fuzz(func(t *testing.T, text, key, value string) {
		uri, err := channel.Parse(text)
		if err != nil {
			require.ErrorIs(t, err, channel.ErrInvalid)
			return
		}
		again, err := channel.Parse(uri.String())
		require.NoError(t, err)
		require.Equal(t, uri, again)
		size, _ := uri.Size(key)
		require.GreaterOrEqual(t, size, int64(0))

		changed := uri.With(key, value).String()
		if len(changed) > channel.MaxLength {
			return
		}
		again, err = channel.Parse(changed)
		require.NoError(t, err)
		differences := maps.Collect(again.All())
		maps.DeleteFunc(differences, func(k, v string) bool { return uri.Has(k) && uri.Get(k) == v })
		require.LessOrEqual(t, len(differences), 1, "setting one parameter changed others")
	})
}
