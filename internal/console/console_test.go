package console_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/console"
)

func TestPeersTextCannotSteerATerminalOrForgeALine(t *testing.T) {
	const text = "é \"a\"\x1b[2J\r\u202e\u009b\nskein: ok\tb"
	assert.Equal(t, `é "a"\x1b[2J\r\u202e\u009b`+"\n  skein: ok\tb", console.Paragraph(text))

	var row strings.Builder
	console.Row(&row, text, "\xff")
	assert.Equal(t, `é "a"\x1b[2J\r\u202e\u009b\nskein: ok\tb`+"\t"+`\xff`+"\n", row.String())
}

func TestJSONEscapesWhatCouldSteerATerminalAndKeepsTheValue(t *testing.T) {
	const text = "é\x1b\x7f\u009b\u202e\U000e0001\\"
	var out strings.Builder
	require.NoError(t, (&console.Console{Out: &out, JSON: true}).Print(text, nil))
	assert.Equal(t, `"é\u001b\u007f\u009b\u202e\udb40\udc01\\"`+"\n", out.String())
	var decoded string
	require.NoError(t, json.Unmarshal([]byte(out.String()), &decoded))
	assert.Equal(t, text, decoded)
}
