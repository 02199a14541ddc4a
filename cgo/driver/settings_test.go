package driver

import (
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/props"
)

func TestBadSettingsAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ name, value, allowed string }{
		{"aeron.term.buffer.length", "3m", "a power of two from 64k to 1g"},
		{"aeron.mtu.length", "1500", "a multiple of 32"},
		{"aeron.mtu.length", "64k", "a size from 64 to 65504"},
		{"aeron.threading.mode", "FAST", "one of DEDICATED, INVOKER, SHARED, SHARED_NETWORK"},
		{"aeron.shared.idle.strategy", "lazy", "backoff, yield"},
		{"aeron.term.buffer.sparse.file", "maybe", "true or false"},
		{"aeron.client.liveness.timeout", "10", "a duration of at least 1us"},
		{"aeron.client.liveness.timeout", "20s", "less than aeron.publication.unblock.timeout"},
		{"aeron.timer.interval", "11s", "less than aeron.client.liveness.timeout"},
		{"aeron.driver.timeout", "soon", "a whole number"},
		{"aeron.sender.wildcard.port.range", "9 1", "two ports"},
		{"aeron.multicast.FlowControl.supplier", "mine", "unicast_max"},
		{"aeron.driver.resolver.interface", "127.0.0.1:0", "given together with"},
		{"aeron.socket.so_rcvbuf", "1k", "at least aeron.mtu.length"},
		{"skein.driver.offload", "2", "true or false"},
	} {
		dir := filepath.Join(t.TempDir(), "driver")
		_, err := Start(Config{Dir: dir, Properties: map[string]string{c.name: c.value}})
		require.ErrorContains(t, err, c.name+`="`+c.value+`": must be `+c.allowed)
		assert.NoDirExists(t, dir)
	}
	_, err := Start(Config{Dir: t.TempDir(), Stock: true, Invoked: true})
	require.ErrorContains(t, err, "cannot be invoked")
}

func TestSocketBuffersAndWindowFitTheKernelsLimit(t *testing.T) {
	for _, c := range []struct {
		limit          int64
		given          map[string]string
		buffer, window int64
		fault          string
	}{
		{limit: 208 * kib, buffer: 208 * kib, window: 128 * kib},
		{limit: 64 * kib, buffer: 64 * kib, window: 64 * kib},
		{limit: 64 * mib, buffer: 4 * mib, window: mib},
		{limit: 64 * mib, given: map[string]string{propTermLength: "16m"}, buffer: 4 * mib, window: 2 * mib},
		{limit: 64 * mib, given: map[string]string{propTermLength: "64k"}, buffer: 4 * mib, window: 128 * kib},
		{limit: 208 * kib, given: map[string]string{propRcvbuf: "4m"}, buffer: 208 * kib, window: 128 * kib},
		{limit: 64 * mib, given: map[string]string{propWindow: "8m"}, buffer: 16 * mib, window: 8 * mib},
		{limit: 208 * kib, given: map[string]string{propWindow: "2m"}, fault: "208k: raise aeron.socket.so_rcvbuf and the sysctl net.core.rmem_max"},
	} {
		n, set := blank(), props.New(c.given)
		machine := host{storage: 64 * mib, maxRcvbuf: c.limit, maxSndbuf: c.limit}
		n.context.term_buffer_length = wantedTermLength
		n.apply(set)
		fitSocketBuffers(n.context, set, machine, slog.New(slog.DiscardHandler))
		checkConsistency(n.context, set, machine)
		if c.fault != "" {
			require.ErrorContains(t, set.Err(), c.fault)
			continue
		}
		require.NoError(t, set.Err())
		assert.EqualValues(t, c.buffer, n.context.socket_rcvbuf)
		assert.EqualValues(t, c.window, n.context.initial_window_length)
	}
}

func TestTermLengthFitsTheStorage(t *testing.T) {
	for storage, want := range map[int64]int64{8 * mib: 64 * kib, 64 * mib: 256 * kib, 1000 * mib: 2 * mib, 1 << 40: wantedTermLength} {
		assert.Equal(t, want, host{storage: storage}.termLength())
	}
}
