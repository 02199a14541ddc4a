package consensus

import "strconv"

// Role is what a member is in the current term.
type Role int32

// The roles, with the values of the role counter.
const (
	Follower Role = iota
	Candidate
	Leader
)

// String is follower, candidate or leader.
func (r Role) String() string { return name(int(r), "follower", "candidate", "leader") }

// ElectionState is a step on the way to leading or following, with the value of the election state counter.
type ElectionState int32

// The steps of an election. A leader starts its log (LeaderInit) before it waits for a majority to match it,
// and a follower joins the leader's log before it applies its own, so the order differs from Java's.
const (
	ElectionInit ElectionState = iota
	Canvass
	Nominate
	CandidateBallot
	FollowerBallot
	LeaderLogReplication
	LeaderReplay
	LeaderInit
	LeaderReady
	FollowerLogReplication
	FollowerReplay
	FollowerCatchupInit
	FollowerCatchupAwait
	FollowerCatchup
	FollowerLogInit
	FollowerLogAwait
	FollowerReady
	ElectionClosed
)

// String gives the name that Java's tools print.
func (s ElectionState) String() string {
	return name(int(s), "INIT", "CANVASS", "NOMINATE", "CANDIDATE_BALLOT", "FOLLOWER_BALLOT",
		"LEADER_LOG_REPLICATION", "LEADER_REPLAY", "LEADER_INIT", "LEADER_READY",
		"FOLLOWER_LOG_REPLICATION", "FOLLOWER_REPLAY", "FOLLOWER_CATCHUP_INIT", "FOLLOWER_CATCHUP_AWAIT",
		"FOLLOWER_CATCHUP", "FOLLOWER_LOG_INIT", "FOLLOWER_LOG_AWAIT", "FOLLOWER_READY", "CLOSED")
}

func name(value int, names ...string) string {
	if value >= 0 && value < len(names) {
		return names[value]
	}
	return strconv.Itoa(value)
}

// Status is a member's view of the cluster, at most one pass of its loop old.
type Status struct {
	// Role is Leader from the moment that the member has won an election.
	Role Role
	// Election is ElectionClosed while the member serves.
	Election ElectionState
	// Term is the latest term that the member has led or followed, or -1.
	Term int64
	// LeaderID is -1 while no leader is known.
	LeaderID int
	// AppendPosition is the end of the member's recorded log, and CommitPosition how much of it is
	// committed and released to the services.
	AppendPosition, CommitPosition int64
	// Snapshots counts those taken since the start.
	Snapshots int64
	// LogStart is where the recorded log begins: above zero once it has been purged, or fetched from a purged one.
	LogStart int64
	// Recovering holds from a start on a new directory until the member has caught up. It does not count
	// towards electing a leader meanwhile, unless all the other members take part.
	Recovering bool
	// Fetched and ToFetch are the bytes done and in all, while the member copies a peer's snapshot and log.
	Fetched, ToFetch int64
	// DivergedAt is the last log position at which members' snapshots were found to differ, or zero.
	DivergedAt int64
}
