package testenv_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func TestPortsAreConsecutiveAndNeverShared(t *testing.T) {
	seen := map[int]bool{}
	for range 100 {
		ports := testenv.Ports(t, 5)
		for i, port := range ports {
			require.Equal(t, ports[0]+i, port)
			require.False(t, seen[port])
			seen[port] = true
		}
	}
}

func TestProcessIsReadLineByLine(t *testing.T) {
	p := testenv.Start(t, "sh", "-c", `echo one; echo two >&2; read word; printf "got $word"; exit 3`)
	assert.Equal(t, "two", p.AwaitLine("tw"))
	_, err := fmt.Fprintln(p.Stdin, "three")
	require.NoError(t, err)
	assert.Equal(t, "got three", p.ReadLine())
	require.EqualError(t, p.Wait(), "exit status 3")
	assert.Equal(t, "one\ntwo\ngot three", p.Output())
}

func TestEveryDriverIsReadyOnReturn(t *testing.T) {
	for _, dir := range []string{testenv.EmbeddedDriver(t).Dir(), testenv.StockDriver(t).Dir(), testenv.JavaDriver(t).Dir()} {
		_, err := os.Stat(filepath.Join(dir, "cnc.dat"))
		assert.NoError(t, err)
	}
}
