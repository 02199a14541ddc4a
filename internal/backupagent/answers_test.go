package backupagent

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/archiveserver"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/sim"
	"github.com/skein/skein/internal/stream"
)

type message interface{ Append([]byte) []byte }

// puppet listens on one endpoint and sends what it is told to another.
type puppet struct {
	env    clusterenv.Env
	adding stream.Pending[stream.Subscription]
	inbox  *stream.Inbox
	egress clusterenv.Egress
	heard  [][]byte
	// onQuery and onPoll may be nil.
	onQuery func(correlationID int64)
	onPoll  func()
}

func (r *rig) addPuppet(h *sim.Host, to string, streamID int32) *puppet {
	process := h.Start()
	p := &puppet{env: envOf(process, "puppet"), egress: clusterenv.Egress{Channel: "aeron:udp?term-length=64k|endpoint=" + to, StreamID: streamID}}
	p.adding = p.env.Streams.AddSubscription("aeron:udp?endpoint="+h.Name+":9100", p.env.ConsensusStream)
	require.NoError(r.t, p.egress.Connect(p.env.Streams))
	process.Add("puppet", p)
	return p
}

func (p *puppet) send(m message) { _ = p.egress.Send(m.Append(nil), nil) }
func (p *puppet) Close() error   { return nil }

func (p *puppet) Poll(now time.Time) (int, error) {
	if p.onPoll != nil {
		p.onPoll()
	}
	work, err := p.egress.Poll(now)
	if p.inbox != nil {
		return work + p.inbox.Poll(1<<10), err
	}
	if sub, done, _ := p.adding.Poll(); done {
		p.inbox = stream.NewInbox(sub, func(data []byte, _ *stream.Reader) stream.Action {
			p.heard = append(p.heard, slices.Clone(data))
			var query clustermsg.BackupQuery
			if template, _ := clusterenv.Template(data); template == clustermsg.BackupQueryID && p.onQuery != nil {
				_, _ = query.Decode(data)
				p.onQuery(query.CorrelationID)
			}
			return stream.Continue
		})
	}
	return work, err
}

// standIn answers the backup's queries in a member's place.
func (r *rig) standIn(m *member) *puppet {
	r.cfg.Endpoints[m.id] = m.Name + ":9100"
	return r.addPuppet(m.Host, "vault:9000", 108)
}

func (r *rig) warnings() (errs []error) {
	for _, e := range r.events {
		if e.Kind == Failed {
			errs = append(errs, e.Err)
		}
	}
	return errs
}

func TestSessionEvents(t *testing.T) {
	for name, test := range map[string]struct {
		code   clustermsg.EventCode
		offset int64
		want   string
	}{
		"an error is reported with its code and detail": {code: clustermsg.EventCodeError, want: `ERROR: not\nnow`},
		"a redirect is no error":                        {code: clustermsg.EventCodeRedirect},
		"one for another query is ignored":              {code: clustermsg.EventCodeAuthenticationRejected, offset: 1000, want: "timed out"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, 3)
			// The rotation begins with the second endpoint, and of these three only the first is a member's.
			var asked int
			for _, m := range r.members[1:] {
				p := r.standIn(m)
				p.onQuery = func(id int64) {
					p.send(&clustermsg.SessionEvent{CorrelationID: id + test.offset, Code: test.code, Detail: []byte("not\nnow")})
					asked++
				}
			}
			r.startBackup()
			r.await("a start", func() bool { return r.agent.asker != nil })
			r.agent.asker.endpoints = slices.Clone(r.cfg.Endpoints)
			r.checkCopy()
			assert.Zero(t, r.agent.Status().Source)
			assert.Positive(t, asked)
			if test.want == "" {
				assert.Empty(t, r.warnings())
				return
			}
			require.ErrorContains(t, r.warnings()[0], test.want)
			if refusal, ok := errors.AsType[*SessionError](r.warnings()[0]); test.offset == 0 {
				require.True(t, ok)
				assert.Equal(t, SessionError{"ERROR", "not\nnow"}, *refusal)
			}
		})
	}
}

