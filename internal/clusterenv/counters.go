package clusterenv

import (
	"encoding/binary"
	"fmt"

	"github.com/skein/skein/internal/routine"
	"github.com/skein/skein/internal/stream"
)

// Counter types, as Java's tools know them.
const (
	CounterClientHeartbeat = 11
	CounterModuleState     = 200
	CounterRole            = 201
	CounterControlToggle   = 202
	CounterCommitPosition  = 203
	CounterRecovery        = 204
	CounterSnapshots       = 205
	CounterElectionState   = 207
	CounterModuleErrors    = 212
	CounterClientTimeouts  = 213
	CounterServiceErrors   = 215
	CounterElections       = 238
	CounterTermID          = 239
	CounterSession         = 241
)

// MaxServices is how many snapshot recordings fit in the recovery counter's key.
const MaxServices = 10

var le = binary.LittleEndian

// CounterKey is the cluster id, which starts the key of most cluster counters.
func (e *Env) CounterKey() []byte { return le.AppendUint32(nil, uint32(e.ClusterID)) }

// ServiceCounterKey is the cluster id and a service id.
func (e *Env) ServiceCounterKey(serviceID int32) []byte {
	return le.AppendUint32(e.CounterKey(), uint32(serviceID))
}

// CounterLabel ends name with the cluster id.
func (e *Env) CounterLabel(name string) string {
	return fmt.Sprintf("%s - clusterId=%d", name, e.ClusterID)
}

// AddCounter waits for a new counter.
func (e *Env) AddCounter(r *routine.Routine, typeID int32, key []byte, label string) (stream.Counter, error) {
	return routine.Add(r, "counter "+label, func() stream.Pending[stream.Counter] {
		return e.Streams.AddCounter(typeID, key, label)
	})
}

// FindCounter returns this cluster's newest counter of a type whose key starts with the cluster id.
func FindCounter(counters stream.Counters, typeID, clusterID int32) (found stream.CounterInfo, ok bool) {
	for info := range counters.OfType(typeID) {
		if int32(le.Uint32(info.Key)) == clusterID && (!ok || info.RegistrationID > found.RegistrationID) {
			found, ok = info, true
		}
	}
	return found, ok
}

// FindHeartbeat returns the counter that exists for as long as the driver holds a client to be alive.
func FindHeartbeat(counters stream.Counters, clientID int64) (stream.CounterInfo, bool) {
	for info := range counters.OfType(CounterClientHeartbeat) {
		if int64(le.Uint64(info.Key)) == clientID {
			return info, true
		}
	}
	return stream.CounterInfo{}, false
}

// Recovery tells services where to start. It is the key of a counter that exists only while a member starts.
type Recovery struct {
	// TermID is None when there is no snapshot to load.
	TermID, LogPosition, Timestamp int64
	// Snapshots holds each service's recording.
	Snapshots []int64
}

// PublishRecovery adds the recovery counter.
func (e *Env) PublishRecovery(r *routine.Routine, rec Recovery) (stream.Counter, error) {
	var key []byte
	for _, value := range []int64{rec.TermID, rec.LogPosition, rec.Timestamp} {
		key = le.AppendUint64(key, uint64(value))
	}
	key = le.AppendUint32(append(key, e.CounterKey()...), uint32(len(rec.Snapshots)))
	for _, id := range rec.Snapshots {
		key = le.AppendUint64(key, uint64(id))
	}
	label := fmt.Sprintf("Cluster recovery: leadershipTermId=%d logPosition=%d clusterId=%d", rec.TermID, rec.LogPosition, e.ClusterID)
	return e.AddCounter(r, CounterRecovery, key, label)
}

// FindRecovery reads the recovery counter of a module that is starting.
func (e *Env) FindRecovery() (Recovery, bool) {
	for info := range e.Streams.Counters().OfType(CounterRecovery) {
		// A killed member's counter outlives it on a separate driver, and a replaced module's until the driver frees it.
		foreign := e.OwnModule && (info.OwnerID != e.Streams.ClientID() || info.RegistrationID < e.Since)
		if foreign || int32(le.Uint32(info.Key[24:])) != e.ClusterID {
			continue
		}
		field := func(offset int) int64 { return int64(le.Uint64(info.Key[offset:])) }
		rec := Recovery{TermID: field(0), LogPosition: field(8), Timestamp: field(16)}
		for i := range int(min(le.Uint32(info.Key[28:]), MaxServices)) {
			rec.Snapshots = append(rec.Snapshots, field(32+8*i))
		}
		return rec, true
	}
	return Recovery{}, false
}
