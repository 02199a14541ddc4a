package clusterclient_test

import (
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

// loss stands among the replies for a lost session, with the number of messages sent before.
type loss int64

// persistent is a scene whose client reconnects.
type persistent struct {
	*scene
	*clusterclient.Reconnector
	process *sim.Process
	// driverErr fails each redial, whose times are in dials.
	driverErr error
	dials     []time.Duration
}

type route struct {
	clusterclient.Route
	err error
}

func (r route) Poll() (clusterclient.Route, bool, error) { return r.Route, true, r.err }
func (route) Cancel()                                    {}

func newPersistent(t *testing.T, cfg clusterclient.Config) *persistent {
	p := &persistent{scene: newScene(t, 1, 0)}
	p.process = p.home.Start()
	cfg.Endpoints, cfg.EgressChannel = endpoints, "aeron:udp?endpoint=home:0"
	cfg.OnMessage = func(payload []byte, _ int64) stream.Action {
		p.seen = append(p.seen, int(binary.LittleEndian.Uint64(payload)))
		return stream.Continue
	}
	var err error
	p.Reconnector, err = clusterclient.NewReconnector(p.process.Env("client").Streams, cfg, clusterclient.Recovery{
		Redial: func() stream.Pending[clusterclient.Route] {
			if p.dials = append(p.dials, p.Elapsed()); p.driverErr != nil {
				return route{err: p.driverErr}
			}
			return route{Route: clusterclient.Route{Streams: p.process.Env("client").Streams, EgressChannel: cfg.EgressChannel}}
		},
		OnLost:    func(_, sent int64, _ error) { p.seen = append(p.seen, loss(sent)) },
		OnFailure: func(error) {},
		Rand:      rand.New(rand.NewPCG(1, 1)),
	})
	require.NoError(t, err)
	p.client = p.Client
	p.process.Add("client", p.Reconnector)
	return p
}

// send checks that a sender is only ever told to retry.
func (p *persistent) send(n int) {
	p.t.Helper()
	p.await(func() bool {
		err := p.Offer(number(n))
		require.True(p.t, err == nil || errors.Is(err, stream.ErrRetry), "%v", err)
		return err == nil
	})
}

func (p *persistent) closeSession(reason string) {
	p.await(func() bool { return p.Connected() })
	p.members[0].say(p.members[0].event(0, clustermsg.EventCodeClosed, reason))
	p.await(func() bool { return !p.Connected() })
}

func TestReconnectorOutlivesTheClusterAndSendsNothingAgain(t *testing.T) {
	for _, downtime := range []time.Duration{0, 2 * time.Minute} {
		p := newPersistent(t, clusterclient.Config{})
		p.send(1)
		p.awaitSeen(1)
		for _, m := range p.members {
			m.host.Crash()
		}
		p.send(2)
		p.Run(downtime)
		for _, m := range p.members {
			m.start()
		}
		p.awaitSeen(1, loss(2))
		require.Less(t, p.Elapsed(), max(35*time.Second, downtime+time.Second))
		p.send(3)
		p.awaitSeen(1, loss(2), 3)
		require.Equal(t, []int{1, 3}, p.members[0].numbers)
		require.EqualValues(t, 3, p.Sent())
	}
}

func TestReconnectorBacksOffWhileItsDriverIsDown(t *testing.T) {
	p := newPersistent(t, clusterclient.Config{})
	p.send(1)
	p.awaitSeen(1)
	p.driverErr = errors.New("no driver")
	p.home.StopDriver()
	p.awaitSeen(1, loss(1))
	p.Run(time.Minute)
	for i := 1; i < len(p.dials); i++ {
		longest := min(50*time.Millisecond<<i, 5*time.Second)
		require.GreaterOrEqual(t, p.dials[i]-p.dials[i-1], longest/2)
		require.Less(t, p.dials[i]-p.dials[i-1], longest+100*time.Millisecond)
	}
	p.driverErr = nil
	p.send(2)
	p.awaitSeen(1, loss(1), 2)
}

func TestIdleApplicationReconnectsWhenItWakes(t *testing.T) {
	p := newPersistent(t, clusterclient.Config{PolledByProxy: true})
	p.closeSession("TIMEOUT")
	p.Run(time.Minute)
	require.Empty(t, p.dials)
	p.NoteUse()
	p.send(1)
	p.awaitSeen(loss(0), 1)
}

func TestReconnectorGivesUp(t *testing.T) {
	for want, provoke := range map[string]func(*persistent){
		"connect timeout": func(p *persistent) { p.Isolate(p.home) },
		"SERVICE_ACTION":  func(p *persistent) { p.closeSession("SERVICE_ACTION") },
		"AUTHENTICATION_REJECTED": func(p *persistent) {
			p.closeSession("TIMEOUT")
			p.members[0].onConnect = func(request *clustermsg.SessionConnectRequest) encodable {
				return p.members[0].event(request.CorrelationID, clustermsg.EventCodeAuthenticationRejected, "")
			}
		},
		"for good": func(p *persistent) {
			p.driverErr = errors.Join(clusterclient.ErrClosed, errors.New("for good"))
			p.closeSession("TIMEOUT")
		},
		"is closed": func(p *persistent) {
			p.closeSession("TIMEOUT")
			p.Shutdown()
		},
	} {
		p := newPersistent(t, clusterclient.Config{})
		provoke(p)
		p.await(func() bool { return !p.process.Alive() })
		require.ErrorIs(t, p.process.Err(), clusterclient.ErrClosed)
		require.ErrorContains(t, p.process.Err(), want)
		require.ErrorIs(t, p.Offer(nil), clusterclient.ErrClosed)
	}
}
