package sim

import (
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyARunningHostThatCanAnswerRefusesDatagrams(t *testing.T) {
	for name, c := range map[string]struct {
		upset   func(w *World, a, b *Host)
		refused bool
	}{
		"bound":     {func(*World, *Host, *Host) {}, false},
		"paused":    {func(_ *World, _, b *Host) { b.Pause(5 * time.Second) }, false},
		"killed":    {func(_ *World, _, b *Host) { b.Crash() }, true},
		"no power":  {func(_ *World, _, b *Host) { b.PowerCut() }, false},
		"restarted": {func(_ *World, _, b *Host) { b.PowerCut(); b.Driver() }, true},
		"cut there": {func(w *World, a, b *Host) { b.Crash(); w.Cut(a, b) }, false},
		"cut back":  {func(w *World, a, b *Host) { b.Crash(); w.Cut(b, a) }, false},
		"filtered":  {func(w *World, _, b *Host) { b.Crash(); w.Network.FilterICMP = true }, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := New(DefaultConfig(1))
			defer w.Close()
			a, b := w.AddHost("a"), w.AddHost("b")
			sender, port := a.Start().Env("sender"), netip.AddrPortFrom(b.Addr, 9000)
			b.Start().Env("receiver").Streams.AddSubscription("aeron:udp?endpoint=b:9000", 1)
			w.Run(time.Second)
			sender.Streams.AddPublication("aeron:udp?endpoint=b:9000", 1)
			w.Run(time.Second)
			c.upset(w, a, b)
			w.Run(3 * time.Second)
			if c.refused {
				require.EqualValues(t, 6+2, sender.Refusals(port), "a burst, and then one a second")
			} else {
				require.Zero(t, sender.Refusals(port))
			}
		})
	}
}

func TestASeparateDriverTellsOfNoRefusals(t *testing.T) {
	w := New(DefaultConfig(1))
	defer w.Close()
	p := w.AddHost("a").Start()
	p.SeparateDriver = true
	require.Nil(t, p.Env("agent").Refusals)
}
