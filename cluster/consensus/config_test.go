package consensus

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNilAuthenticatorFuncIsRefused(t *testing.T) {
	members, err := ParseMembers("0,localhost:1,localhost:2,localhost:3,localhost:4,localhost:5")
	require.NoError(t, err)
	seat := Seat{Members: members}
	require.NoError(t, Config{}.Validate(seat))
	require.ErrorIs(t, Config{Authenticator: AuthenticatorFunc(nil)}.Validate(seat), ErrNilAuthenticator)
}

func TestMemberListIsReadAsPeopleTypeIt(t *testing.T) {
	const clean = "0,a:1,a:2,a:3,a:0,a:5|1,[::1]:1,b:2,b:3,b:4,b:5,b:6,b:7"
	for _, text := range []string{clean, clean + "|", " 0, a:1, a:2, a:3, a:0, a:5 |\r\n 1,[::1]:1,b:2,b:3,b:4,b:5,b:6,b:7 | "} {
		members, err := ParseMembers(text)
		require.NoError(t, err)
		require.Equal(t, clean, members.String())
	}
	for text, cause := range map[string]string{
		"":                          "has 0 members",
		"0,a:1,a:2":                 "has 3 fields",
		"x,a:1,a:2,a:3,a:4,a:5":     "must start with a whole number",
		"0,a:1,a:2,a,a:4,a:5":       `log endpoint is "a"`,
		"0,a:0,a:2,a:3,a:4,a:5":     `ingress endpoint is "a:0"`,
		"0,a:1,a:2,a:3,a:4,a:70000": `archive endpoint is "a:70000"`,
		clean + "|" + clean:         "appear once",
	} {
		_, err := ParseMembers(text)
		require.ErrorContains(t, err, cause)
	}
}

func TestLogChannelWithAFixedControlPortIsRefused(t *testing.T) {
	members, err := ParseMembers("0,localhost:1,localhost:2,localhost:3,localhost:4,localhost:5")
	require.NoError(t, err)
	seat := Seat{Members: members}
	require.NoError(t, Config{LogChannel: "aeron:udp?control=localhost:0"}.Validate(seat))
	require.ErrorContains(t, Config{LogChannel: "aeron:udp?control=localhost:9"}.Validate(seat), "control=localhost:9, but its port must be 0")
}
