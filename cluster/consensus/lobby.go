package consensus

import (
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/host"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/stream"
)

const (
	// maxClientInfo is what fits a counter's label beside the rest.
	maxClientInfo = 100

	failedAuthentication = "session failed authentication"
)

type visitStage int

const (
	// arriving waits for the response channel to connect, and for a leader.
	arriving visitStage = iota
	judging
	challenged
	admitted
	// leaving waits for a last event to go out.
	leaving
	// departed is disconnected, and only keeps its place.
	departed
)

// visitor is a client that has no session yet, or has none any more.
type visitor struct {
	*link
	place
	stage   visitStage
	version int32
	// term is the one in which the visitor was given its id.
	term    int64
	attempt Attempt
	verdict Verdict
	judge   *host.Task
	// errand is set for a visitor that came by the consensus stream, for one answer and no session.
	errand *errand
}

// lobby takes connect requests as far as a redirect, a refusal or an entry in the log.
type lobby struct {
	m        *Module
	visitors []*visitor
	worker   host.Worker
}

func (b *lobby) onConnect(request *clustermsg.SessionConnectRequest, image stream.Image) error {
	m := b.m
	source := image.Info().SourceIdentity
	// Every member hears a multicast request, and members on one driver an IPC one. Only the leader answers those.
	if m.leader == nil && (source == hostset.IPC || m.cfg.multicastIngress()) {
		return nil
	}
	return b.receive(request, image, nil)
}

// receive starts to connect to whoever sent request.
func (b *lobby) receive(request *clustermsg.SessionConnectRequest, image stream.Image, e *errand) error {
	m := b.m
	source := image.Info().SourceIdentity
	response, err := m.responseChannel(string(request.ResponseChannel), request.ResponseStreamID, image)
	// A backup listens as a member does. It is on a trusted host, or is answered only at its own.
	if err == nil && e == nil {
		err = m.checkResponseRoute(response, request.ResponseStreamID)
	}
	if err != nil {
		return fmt.Errorf("failed to connect session response publication: %w", err)
	}
	from := hostset.Host(source)
	if !b.makeRoom(from, image) {
		return fmt.Errorf("dropped a connect request, since %d are waiting: aeron.cluster.max.sessions raises the limit", b.limit())
	}
	if e == nil && b.redirects() {
		response = response.With(channel.Sparse, "true")
	}
	name := strconv.QuoteToASCII(string(request.ClientInfo[:min(len(request.ClientInfo), maxClientInfo)]))
	v := &visitor{
		link: &link{
			m: m, id: none, correlationID: request.CorrelationID, image: image, heard: m.now,
			Egress: clusterenv.Egress{Channel: response.String(), StreamID: request.ResponseStreamID},
			info:   fmt.Sprintf("%.*s sourceIdentity=%s sessionId=%d", maxClientInfo, name[1:len(name)-1], source, image.Info().SessionID),
		},
		place:   place{host: from, arrived: m.now, hold: placeHold},
		version: request.Version, errand: e,
		attempt: Attempt{Source: source, Credentials: keepCredentials(request.EncodedCredentials)},
	}
	b.visitors = append(b.visitors, v)
	return v.Connect(m.env.Streams)
}

// keepCredentials keeps just enough of overlong ones to show that they are.
func keepCredentials(shown []byte) []byte {
	return slices.Clone(shown[:min(len(shown), MaxCredentialsLength+1)])
}

func (b *lobby) redirects() bool { return b.m.leader == nil && b.m.leaderID != none }

func (b *lobby) onAnswer(response *clustermsg.ChallengeResponse, image stream.Image) {
	for _, v := range b.visitors {
		if v.stage == challenged && v.id == response.ClusterSessionID && v.isFrom(image) {
			v.correlationID, v.heard = response.CorrelationID, b.m.now
			v.attempt.Challenge, v.attempt.Answer = v.verdict.Challenge, keepCredentials(response.EncodedCredentials)
			b.authenticate(v)
		}
	}
}

// seeOut keeps a closed session's link until its last event has gone.
func (b *lobby) seeOut(k *link) {
	k.heard = b.m.now
	b.visitors = append(b.visitors, &visitor{link: k, stage: leaving})
}

// poll takes sessions as nil unless the member serves as leader.
func (b *lobby) poll(sessions *sessions) (work int) {
	for i := 0; i < len(b.visitors); i++ {
		v, seated := b.visitors[i], false
		if stage := v.stage; stage != departed {
			work += v.poll()
			if seated = b.advance(v, sessions); !seated && v.isGone() {
				v.disconnect()
				v.stage = departed
			}
			if seated || v.stage != stage {
				work++
			}
		}
		if seated || v.stage == departed && !v.keepsPlace(b.m.now) {
			b.visitors = slices.Delete(b.visitors, i, i+1)
			i--
		}
	}
	return work
}

