package consensus

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/skein/skein/internal/channel"
	"github.com/skein/skein/internal/hostset"
)

const (
	maxBackups = 64
	// laggardSnapshots is how many snapshots beyond those retained a Skein member may fall behind and still be waited for.
	laggardSnapshots = 4
	noClaim          = math.MaxInt64
)

// backupClaim holds the log for a backup.
type backupClaim struct {
	// From is where a Skein backup says that its need begins. Java's gives no position, so for that it is the commit
	// position of its last query but one. Latest is that of the last query.
	From   int64 `json:"from"`
	Latest int64 `json:"latest"`
	// Renewed is when the backup last asked, having moved on or caught up. So one that is stuck lapses as a silent one does.
	Renewed time.Time `json:"renewed"`
	// Serial counts renewals, so that members agree on the latest whatever their clocks say.
	Serial int64 `json:"serial"`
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
	if laggard := len(k.Recent) - 1 - m.cfg.RetainSnapshots - laggardSnapshots; laggard >= 0 && k.Recent[laggard] > need {
		return noClaim
	}
	return need
}

func (k *keeper) noteSnapshot(position int64) {
	if len(k.Recent) == 0 || position > k.Recent[len(k.Recent)-1] {
		older := k.Recent[max(len(k.Recent)-k.m.cfg.RetainSnapshots-laggardSnapshots, 0):]
		k.Recent, k.unstored = append(slices.Clip(older), position), true
	}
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
	for _, name := range slices.Sorted(maps.Keys(k.Backups)) {
		if claim := k.Backups[name]; claim.From == position && k.binds(claim) && m.now.Sub(claim.Renewed) > m.cfg.AbsentReaderTimeout/2 {
			reader = fmt.Sprintf("the silent or stuck backup on %s", name)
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

// holds is the floor of the readers that this member knows of, and others may not yet. A Java member cannot start from a peer's
// snapshot, not even with an empty disk, so it needs the whole log.
func (k *keeper) holds() int64 {
	position := int64(noClaim)
	if slices.ContainsFunc(k.m.peers.all, k.isJava) {
		return 0
	}
	// A lapsed claim stays for a while, so that a stuck backup cannot make it anew at once.
	maps.DeleteFunc(k.Backups, func(_ string, claim backupClaim) bool {
		return k.m.now.Sub(claim.Renewed)/2 > k.m.cfg.AbsentReaderTimeout
	})
	for _, claim := range k.Backups {
		if k.binds(claim) {
			position = min(position, claim.From)
		}
	}
	return position
}

// binds is false of a claim that has lapsed, or that comes too late for this member's log.
func (k *keeper) binds(claim backupClaim) bool {
	return k.m.now.Sub(claim.Renewed) <= k.m.cfg.AbsentReaderTimeout && (claim.From == 0 || claim.From >= k.m.ledger.start)
}

// noteBackup knows a backup by its host, since its port may change. A member that inquires is none.
func (k *keeper) noteBackup(v *visitor) {
	m, name := k.m, hostset.Host(v.attempt.Source)
	asked, _ := channel.Parse(v.Channel)
	if slices.ContainsFunc(m.peers.all, func(p *peer) bool { return p.Consensus == asked.Get(channel.Endpoint) }) {
		return
	}
	need := v.errand.need
	if need != nil {
		name = fmt.Sprintf("%s (%08x)", name, need.ID)
	}
	old, known := k.Backups[name]
	claim := backupClaim{From: old.Latest, Latest: m.applier.position, Renewed: m.now, Serial: old.Serial + 1}
	if need != nil {
		claim.From = need.From
	} else if claim.From < m.ledger.start {
		claim.From = 0
	}
	// A backup that has everything still names a position up to two term buffers back.
	if !known || need == nil || claim.From != old.From || claim.Latest-claim.From <= 2*int64(m.ledger.shape.termLength) {
		k.takeClaim(name, claim)
	}
}

// takeClaim stores a mere renewal only now and then, since an older one holds no less.
func (k *keeper) takeClaim(name string, claim backupClaim) {
	if old, known := k.Backups[name]; known || len(k.Backups) < maxBackups {
		k.Backups[name] = claim
		k.unstored = k.unstored || !known || claim.From < old.From || k.m.now.Sub(k.stored) > k.m.cfg.AbsentReaderTimeout/100
	}
}

// toldClaim passes a claim on, so that it outlasts the member that was asked, and gives way wherever it is renewed.
type toldClaim struct {
	backupClaim
	Name string `json:"name"`
	// Age stands in for Renewed, since clocks differ.
	Age time.Duration `json:"age"`
}

// tellClaim gives each claim in turn, which keeps a pulse short.
func (k *keeper) tellClaim() string {
	if len(k.Backups) == 0 {
		return ""
	}
	k.told++
	name := slices.Sorted(maps.Keys(k.Backups))[k.told%len(k.Backups)]
	claim := k.Backups[name]
	text, _ := json.Marshal(toldClaim{claim, name, k.m.now.Sub(claim.Renewed)}) // Only a year beyond 9999 fails.
	return string(text)
}

func (k *keeper) hearClaim(text string) {
	var told toldClaim
	if text != "" && json.Unmarshal([]byte(text), &told) == nil && told.Serial > k.Backups[told.Name].Serial {
		told.Renewed = k.m.now.Add(-max(told.Age, 0))
		k.takeClaim(told.Name, told.backupClaim)
	}
}

// needs is where this member's own need for its peers' log and snapshots begins.
func (m *Module) needs() int64 {
	if m.seeding != none {
		return m.seeding
	}
	return m.ledger.end
}
