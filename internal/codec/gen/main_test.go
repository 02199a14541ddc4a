package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
)

func TestCommittedOutputIsUpToDate(t *testing.T) {
	files, err := generate(testenv.Jar(t))
	require.NoError(t, err)
	require.Len(t, files, len(sources)+1)
	for path, want := range files {
		got, err := os.ReadFile(filepath.Join("..", path))
		require.NoError(t, err)
		require.Equal(t, string(want), string(got), "run go generate ./internal/codec")
	}
}