// A Java member that is electing answers no query, and its commit counter can reach the end of its own log.
func TestDropsWhatAJavaLikeSourceSentButNeverCommitted(t *testing.T) {
	r := newRig(t, 2, 3)
	old := r.leader()
	for _, m := range r.members {
		p := r.standIn(m)
		adding := p.env.Streams.AddCounter(1000, nil, "commit position")
		r.await("the counter", func() bool { _, done, _ := adding.Poll(); return done })
		counter, _, _ := adding.Poll()
		electing := func() bool { return m.module.Status().Election != consensus.ElectionClosed }
		p.onPoll = func() {
			if status := m.module.Status(); electing() {
				counter.Set(status.AppendPosition)
			} else {
				counter.Set(status.CommitPosition)
			}
		}
		p.onQuery = func(id int64) {
			if status := m.module.Status(); !electing() {
				p.send(&clustermsg.BackupResponse{
					CorrelationID: id, LastLeadershipTermID: status.Term, CommitPositionCounterID: counter.ID(),
					LeaderMemberID: int32(status.LeaderID), MemberID: int32(m.id), ClusterMembers: []byte(r.list.String()),
				})
			}
		}
	}
	r.cfg.Source, r.cfg.ResponseTimeout = Leader, 5*time.Second
	r.startBackup()
	r.checkCopy()

	for _, m := range r.members {
		if m != old {
			r.Partition([]*sim.Host{old.Host}, []*sim.Host{m.Host})
		}
	}
	stranded := func() int64 { return old.module.Status().CommitPosition }
	r.await("an uncommitted entry to arrive", func() bool { return !old.leads() && r.agent.store.end > stranded() })
	assert.LessOrEqual(t, r.agent.Status().Position, stranded())
	r.leader(old)
	r.Heal()
	r.pass(10 * time.Second)
	r.checkCopy()
}

type twoStep struct{ name, answer string }

func (c twoStep) Encoded() []byte                     { return []byte(c.name) }
func (c twoStep) OnChallenge(challenge []byte) []byte { return append([]byte(c.answer), challenge...) }

func challenger(attempt consensus.Attempt) (consensus.Verdict, error) {
	switch {
	case string(attempt.Credentials) == "guest":
		return consensus.Verdict{}, nil
	case attempt.Challenge == nil:
		return consensus.Verdict{Challenge: []byte("?")}, nil
	case string(attempt.Answer) == "right?":
		return consensus.Verdict{Principal: attempt.Credentials}, nil
	}
	return consensus.Verdict{}, errors.New("wrong")
}

func TestWhoMayBackUp(t *testing.T) {
	const rejected, unknown = "AUTHENTICATION_REJECTED: session failed authentication", "is not allowed: add it to skein.allowed.hosts"
	for name, test := range map[string]struct {
		stranger, authenticator bool
		credentials             archiveclient.Credentials
		refusal                 string
	}{
		"an unknown host":                   {stranger: true, credentials: twoStep{}, refusal: unknown},
		"an unknown host with the secret":   {stranger: true, credentials: twoStep{name: "sesame"}},
		"an unknown host with another":      {stranger: true, credentials: twoStep{name: "barley"}, refusal: rejected},
		"an unknown host with no principal": {stranger: true, authenticator: true, credentials: twoStep{name: "guest"}, refusal: unknown},
		"the secret before the challenge":   {stranger: true, authenticator: true, credentials: twoStep{name: "sesame"}},
		"the right answer to a challenge":   {authenticator: true, credentials: twoStep{"", "right"}},
		"the wrong answer to a challenge":   {authenticator: true, credentials: twoStep{"", "wrong"}, refusal: rejected},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 3, 3, func(r *rig) {
				r.secret, r.cfg.Credentials = []byte("sesame"), test.credentials
				if test.stranger {
					r.consensus.AllowedHosts = nil
				}
				if test.authenticator {
					r.consensus.Authenticator = consensus.AuthenticatorFunc(challenger)
				}
			})
			r.startBackup()
			if test.refusal == "" {
				r.awaitSnapshot(r.snapshot())
				r.checkCopy()
				return
			}
			require.ErrorContains(t, r.failure(), test.refusal)
			refusal, _ := errors.AsType[*SessionError](r.process.Err())
			assert.Equal(t, "AUTHENTICATION_REJECTED", refusal.Code)
		})
	}
}

func TestEveryMemberAnswersQueriesAndHeartbeatsDuringASnapshot(t *testing.T) {
	r := newRig(t, 4, 3)
	r.pass(time.Second)
	for _, m := range r.members {
		m.service.Stall(5 * time.Second)
	}
	require.True(t, r.leader().askForSnapshot())
	for _, m := range r.members {
		r.await("the snapshot to begin", func() bool { return m.inSnapshot() })
		// A member's own host needs no credentials.
		p := r.addPuppet(m.Host, m.Name+":9001", 108)
		own := []byte("aeron:udp?term-length=64k|endpoint=" + m.Name + ":9100")
		p.send(&clustermsg.HeartbeatRequest{CorrelationID: 7, ResponseStreamID: 108, ResponseChannel: own})
		r.await("the heartbeat", func() bool { return len(p.heard) == 1 })
		p.send(&clustermsg.BackupQuery{CorrelationID: 8, ResponseStreamID: 108, ResponseChannel: own, Version: protocolVersion})
		r.await("the answer", func() bool { return len(p.heard) == 2 })
		p.send(&clustermsg.BackupQuery{CorrelationID: 9, ResponseStreamID: 108, ResponseChannel: own, Version: 1 << 16})
		r.await("the refusal", func() bool { return len(p.heard) == 3 })
		require.True(t, m.inSnapshot())

		var (
			beat     clustermsg.HeartbeatResponse
			response clustermsg.BackupResponse
			event    clustermsg.SessionEvent
		)
		for i, into := range []interface{ Decode([]byte) (int, error) }{&beat, &response, &event} {
			_, err := into.Decode(p.heard[i])
			require.NoError(t, err)
		}
		assert.Equal(t, []int64{7, 8, 9}, []int64{beat.CorrelationID, response.CorrelationID, event.CorrelationID})
		assert.Equal(t, []int32{int32(m.id), int32(r.leader().id)}, []int32{response.MemberID, response.LeaderMemberID})
		assert.Contains(t, string(event.Detail), "invalid client version")
	}
}

