package consensus

import (
	"slices"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/routine"
)

const listingBatch = 256

// fingerprint is alike for a recording and its copies, however they are extended.
func fingerprint(recording *archiveclient.Recording) int64 {
	return int64(recording.InitialTermID)<<32 ^ recording.StartTime.UnixMilli()
}

// expect comes before recordings are copied, since a copy bears its original's mark, if any.
func (k *keeper) expect(r *routine.Routine, originals ...archiveclient.Recording) error {
	for i := range originals {
		if copied := fingerprint(&originals[i]); !slices.Contains(k.Expected, copied) {
			k.Expected = append(k.Expected, copied)
		}
	}
	k.attempts++
	return k.condemn(r)
}

// survey condemns strays: recordings that this member has made since the last survey, and that never got a name.
// No copy or new log may be under way.
func (k *keeper) survey(r *routine.Routine) error {
	m, attempts, log, from := k.m, k.attempts, k.m.ledger.recordingID, k.Unsurveyed
	recordings, err := k.recordingsFrom(r, max(from, 0))
	alone := false
	if err == nil && from != none && slices.ContainsFunc(recordings, func(c archiveclient.Recording) bool {
		return k.mayBeJavaService(&c) && !m.ledger.terms.Names(c.ID)
	}) {
		alone, err = k.isAlone(r)
	}
	if err == nil {
		err = m.ledger.awaitTermsStored(r)
	}
	if err != nil || attempts != k.attempts {
		return err
	}
	// Services begin a snapshot only once it is due, and theirs have no name until it is over.
	snapshotting, next := m.state.snapshotDue, max(k.Unsurveyed, 0)
	for i := range recordings {
		c := &recordings[i]
		own := k.isExpected(c) || !snapshotting && (k.isMarked(c) || alone && k.mayBeJavaService(c))
		if next = max(next, c.ID+1); own && c.ID != m.ledger.recordingID && !m.ledger.terms.Names(c.ID) {
			k.add(c.ID)
		}
	}
	if !snapshotting {
		k.unstored = k.unstored || next != k.Unsurveyed || len(k.Expected) > 0
		k.Unsurveyed, k.Expected, k.surveyedAttempts, k.surveyedLog = next, nil, attempts, log
	}
	return nil
}

func (k *keeper) isExpected(c *archiveclient.Recording) bool {
	return slices.Contains(k.Expected, fingerprint(c))
}

func (k *keeper) isMarked(c *archiveclient.Recording) bool {
	return k.Owner != "" && clusterenv.OwnerOf(c.OriginalChannel) == k.Owner
}

// mayBeJavaService is true of a snapshot that has no mark. It is this member's only if the member is alone in its archive.
func (k *keeper) mayBeJavaService(c *archiveclient.Recording) bool {
	return c.StreamID == k.m.env.ServiceSnapshotStream && clusterenv.OwnerOf(c.OriginalChannel) == ""
}

// isAlone reports that the archive holds nothing of anyone else's. Another cluster has a log before it has a snapshot.
func (k *keeper) isAlone(r *routine.Routine) (bool, error) {
	recordings, err := k.recordingsFrom(r, 0)
	named := map[int64]bool{k.m.ledger.recordingID: true}
	for _, e := range k.m.ledger.terms.Entries() {
		named[e.RecordingID] = true
	}
	return !slices.ContainsFunc(recordings, func(c archiveclient.Recording) bool {
		return !named[c.ID] && !slices.Contains(k.Condemned, c.ID) && !k.isExpected(&c) && !k.isMarked(&c) && !k.mayBeJavaService(&c)
	}), err
}

func (k *keeper) recordingsFrom(r *routine.Routine, id int64) (recordings []archiveclient.Recording, _ error) {
	for {
		call := k.m.archive.ListRecordings(id, listingBatch)
		if _, err := clusterenv.Result(r, call); err != nil {
			return nil, err
		}
		if recordings = append(recordings, call.Recordings()...); len(call.Recordings()) < listingBatch {
			return recordings, nil
		}
		id = recordings[len(recordings)-1].ID + 1
	}
}
