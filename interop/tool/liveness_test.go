package tool

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/skein/skein/internal/clustertool"
	"github.com/skein/skein/internal/testenv"
)

// Its counters and its mark file say for ten seconds more that it leads.
func TestAFrozenOrKilledLeaderIsNotCalledTheLeader(t *testing.T) {
	onEachKind(t, func(t *testing.T, m *member) {
		k := m.tool()
		assert.Equal(t, "true", k.run("is-leader"))
		m.process.Signal(syscall.SIGSTOP)
		testenv.Await(t, "the signal to take effect", func() bool {
			_, _, err := k.try("is-leader", "--timeout", "200ms")
			return err != nil
		})
		assert.True(t, decode[[]clustertool.Component](k, "describe")[0].Active, "the process is still there")
		assert.Contains(t, k.fails("is-leader", "--timeout", "200ms"), "timed out")

		m.process.Kill()
		assert.False(t, decode[[]clustertool.Component](k, "describe")[0].Active)
		for _, verb := range []string{"is-leader", "snapshot"} {
			assert.Contains(t, k.fails(verb), "member 0 is not running")
		}
		_, err := runSkein(t, "stat", m.dir)
		assert.Error(t, err)
	})
}
