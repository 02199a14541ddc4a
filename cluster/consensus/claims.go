package consensus

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/hostset"
	"github.com/skein/skein/internal/recordinglog"
)

const (
	maxBackups = 64
	// laggardSnapshots is how many snapshots beyond those retained a Skein member may fall behind and still be waited for.
	laggardSnapshots = 4
	noClaim          = math.MaxInt64
)

// backupClaim starts at the commit position of a backup's last query but one, since a query gives no position.
// A backup that is further behind than that is replaying, which the archive protects by itself.
type backupClaim struct {
	from, latest int64
	heard        time.Time
}

// isListening allows a Skein member a restart. After that it can start from a snapshot, so it holds nothing back.
func (k *keeper) isListening(p *peer) bool {
	return p.isKin() && k.m.now.Sub(p.pulsed) < k.m.cfg.HeartbeatTimeout
}

// needOf is where a Skein peer's need begins, unless it is so far behind that waiting would fill this member's disk.
func (k *keeper) needOf(p *peer) int64 {
	m, need := k.m, p.pulse.needs
	if !k.isListening(p) || need < m.ledger.start {
		return noClaim
	}
	later := 0
	for _, e := range slices.Backward(m.ledger.terms.Entries()) {
		if e.Type != recordinglog.Snapshot || e.ServiceID != recordinglog.ModuleID {
			continue
		}
		if e.LogPosition <= need {
			break
		}
		if later++; later > m.cfg.RetainSnapshots+laggardSnapshots {
			return noClaim
		}
	}
	return need
}

// floor is the lowest position that anyone may yet ask for, and who that is if an operator should know.
func (k *keeper) floor() (position int64, reader string) {
	m := k.m
	position = k.holds()
	for _, p := range m.peers.all {
		switch {
		case k.isJava(p):
			if m.now.Sub(p.foreignSince) > m.cfg.HeartbeatTimeout {
				reader = fmt.Sprintf("member %d, a Java member,", p.ID)
			}
			return 0, reader
		case p.pulsed.IsZero() && p.foreign.IsZero() && m.now.Sub(k.began) < m.cfg.AbsentReaderTimeout:
			if m.now.Sub(k.began) > m.cfg.HeartbeatTimeout {
				reader = fmt.Sprintf("member %d, which has not been heard and could be Java's,", p.ID)
			}
			return 0, reader
		case k.isListening(p):
			position = min(position, p.pulse.holds, k.needOf(p))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(k.backups)) {
		if claim := k.backups[name]; claim.from == position && m.now.Sub(claim.heard) > m.cfg.AbsentReaderTimeout/2 {
			reader = fmt.Sprintf("the silent backup on %s", name)
		}
	}
	return position, reader
}

// isJava is not misled by a Skein member's last messages, which may be read long after its last pulse.
func (k *keeper) isJava(p *peer) bool {
	cfg := k.m.cfg
	return !p.foreign.IsZero() && k.m.now.Sub(p.foreign) < cfg.AbsentReaderTimeout &&
		(p.pulsed.IsZero() || p.foreign.Sub(p.foreignSince) > cfg.FailoverTimeout)
}

// holds is the floor of the readers that only this member may know of. A Java member cannot start from a peer's
// snapshot, not even with an empty disk, so it needs the whole log.
func (k *keeper) holds() int64 {
	position := int64(noClaim)
	if slices.ContainsFunc(k.m.peers.all, k.isJava) {
		return 0
	}
	maps.DeleteFunc(k.backups, func(_ string, claim backupClaim) bool { return k.m.now.Sub(claim.heard) > k.m.cfg.AbsentReaderTimeout })
	for _, claim := range k.backups {
		position = min(position, claim.from)
	}
	return position
}

// noteBackup knows a backup by its host, since its port may change. A member that inquires is none.
func (k *keeper) noteBackup(v *visitor) {
	m, name := k.m, hostset.Host(v.attempt.Source)
	asked, _ := channel.Parse(v.Channel)
	if slices.ContainsFunc(m.peers.all, func(p *peer) bool { return p.Consensus == asked.Get(channel.Endpoint) }) {
		return
	}
	claim, known := k.backups[name]
	if !known {
		claim.latest = m.ledger.start
	}
	if known || len(k.backups) < maxBackups {
		k.backups[name] = backupClaim{from: claim.latest, latest: m.applier.position, heard: m.now}
	}
}

// needs is where this member's own need for its peers' log and snapshots begins.
func (m *Module) needs() int64 {
	if m.seeding != none {
		return m.seeding
	}
	return m.ledger.end
}
