package consensus

import (
	"slices"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
	"github.com/skein/skein/internal/routine"
)

// A stray is a recording that was left unfinished, and so never got a name in recording.log. Having no name proves
// little, since that file may have been lost, or replaced by an older one.

const listingBatch = 256

// fingerprint is alike for a recording and its copies, however they are extended.
func fingerprint(recording *archiveclient.Recording) int64 {
	return int64(recording.InitialTermID)<<32 ^ recording.StartTime.UnixMilli()
}

// expect comes before a peer's recordings are copied.
func (k *keeper) expect(r *routine.Routine, originals ...archiveclient.Recording) error {
	k.expectations++
	if len(k.Expected) == 0 {
		earlier, err := k.recordingsFrom(r, k.CopiesFrom)
		if err != nil {
			return err
		}
		if len(earlier) > 0 {
			k.CopiesFrom = earlier[len(earlier)-1].ID + 1
		}
	}
	for i := range originals {
		if copied := fingerprint(&originals[i]); !slices.Contains(k.Expected, copied) {
			k.Expected = append(k.Expected, copied)
		}
	}
	return k.condemn(r)
}

// findStrayCopies condemns the expected copies that got no name. None may be under way.
func (k *keeper) findStrayCopies(r *routine.Routine) error {
	if len(k.Expected) == 0 {
		return nil
	}
	log, expectations := k.m.ledger, k.expectations
	recordings, err := k.recordingsFrom(r, k.CopiesFrom)
	if err == nil {
		err = log.awaitTermsStored(r)
	}
	if err != nil || expectations != k.expectations {
		return err
	}
	for i := range recordings {
		if c := &recordings[i]; slices.Contains(k.Expected, fingerprint(c)) && c.ID != log.recordingID && !log.terms.Names(c.ID) {
			k.add(c.ID)
		}
	}
	k.Expected, k.unstored = nil, true
	return nil
}

// findStraySnapshots condemns this member's own that are older than a whole one, so that nothing can need them.
// It comes before older sets are retired: someone else's copy of one has the same mark, but shows by its start time.
func (k *keeper) findStraySnapshots(r *routine.Routine, whole recordinglog.SnapshotSet) error {
	m, end := k.m, slices.Min(whole.Recordings())
	if end <= k.Unsurveyed {
		return nil
	}
	recordings, err := k.recordingsFrom(r, k.Unsurveyed)
	if err != nil {
		return err
	}
	var lastNamed int64
	for _, c := range recordings {
		switch started := c.StartTime.UnixMilli(); {
		case c.ID >= end:
		case m.ledger.terms.Names(c.ID):
			lastNamed = max(lastNamed, started)
		case started > lastNamed && m.archive.Owns(c.OriginalChannel):
			m.log.Info("deleting an unfinished snapshot", "recording", c.ID)
			k.add(c.ID)
		}
	}
	k.Unsurveyed, k.unstored = end, true
	return nil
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
