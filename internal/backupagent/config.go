package backupagent

import (
	"errors"
	"fmt"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
)

// Config is complete: whoever makes it has applied the defaults and checked it.
type Config struct {
	// Endpoints are the members' consensus endpoints.
	Endpoints []string
	// Answers receives members' answers, ArchiveAnswers those of their archives, and Replays their recordings.
	// Each has an endpoint on this host, with a fixed port. They may be the same.
	Answers, ArchiveAnswers, Replays channel.URI
	// ArchiveRequests, with a member's archive endpoint added, reaches that archive.
	ArchiveRequests channel.URI
	// ArchiveDir is the local archive's.
	ArchiveDir  string
	Credentials archiveclient.Credentials
	Source      Source
	// FromSnapshot begins a new backup at the latest snapshot, in place of the start of the log.
	FromSnapshot bool

	Interval, ResponseTimeout, ProgressTimeout, CoolDown time.Duration
	// Listener, if set, is called while polling.
	Listener func(Event)
}

// Source says which members a backup may copy from.
type Source string

// The kinds of source, as Java spells them.
const (
	Any      Source = "ANY"
	Leader   Source = "LEADER"
	Follower Source = "FOLLOWER"
)

// State is what a backup is doing. The values are those of its counter.
type State int

// The states.
const (
	BackupQuery State = iota
	SnapshotRetrieve
	LiveLogRecord
	LiveLogReplay
	UpdateRecordingLog
	BackingUp
	ResetBackup
	Closed
)

// String gives Java's name.
func (s State) String() string {
	if s < BackupQuery || s > Closed {
		return "UNKNOWN"
	}
	return [...]string{
		"BACKUP_QUERY", "SNAPSHOT_RETRIEVE", "LIVE_LOG_RECORD", "LIVE_LOG_REPLAY", "UPDATE_RECORDING_LOG", "BACKING_UP", "RESET_BACKUP", "CLOSED",
	}[s]
}

// MarshalText gives String.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Status is a backup's view of itself. Ids and positions are -1 until they are known.
type Status struct {
	State State `json:"state"`
	// Source is the member that it copies from. Leader and Term are as that member last said.
	Source int   `json:"source"`
	Leader int   `json:"leader"`
	Term   int64 `json:"term"`
	// Position is how far the log is stored and known to be committed.
	Position int64 `json:"position"`
	// Lag is how many bytes further the source's log went when it was last asked.
	Lag int64 `json:"lag"`
	// Snapshot is the position of the latest snapshot that the backup holds.
	Snapshot int64 `json:"snapshot"`
	// Fetched of ToFetch bytes of a snapshot have arrived. Both are zero outside SnapshotRetrieve.
	Fetched int64 `json:"fetched"`
	ToFetch int64 `json:"toFetch"`
	Errors  int64 `json:"errors"`
}

// EventKind says what has happened.
type EventKind int

// The kinds of event.
const (
	// StateChanged comes with each new state. Entering BackupQuery is sending a query.
	StateChanged EventKind = iota
	// Answered says that a source has answered a query.
	Answered
	// Listed says that recording.log has a new term or snapshot on disk.
	Listed
	// Progressed says that Position has moved.
	Progressed
	// Failed carries an error, whether or not the backup survives it.
	Failed
)

// Event is news for a listener, with the status that follows from it.
type Event struct {
	Kind   EventKind
	Status Status
	Err    error
}

// The errors that end a backup.
var (
	ErrDiverged     = errors.New("the cluster's log does not continue this backup")
	ErrLocalArchive = errors.New("local archive not connected")
	ErrAeronClosed  = errors.New("unexpected Aeron close")
)

// SessionError is a member's refusal of a query.
type SessionError struct {
	// Code is ERROR or AUTHENTICATION_REJECTED. The second ends the backup.
	Code   string
	Detail string
}

// Error escapes control characters in the member's text.
func (e *SessionError) Error() string {
	quoted := fmt.Sprintf("%q", e.Detail)
	return e.Code + ": " + quoted[1:len(quoted)-1]
}

// finalError is one that trying again cannot mend.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

func final(err error) error {
	if err == nil {
		return nil
	}
	return finalError{err}
}

// errMoveOn matches a reason to change the source that is no fault.
var errMoveOn = errors.New("changing source")
