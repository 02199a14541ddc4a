package clustertool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/console"
	"github.com/skein/skein/internal/markfile"
)

// transferFailure begins the error that a module logs when it could not hand over.
const transferFailure = "leadership transfer failed"

// Handover is a finished transfer of leadership.
type Handover struct {
	From int32 `json:"fromMemberId"`
	To   int32 `json:"leaderMemberId"`
	Term int64 `json:"leadershipTermId"`
}

// Transfer has the member, which must lead, hand over to another or to [consensus.AnyMember], and waits until that one serves.
func (t *Tool) Transfer(ctx context.Context, to int32) error {
	return t.withLive(ctx, markfile.ConsensusModule, func(ctx context.Context, l *live) error {
		// Java's module throws on a request that it does not know.
		if l.mark.Foreign {
			return fmt.Errorf("%s is Java's, which cannot hand over: stop it with SIGTERM instead", l.name())
		}
		if err := l.checkLeads(ctx); err != nil {
			return err
		}
		toggle, term := l.counter(clusterenv.CounterNodeToggle), l.counter(clusterenv.CounterTermID)
		began := time.Now().Truncate(time.Millisecond)
		before, _ := term.get()
		request := clusterenv.TransferToggle + int64(to)
		if !toggle.swap(int64(neutral), request) {
			return fmt.Errorf("%s is busy with another request", l.name())
		}
		err := await(ctx, "the transfer, which may still happen", func() (bool, error) { return !toggle.is(request), nil })
		if err != nil {
			return err
		}
		after, running := term.get()
		if !running {
			return fmt.Errorf("%s stopped during the transfer", l.name())
		}
		answer, err := l.ask(ctx)
		if err != nil {
			return err
		}
		h := Handover{From: l.MemberID, To: answer.LeaderMemberID, Term: after}
		if after <= before || h.To < 0 || h.To == h.From || to != consensus.AnyMember && h.To != to {
			return t.transferError(ctx, began)
		}
		return t.Print(h, func(w io.Writer) { console.Row(w, fmt.Sprintf("Member %d leads, in term %d.", h.To, h.Term)) })
	})
}

// transferError waits a little for the cause, which the module stores in the background.
func (t *Tool) transferError(ctx context.Context, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	cause := transferFailure + ": skein cluster errors may have the cause"
	_ = await(ctx, "the cause", func() (bool, error) {
		owner, err := t.owner()
		if err != nil {
			return false, err
		}
		for _, o := range owner.mark.Errors {
			if strings.HasPrefix(o.Text, transferFailure) && !o.Last.Before(since) {
				cause = o.Text
				return true, nil
			}
		}
		return false, nil
	})
	return errors.New(cause)
}
