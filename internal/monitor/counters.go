package monitor

import (
	"encoding/binary"
	"iter"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/stream"
)

// Counter types of the driver and the archive, as Java's tools know them.
const (
	systemCounter     = 0
	recordingPosition = 100
	archiveErrors     = 101
	archiveWritten    = 106
	archiveRead       = 109
	archiveReplays    = 112
)

// The ids of the driver's system counters.
const (
	bytesSent         = 0
	bytesReceived     = 1
	naksSent          = 5
	naksReceived      = 6
	retransmits       = 11
	invalidPackets    = 14
	driverErrors      = 15
	shortSends        = 16
	backPressure      = 18
	resolutionChanges = 25
	bytesMapped       = 35
)

// Source is a media driver's counters, in shared memory.
type Source interface {
	All() iter.Seq[stream.CounterInfo]
	Value(id int32, registrationID int64) (int64, bool)
}

// Counter is one counter's value at one moment.
type Counter struct {
	ID     int32  `json:"id"`
	TypeID int32  `json:"typeId"`
	Value  int64  `json:"value"`
	Label  string `json:"label"`

	key []byte
}

// Counters is one reading of a driver's counters, in order of id.
type Counters []Counter

// Read reads every counter. Their writers are not involved.
func Read(source Source) Counters {
	counters := Counters{}
	for info := range source.All() {
		if value, live := source.Value(info.ID, info.RegistrationID); live {
			counters = append(counters, Counter{info.ID, info.TypeID, value, info.Label, info.Key})
		}
	}
	return counters
}

// Where keeps the counters that pass the test.
func (cs Counters) Where(test func(Counter) bool) Counters {
	kept := Counters{}
	for _, c := range cs {
		if test(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// OfCluster leaves out the counters of other clusters on the same driver.
func (cs Counters) OfCluster(id int32) Counters {
	return cs.Where(func(c Counter) bool {
		return c.TypeID < clusterenv.CounterModuleState || int32(binary.LittleEndian.Uint32(c.key)) == id
	})
}

// Recorded is the end of a recording that is being written, or -1.
func (cs Counters) Recorded(recordingID int64) int64 {
	return cs.ofType(recordingPosition).Where(func(c Counter) bool {
		return int64(binary.LittleEndian.Uint64(c.key)) == recordingID
	}).most(clusterenv.None)
}

func (cs Counters) ofType(typeID int32) Counters {
	return cs.Where(func(c Counter) bool { return c.TypeID == typeID })
}

func (cs Counters) system(id int32) Counters {
	return cs.Where(func(c Counter) bool { return c.TypeID == systemCounter && c.ID == id })
}

func (cs Counters) sum() (total int64) {
	for _, c := range cs {
		total += c.Value
	}
	return total
}

// most is the highest value, and at least floor.
func (cs Counters) most(floor int64) int64 {
	for _, c := range cs {
		floor = max(floor, c.Value)
	}
	return floor
}
