package backup

import "github.com/skein/skein/internal/backupagent"

// Source says which members a backup may copy from.
type Source = backupagent.Source

// The kinds of source.
const (
	Any      = backupagent.Any
	Leader   = backupagent.Leader
	Follower = backupagent.Follower
)

// State is what a backup is doing. It prints as Java's name, and its value is that of the state counter.
type State = backupagent.State

// The states.
const (
	BackupQuery        = backupagent.BackupQuery
	SnapshotRetrieve   = backupagent.SnapshotRetrieve
	LiveLogRecord      = backupagent.LiveLogRecord
	LiveLogReplay      = backupagent.LiveLogReplay
	UpdateRecordingLog = backupagent.UpdateRecordingLog
	BackingUp          = backupagent.BackingUp
	ResetBackup        = backupagent.ResetBackup
	Closed             = backupagent.Closed
)

// Status is a backup's view of itself: its State; the Source member, and the Leader and Term that it named;
// the committed Position that is stored, and the Lag in bytes behind the source; the position of the latest
// Snapshot; bytes Fetched of ToFetch while one is copied; and the number of Errors.
// Ids and positions are -1 until they are known.
type Status = backupagent.Status

// Event is news for a listener: its Kind, the Status that follows from it, and for Failed an Err.
type Event = backupagent.Event

// EventKind says what has happened.
type EventKind = backupagent.EventKind

// The kinds of event.
const (
	// StateChanged comes with each new state. Entering BackupQuery is sending a query.
	StateChanged = backupagent.StateChanged
	// Answered says that a source has answered a query.
	Answered = backupagent.Answered
	// Listed says that recording.log has a new term or snapshot on disk.
	Listed = backupagent.Listed
	// Progressed says that the position has moved.
	Progressed = backupagent.Progressed
	// Failed carries an error, whether or not the backup survives it.
	Failed = backupagent.Failed
)

// SessionError is a member's refusal of a query, with its Code and Detail. AUTHENTICATION_REJECTED ends the backup.
type SessionError = backupagent.SessionError

// Errors that end a backup.
var (
	// ErrDiverged says that the cluster is another one, or has lost or replaced entries that the backup holds.
	ErrDiverged = backupagent.ErrDiverged
	// ErrLocalArchive says that the backup's own archive has gone.
	ErrLocalArchive = backupagent.ErrLocalArchive
	// ErrAeronClosed says that the backup has lost its media driver.
	ErrAeronClosed = backupagent.ErrAeronClosed
)
