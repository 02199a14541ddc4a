package cluster_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnotherMembersDirectoryIsRefusedOnceItHasALog(t *testing.T) {
	t.Parallel()
	s := planSite(t, 2)
	first, second := s.members[0], s.members[1]
	swap := func() { first.cfg.Dir, second.cfg.Dir = second.cfg.Dir, first.cfg.Dir }
	first.start()
	first.stop()
	swap()
	s.start()
	s.connect().add("a")
	s.awaitEntries("a")
	first.stop()
	second.stop()

	swap()
	assert.ErrorContains(t, first.tryStart(), "holds the data of member 1, but this is member 0")
	swap()
	s.start()
	s.awaitEntries("a")
}
