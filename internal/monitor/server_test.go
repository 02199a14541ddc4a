package monitor_test

import (
	"errors"
	"iter"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/monitor"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/testenv"
)

type noCounters struct{ monitor.Source }

func (noCounters) All() iter.Seq[stream.CounterInfo] { return func(func(stream.CounterInfo) bool) {} }

func TestChecksTellAStuckMemberFromOneThatIsNotReady(t *testing.T) {
	type state struct {
		status consensus.Status
		stuck  error
	}
	var current atomic.Pointer[state]
	address := testenv.Endpoint(t)
	server, err := monitor.Serve(address, monitor.Member{
		Counters: noCounters{},
		Status:   func() consensus.Status { return current.Load().status },
		Alive:    func() error { return current.Load().stuck },
	}, testenv.Logger(t))
	require.NoError(t, err)

	serving := consensus.Status{Election: consensus.ElectionClosed}
	for s, want := range map[state][]int{
		{status: serving}: {200, 200, 200, 200},
		{status: consensus.Status{Election: consensus.Canvass}}:                          {200, 503, 200, 200},
		{status: consensus.Status{Election: consensus.ElectionClosed, Recovering: true}}: {200, 503, 200, 200},
		{status: serving, stuck: errors.New("stuck")}:                                    {503, 503, 503, 200},
	} {
		current.Store(&s)
		for i, path := range []string{"/healthz", "/readyz", "/status", "/metrics"} {
			response, err := http.Get("http://" + address + path)
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			assert.Equal(t, want[i], response.StatusCode, "%s in %+v", path, s)
		}
	}

	require.NoError(t, server.Close())
	again, err := net.Listen("tcp", address)
	require.NoError(t, err, "the port is free at once")
	require.NoError(t, again.Close())
}
