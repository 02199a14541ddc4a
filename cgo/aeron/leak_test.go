package aeron_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

// mappings counts this process's mappings of files whose paths hold all of the texts.
func mappings(t testing.TB, texts ...string) (count int) {
	t.Helper()
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	for line := range strings.Lines(string(maps)) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			count++
		}
	}
	return count
}

func descriptors(t testing.TB) int {
	t.Helper()
	open, err := os.ReadDir("/proc/self/fd")
	require.NoError(t, err)
	return len(open)
}

func addressSpace(t testing.TB) (bytes int) {
	t.Helper()
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	_, err = fmt.Sscan(string(statm), &bytes)
	require.NoError(t, err)
	return bytes * os.Getpagesize()
}

func TestChurnReturnsToBaselineWithoutTheGarbageCollector(t *testing.T) {
	dir := testenv.StockDriver(t, brisk...).Dir()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	r := connect(t, aeron.Config{Dir: dir})
	counters := func() int { return len(slices.Collect(r.Counters().All())) }
	r.counter()
	baseCounters, baseDescriptors := counters(), descriptors(t)

	lasting := r.subscribe(ipc)
	for round := range 30 {
		user := r
		if round%3 == 0 {
			user = connect(t, aeron.Config{Dir: dir})
			user.streamID = r.streamID
		}
		sub, counter := user.subscribe(ipc), user.counter()
		var pubs []*aeron.ExclusivePublication
		for range 8 {
			pubs = append(pubs, user.publish(ipc))
			user.AddExclusivePublicationAsync(ipc, r.streamID).Cancel()
		}
		await(t, "the images", func() bool { return len(sub.Images()) >= len(pubs) })
		if user != r {
			require.NoError(t, user.Close())
		}
		sub.Close()
		counter.Close()
		for _, pub := range pubs {
			pub.Close()
		}
	}
	await(t, "the images to go", func() bool { return !lasting.IsConnected() })
	await(t, "the logs to be unmapped", func() bool { return mappings(t, dir, ".logbuffer") == 0 })
	await(t, "the counters to be freed", func() bool { return counters() == baseCounters })
	require.NoError(t, r.Close())
	assert.Zero(t, mappings(t, dir))
	assert.LessOrEqual(t, descriptors(t), baseDescriptors)
}

func TestTheGarbageCollectorReturnsTheAddressesOfClosedLogs(t *testing.T) {
	const logs, logLength = 10, 3 << 30
	r := connect(t, aeron.Config{Dir: testenv.StockDriver(t, append(brisk, "aeron.perform.storage.checks=false")...).Dir()})
	base := addressSpace(t)
	var pubs []*aeron.ExclusivePublication
	for range logs {
		pubs = append(pubs, r.publish("aeron:ipc?term-length=1g|sparse=true"))
	}
	require.Greater(t, addressSpace(t), base+(logs-1)*logLength)
	for _, pub := range pubs {
		pub.Close()
	}
	await(t, "the addresses to be returned", func() bool {
		runtime.GC()
		return addressSpace(t) < base+logLength
	})
}
