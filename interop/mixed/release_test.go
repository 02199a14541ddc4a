package mixed

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/testenv"
)

// A Java follower that has copied an older term waits to hear that it is committed, which it cannot be
// until that follower joins. The leader must release it.
func TestAJavaFollowerThatIsBehindMakesTheMajority(t *testing.T) {
	t.Parallel()
	s := startSite(t, skein, java, skein)
	leader, behind := s.members[0], s.members[1]
	behind.kill()
	s.agree()
	s.shutDown()

	s.start([]*member{leader, behind}, patient)
	require.False(t, leader.printed("new election"))
}

// A Java follower that joins behind a term's first entry reports its old term until it has applied that entry,
// and applies only what is committed. When the commit needs its report, the leader must release the entry early.
func TestAJavaFollowerCommitsATermThatBeganWithoutIt(t *testing.T) {
	t.Parallel()
	s := startSite(t, skein, java, skein)
	leader, late := s.members[0], s.members[1]
	s.shutDown()

	leader.start(patient)
	begun := beginTermAndDie(t, s.members[2], leader)
	require.LessOrEqual(t, leader.awaitValue("its commit", clusterenv.CounterCommitPosition, atLeast(0)), begun.TermBaseLogPosition)

	s.start([]*member{late}, patient)
	require.False(t, leader.printed("new election"))
}

// beginTermAndDie acts as a member that elects the leader and enters its term, but dies before it acknowledges
// the term's first entry. No real process can be killed so exactly.
func beginTermAndDie(t *testing.T, self, leader *member) (term clustermsg.NewLeadershipTerm) {
	const logStream, consensusStream = 100, 108
	ctx, id := testenv.Context(t), int32(self.id)
	client, err := aeron.Connect(ctx, aeron.Config{Dir: testenv.EmbeddedDriver(t).Dir()})
	require.NoError(t, err)
	defer client.Close()
	_, err = client.AddSubscription(ctx, "aeron:udp?endpoint="+self.log, logStream)
	require.NoError(t, err)
	in, err := client.AddSubscription(ctx, "aeron:udp?endpoint="+self.consensus, consensusStream)
	require.NoError(t, err)
	out, err := client.AddPublication(ctx, "aeron:udp?endpoint="+leader.consensus, consensusStream)
	require.NoError(t, err)

	answer := func(message []byte, _ aeron.Header) {
		var canvass clustermsg.CanvassPosition
		var request clustermsg.RequestVote
		var reply []byte
		if _, err := canvass.Decode(message); err == nil {
			canvass.FollowerMemberID = id
			reply = canvass.Append(nil)
		} else if _, err := request.Decode(message); err == nil {
			reply = (&clustermsg.Vote{
				CandidateTermID: request.CandidateTermID, LogLeadershipTermID: request.LogLeadershipTermID, LogPosition: request.LogPosition,
				CandidateMemberID: request.CandidateMemberID, FollowerMemberID: id, Vote: true,
			}).Append(nil)
		} else if _, err := term.Decode(message); err == nil {
			reply = (&clustermsg.AppendPosition{
				LeadershipTermID: term.LeadershipTermID, LogPosition: term.TermBaseLogPosition, FollowerMemberID: id,
			}).Append(nil)
		}
		if reply != nil {
			_, _ = out.Offer(reply) // The leader repeats itself until the publication is connected.
		}
	}
	leader.await("its term", func() bool {
		in.Poll(answer, 100)
		return term.LeadershipTermID > 0
	})
	leader.awaitValue("the term's first entry", archiveclient.RecordingPositionType, func(recorded int64) bool {
		in.Poll(answer, 100)
		return recorded > term.TermBaseLogPosition
	})
	return term
}
