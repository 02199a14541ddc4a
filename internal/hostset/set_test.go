package hostset_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/hostset"
)

var start = time.Unix(1000, 0)

type resolver struct {
	address string
	lookups int
}

func (r *resolver) lookup(string) ([]string, error) {
	if r.lookups++; r.address == "" {
		return nil, errors.New("no such host")
	}
	return []string{r.address}, nil
}

func TestAddressesMatchHoweverTheyAreSpelt(t *testing.T) {
	set := hostset.New([]string{"10.0.0.1", "[fd00::1]", "192.168.0.0/16"}, nil)
	for source, want := range map[string]bool{
		"10.0.0.1:9000": true, "[::ffff:10.0.0.1]:1": true, "[fd00:0:0:0:0:0:0:1%2]:9": true, "192.168.7.7:1": true,
		"10.0.0.10:9000": false, "127.0.0.1:1": false, "aeron:ipc": false, "": false,
	} {
		require.Equal(t, want, set.Contains(hostset.Host(source), start), source)
	}
	for source, want := range map[string]bool{"aeron:ipc": true, "127.0.0.2:5": true, "[::1]:5": true, "10.0.0.1:5": false, "": false} {
		require.Equal(t, want, hostset.IsLocal(hostset.Host(source)), source)
	}
	for entry, want := range map[string]bool{"db-1.example": true, "::1": true, "a:9000": false, "10.0.0.0/33": false, "*": false, "": false} {
		require.Equal(t, want, hostset.ValidEntry(entry), entry)
	}
}

func TestNameFollowsItsHostAndOutlastsTheResolver(t *testing.T) {
	dns := &resolver{address: "10.0.0.1"}
	set := hostset.New([]string{"member"}, dns.lookup)
	require.True(t, set.Contains("10.0.0.1", start))
	dns.address = "10.0.0.2"
	for range 100 {
		require.False(t, set.Contains("10.0.0.2", start))
	}
	require.Equal(t, 1, dns.lookups, "knocks do not cause a look-up each")
	require.True(t, set.Contains("10.0.0.2", start.Add(time.Second)))
	require.False(t, set.Contains("10.0.0.1", start.Add(time.Second)))
	dns.address = ""
	require.True(t, set.Contains("10.0.0.2", start.Add(time.Hour)))
}

type inline struct{}

func (inline) Start(task *host.Task) { task.Execute() }
func (inline) Close()                {}

func TestGuardAnswersLaterAndRenewsARefusal(t *testing.T) {
	dns := &resolver{address: "10.0.0.1"}
	guard := hostset.NewGuard(hostset.New([]string{"member"}, dns.lookup), inline{})
	check := func(after time.Duration) [2]bool {
		allowed, known := guard.Check("10.0.0.2:9000", start.Add(after))
		return [2]bool{allowed, known}
	}
	require.Equal(t, [2]bool{false, false}, check(0))
	require.Equal(t, [2]bool{false, true}, check(0))
	dns.address = "10.0.0.2"
	require.Equal(t, [2]bool{false, true}, check(time.Second))
	require.Equal(t, [2]bool{true, true}, check(time.Second))
	require.Zero(t, testing.AllocsPerRun(100, func() { check(2 * time.Second) }))
}
