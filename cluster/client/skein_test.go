package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// startSkein starts echo members, each a process of its own.
func startSkein(t testing.TB, members int, properties harness.Properties) *harness.Cluster {
	kinds := make([]harness.Kind, members)
	for i := range kinds {
		kinds[i].Properties = properties
	}
	programs := harness.Programs{Echo: testenv.Binary(t, "./examples/echo")}
	cluster, err := harness.Start(testenv.Context(t), programs, kinds...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Output())
		}
		assert.NoError(t, cluster.Close())
	})
	return cluster
}
