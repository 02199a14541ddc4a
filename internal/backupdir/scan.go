package backupdir

import (
	"encoding/binary"
	"hash/crc32"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/codec/sbe"
	"github.com/skein/skein/internal/frame"
)

var le = binary.LittleEndian

// Term is where a leadership term begins. It counts once the log is committed up to Proof.
type Term struct{ ID, Base, Timestamp, Proof int64 }

// Scan follows a cluster's log, frame by frame. It allocates only for a new term.
type Scan struct {
	// Position is where the next frame begins.
	Position int64
	// EntryStart is where the latest entry begins, DataEnd where its latest fragment ends,
	// and Whole where the latest complete entry ends.
	EntryStart, DataEnd, Whole int64
	// Timestamp is that of the latest complete entry, in Unit.
	Timestamp int64
	Unit      time.Duration
	Terms     []Term
	// SnapshotAt is the position of the latest snapshot that the log asks for.
	SnapshotAt int64

	begun int64
}

// NewScan starts at a position where an entry, or padding, begins.
func NewScan(position int64) *Scan {
	return &Scan{Position: position, EntryStart: position, DataEnd: position, Whole: position, Unit: time.Millisecond, SnapshotAt: none}
}

// Take moves over the frame at Position.
func (s *Scan) Take(f frame.Frame) {
	start := s.Position
	s.Position += int64(f.Span())
	if f.IsPadding() {
		return
	}
	s.DataEnd = s.Position
	if f.Flags()&frame.FlagBegin != 0 {
		s.EntryStart = start
		s.begin(f.Payload())
	}
	if f.Flags()&frame.FlagEnd != 0 {
		s.Whole, s.Timestamp = s.Position, s.begun
	}
}

// Next is the time of the entry that began last, complete or not.
func (s *Scan) Next() time.Time { return s.Time(s.begun) }

// Time converts one of the log's timestamps.
func (s *Scan) Time(timestamp int64) time.Time { return time.Unix(0, timestamp*int64(s.Unit)).UTC() }

func (s *Scan) begin(entry []byte) {
	if header, ok := clusterenv.PeekSessionMessage(entry); ok {
		s.begun = header.Timestamp
		return
	}
	template, err := clusterenv.Template(entry)
	if err != nil {
		return
	}
	// Only the first fragment is at hand, so timestamps are read in place.
	stamp := func(offset int) {
		if offset += sbe.HeaderLength; len(entry) >= offset+8 {
			s.begun = int64(le.Uint64(entry[offset:]))
		}
	}
	switch template {
	case clustermsg.TimerEventID:
		stamp(clustermsg.TimerEventTimestampOffset)
	case clustermsg.SessionOpenEventID:
		stamp(clustermsg.SessionOpenEventTimestampOffset)
	case clustermsg.SessionCloseEventID:
		stamp(clustermsg.SessionCloseEventTimestampOffset)
	case clustermsg.ClusterActionRequestID:
		stamp(clustermsg.ClusterActionRequestTimestampOffset)
		var request clustermsg.ClusterActionRequest
		if _, err := request.Decode(entry); err == nil && clusterenv.IsMemberSnapshot(&request) {
			s.SnapshotAt = s.Position
		}
	case clustermsg.NewLeadershipTermEventID:
		var event clustermsg.NewLeadershipTermEvent
		if _, err := event.Decode(entry); err == nil {
			s.begun, s.Unit = event.Timestamp, clusterenv.Unit(event.TimeUnit)
			s.Terms = append(s.Terms, Term{event.LeadershipTermID, event.TermBaseLogPosition, event.Timestamp, s.Position})
		}
	}
}

// Print stands for a stretch of log. It leaves out padding and session ids, which differ between true copies.
type Print uint32

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Add takes in the next frame.
func (p *Print) Add(f frame.Frame) {
	if !f.IsPadding() {
		const lengthToTermOffset = 12
		*p = Print(crc32.Update(crc32.Update(uint32(*p), castagnoli, f[:lengthToTermOffset]), castagnoli, f.Payload()))
	}
}
