// Package harnesstest ties a harness cluster to a test.
package harnesstest

import (
	"context"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/rig"
	"github.com/skein/skein/internal/testenv"
	"github.com/skein/skein/interop/harness"
)

// frugal spares the memory and the cores that other tests need.
var frugal = harness.Properties{
	"aeron.term.buffer.length":          "1m",
	"aeron.ipc.term.buffer.length":      "1m",
	"aeron.archive.segment.file.length": "4m",
	"aeron.cluster.log.channel":         "aeron:udp?term-length=1m",
}

// quick shortens elections, but leaves room for a busy machine.
var quick = harness.Properties{
	"aeron.cluster.leader.heartbeat.timeout":  "3s",
	"aeron.cluster.leader.heartbeat.interval": "100ms",
	"aeron.cluster.election.status.interval":  "20ms",
}

// Java is a Java member or load with short time-outs, and any further properties.
func Java(properties ...harness.Properties) harness.Kind {
	peer := harness.Properties{"peer.threads": "SHARED", "peer.ingress": "aeron:udp?term-length=1m"}
	return harness.Kind{Java: true, Properties: harness.Merge(frugal, quick, peer, harness.Merge(properties...))}
}

// Skein is a Skein member with short time-outs and otherwise the default settings.
func Skein() harness.Kind { return harness.Kind{Properties: harness.Merge(quick)} }

// OnStockDriver moves a member to a separate stock driver.
func OnStockDriver(kind harness.Kind) harness.Kind {
	kind.Driver = harness.Properties{"aeron.threading.mode": "SHARED", "aeron.term.buffer.length": "1m", "aeron.ipc.term.buffer.length": "1m"}
	return kind
}

// Context ends with the test, or when patience does.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	t.Cleanup(cancel)
	return ctx
}

// programsFor builds what any load needs, and what the kinds of member need.
func programsFor(t testing.TB, kinds []harness.Kind) harness.Programs {
	t.Helper()
	testenv.Jar(t)
	java, err := rig.Tree(testenv.Root()).JavaCommand("java", rig.QuickStart...)
	require.NoError(t, err)
	programs := harness.Programs{Java: java, Skein: testenv.Binary(t, "./cmd/skein")}
	if slices.ContainsFunc(kinds, func(kind harness.Kind) bool { return !kind.Java }) {
		programs.Echo = testenv.Binary(t, "./examples/echo")
	}
	return programs
}

// Start starts a cluster that ends with the test, and shows its output if the test fails.
func Start(t testing.TB, kinds ...harness.Kind) *harness.Cluster {
	t.Helper()
	programs := programsFor(t, kinds)
	cluster, err := harness.Start(Context(t), programs, kinds...)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(cluster.Output())
		}
		assert.NoError(t, cluster.Close())
	})
	return cluster
}
