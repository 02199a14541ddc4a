package clusterclient

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

// assumedHeartbeatTimeout stands in when a leader advertises none, or one that is out of all reason.
const (
	assumedHeartbeatTimeout = 10 * time.Second
	maxHeartbeatTimeout     = 365 * 24 * time.Hour
)

// handshake is the current attempt to open the session.
type handshake struct {
	deadline time.Time
	// correlationID is that of the latest request; answers to any other are ignored.
	correlationID int64
	asked         bool
	unsent        []byte
	// lastFailure describes the latest attempt that ran its full time.
	lastFailure string
	// unanswered counts the attempts whose request got no answer in time.
	unanswered int
}

func (c *Client) connect() int {
	if c.deadline.IsZero() {
		c.deadline = c.now.Add(c.cfg.ConnectTimeout)
		c.startAttempt()
	}
	if err := cmp.Or(c.streams.Err(), c.subscribe()); err != nil {
		c.end(err)
		return 1
	}
	work := 0
	if c.egress.inbox != nil {
		work = c.egress.inbox.Poll(pollBytes)
	}
	switch h := &c.handshake; {
	case c.state != Connecting:
	case !c.now.Before(c.deadline):
		c.end(fmt.Errorf("%w after %v: %s; replies were expected on %q", ErrConnectTimeout, c.cfg.ConnectTimeout,
			cmp.Or(h.lastFailure, c.ingress.describe()), cmp.Or(c.egress.channel, c.cfg.EgressChannel)))
	case !c.now.Before(h.deadline):
		if h.lastFailure = c.ingress.describe(); h.asked {
			h.unanswered++
			c.ingress.turnEnds = c.now.Add(c.cfg.AttemptTimeout / 4)
		}
		c.startAttempt()
	case c.ingress.publication == nil:
		return work + c.findMember()
	case !h.asked && c.egress.channel != "":
		c.prepareRequest()
	case len(h.unsent) > 0:
		return work + c.sendRequest()
	default:
		return work
	}
	return work + 1
}

// startAttempt makes new publications, as a member never takes back one whose image it has dropped.
func (c *Client) startAttempt() {
	c.ingress.dialAll()
	c.restartHandshake()
}

// restartHandshake waits longer after silence: an overloaded leader would otherwise never answer in time.
func (c *Client) restartHandshake() {
	const mostDoublings = 2
	h := &c.handshake
	h.asked, h.unsent, h.deadline = false, nil, c.now.Add(c.cfg.AttemptTimeout<<min(h.unanswered, mostDoublings))
}

func (c *Client) findMember() int {
	if c.ingress.choose(c.now) {
		c.restartHandshake()
		return 1
	}
	if err := c.ingress.refusal(); err != nil {
		c.end(err)
		return 1
	}
	return 0
}

func (c *Client) prepareRequest() {
	h := &c.handshake
	h.asked, h.correlationID = true, c.streams.NextCorrelationID()
	request := clustermsg.SessionConnectRequest{
		CorrelationID:      h.correlationID,
		ResponseStreamID:   c.cfg.EgressStreamID,
		Version:            protocolVersion,
		ResponseChannel:    []byte(c.egress.channel),
		EncodedCredentials: c.cfg.Credentials,
		ClientInfo:         []byte("name=" + c.cfg.Name + " client=skein"),
	}
	h.unsent = request.Append(nil)
}

func (c *Client) sendRequest() int {
	h := &c.handshake
	_, err := c.ingress.publication.Offer(h.unsent, nil)
	switch {
	case err == nil:
		h.unsent = nil
	case errors.Is(err, stream.ErrRetry), errors.Is(err, stream.ErrNotConnected):
		return 0
	default:
		c.end(fmt.Errorf("cannot send the connect request: %w", err))
	}
	return 1
}

// onHandshakeMessage takes the egress while connecting.
func (c *Client) onHandshakeMessage(message []byte, from *stream.Reader) stream.Action {
	var (
		event     clustermsg.SessionEvent
		challenge clustermsg.Challenge
	)
	if !c.handshake.asked {
		return stream.Continue
	}
	if _, err := event.Decode(message); err == nil && event.CorrelationID == c.handshake.correlationID {
		c.onConnectAnswer(&event, from.Image())
		return stream.Break
	}
	if _, err := challenge.Decode(message); err == nil && challenge.CorrelationID == c.handshake.correlationID {
		c.answerChallenge(&challenge)
		return stream.Break
	}
	c.holdIfEarly(message, from.Image())
	return stream.Continue
}

func (c *Client) onConnectAnswer(event *clustermsg.SessionEvent, from stream.Image) {
	switch event.Code {
	case clustermsg.EventCodeOK:
		c.open(event, from)
	case clustermsg.EventCodeRedirect:
		c.ingress.redirected = true
		c.restartHandshake()
		if c.ingress.dialLeader(event.LeaderMemberID, string(event.Detail)) != nil {
			// A member that knows no leader yet is no reason to give up.
			c.ingress.dialAll()
		}
	case clustermsg.EventCodeClosed:
		c.startAttempt()
	default:
		c.end(&ClusterError{Code: event.Code.String(), Detail: string(event.Detail)})
	}
}

func (c *Client) open(event *clustermsg.SessionEvent, from stream.Image) {
	c.state, c.sessionID, c.handshake = Open, event.ClusterSessionID, handshake{}
	c.openedAt, c.tenure.start = c.now, c.ingress.publication.Position()
	c.setTerm(event.LeadershipTermID, event.LeaderMemberID)
	c.ingress.closeSpares()
	c.egress.trust(from, c.sessionID, c.termID)
	c.nextKeepAlive = c.now.Add(c.cfg.KeepAliveInterval)
	heartbeat := time.Duration(event.LeaderHeartbeatTimeoutNs)
	if heartbeat <= 0 || heartbeat > maxHeartbeatTimeout {
		heartbeat = assumedHeartbeatTimeout
	}
	c.cfg.NewLeaderTimeout = cmp.Or(c.cfg.NewLeaderTimeout, 2*heartbeat)
	if c.egress.overflowed[c.sessionID] || len(c.egress.overflowed) == maxOverflowed {
		c.end(fmt.Errorf("its first replies were lost: more than %d bytes arrived before the leader announced the session", maxHeldBytes))
	}
	c.egress.overflowed = nil
}

func (c *Client) answerChallenge(challenge *clustermsg.Challenge) {
	if c.cfg.OnChallenge == nil {
		c.end(errors.New("the cluster sent a challenge, but OnChallenge is not set"))
		return
	}
	credentials, err := c.cfg.OnChallenge(challenge.EncodedChallenge)
	if err != nil {
		c.end(fmt.Errorf("cannot answer the cluster's challenge: %w", err))
		return
	}
	c.restartHandshake()
	h := &c.handshake
	h.asked, h.correlationID = true, c.streams.NextCorrelationID()
	response := clustermsg.ChallengeResponse{
		CorrelationID:      h.correlationID,
		ClusterSessionID:   challenge.ClusterSessionID,
		EncodedCredentials: credentials,
	}
	h.unsent = response.Append(nil)
}
