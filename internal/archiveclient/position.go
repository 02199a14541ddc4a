package archiveclient

import (
	"encoding/binary"

	"github.com/skein/skein/internal/stream"
)

// RecordingPositionType is the type id of the counter that shows how far an active recording has come.
const RecordingPositionType = 100

// PositionCounter is the counter of an active recording, on the archive's own driver.
type PositionCounter struct {
	CounterID, SessionID   int32
	RecordingID, ArchiveID int64
	SourceIdentity         string

	counters       stream.Counters
	registrationID int64
}

// Get returns the recorded position. It reports false once the recording has stopped.
func (p *PositionCounter) Get() (position int64, active bool) {
	return p.counters.Value(p.CounterID, p.registrationID)
}

// FindRecordingPosition returns the counter of the active recording of a session, or nil.
// An archiveID of Null matches any archive. It scans every counter, so it is for set-up.
func FindRecordingPosition(counters stream.Counters, archiveID int64, sessionID int32) *PositionCounter {
	return findPosition(counters, archiveID, func(p *PositionCounter) bool { return p.SessionID == sessionID })
}

// FindRecordingPositionByRecording is FindRecordingPosition for a recording id.
func FindRecordingPositionByRecording(counters stream.Counters, archiveID, recordingID int64) *PositionCounter {
	return findPosition(counters, archiveID, func(p *PositionCounter) bool { return p.RecordingID == recordingID })
}

// findPosition reads keys of this form:
//
//	| recording id i64 | session id i32 | length i32 | source identity | archive id i64 |
func findPosition(counters stream.Counters, archiveID int64, matches func(*PositionCounter) bool) *PositionCounter {
	const sourceOffset, fixedLength = 16, 24
	le := binary.LittleEndian
	for info := range counters.OfType(RecordingPositionType) {
		// A driver shows a new counter a moment before it stores the registration id, without which Get would fail.
		if info.RegistrationID == 0 {
			continue
		}
		key := info.Key
		if len(key) < fixedLength || int64(le.Uint32(key[12:])) > int64(len(key)-fixedLength) {
			continue
		}
		sourceEnd := sourceOffset + le.Uint32(key[12:])
		p := &PositionCounter{
			CounterID: info.ID, RecordingID: int64(le.Uint64(key)), SessionID: int32(le.Uint32(key[8:])),
			SourceIdentity: string(key[sourceOffset:sourceEnd]), ArchiveID: int64(le.Uint64(key[sourceEnd:])),
			counters: counters, registrationID: info.RegistrationID,
		}
		if (archiveID == Null || p.ArchiveID == archiveID) && matches(p) {
			return p
		}
	}
	return nil
}
