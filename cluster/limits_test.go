package cluster_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/client"
	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/testenv"
)

// meanwhile repeats step until the returned function is called, or until step reports false.
func meanwhile(t *testing.T, step func(context.Context) bool) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil && step(ctx) {
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func TestClientsThatFloodOrNeverReadDoNotKeepAnotherFromBeingServedInOrder(t *testing.T) {
	s := startSite(t, 3)
	flooder, deaf, good := s.connect(), s.connect(), s.connect()
	term := s.leader().Status().Term

	var answered, unanswered atomic.Int64
	defer meanwhile(t, func(ctx context.Context) bool { return flooder.Send(ctx, []byte("reply 1")) == nil })()
	defer meanwhile(t, func(ctx context.Context) bool {
		_, err := flooder.Receive(ctx, nil)
		return err == nil && answered.Add(1) > 0
	})()
	defer meanwhile(t, func(ctx context.Context) bool {
		return deaf.Send(ctx, []byte("reply 1000")) == nil && unanswered.Add(1) > 0
	})()
	await(t, "both floods", func() bool { return answered.Load() > 1000 && unanswered.Load() > 1000 })

	var entries []string
	for i := range 10 {
		good.send(fmt.Sprint("add ", i))
		good.send(fmt.Sprint("reply ", i))
		entries = append(entries, strconv.Itoa(i))
	}
	for i := range entries {
		for _, want := range []string{"added", string(make([]byte, i))} {
			reply, err := good.receive()
			require.NoError(t, err)
			require.Equal(t, want, reply)
		}
	}
	s.awaitEntries(entries...)
	assert.Equal(t, term, s.leader().Status().Term)
}

func TestConnectsThatNeverCompleteDoNotLockOutAGoodClient(t *testing.T) {
	s, m := startOne(t)
	p, nobody := m.pretend("aeron:udp?endpoint="+s.list[0].Ingress), "aeron:udp?term-length=64k|endpoint="+testenv.Endpoint(t)
	request := clustermsg.SessionConnectRequest{ResponseStreamID: 1000, ResponseChannel: []byte(nobody)}
	defer meanwhile(t, func(context.Context) bool {
		request.ResponseStreamID++
		_, _ = p.ingress.Offer(request.Append(nil)) // What does not fit is not needed.
		time.Sleep(time.Millisecond)
		return true
	})()
	s.awaitLog("dropped a connect request, since 26 are waiting")
	s.connect().add("a")
}

func TestOverlongCredentialsAreRefusedUnread(t *testing.T) {
	s, _ := startOne(t, guarded)
	_, err := s.tryConnect(as(strings.Repeat("x", consensus.MaxCredentialsLength+1), 1),
		func(cfg *client.Config) { cfg.IngressChannel = "aeron:udp?term-length=1m" })
	assert.ErrorContains(t, err, "credentials are over the limit of 65536 bytes")
}