func (v *visitor) isGone() bool {
	return !v.IsOpen() || v.stage == leaving && v.Backlog() == 0 || v.m.now.Sub(v.heard) > v.m.cfg.SessionTimeout
}

// advance reports whether the visitor has become one of sessions.
func (b *lobby) advance(v *visitor, sessions *sessions) bool {
	m := b.m
	if v.errand != nil {
		b.runErrand(v)
		return false
	}
	if v.stage != arriving && v.stage != leaving && (sessions == nil || v.term != m.term) {
		b.turnAway(v, clustermsg.EventCodeClosed, "election")
	}
	switch v.stage {
	case arriving:
		switch {
		case !v.IsConnected():
		case sessions != nil:
			b.greet(v, sessions)
		case b.redirects():
			v.hold = briefHold
			b.turnAway(v, clustermsg.EventCodeRedirect, m.cfg.Members.IngressEndpoints())
		}
	case judging:
		if !v.judge.Busy() {
			b.takeVerdict(v)
		}
	case admitted:
		return b.seat(v, sessions)
	default:
	}
	return false
}

func (b *lobby) greet(v *visitor, sessions *sessions) {
	if b.checkVersion(v) {
		v.id, v.term = sessions.allocateID(), b.m.term
		b.authenticate(v)
	}
}

func (b *lobby) checkVersion(v *visitor) bool {
	compatible := clusterenv.CompatibleVersions(v.version, clientProtocolVersion)
	if !compatible {
		b.refuse(v, clustermsg.EventCodeError, fmt.Sprintf("invalid client version %s, cluster is %s",
			clusterenv.FormatVersion(v.version), clusterenv.FormatVersion(clientProtocolVersion)), nil)
	}
	return compatible
}

func (b *lobby) authenticate(v *visitor) {
	if max(len(v.attempt.Credentials), len(v.attempt.Answer)) > MaxCredentialsLength {
		b.refuse(v, clustermsg.EventCodeError, fmt.Sprintf("credentials are over the limit of %d bytes", MaxCredentialsLength), nil)
		return
	}
	authenticator := b.m.cfg.Authenticator
	if authenticator == nil {
		v.stage = admitted
		return
	}
	if b.worker == nil {
		b.worker = b.m.env.NewWorker()
	}
	v.stage = judging
	v.judge = host.Go(b.worker, func() (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the authenticator panicked: %v", cause)
			}
		}()
		v.verdict, err = authenticator.Authenticate(v.attempt)
		return err
	})
}

func (b *lobby) takeVerdict(v *visitor) {
	err := v.judge.Err()
	if length := len(v.verdict.Principal); err == nil && length > MaxPrincipalLength {
		err = fmt.Errorf("%w %d exceeded: length=%d", ErrPrincipalTooLong, MaxPrincipalLength, length)
	}
	switch {
	case err != nil:
		b.refuse(v, clustermsg.EventCodeAuthenticationRejected, failedAuthentication, err)
	case len(v.verdict.Challenge) > 0:
		v.stage = challenged
		v.send(&clustermsg.Challenge{CorrelationID: v.correlationID, ClusterSessionID: v.id, EncodedChallenge: v.verdict.Challenge})
	default:
		v.stage = admitted
	}
}

func (b *lobby) seat(v *visitor, sessions *sessions) bool {
	if len(sessions.clients) >= b.m.cfg.MaxSessions {
		b.refuse(v, clustermsg.EventCodeError, "concurrent session limit", errors.New("aeron.cluster.max.sessions raises it"))
		return false
	}
	seated, err := sessions.open(v.link, v.verdict.Principal)
	if err != nil {
		b.refuse(v, clustermsg.EventCodeError, err.Error(), nil)
	}
	return seated
}

func (b *lobby) refuse(v *visitor, code clustermsg.EventCode, detail string, cause error) {
	err := fmt.Errorf("refused a client at %s: %s", hostset.Host(v.attempt.Source), detail)
	if cause != nil {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	b.m.errors.Warn(b.m.now, err)
	b.turnAway(v, code, detail)
}

func (b *lobby) turnAway(v *visitor, code clustermsg.EventCode, detail string) {
	v.stage = leaving
	v.sendEvent(code, detail)
}

func (b *lobby) close() {
	for _, v := range b.visitors {
		v.disconnect()
	}
	if b.worker != nil {
		b.worker.Close()
	}
}
