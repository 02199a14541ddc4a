package console_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/console"
)

func TestPeersTextCannotSteerATerminalOrForgeALine(t *testing.T) {
	const text = "é \"a\"\x1b[2J\r\u202e\u009b\nskein: ok\tb"
	assert.Equal(t, `é "a"\x1b[2J\r\u202e\u009b`+"\n  skein: ok\tb", console.Paragraph(text))

	var row strings.Builder
	console.Row(&row, text, "\xff")
	assert.Equal(t, `é "a"\x1b[2J\r\u202e\u009b\nskein: ok\tb`+"\t"+`\xff`+"\n", row.String())
}
