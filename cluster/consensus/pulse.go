package consensus

import (
	"encoding/binary"
	"errors"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/recordinglog"
)

// The bits of a pulse's condition.
const (
	pulseServing = 1 << iota
	pulseMayLead
	pulseRecovering
	// pulseSuspects says that the sender takes the leader of its term for dead.
	pulseSuspects
)

const (
	pulseVersion = 1
	// pulseCapabilities has a bit for each set of rules that a release follows. This is the first.
	pulseCapabilities = 1
)

// stance is the part of a pulse that others act on at once, so a change to it is sent at once.
type stance struct {
	condition int64
	// leader is the one that the sender is or follows in term, or none. promised is its voter's.
	promised, term, leader int64
	// successor is the member to which that leader is handing over, or none.
	successor int64
	// digestAt is the position of the last snapshot that the sender took, or none.
	digestAt int64
}

func (s *stance) is(condition int64) bool { return s.condition&condition == condition }

// pulse is all that Skein members tell each other beyond Java's protocol. Each replaces the last, so any may be lost.
//
// On the wire it is four lists of little-endian 64-bit words, each after its length: the fields, the snapshot's
// service recordings, the digests, and the claim's text padded with spaces. A later release may lengthen the first list and add more.
type pulse struct {
	version, capabilities, member int64
	// run differs for each start of the sender. echo is the receiver's run, which shows the pulse to be newer than that start.
	run, echo int64
	stance
	holdings
	// needs is where the sender's own need for log and snapshots begins, and holds the same for the Java members
	// and backups that it knows of.
	needs, holds int64
	// digests has the module's and then each service's, or none where that is unknown.
	digests []int64
	// claim is one backup's, or empty.
	claim string
}

// holdings is what another member's archive can supply.
type holdings struct {
	// committed is how much of the log is both recorded there and known to be committed.
	logRecording, logStart, committed int64
	// snapshot is its latest. The position is none if there is none.
	snapshot recordinglog.SnapshotSet
}

func (p *pulse) fields() [21]*int64 {
	s := &p.snapshot
	return [...]*int64{
		&p.version, &p.capabilities, &p.member, &p.run, &p.echo,
		&p.condition, &p.promised, &p.term, &p.leader, &p.successor, &p.digestAt,
		&p.logRecording, &p.logStart, &p.committed, &s.TermID, &s.TermBase, &s.LogPosition, &s.Timestamp, &s.Module,
		&p.needs, &p.holds,
	}
}

func (p *pulse) append(dst []byte) []byte {
	word := func(value int64) { dst = binary.LittleEndian.AppendUint64(dst, uint64(value)) }
	fields := p.fields()
	word(int64(len(fields)))
	for _, field := range fields {
		word(*field)
	}
	for _, list := range [...][]int64{p.snapshot.Services, p.digests} {
		word(int64(len(list)))
		for _, value := range list {
			word(value)
		}
	}
	words := (len(p.claim) + 7) / 8
	word(int64(words))
	return append(append(dst, p.claim...), "       "[:8*words-len(p.claim)]...)
}

var errNoPulse = errors.New("it is not from a Skein member that this release can work with")

func (p *pulse) decode(message []byte) error {
	word := func(list []byte, i int) int64 { return int64(binary.LittleEndian.Uint64(list[8*i:])) }
	var lists [4][]byte
	for i := range lists {
		if len(message) < 8 || uint64(word(message, 0)) >= uint64(len(message)/8) {
			return errNoPulse
		}
		end := 8 + 8*word(message, 0)
		lists[i], message = message[8:end], message[end:]
	}
	fields := p.fields()
	if len(lists[0]) < 8*len(fields) || max(len(lists[1]), len(lists[2])) > 8*(clusterenv.MaxServices+1) {
		return errNoPulse
	}
	for i, field := range fields {
		*field = word(lists[0], i)
	}
	for i, list := range [...]*[]int64{&p.snapshot.Services, &p.digests} {
		*list = nil
		for k := range len(lists[i+1]) / 8 {
			*list = append(*list, word(lists[i+1], k))
		}
	}
	if p.claim = string(lists[3]); p.version < 1 || p.capabilities&pulseCapabilities == 0 {
		return errNoPulse
	}
	return nil
}
