package consensus

import (
	"fmt"
	"slices"
	"time"

	"github.com/skein/skein/internal/archiveclient"
	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

const (
	// mendPatience is how long a member that cannot apply its log waits for a sound copy before it stops.
	mendPatience = 30 * time.Second
	// mendPause separates attempts, so that a leader whose damage nobody can mend still leads.
	mendPause = 5 * time.Second
)

// damage is a place in this member's log that a replay could not read, for itself or for anyone else.
// It is overwritten with a peer's copy of the committed log, so the member forgets nothing. That happens between
// rounds, when nothing else writes the log.
type damage struct {
	// position is none while no damage is known.
	position int64
	// met is when a replay last met it.
	met, retryAfter time.Time
	failures        int
}

// noticeDamage takes the archive's latest finding.
func (m *Module) noticeDamage() {
	if m.env.Mender == nil {
		return
	}
	recordingID, position, found := m.env.Mender.Damage()
	switch {
	case !found:
		// Damage matters no more once it is purged. Nor, if no peer could mend it, until someone meets it again.
		d := &m.damage
		if d.position < m.ledger.start || d.position < m.applier.position && d.failures >= len(m.peers.all) {
			*d = damage{position: none, retryAfter: d.retryAfter}
		}
	case recordingID == m.ledger.recordingID:
		m.damage.position, m.damage.met = position, m.now
	default:
		m.retireDamagedSnapshot(recordingID)
	}
}

// canMend follows a failed replay, and reports that it met damage which a peer might mend.
func (m *Module) canMend() bool {
	m.noticeDamage()
	return m.damage.position != none && len(m.peers.all) > 0
}

// awaitMending counts only time without progress, and not that for which all the others are down.
func (m *Module) awaitMending(r *routine.Routine, cause error) error {
	m.errors.Record(m.now, cause)
	for waited, supplied := time.Duration(0), m.supplied; m.damage.position != none; {
		if !m.supplied.Equal(supplied) {
			waited, supplied = 0, m.supplied
		} else if slices.ContainsFunc(m.peers.all, func(p *peer) bool { return !p.isKin() || m.isLiveKin(p) }) {
			waited += m.cfg.StatusInterval
		}
		if waited > mendPatience {
			return fmt.Errorf("%w; no other member supplied a sound copy within %v: empty this member's directory so that it rejoins, or restore a backup",
				cause, mendPatience)
		}
		if err := r.Sleep(m.cfg.StatusInterval); err != nil {
			return err
		}
	}
	return nil
}

// retireDamagedSnapshot keeps the set from being offered or loaded again. A start goes on from an older one or a peer's.
func (m *Module) retireDamagedSnapshot(recordingID int64) {
	for set := range m.ledger.terms.Snapshots(m.cfg.Services) {
		if !slices.Contains(set.Recordings(), recordingID) || m.adopting {
			continue
		}
		m.errors.Record(m.now, fmt.Errorf("the snapshot at %d is damaged in recording %d, and will not be used again", set.LogPosition, recordingID))
		if len(m.cfg.Members) == 1 {
			// It may be the only copy, so an operator gets to see it.
			m.ledger.terms.InvalidateSnapshots(set.TermID, set.LogPosition)
		} else {
			m.ledger.terms.RetireSnapshots(set.TermID, set.LogPosition)
		}
		if !m.recovered {
			m.fail(ErrReload)
		} else if m.leader != nil {
			m.requestSnapshot()
		}
		return
	}
}

// mendSource returns a peer that has the committed log beyond the damage, and what it holds, or else nil.
func (m *Module) mendSource() (*peer, holdings) {
	d, all := &m.damage, m.peers.all
	if d.position < m.ledger.start || d.position >= m.applier.limit() || m.now.Before(d.retryAfter) {
		return nil, holdings{}
	}
	for i := range all {
		p := all[(d.failures+i)%len(all)]
		if offer := p.pulse.holdings; m.isLiveKin(p) && offer.logStart <= d.position && d.position < offer.committed {
			return p, offer
		}
		if f := m.follower; f != nil && p == f.leader && !p.isKin() && d.position < f.commit {
			return p, holdings{logRecording: f.terms.LeaderRecordingID, committed: f.commit}
		}
	}
	return nil, holdings{}
}

// mendError ends a round, for the mending to begin.
type mendError struct {
	from  *peer
	offer holdings
}

func (e *mendError) Error() string {
	return fmt.Sprintf("this member pauses to mend its log from member %d's", e.from.ID)
}

func (m *Module) checkDamage() error {
	if m.damage.position == none || len(m.peers.all) == 0 {
		return nil
	}
	if from, offer := m.mendSource(); from != nil {
		return &mendError{from, offer}
	}
	// The others may have purged that part, or have failed to supply it. Then a snapshot leads past it.
	d := &m.damage
	if m.applier.position <= d.position && d.position < m.applier.limit() {
		if donor := m.donor(d.position); donor != nil && (donor.pulse.logStart > d.position || d.failures >= len(m.peers.all)) {
			return &behindError{donor, d.position}
		}
	}
	return nil
}

// mend goes on from one term buffer to the next for as long as they are damaged, since a lost file spans many.
func (m *Module) mend(r *routine.Routine, job *mendError) error {
	d := &m.damage
	start, limit := d.position, min(m.applier.limit(), job.offer.committed)
	s, err := m.openSource(job.from)
	if err != nil {
		return err
	}
	defer s.close()
	reached, mender, own := start, m.env.Mender, m.ledger.recordingID
	for sound := false; !sound && err == nil && reached < limit; {
		end := min(frame.TermEnd(reached, m.ledger.shape.termLength), limit)
		if reached, err = m.overwrite(r, s, job.offer.logRecording, reached, end); err == nil && reached < limit {
			err = r.Delegate(m.clerk, func() error { return mender.Check(own, reached) })
			if sound = err == nil; !isFinal(err) {
				err = nil
			}
		}
	}
	if reached > start {
		*d = damage{position: none}
		m.log.Warn("mended the log", "from", start, "to", reached, "source", job.from.ID)
		return err
	}
	d.failures++
	d.retryAfter = m.now.Add(mendPause * time.Duration(d.failures/len(m.peers.all)))
	return fmt.Errorf("mend the log at %d from member %d: %w", start, job.from.ID, err)
}

// overwrite returns how far it came.
func (m *Module) overwrite(r *routine.Routine, s *source, recordingID, from, to int64) (int64, error) {
	uri := m.cfg.replicate.With(channel.Endpoint, anyPort(m.cfg.self.Archive)).WithInt(channel.SessionID, int64(m.env.Rand.Int32()))
	sub, err := m.env.Subscribe(r, uri.String(), m.env.LogStream)
	if err != nil {
		return from, err
	}
	defer sub.Close()
	if err := r.Until("a port", m.cfg.joinTimeout(), func() bool { return sub.ResolvedEndpoint() != "" }); err != nil {
		return from, err
	}
	uri, _ = archiveclient.ResolvePort(uri, sub)
	replay := s.StartReplay(recordingID, uri.String(), m.env.LogStream, archiveclient.ReplayParams{Position: from, Length: to - from})
	defer s.StopReplayOf(replay)
	if _, err := clusterenv.Result(r, replay); err != nil {
		return from, err
	}
	var (
		image stream.Image
		block []byte
	)
	for mender, own := m.env.Mender, m.ledger.recordingID; from < to; {
		var read int
		err := r.Await("its copy", m.cfg.joinTimeout(), func() (bool, error) {
			if images := sub.Images(); image == nil && len(images) > 0 {
				image = images[0]
			}
			if image != nil && image.Position() == from {
				read = image.Read(to, applyBatch, func(frames []byte) int { block = append(block[:0], frames...); return len(frames) })
			}
			if read > 0 {
				return true, nil
			}
			return false, s.failure
		})
		if err == nil {
			err = r.Delegate(m.clerk, func() error { return mender.Overwrite(own, from, block) })
		}
		if err != nil {
			return from, err
		}
		from, m.supplied = from+int64(read), m.now
	}
	return from, nil
}
