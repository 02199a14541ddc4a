// Package monitor shows a member to operators: as a report, as Prometheus metrics, and as health checks over HTTP.
//
// It only reads what the member publishes anyway, so watching adds no work to the member's loop.
package monitor

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/skein/skein/cluster/consensus"
	"github.com/skein/skein/internal/clusterenv"
)

// Report is one member's state. An id, a term or a position is -1 where it is not known.
type Report struct {
	ClusterID int32 `json:"clusterId"`
	MemberID  int32 `json:"memberId"`
	// Ready says that the member's election is over and it is not recovering, so that another may be stopped.
	Ready    bool   `json:"ready"`
	Role     string `json:"role"`
	Election string `json:"electionState"`
	State    string `json:"moduleState"`
	Term     int64  `json:"leadershipTermId"`
	LeaderID int32  `json:"leaderMemberId"`
	Append   int64  `json:"appendPosition"`
	Commit   int64  `json:"commitPosition"`

	// These are as in [consensus.Status].
	LogStart   int64 `json:"logStartPosition"`
	Recovering bool  `json:"recovering"`
	Fetched    int64 `json:"fetchedBytes"`
	ToFetch    int64 `json:"bytesToFetch"`
	DivergedAt int64 `json:"divergedPosition"`

	Sessions  int64  `json:"sessions"`
	Elections int64  `json:"elections"`
	Snapshots int64  `json:"snapshots"`
	Errors    Errors `json:"errors"`
}

// Errors counts each part's errors and warnings since it started.
type Errors struct {
	Module   int64 `json:"module"`
	Services int64 `json:"services"`
	Archive  int64 `json:"archive"`
	Driver   int64 `json:"driver"`
}

// Total counts those of all parts.
func (e Errors) Total() int64 { return e.Module + e.Services + e.Archive + e.Driver }

// ModuleState is the value of the module state counter.
type ModuleState int64

// The states that tools act on.
const (
	Active ModuleState = 1 + iota
	Suspended
)

// String gives the name that Java's tools print.
func (s ModuleState) String() string {
	names := []string{"INIT", "ACTIVE", "SUSPENDED", "SNAPSHOT", "QUITTING", "TERMINATING", "CLOSED"}
	if s >= 0 && int(s) < len(names) {
		return names[s]
	}
	return strconv.FormatInt(int64(s), 10)
}

// Status is as much of a member's status as one cluster's counters tell, whether Skein or Java writes them.
func (cs Counters) Status() consensus.Status {
	return consensus.Status{
		Role:           consensus.Role(cs.ofType(clusterenv.CounterRole).most(0)),
		Election:       consensus.ElectionState(cs.ofType(clusterenv.CounterElectionState).most(0)),
		Term:           cs.ofType(clusterenv.CounterTermID).most(clusterenv.None),
		CommitPosition: cs.ofType(clusterenv.CounterCommitPosition).most(clusterenv.None),
		Snapshots:      cs.ofType(clusterenv.CounterSnapshots).sum(),
		LeaderID:       clusterenv.None, AppendPosition: clusterenv.None, LogStart: clusterenv.None, DivergedAt: clusterenv.None,
	}
}

// ErrStarting is why a member is not ready before its first election.
var ErrStarting = errors.New("starting: waiting for the services to join and restore their state")

// Starting says that the member has not got as far as an election.
func (r Report) Starting() bool {
	return r.State == ModuleState(0).String() && r.Election == consensus.ElectionInit.String()
}

func (r Report) checkServing() error {
	switch {
	case r.Starting():
		return ErrStarting
	case r.Recovering:
		return errors.New("recovering: the directory is new, and the member has not caught up")
	case r.Election != consensus.ElectionClosed.String():
		return fmt.Errorf("in an election, at %s", r.Election)
	}
	return nil
}

// NewReport joins a member's status with its cluster's counters.
func NewReport(clusterID, memberID int32, s consensus.Status, cs Counters) Report {
	r := Report{
		ClusterID: clusterID, MemberID: memberID,
		Role: s.Role.String(), Election: s.Election.String(), State: ModuleState(cs.ofType(clusterenv.CounterModuleState).most(0)).String(),
		Term: s.Term, LeaderID: int32(s.LeaderID), Append: s.AppendPosition, Commit: s.CommitPosition,
		LogStart: s.LogStart, Recovering: s.Recovering, Fetched: s.Fetched, ToFetch: s.ToFetch, DivergedAt: s.DivergedAt,
		Sessions: int64(len(cs.ofType(clusterenv.CounterSession))), Elections: cs.ofType(clusterenv.CounterElections).sum(), Snapshots: s.Snapshots,
		Errors: Errors{
			Module: cs.ofType(clusterenv.CounterModuleErrors).sum(), Services: cs.ofType(clusterenv.CounterServiceErrors).sum(),
			Archive: cs.ofType(archiveErrors).sum(), Driver: cs.system(driverErrors).sum(),
		},
	}
	r.Ready = r.checkServing() == nil
	return r
}
