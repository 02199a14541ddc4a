package archiveclient

import (
	"fmt"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/codec/archivemsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/stream"
)

// archiveIDVersion is the first protocol version whose archives have an id.
const archiveIDVersion = 1<<16 | 11<<8

// handshake opens a session: it adds the two streams, connects, answers challenges and asks for the archive's id.
type handshake struct {
	*Client
	deadline time.Time
	// step is nil once the streams exist and the connect request is ready. It reports whether it finished.
	step    func() (bool, error)
	awaited string

	streamSession adding[int32]
	subscription  adding[stream.Subscription]
	publication   adding[stream.Publication]
	inbox         *stream.Inbox

	// unsent is the request that carries correlationID, until it has gone out.
	unsent        []byte
	correlationID int64
	askedForID    bool
}

func newHandshake(c *Client) *handshake {
	h := &handshake{Client: c, correlationID: Null, awaited: "the media driver"}
	h.step = h.chooseStreamSession
	if IsResponseChannel(c.responseChannel) || c.responseChannel.Has(channel.SessionID) {
		h.step = h.addSubscription
	}
	return h
}

func (h *handshake) poll() int {
	if h.deadline.IsZero() {
		h.deadline = h.now.Add(h.cfg.MessageTimeout)
	}
	progressed, err := h.advance()
	switch {
	case err != nil:
		h.end(fmt.Errorf("%w: %w", ErrNotConnected, err))
	case progressed:
		return 1
	}
	if h.connecting != nil && h.now.After(h.deadline) {
		h.end(fmt.Errorf("%w: %w: waited %v for %s (requests to %s stream %d, responses to %s stream %d)",
			ErrNotConnected, ErrTimeout, h.cfg.MessageTimeout, h.awaited,
			h.cfg.RequestChannel, h.cfg.RequestStreamID, h.responseChannel, h.cfg.ResponseStreamID))
	}
	return 0
}

func (h *handshake) advance() (bool, error) {
	switch err := h.streams.Err(); {
	case err != nil:
		return false, err
	case h.step != nil:
		return h.step()
	case h.unsent != nil:
		sent, err := offer(h.requests, h.unsent)
		if sent {
			h.unsent, h.awaited = nil, "the archive's reply"
		}
		return sent, err
	}
	asked := h.correlationID
	h.inbox.Poll(pollBytes)
	return h.connecting == nil || h.correlationID != asked, nil
}

// chooseStreamSession gives the responses a session of their own. Clients that share a stream then neither
// receive each other's replies nor hold each other back.
func (h *handshake) chooseStreamSession() (bool, error) {
	id, done, err := h.streamSession.poll(h.now, func() stream.Pending[int32] {
		return h.streams.NextSessionID(h.cfg.ResponseStreamID)
	})
	if done {
		h.responseChannel, h.step = h.responseChannel.WithInt(channel.SessionID, int64(id)), h.addSubscription
	}
	return done, err
}

func (h *handshake) addSubscription() (done bool, err error) {
	h.responses, done, err = h.subscription.poll(h.now, func() stream.Pending[stream.Subscription] {
		return h.streams.AddSubscription(h.responseChannel.String(), h.cfg.ResponseStreamID)
	})
	if done {
		h.inbox, h.step = stream.NewInbox(h.responses, h.onMessage), h.addPublication
	}
	return done, err
}

func (h *handshake) addPublication() (done bool, err error) {
	h.requests, done, err = h.publication.poll(h.now, func() stream.Pending[stream.Publication] {
		uri := h.requestChannel
		if IsResponseChannel(h.responseChannel) {
			uri = uri.WithInt(channel.ResponseCorrelationID, h.responses.RegistrationID())
		}
		return h.streams.AddExclusivePublication(uri.String(), h.cfg.RequestStreamID)
	})
	if done {
		h.step, h.awaited = h.prepareConnect, "the response endpoint to be bound"
	}
	return done, err
}

func (h *handshake) prepareConnect() (bool, error) {
	resolved, ok := ResolvePort(h.responseChannel, h.responses)
	if !ok {
		return false, nil
	}
	h.responseChannel, h.correlationID = resolved, h.nextID()
	h.unsent = (&archivemsg.AuthConnectRequest{
		CorrelationID: h.correlationID, ResponseStreamID: h.cfg.ResponseStreamID, Version: ProtocolVersion,
		ResponseChannel: []byte(resolved.String()), EncodedCredentials: h.cfg.Credentials.Encoded(),
		ClientInfo: []byte("name=" + h.cfg.Name),
	}).Append(nil)
	h.step, h.awaited = nil, "an archive to listen on the request channel"
	return true, nil
}

// onMessage stays the reader's handler for the whole session.
func (h *handshake) onMessage(msg []byte, from *stream.Reader) stream.Action {
	header, err := sbe.ReadHeader(msg)
	switch {
	case err != nil || header.SchemaID != archivemsg.SchemaID:
	case h.connecting == nil:
		h.onReply(header, msg)
	case header.TemplateID == archivemsg.ChallengeID:
		h.onChallenge(msg)
	case header.TemplateID == archivemsg.ControlResponseID:
		h.onConnectResponse(msg, from)
	}
	if h.err != nil {
		return stream.Break
	}
	return stream.Continue
}

func (h *handshake) onChallenge(msg []byte) {
	var m archivemsg.Challenge
	if _, err := m.Decode(msg); err != nil || m.CorrelationID != h.correlationID {
		return
	}
	h.sessionID, h.correlationID = m.ControlSessionID, h.nextID()
	h.unsent = (&archivemsg.ChallengeResponse{
		ControlSessionID: h.sessionID, CorrelationID: h.correlationID,
		EncodedCredentials: h.cfg.Credentials.OnChallenge(m.EncodedChallenge),
	}).Append(nil)
}

func (h *handshake) onConnectResponse(msg []byte, from *stream.Reader) {
	var m archivemsg.ControlResponse
	if _, err := m.Decode(msg); err != nil || m.CorrelationID != h.correlationID {
		return
	}
	h.sessionID = m.ControlSessionID
	switch {
	case m.Code != archivemsg.ControlResponseCodeOK:
		h.end(errorOf(&m))
	case h.askedForID:
		h.archiveID, h.replies, h.connecting = m.RelevantID, from, nil
	case m.Version < archiveIDVersion:
		// The archive repeats its reply until it gets a request.
		h.replies, h.connecting = from, nil
		h.KeepAlive()
	default:
		h.askedForID, h.correlationID = true, h.nextID()
		h.unsent = (&archivemsg.ArchiveIDRequest{ControlSessionID: h.sessionID, CorrelationID: h.correlationID}).Append(nil)
	}
}

func (h *handshake) cancel() {
	h.streamSession.Cancel()
	h.subscription.Cancel()
	h.publication.Cancel()
}

// adding is a stream.Adding whose request is named where it is polled, since it may depend on earlier steps.
type adding[T any] struct{ stream.Adding[T] }

// poll reports done only with a value. The caller's own deadline bounds the retries.
func (a *adding[T]) poll(now time.Time, start func() stream.Pending[T]) (value T, done bool, err error) {
	a.Start, a.Patience = start, time.Hour
	got, done, err := a.Poll(now)
	if err != nil || !done {
		return value, false, err
	}
	return got, true, nil
}
