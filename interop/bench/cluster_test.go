package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/load"
	"github.com/skein/skein/interop/harness"
)

func TestEachRatioIsAgainstTheJavaThatIsBestAtThatFigure(t *testing.T) {
	measured := func(java bool, rate, p50, p99 float64) measurement {
		figures := load.Figures{PerSecond: rate, P50Micros: p50, P99Micros: p99}
		return measurement{system{kind: harness.Kind{Java: java}}, []load.Result{{Figures: figures}}}
	}
	var out strings.Builder
	printComparison(&out, make([]load.Phase, 1), []measurement{measured(true, 100, 80, 90), measured(true, 50, 60, 200), measured(false, 300, 30, 180)})
	require.Contains(t, out.String(), "against the best Java: rate 3.00x, p50 2.00x, p99 0.50x")
}

func TestEverySystemAndItsDriverGetTheSharedSettings(t *testing.T) {
	for _, s := range systems {
		kind := s.with(1, 8192)
		require.Equal(t, "1", kind.Properties["aeron.archive.file.sync.level"], s.name)
		require.Equal(t, "8192", kind.Properties["aeron.mtu.length"], s.name)
		if s.kind.Driver != nil {
			require.Equal(t, "8192", kind.Driver["aeron.mtu.length"], s.name)
		}
	}
}
