package clustersim

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// scripts/mutants takes minutes, so this is what tells whoever changes a patched line to change its patch too.
func TestEveryFaultsPatchStillApplies(t *testing.T) {
	paths, err := filepath.Glob("testdata/faults/*.patch")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			patch, err := os.ReadFile(path)
			require.NoError(t, err)
			check := exec.CommandContext(t.Context(), "git", "apply", "--check", "--unidiff-zero")
			check.Dir, check.Stdin = "../../..", bytes.NewReader(patch)
			output, err := check.CombinedOutput()
			require.NoError(t, err, "%s", output)
		})
	}
}
