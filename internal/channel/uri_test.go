package channel_test

import (
	"maps"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/channel"
)

func TestParseKeepsTheMeaningAndOrder(t *testing.T) {
	for text, want := range map[string]string{
		"aeron:ipc":  "aeron:ipc",
		"aeron:udp?": "aeron:udp",
		"aeron-spy:aeron:udp?mtu=8k|endpoint=[::1]:9|": "aeron-spy:aeron:udp?mtu=8k|endpoint=[::1]:9",
		"aeron:udp?a=1|alias=x=y?|a=2|e=":              "aeron:udp?a=2|alias=x=y?|e=",
	} {
		u, err := channel.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, u.String())
	}
}

func TestParseRefusesBadSyntax(t *testing.T) {
	for _, text := range []string{
		"", "udp", "aeron:", "aeron:tcp", "aeron:udp|a=1", "aeron:udp?a", "aeron:udp?=1", "aeron:udp?a=1||b=2",
		"aeron:ipc?a=\x00", "aeron:ipc?a=" + strings.Repeat("x", channel.MaxLength),
	} {
		_, err := channel.Parse(text)
		assert.ErrorIs(t, err, channel.ErrInvalid, "%q", text)
	}
}

func TestChangesLeaveTheOriginalAlone(t *testing.T) {
	u := channel.UDP().With(channel.Endpoint, "h:1").With(channel.MTU, "8k")
	assert.Equal(t, "aeron:udp?endpoint=h:2|mtu=8k", u.With(channel.Endpoint, "h:2").String())
	assert.Equal(t, "aeron:udp?mtu=8k", u.Without(channel.Endpoint).String())
	assert.Equal(t, "aeron-spy:aeron:udp?endpoint=h:1", u.Only(channel.Endpoint).Spy().String())
	assert.Equal(t, u, u.WithDefault(channel.MTU, "1408").With("", "x").Spy().WithoutSpy())
	assert.Equal(t, "aeron:udp?endpoint=h:1|mtu=8k", u.String())
}

func TestAValueCannotAddAParameter(t *testing.T) {
	u, err := channel.Parse(channel.IPC().With(channel.Alias, "a|mtu=32\x00").With("b=1|c", "2").String())
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"alias": "a%7Cmtu=32%00", "b%3D1%7Cc": "2"}, maps.Collect(u.All()))
}

func TestAtPositionWrapsTheTermID(t *testing.T) {
	assert.Equal(t, "aeron:ipc?init-term-id=2147483647|term-id=-2147483648|term-offset=96|term-length=65536",
		channel.IPC().AtPosition(65536+96, math.MaxInt32, 65536).String())
}

func TestNumbers(t *testing.T) {
	for value, want := range map[string]int64{"0": 0, "1408": 1408, "64k": 64 << 10, "16M": 16 << 20, "1g": 1 << 30} {
		got, err := channel.IPC().With("n", value).Size("n")
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, value := range []string{"", "k", "-1", "1kk", "1t", "9223372036854775807k"} {
		_, err := channel.IPC().With("n", value).Size("n")
		assert.ErrorIs(t, err, channel.ErrInvalid, value)
	}
	n, err := channel.IPC().WithInt("n", -7).Int("n")
	require.NoError(t, err)
	assert.EqualValues(t, -7, n)
	_, err = channel.IPC().With("n", "tag:1").Int("n")
	assert.ErrorIs(t, err, channel.ErrInvalid)
}

func TestWithResolvedPortFillsOnlyWhatIsOpen(t *testing.T) {
	assert.Equal(t, "10.0.0.1:77", channel.UDP().WithResolvedPort("10.0.0.1:77").Get(channel.Endpoint))
	for endpoint, want := range map[string]string{"host:0": "host:77", "host:10": "host:10"} {
		assert.Equal(t, want, channel.UDP().With(channel.Endpoint, endpoint).WithResolvedPort("10.0.0.1:77").Get(channel.Endpoint))
	}
}
