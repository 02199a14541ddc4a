package harness

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

// likeSSH runs its command in another session, which a signal to the prefix does not reach.
var likeSSH = Host{Prefix: []string{"setsid", "--fork", "--wait"}}

func TestArgumentsReachAHostAsTheyAre(t *testing.T) {
	const awkward = `a|b 'c' "d" $HOME ;*\`
	line, err := likeSSH.Run(t.Context(), "printf", "%s", awkward)
	require.NoError(t, err)
	require.Equal(t, awkward, line)

	_, err = likeSSH.Run(t.Context(), "sh", "-c", "echo no room; exit 3")
	require.ErrorContains(t, err, "no room")
}

func TestACommandOnAHostGetsItsVariablesAndEndsWithItsInput(t *testing.T) {
	cmd := exec.Command("sh", "-c", `echo "$ADDED $$"; exec sleep 600`)
	cmd.Env = append(os.Environ(), "ADDED=yes")
	// The relay stands for the connection, which takes the command's input and output with it.
	relayed := Host{Prefix: []string{"bash", "-c", `exec cat > >(setsid "$0" >&2)`}}
	process, err := relayed.start(cmd)
	require.NoError(t, err)
	testenv.Await(t, "its output", func() bool { return len(process.Lines()) > 0 })
	pid, added := strings.CutPrefix(process.Lines()[0], "yes ")
	require.True(t, added, process.Lines())

	process.Kill()
	testenv.Await(t, "its end", func() bool {
		command, _ := os.ReadFile("/proc/" + pid + "/cmdline")
		return len(command) == 0
	})
}

func TestParseHost(t *testing.T) {
	host, err := ParseHost("192.0.2.1=ssh -o BatchMode=yes a")
	require.NoError(t, err)
	require.Equal(t, "192.0.2.1", host.Address.String())
	require.Equal(t, []string{"ssh", "-o", "BatchMode=yes", "a"}, host.Prefix)

	_, err = ParseHost("ssh a")
	require.ErrorContains(t, err, "IPv4 address")
}
