package clustertest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/clusterclient"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

// Client is one session. It keeps itself alive and follows the leader while time passes.
type Client struct {
	*world
	process *sim.Process
	session *clusterclient.Client
	// current reports that the session is with the true leader, and not with one that it has yet to miss.
	current func() bool
	replies [][]byte
}

// Connect opens a session.
func (c *Cluster[S]) Connect() *Client {
	c.t.Helper()
	client, err := c.Login(nil, nil)
	if err != nil {
		c.fail(err)
	}
	return client
}

// Login opens a session through the cluster's authenticator, or returns the refusal. onChallenge may be nil.
func (c *Cluster[S]) Login(credentials []byte, onChallenge func(challenge []byte) ([]byte, error)) (*Client, error) {
	c.t.Helper()
	client := &Client{world: c.world, process: c.outside.Start()}
	session, err := clusterclient.New(client.process.Env("client").Streams, clusterclient.Config{
		Endpoints: c.list.IngressEndpoints(), IngressChannel: udpChannel, EgressChannel: udpChannel + "|endpoint=client:0",
		Credentials: credentials, OnChallenge: onChallenge,
		OnMessage: func(payload []byte, _ int64) stream.Action {
			client.replies = append(client.replies, slices.Clone(payload))
			return stream.Continue
		},
	})
	if err != nil {
		return nil, err
	}
	client.session = session
	client.current = func() bool {
		leader := c.leader()
		return leader != nil && leader.Status().Term == session.TermID()
	}
	client.process.Add("client", session)
	c.await("a session", func() bool { return session.Connected() || session.Err() != nil })
	if err := session.Err(); err != nil {
		return nil, err
	}
	return client, nil
}

// SessionID is what the service knows the client by.
func (c *Client) SessionID() int64 { return c.session.SessionID() }

// Err is nil while the session is open, and then says why it ended.
func (c *Client) Err() error { return c.session.Err() }

// Send waits until the session is with the leader, and hands it a message. A fault that comes before
// the reply may lose the message.
func (c *Client) Send(message []byte) {
	c.t.Helper()
	err := stream.ErrRetry
	c.await("a leader to send to", func() bool {
		if errors.Is(err, stream.ErrRetry) && (c.current() || c.Err() != nil) {
			err = c.session.Offer(message)
		}
		return !errors.Is(err, stream.ErrRetry)
	})
	if err != nil {
		c.fail(fmt.Errorf("send: %w", err))
	}
}

// Receive waits for the next reply.
func (c *Client) Receive() []byte {
	c.t.Helper()
	c.await("a reply", func() bool { return len(c.replies) > 0 || c.Err() != nil })
	if len(c.replies) == 0 {
		c.fail(fmt.Errorf("receive: %w", c.Err()))
	}
	reply := c.replies[0]
	c.replies = c.replies[1:]
	return reply
}

// Pending counts the replies that [Client.Receive] would return at once.
func (c *Client) Pending() int { return len(c.replies) }

// Call is [Client.Send] and then [Client.Receive].
func (c *Client) Call(message []byte) []byte {
	c.t.Helper()
	c.Send(message)
	return c.Receive()
}

// Close ends the session and tells the leader.
func (c *Client) Close() {
	c.t.Helper()
	c.session.Shutdown()
	c.await("the session to close", func() bool { return !c.process.Alive() })
}

// Kill ends the client without a word, so that its session times out.
func (c *Client) Kill() { c.process.Kill() }