func (m *member) inSnapshot() bool {
	const snapshot = 3
	state, _ := clusterenv.FindCounter(m.counters, clusterenv.CounterModuleState, 0)
	value, _ := m.counters.Value(state.ID, state.RegistrationID)
	return value == snapshot
}

func TestAStrangerIsAnsweredOnlyAtItsOwnHost(t *testing.T) {
	r := newRig(t, 5, 1)
	third := r.addPuppet(r.AddHost("third"), "n0:9001", 108)
	stranger := r.addPuppet(r.AddHost("stranger"), "n0:9001", 108)
	stranger.send(&clustermsg.HeartbeatRequest{ResponseStreamID: 108, ResponseChannel: []byte("aeron:udp?endpoint=third:9100")})
	r.await("the refusal", func() bool { return len(stranger.heard) == 1 })
	assert.Empty(t, third.heard)
}

func TestAConnectRequestCannotChooseAHugeTermOrAnInnerStream(t *testing.T) {
	r := newRig(t, 6, 1)
	m := r.members[0]
	client := r.addPuppet(m.Host, "n0:9000", 101)
	client.send(&clustermsg.SessionConnectRequest{ResponseStreamID: 108, ResponseChannel: []byte("aeron:udp?term-length=1g|endpoint=n0:9100")})
	r.await("the session", func() bool { return len(client.heard) > 0 })
	assert.EqualValues(t, 16<<20, client.inbox.Readers()[0].Image().Info().TermLength)

	errs := func() int64 {
		info, _ := clusterenv.FindCounter(m.counters, clusterenv.CounterModuleErrors, 0)
		count, _ := m.counters.Value(info.ID, info.RegistrationID)
		return count
	}
	for _, streamID := range []int32{104, 105, 10, 120, 121} {
		before := errs()
		client.send(&clustermsg.SessionConnectRequest{ResponseStreamID: streamID, ResponseChannel: []byte("aeron:ipc")})
		r.pass(100 * time.Millisecond)
		assert.Equal(t, before+1, errs(), "stream %d", streamID)
	}
	assert.True(t, m.leads())
}

// The counter whose id the answer named is then another, which would let the replay run to the end of the log.
func TestTakesNothingFromASourceThatRestartedAfterItAnswered(t *testing.T) {
	r := newRig(t, 1, 3)
	old := r.leader()
	r.pass(time.Second)
	for _, m := range r.members {
		if m != old {
			r.Partition([]*sim.Host{old.Host}, []*sim.Host{m.Host})
		}
	}
	r.await("an uncommitted entry", func() bool { s := old.module.Status(); return s.AppendPosition > s.CommitPosition })
	stranded := old.module.Status().CommitPosition
	commit, found := clusterenv.FindCounter(old.counters, clusterenv.CounterCommitPosition, 0)
	require.True(t, found)
	r.cfg.Endpoints = []string{old.Name + ":9001"}
	r.startBackup()
	r.await("an answer", func() bool { return r.agent.tether != nil })

	r.process.Pause(time.Second)
	old.Crash()
	restarted := old.Start()
	r.addArchive(restarted, archiveserver.Config{ControlChannel: "aeron:udp?endpoint=" + r.list[old.id].Archive, AllowedHosts: []string{"vault"}})
	for streams, last := restarted.Env("other").Streams, int32(0); last < commit.ID; {
		adding := streams.AddCounter(1000, nil, "other")
		r.await("a counter", func() bool { _, done, _ := adding.Poll(); return done })
		counter, _, _ := adding.Poll()
		counter.Set(1 << 40)
		last = counter.ID()
	}
	assert.False(t, r.within(5*time.Second, func() bool { return r.agent.Status().Position > stranded }))
}
