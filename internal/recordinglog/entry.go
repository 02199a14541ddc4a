package recordinglog

import (
	"cmp"
	"encoding/binary"
	"fmt"
)

// None stands for an absent id, and for the end position of a term that is still open.
const None = -1

// ModuleID is the service id of the consensus module's snapshots.
const ModuleID = -1

// Type says what an entry describes.
type Type int32

// The entry types. A standby snapshot lies in another node's archive.
const (
	Term Type = iota
	Snapshot
	StandbySnapshot
)

// String gives the name that Java's tools print.
func (t Type) String() string {
	if t < Term || t > StandbySnapshot {
		return "UNKNOWN"
	}
	return [...]string{"TERM", "SNAPSHOT", "STANDBY_SNAPSHOT"}[t]
}

// Entry is a leadership term or one component's snapshot.
type Entry struct {
	RecordingID int64
	TermID      int64
	// TermBase is the log position at which the term began.
	TermBase int64
	// LogPosition is where the term ended, or where the snapshot was taken.
	LogPosition int64
	Timestamp   int64
	// ServiceID is None for a term.
	ServiceID int32
	Type      Type
	Invalid   bool
	// Retired marks an invalid snapshot whose recording is to be deleted. One that a tool invalidates is kept.
	Retired bool
	// Endpoint names the archive that holds a standby snapshot.
	Endpoint string

	offset int64
}

const (
	logPositionOffset = 24
	serviceIDOffset   = 40
	typeOffset        = 44
	endpointOffset    = 48
	// A retired entry has the complement of its recording id here, where Java may leave bytes of another entry.
	retiredOffset  = 48
	alignment      = 64
	maxEntryLength = 4096

	invalidFlag = 1 << 31
	removedType = 1<<32 - 1
)

var le = binary.LittleEndian

func (e *Entry) isTerm() bool     { return e.Type == Term && !e.Invalid }
func (e *Entry) isSnapshot() bool { return e.Type == Snapshot && !e.Invalid }

func (e *Entry) typeField() uint32 {
	if e.Invalid {
		return uint32(e.Type) | invalidFlag
	}
	return uint32(e.Type)
}

// encode is for terms and local snapshots. Standby snapshots are only ever read.
func (e *Entry) encode() []byte {
	data := make([]byte, alignment)
	for i, field := range []int64{e.RecordingID, e.TermID, e.TermBase, e.LogPosition, e.Timestamp} {
		le.PutUint64(data[8*i:], uint64(field))
	}
	le.PutUint32(data[serviceIDOffset:], uint32(e.ServiceID))
	le.PutUint32(data[typeOffset:], e.typeField())
	if e.Retired {
		le.PutUint64(data[retiredOffset:], uint64(^e.RecordingID))
	}
	return data
}

// compare gives Java's order: by term, its own entry first, then snapshots by position with the module's last.
func compare(a, b Entry) int {
	rank := [...]int{Term: 0, StandbySnapshot: 1, Snapshot: 2}
	order := cmp.Or(cmp.Compare(a.TermID, b.TermID), cmp.Compare(a.TermBase, b.TermBase), rank[a.Type]-rank[b.Type])
	if order == 0 && a.Type != Term {
		order = cmp.Or(cmp.Compare(a.LogPosition, b.LogPosition), cmp.Compare(b.ServiceID, a.ServiceID))
	}
	return cmp.Or(order, cmp.Compare(a.offset, b.offset))
}

// contents is the part of a file that a power cut has left whole.
type contents struct {
	entries []Entry
	// vacant holds the offsets of removed entries.
	vacant []int64
	end    int64
}

// parse keeps file order. It stops at a short entry, or at zeros, which no real entry can be mistaken for.
func parse(data []byte) (c contents, err error) {
	for rest := data; len(rest) >= alignment && [alignment]byte(rest) != [alignment]byte{}; rest = data[c.end:] {
		field := func(i int) int64 { return int64(le.Uint64(rest[8*i:])) }
		typeField := le.Uint32(rest[typeOffset:])
		e := Entry{
			RecordingID: field(0), TermID: field(1), TermBase: field(2), LogPosition: field(3), Timestamp: field(4),
			ServiceID: int32(le.Uint32(rest[serviceIDOffset:])),
			Type:      Type(typeField &^ invalidFlag), Invalid: typeField&invalidFlag != 0, offset: c.end,
		}
		length := alignment
		switch {
		case typeField == removedType:
			c.vacant = append(c.vacant, c.end)
			c.end += alignment
			continue
		case e.Type == StandbySnapshot:
			const textOffset = endpointOffset + 4
			textEnd := textOffset + int(le.Uint32(rest[endpointOffset:]))
			if textEnd > maxEntryLength {
				return c, fmt.Errorf("the entry at byte %d is %d bytes long", c.end, textEnd)
			}
			if length = (textEnd + alignment - 1) &^ (alignment - 1); length > len(rest) {
				return c, nil
			}
			e.Endpoint = string(rest[textOffset:textEnd])
		case e.Type == Snapshot:
			e.Retired = e.Invalid && e.RecordingID >= 0 && field(retiredOffset/8) == ^e.RecordingID
		case e.Type > StandbySnapshot:
			return c, fmt.Errorf("the entry at byte %d has the unknown type %d", c.end, e.Type)
		case e.Type == Term && e.ServiceID != None && len(rest) == alignment:
			return c, nil
		case e.Type == Term && e.ServiceID != None:
			return c, fmt.Errorf("the term at byte %d has the service id %d", c.end, e.ServiceID)
		}
		c.entries = append(c.entries, e)
		c.end += int64(length)
	}
	return c, nil
}
