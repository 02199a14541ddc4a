// Package markfile keeps the file by which an archive, a consensus module or a service shows tools and
// rivals that it is running, and in which it stores its errors.
//
//	0            8                          8168         8192
//	| SBE header | 128-byte block | strings | writer tag | distinct errors
//
// Older files lack the SBE header. The writer tag is Skein's own: it repeats the start time and the process id,
// which Java overwrites when it takes a file over, so it tells whose process wrote the file last.
package markfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/skein/skein/internal/disk"
)

// Kind is the component that owns a mark file. The cluster's kinds have the values that the file holds.
type Kind int32

// The kinds of component.
const (
	Archive Kind = iota - 1
	unknown
	ConsensusModule
	Container
	Backup
	Standby
)

// String gives the name that starts the component's saved error logs.
func (k Kind) String() string {
	if k < Archive || k > Standby {
		k = unknown
	}
	return [...]string{"archive", "UNKNOWN", "CONSENSUS_MODULE", "CONTAINER", "BACKUP", "STANDBY"}[k-Archive]
}

// Place names one mark file.
type Place struct {
	Kind Kind
	// ServiceID tells containers apart.
	ServiceID int32
	// Dir is the archive or cluster directory.
	Dir string
}

func (p Place) path(dir, extension string) string {
	name := "cluster-mark"
	switch p.Kind {
	case Archive:
		name = "archive-mark"
	case Container:
		name = fmt.Sprintf("cluster-mark-service-%d", p.ServiceID)
	}
	return filepath.Join(dir, name+extension)
}

// layout holds what differs between the two schemas. Offsets count from the start of the block.
type layout struct {
	schemaID                  uint16
	version                   uint32
	headerLength, errorLength int
}

func (k Kind) layout() layout {
	if k == Archive {
		return layout{schemaID: 100, version: 3<<16 | 1<<8, headerLength: 44, errorLength: 48}
	}
	return layout{schemaID: 110, version: 3 << 8, headerLength: 64, errorLength: 68}
}

const (
	sbeHeaderLength = 8
	blockLength     = 128
	templateID      = 200
	headerLength    = 8 << 10

	kindOffset      = 4
	activityOffset  = 8
	startOffset     = 16
	pidOffset       = 24
	candidateOffset = 32

	tagMagic  = "SKEIN\x00\x00\x01"
	tagOffset = headerLength - len(tagMagic) - 16

	none        = -1
	failedStart = 1<<32 - 1
)

// LivenessTimeout is how long a stamp counts as a sign of life.
const LivenessTimeout = 10 * time.Second

var le = binary.LittleEndian

// Mark is what a mark file says.
type Mark struct {
	Path string
	Kind Kind
	// Header is for the schema's codec. It starts with an SBE header even where the file has none.
	Header []byte
	PID    int64
	// Activity is the last stamp, and is zero after a clean stop.
	Started, Activity time.Time
	// CandidateTermID is where older releases kept a member's vote, or -1.
	CandidateTermID int64
	// Foreign says that the last writer was not Skein.
	Foreign bool
	Errors  []Observation
}

// Fresh reports that the owner stamped the file recently and has not stopped cleanly.
func (m *Mark) Fresh(now time.Time) bool {
	return !m.Activity.IsZero() && now.Sub(m.Activity) < LivenessTimeout
}

// Read follows the link to a file that is kept elsewhere. Its error matches fs.ErrNotExist when there is no mark.
func Read(fsys disk.FS, place Place) (*Mark, error) {
	dir := place.Dir
	if link, err := disk.ReadFile(fsys, place.path(dir, ".lnk")); err == nil {
		dir = strings.TrimSpace(string(link))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return readAt(fsys, place.path(dir, ".dat"), place.Kind)
}

func readAt(fsys disk.FS, path string, kind Kind) (*Mark, error) {
	data, err := disk.ReadPrefix(fsys, path, headerLength)
	if err != nil {
		return nil, err
	}
	// Java does not sync a new file, so a power cut can leave it short.
	data = append(data, make([]byte, headerLength-len(data))...)
	layout, tag := kind.layout(), data[tagOffset:]
	if !layout.startsHeader(data) {
		data = append(layout.appendOldHeader(nil), data...)
	}
	block := data[sbeHeaderLength:]
	if version := le.Uint32(block); version != 0 && version != failedStart && version>>16 != layout.version>>16 {
		return nil, fmt.Errorf("%s has major version %d, and only %d is supported", path, version>>16, layout.version>>16)
	}
	field := func(offset int) int64 { return int64(le.Uint64(block[offset:])) }
	m := &Mark{
		Path: path, Kind: Archive, Header: data, PID: field(pidOffset), Started: time.UnixMilli(field(startOffset)),
		CandidateTermID: none, Foreign: !bytes.Equal(tag, writerTag(block)),
	}
	if stamp := field(activityOffset); stamp > 0 {
		m.Activity = time.UnixMilli(stamp)
	}
	if kind != Archive {
		if m.Kind = Kind(le.Uint32(block[kindOffset:])); m.Kind != unknown {
			m.CandidateTermID = field(candidateOffset)
		}
	}
	start, length := int64(le.Uint32(block[layout.headerLength:])), int64(le.Uint32(block[layout.errorLength:]))
	m.Errors, err = readErrors(fsys, path, start, length)
	return m, err
}

func (l layout) startsHeader(data []byte) bool {
	return len(data) >= sbeHeaderLength+blockLength && le.Uint16(data[2:]) == templateID && le.Uint16(data[4:]) == l.schemaID
}

// appendOldHeader names schema version 1, the last that was stored without a header.
func (l layout) appendOldHeader(dst []byte) []byte {
	for _, field := range []uint16{blockLength, templateID, l.schemaID, 1} {
		dst = le.AppendUint16(dst, field)
	}
	return dst
}

func writerTag(block []byte) []byte {
	return append([]byte(tagMagic), block[startOffset:pidOffset+8]...)
}
