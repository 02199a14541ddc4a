package consensus

import (
	"errors"
	"fmt"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/votefile"
)

// knownLog is the recording from which the member has applied entries. By it a start notices that recording.log
// is lost, or that the archive is another one, in which the same ids name other data.
type knownLog struct {
	ID          int64 `json:"id"`
	Fingerprint int64 `json:"fingerprint"`
}

var errListLost = errors.New("recording.log is missing or empty, although this member has had a log")

// checkLog comes before anything in the archive is changed.
func (k *keeper) checkLog(r *routine.Routine) error {
	m := k.m
	switch {
	case k.Log == nil:
		return nil
	case len(m.ledger.terms.Entries()) == 0:
		return k.startAfresh(r)
	case k.Log.ID != m.ledger.terms.RecordingID():
		return nil
	}
	recording, err := m.archive.Describe(r, k.Log.ID)
	switch {
	case err != nil:
		return fmt.Errorf("the log is recording %d: %w", k.Log.ID, err)
	case recording.StopPosition == recording.StartPosition:
		k.forgetLog()
	case fingerprint(&recording) != k.Log.Fingerprint:
		return fmt.Errorf("recording %d is not the log that this member last ran on: check aeron.archive.dir. "+
			"If the archive was replaced on purpose, delete %s", k.Log.ID, clusterenv.RetentionName)
	}
	return nil
}

// startAfresh leaves the old recordings alone. The member has forgotten what it acknowledged, as an empty one has.
func (k *keeper) startAfresh(r *routine.Routine) error {
	m := k.m
	if len(m.cfg.Members) == 1 && !m.cfg.UnsyncedFiles {
		return fmt.Errorf("%w: restore it, or delete %s to start with no state", errListLost, clusterenv.RetentionName)
	}
	m.errors.Record(m.now, fmt.Errorf("%w: it starts as an empty one, and its old recordings stay in the archive", errListLost))
	m.amnesia.active, k.memo, k.unstored = true, newMemo(m), true
	return r.Delegate(m.clerk, func() error { return votefile.MarkRecovering(m.env.Disk, m.env.Dir) })
}

// forgetLog is for a log that is or will be empty, since a copy into that takes on its original's fingerprint.
func (k *keeper) forgetLog() { k.Log, k.unstored = nil, true }

func (k *keeper) logIsNew() bool {
	log := k.m.ledger
	return log.recordingID != none && min(k.m.applier.position, log.end) > log.start && (k.Log == nil || k.Log.ID != log.recordingID)
}

func (k *keeper) noteLog(r *routine.Routine) error {
	if !k.logIsNew() {
		return nil
	}
	recording, err := k.m.archive.Describe(r, k.m.ledger.recordingID)
	if err == nil {
		k.Log, k.unstored = &knownLog{recording.ID, fingerprint(&recording)}, true
	}
	return err
}
