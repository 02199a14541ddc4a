package aeron

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnotherLibraryVersionIsRefusedWithTheCure(t *testing.T) {
	assert.NoError(t, checkVersion(linkedVersion()))
	err := checkVersion("1.52.2")
	for _, text := range []string{"1.52.2", LibraryVersion, "./build.sh"} {
		assert.ErrorContains(t, err, text)
	}
}
