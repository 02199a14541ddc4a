package consensus

import (
	"fmt"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/recordinglog"
)

const (
	// maxTermsAhead leaves room for later elections below what the list of terms can skip. A term is promised
	// before it is listed, so one beyond that would stop every member that had heard of it, for good.
	maxTermsAhead = recordinglog.MaxSkippedTerms / 2
	// maxPosition is the end of a stream with the longest terms.
	maxPosition = 1 << 61
	// maxEndpointLength holds the longest host name and a port.
	maxEndpointLength = 260
)

// checkPlausible refuses a member's message that no sound member sends to one whose log ends in logTerm.
// It stops damage from spreading, and is no defence against a member that lies.
func checkPlausible(message any, logTerm int64) error {
	p := plausibility{lastTerm: logTerm + maxTermsAhead}
	switch m := message.(type) {
	case *clustermsg.AppendPosition:
		p.mark(m.LeadershipTermID, m.LogPosition)
	case *clustermsg.CommitPosition:
		p.mark(m.LeadershipTermID, m.LogPosition)
	case *clustermsg.CanvassPosition:
		p.mark(m.LogLeadershipTermID, m.LogPosition)
		p.term(m.LeadershipTermID)
	case *clustermsg.RequestVote:
		p.mark(m.LogLeadershipTermID, m.LogPosition)
		p.term(m.CandidateTermID)
	case *clustermsg.Vote:
		p.mark(m.LogLeadershipTermID, m.LogPosition)
		p.term(m.CandidateTermID)
	case *clustermsg.NewLeadershipTerm:
		p.mark(m.LeadershipTermID, m.LogPosition)
		p.mark(m.NextLeadershipTermID, m.NextLogPosition)
		p.term(m.LogLeadershipTermID)
		p.position(m.TermBaseLogPosition)
		p.position(m.NextTermBaseLogPosition)
		if m.CommitPosition != sbe.NullInt64 {
			p.position(m.CommitPosition)
		}
	case *clustermsg.CatchupPosition:
		p.mark(m.LeadershipTermID, m.LogPosition)
		if len(m.CatchupEndpoint) > maxEndpointLength || !isEndpoint(string(m.CatchupEndpoint), false) {
			return fmt.Errorf("the catch-up endpoint %.100q is not host:port", m.CatchupEndpoint)
		}
	case *clustermsg.TerminationPosition:
		p.mark(m.LeadershipTermID, m.LogPosition)
	case *clustermsg.TerminationAck:
		p.mark(m.LeadershipTermID, m.LogPosition)
	}
	return p.err
}

type plausibility struct {
	lastTerm int64
	err      error
}

func (p *plausibility) mark(term, position int64) {
	p.term(term)
	p.position(position)
}

func (p *plausibility) term(term int64) {
	if term < none || term > p.lastTerm {
		p.err = fmt.Errorf("impossible term %d: check the sender's files for damage", term)
	}
}

func (p *plausibility) position(position int64) {
	if position != none && (position < 0 || position > maxPosition || position%frame.Alignment != 0) {
		p.err = fmt.Errorf("impossible log position %d: check the sender's files for damage", position)
	}
}
