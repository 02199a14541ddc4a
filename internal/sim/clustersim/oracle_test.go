package clustersim

import (
	"cmp"
	"slices"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/segment"
	"github.com/skein/skein/internal/sim/simaeron"
	"github.com/skein/skein/internal/votefile"
)

// oracle remembers the first thing that any member did at each point, and holds every other member to it.
// A reply follows an entry in history, so no acknowledged message can be lost without some member departing from it.
type oracle struct {
	cluster *cluster
	broken  bool
	// steps counts the election states that members have entered.
	steps   int
	leaders map[int64]int
	// votes holds the candidate that each member has backed, by member and term, and floors the highest term of a yes.
	votes  map[[2]int64]int32
	floors map[int32]int64
	// claims holds each candidate's request, by candidate and term.
	claims  map[[2]int64]clustermsg.RequestVote
	history []entry
	// log is the committed log's frames, with zeros where none has been seen yet.
	// snapshots holds payloads by position and service id.
	log       []byte
	snapshots map[[2]int64][]byte
	// block is for reading files.
	block []byte
}

// entry is what a service was given.
type entry struct {
	kind               string
	position, time, id int64
	checksum           uint32
}

func newOracle(c *cluster) oracle {
	return oracle{
		cluster: c, leaders: map[int64]int{}, snapshots: map[[2]int64][]byte{},
		votes: map[[2]int64]int32{}, floors: map[int32]int64{}, claims: map[[2]int64]clustermsg.RequestVote{},
	}
}

func (o *oracle) checkStatus(m *member, before consensus.Status) {
	now := m.status
	if now.LeaderID >= 0 {
		if first, known := o.leaders[now.Term]; known && first != now.LeaderID {
			o.cluster.fail("term %d has two leaders: %d, and %d according to %s", now.Term, first, now.LeaderID, m.Name)
		}
		o.leaders[now.Term] = now.LeaderID
		if floor := o.floors[int32(m.id)]; now.Term < floor && before.LeaderID < 0 {
			o.cluster.fail("%s joined term %d after voting in term %d", m.Name, now.Term, floor)
		}
	}
	if now.DivergedAt != 0 && !slices.ContainsFunc(o.cluster.members, func(m *member) bool { return m.wayward }) {
		o.cluster.fail("%s takes the snapshots at %d to differ", m.Name, now.DivergedAt)
	}
	if now.CommitPosition < before.CommitPosition || now.CommitPosition > now.AppendPosition {
		o.cluster.fail("%s moved its commit position from %d to %d", m.Name, before.CommitPosition, now.CommitPosition)
	}
	if now.Election != before.Election {
		o.steps++
	}
	if now.Election != before.Election || now.CommitPosition > m.checked+16<<10 {
		o.checkLog(m)
	}
}

// checkVotes reads the wire. Canvassing hides most faults in voting until the rare moment when they matter.
func (o *oracle) checkVotes(p *simaeron.Packet) {
	if p.StreamID != consensusStream {
		return
	}
	for f := range segment.Frames(p.Frames) {
		if f.IsPadding() {
			continue
		}
		var request clustermsg.RequestVote
		var vote clustermsg.Vote
		switch header, _ := sbe.ReadHeader(f.Payload()); header.TemplateID {
		case clustermsg.RequestVoteID:
			_, _ = request.Decode(f.Payload()) // The module wrote it.
			o.claims[[2]int64{int64(request.CandidateMemberID), request.CandidateTermID}] = request
			o.checkBacking(request.CandidateMemberID, request.CandidateMemberID, request.CandidateTermID)
		case clustermsg.VoteID:
			if _, _ = vote.Decode(f.Payload()); vote.Vote {
				o.checkYes(&vote)
			}
		}
	}
}

func (o *oracle) checkYes(vote *clustermsg.Vote) {
	voter, term := vote.FollowerMemberID, vote.CandidateTermID
	o.checkBacking(voter, vote.CandidateMemberID, term)
	o.floors[voter] = max(o.floors[voter], term)
	claim := o.claims[[2]int64{int64(vote.CandidateMemberID), term}]
	if cmp.Or(cmp.Compare(claim.LogLeadershipTermID, vote.LogLeadershipTermID), cmp.Compare(claim.LogPosition, vote.LogPosition)) < 0 {
		o.cluster.fail("a vote for a shorter log: %+v for %+v", *vote, claim)
	}
}

func (o *oracle) checkBacking(voter, candidate int32, term int64) {
	key := [2]int64{int64(voter), term}
	if first, known := o.votes[key]; known {
		if first != candidate {
			o.cluster.fail("member %d backed both %d and %d in term %d", voter, first, candidate, term)
		}
		return
	}
	o.votes[key] = candidate
	const termOffset = 24
	stored := o.cluster.members[voter].Disk.Synced(clusterDir+"/"+votefile.Name, termOffset+8)
	if !o.cluster.setup.unsynced && !o.cluster.members[voter].damaged && (stored == nil || int64(le.Uint64(stored[termOffset:])) < term) {
		o.cluster.fail("member %d's vote in term %d left before it was durable", voter, term)
	}
}

func (o *oracle) checkEntry(j *journal, e entry) {
	switch n := len(o.history); {
	case !j.alive():
	case j.Applied < n:
		j.expect(o.history[j.Applied] == e, "entry %d is %+v, but was %+v", j.Applied, e, o.history[j.Applied])
	default:
		j.expect(j.Applied == n, "entry %d came before entry %d", j.Applied, n)
		// Time may step back only when a leader with a slower clock takes over.
		j.expect(n == 0 || (e.position > o.history[n-1].position && (e.time >= o.history[n-1].time || e.kind == "term")),
			"entry %+v goes back in position or time", e)
		o.history = append(o.history, e)
	}
}
