package consensus

import (
	"slices"

	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/routine"
)

// rollCall has each service, in any process or language, confirm that it has applied a leader's log and published its
// replies. What a service asked of the module comes before its answer. Nothing more is released meanwhile, since
// a service answers with the position that it has reached.
type rollCall struct {
	// position is the end of the last entry. A Java service counts padding beyond it only once the log has closed.
	position int64
	done     bool
	// unanswered holds the sessions whose replies are still waiting, or none for all of them.
	unanswered []int64
}

func (c *rollCall) take(r *routine.Routine, s *services) error {
	if err := s.tell(r, (&clustermsg.RequestServiceAck{LogPosition: c.position}).Append(nil)); err != nil {
		return err
	}
	acks, err := s.awaitAcksBetween(r, c.position, s.m.applier.position)
	for _, ack := range acks {
		c.unanswered = append(c.unanswered, ack.unanswered...)
	}
	c.done = err == nil
	return err
}

func (c *rollCall) hasAnswered(sessionID int64) bool {
	return !slices.Contains(c.unanswered, sessionID) && !slices.Contains(c.unanswered, none)
}
