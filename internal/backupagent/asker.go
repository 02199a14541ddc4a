package backupagent

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
)

const (
	// protocolVersion is the client protocol's, 0.3.0, whose major part members check.
	protocolVersion = 3 << 8
	answerBatch     = 16 << 10
)

// answer is a member's description of its log.
type answer struct {
	clustermsg.BackupResponse
	// exact says that the member's commit counter never runs ahead.
	exact bool
	// run differs after each start of such a member.
	run string
}

func (r *answer) fromLeader() bool { return r.MemberID == r.LeaderMemberID }

// asker puts queries to the members, one member at a time and in shuffled rotation.
type asker struct {
	a         *Agent
	inbox     *stream.Inbox
	endpoints []string
	pub       stream.Publication

	// correlationID is none unless a query is under way. That ends with an answer or a refusal.
	correlationID int64
	unsent        []byte
	answer        *answer
	refusal       error
}

func openAsker(a *Agent) (*asker, error) {
	k := &asker{a: a, endpoints: slices.Clone(a.cfg.Endpoints), correlationID: none}
	a.env.Rand.Shuffle(len(k.endpoints), func(i, j int) { k.endpoints[i], k.endpoints[j] = k.endpoints[j], k.endpoints[i] })
	sub, err := a.env.Subscribe(a.r, a.cfg.Answers.String(), a.env.ConsensusStream)
	if err != nil {
		return nil, err
	}
	a.atClose(sub.Close)
	k.inbox = stream.NewInbox(sub, k.hear)
	return k, nil
}

func (k *asker) poll() int { return k.inbox.Poll(answerBatch) }

// dialNext leaves the last member for the end of the rotation.
func (k *asker) dialNext() (err error) {
	k.endpoints = append(k.endpoints[1:], k.endpoints[0])
	uri := k.a.cfg.Answers.With(channel.Endpoint, k.endpoints[0])
	k.pub, err = k.a.env.Publish(k.a.r, uri.String(), k.a.env.ConsensusStream)
	return err
}

func (k *asker) hangUp() {
	if k.pub != nil {
		k.pub.Close()
	}
	k.pub = nil
}

// ask returns the answer of a member that suits the backup as a source.
func (k *asker) ask() (*answer, error) {
	a := k.a
	k.correlationID, k.answer, k.refusal = a.env.Streams.NextCorrelationID(), nil, nil
	defer func() { k.correlationID = none }()
	query := clustermsg.BackupQuery{
		CorrelationID: k.correlationID, ResponseStreamID: a.env.ConsensusStream, Version: protocolVersion, LogPosition: none,
		ResponseChannel: []byte(a.cfg.Answers.String()), EncodedCredentials: a.cfg.Credentials.Encoded(),
	}
	k.unsent = a.store.need().Append(query.Append(nil))
	if len(k.unsent) > k.pub.Info().MaxMessageLength {
		return nil, final(fmt.Errorf("the credentials make a query of %d bytes, but the limit is %d", len(k.unsent), k.pub.Info().MaxMessageLength))
	}
	err := a.r.Await("an answer from "+k.endpoints[0], a.cfg.ResponseTimeout, func() (bool, error) {
		if k.unsent != nil {
			if _, err := stream.Offer(k.pub, k.unsent, nil); err == nil {
				k.unsent = nil
				a.r.Worked(1)
			}
		}
		return k.answer != nil, k.refusal
	})
	if err != nil {
		return nil, err
	}
	if source := a.cfg.Source; source != Any && k.answer.fromLeader() != (source == Leader) {
		return nil, fmt.Errorf("%w: member %d is not a %s", errMoveOn, k.answer.MemberID, source)
	}
	return k.answer, nil
}

func (k *asker) hear(message []byte, _ *stream.Reader) stream.Action {
	template, err := clusterenv.Template(message)
	if err == nil && k.correlationID != none {
		err = k.handle(template, message)
	}
	k.a.mark.Errors().Warn(k.a.now, err)
	return stream.Continue
}

func (k *asker) handle(template int, message []byte) error {
	switch template {
	case clustermsg.BackupResponseID:
		var r answer
		n, err := r.Decode(bytes.Clone(message))
		if err == nil && r.CorrelationID == k.correlationID {
			r.run, r.exact = strings.CutPrefix(string(message[n:]), clusterenv.ExactCommitTag)
			k.answer = &r
		}
		return err
	case clustermsg.ChallengeID:
		var challenge clustermsg.Challenge
		_, err := challenge.Decode(message)
		if err == nil && challenge.CorrelationID == k.correlationID {
			k.correlationID = k.a.env.Streams.NextCorrelationID()
			k.unsent = (&clustermsg.ChallengeResponse{
				CorrelationID: k.correlationID, ClusterSessionID: challenge.ClusterSessionID,
				EncodedCredentials: k.a.cfg.Credentials.OnChallenge(challenge.EncodedChallenge),
			}).Append(nil)
		}
		return err
	case clustermsg.SessionEventID:
		var event clustermsg.SessionEvent
		_, err := event.Decode(message)
		if err == nil && event.CorrelationID == k.correlationID {
			k.takeEvent(&event)
		}
		return err
	}
	return nil
}

func (k *asker) takeEvent(event *clustermsg.SessionEvent) {
	refusal := &SessionError{Code: event.Code.String(), Detail: string(event.Detail)}
	switch event.Code {
	case clustermsg.EventCodeAuthenticationRejected:
		k.refusal = final(refusal)
	case clustermsg.EventCodeError:
		k.refusal = refusal
	case clustermsg.EventCodeRedirect:
		k.refusal = fmt.Errorf("%w: %s redirects", errMoveOn, k.endpoints[0])
	default:
	}
}
