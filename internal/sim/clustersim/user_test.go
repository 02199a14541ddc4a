package clustersim

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

// user is an application. It sends what is queued, checks its replies, and opens a new session when one ends.
type user struct {
	cluster *cluster
	process *sim.Process
	env     host.Env
	client  *clusterclient.Client
	queue   []request
	replies int

	// Numbers start again in each session. Replies up to excused may be missing, because the leader changed.
	offered, answered, excused uint32
	lastOffer, retryAt         time.Duration
}

func (c *cluster) addUser() *user {
	u := &user{cluster: c, process: c.outside.Start()}
	u.env = u.process.Env(fmt.Sprint("user", len(c.users)))
	u.process.Add("user", u)
	c.users = append(c.users, u)
	return u
}

func (u *user) send(requests ...request) { u.queue = append(u.queue, requests...) }
func (u *user) idleFor() time.Duration   { return u.cluster.Elapsed() - u.lastOffer }
func (u *user) connected() bool          { return u.client != nil && u.client.Connected() }
func (u *user) stop()                    { require.NoError(u.cluster.t, u.process.Stop()) }

// exchange sends requests and waits for every reply.
func (u *user) exchange(requests ...request) {
	u.cluster.t.Helper()
	want := u.replies + len(requests)
	u.send(requests...)
	u.cluster.await("replies", func() bool { return u.replies >= want })
}

func (u *user) Poll(now time.Time) (work int, err error) {
	c := u.cluster
	if u.client == nil {
		if c.Elapsed() < u.retryAt {
			return 0, nil
		}
		u.offered, u.answered, u.excused = 0, 0, 0
		u.client, err = clusterclient.New(u.env.Streams, clusterclient.Config{
			Endpoints: c.list.IngressEndpoints(), EgressChannel: "aeron:udp?endpoint=outside:0", OnMessage: u.onReply,
			KeepAliveInterval: c.setup.clientPace, AttemptTimeout: 2 * c.setup.clientPace,
			OnNewLeader: func(clusterclient.LeaderChange) { u.excused = u.offered },
		})
		require.NoError(c.t, err)
	}
	if work, err = u.client.Poll(now); err != nil {
		u.env.Log.Info("session over", "session", u.client.SessionID(), "error", err)
		u.client, u.retryAt = nil, c.Elapsed()+100*time.Millisecond
		return 1, nil
	}
	for ; len(u.queue) > 0 && u.offer(u.queue[0]); work++ {
		u.queue = u.queue[1:]
	}
	return work, nil
}

func (u *user) offer(r request) bool {
	r.Number = u.offered + 1
	err := u.client.Offer(r.encode())
	if err == nil {
		u.offered, u.lastOffer = r.Number, u.cluster.Elapsed()
	} else if !errors.Is(err, stream.ErrRetry) && !errors.Is(err, clusterclient.ErrClosed) {
		u.cluster.fail("offer: %v", err)
	}
	return err == nil
}

func (u *user) onReply(payload []byte, _ int64) stream.Action {
	r := decode(payload)
	inOrder := r.Number == u.answered+1 || (r.Number > u.answered && r.Number <= u.excused+1)
	if !inOrder || r.Number > u.offered || !bytes.Equal(payload, r.encode()) {
		u.cluster.fail("session %d: reply %d came after %d, with %d sent and %d before the last leader change",
			u.client.SessionID(), r.Number, u.answered, u.offered, u.excused)
	}
	u.answered = r.Number
	u.replies++
	return stream.Continue
}

func (u *user) Close() error {
	if u.client == nil {
		return nil
	}
	return u.client.Close()
}
