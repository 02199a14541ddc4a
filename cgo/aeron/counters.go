package aeron

// #include "glue.h"
import "C"

import (
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/skein/skein/internal/stream"
)

// CounterInfo describes a counter that is in use: its ID, TypeID, RegistrationID, OwnerID, Key and Label.
type CounterInfo = stream.CounterInfo

// Counters reads the counters of a driver and all its clients. It is safe for concurrent use, and finds
// nothing once its client has ended.
type Counters struct {
	client   *Client
	region   *region
	values   []C.aeron_counter_value_descriptor_t
	metadata []C.aeron_counter_metadata_descriptor_t
}

func newCounters(c *Client, file *region, reader *C.aeron_counters_reader_t) Counters {
	count := int(reader.max_counter_id) + 1
	return Counters{
		client:   c,
		region:   file,
		values:   unsafe.Slice((*C.aeron_counter_value_descriptor_t)(unsafe.Pointer(reader.values)), count),
		metadata: unsafe.Slice((*C.aeron_counter_metadata_descriptor_t)(unsafe.Pointer(reader.metadata)), count),
	}
}

// All yields every counter in use, in order of id. It allocates, so it is not for each message.
func (c *Counters) All() iter.Seq[CounterInfo] { return c.matching(func(int32) bool { return true }) }

// OfType is All for one type.
func (c *Counters) OfType(typeID int32) iter.Seq[CounterInfo] {
	return c.matching(func(other int32) bool { return other == typeID })
}

func (c *Counters) matching(wanted func(typeID int32) bool) iter.Seq[CounterInfo] {
	return func(yield func(CounterInfo) bool) {
		for id := int32(0); c.state(id) != C.AERON_COUNTER_RECORD_UNUSED; id++ {
			if !wanted(int32(c.metadata[id].type_id)) {
				continue
			}
			if info, ok := c.Describe(id); ok && wanted(info.TypeID) && !yield(info) {
				return
			}
		}
	}
}

// Describe reports false when no counter has that id.
func (c *Counters) Describe(id int32) (CounterInfo, bool) {
	if c.state(id) != C.AERON_COUNTER_RECORD_ALLOCATED {
		return CounterInfo{}, false
	}
	slot, meta := c.slot(id), &c.metadata[id]
	labelLength := min(max(int(halfWord(&meta.label_length).Load()), 0), len(meta.label))
	info := CounterInfo{
		ID:             id,
		TypeID:         int32(meta.type_id),
		RegistrationID: slot.registrationID,
		OwnerID:        int64(slot.record.owner_id),
		Key:            slices.Clone(unsafe.Slice((*byte)(&meta.key[0]), len(meta.key))),
		Label:          string(unsafe.Slice((*byte)(&meta.label[0]), labelLength)),
	}
	if !c.isLive(id, info.RegistrationID) {
		return CounterInfo{}, false
	}
	return info, true
}

// Value reports false once the counter is freed, or its id has passed to another registration.
func (c *Counters) Value(id int32, registrationID int64) (int64, bool) {
	if !c.inRange(id) {
		return 0, false
	}
	if value := word(&c.values[id].counter_value).Load(); c.isLive(id, registrationID) {
		return value, true
	}
	return 0, false
}

// CompareAndSet changes another owner's counter, as tools do with control toggles.
func (c *Counters) CompareAndSet(id int32, registrationID, old, value int64) bool {
	set := c.isLive(id, registrationID) && word(&c.values[id].counter_value).CompareAndSwap(old, value)
	runtime.KeepAlive(c)
	return set
}

func (c *Counters) inRange(id int32) bool { return uint(id) < uint(len(c.metadata)) }

func (c *Counters) isLive(id int32, registrationID int64) bool {
	return c.inRange(id) && word(&c.values[id].registration_id).Load() == registrationID &&
		c.state(id) == C.AERON_COUNTER_RECORD_ALLOCATED
}

func (c *Counters) state(id int32) int32 {
	if c.inRange(id) {
		if state := halfWord(&c.metadata[id].state).Load(); !c.client.ended() {
			return state
		}
	}
	return C.AERON_COUNTER_RECORD_UNUSED
}

func (c *Counters) slot(id int32) counterSlot {
	record := &c.values[id]
	return counterSlot{record: record, registrationID: word(&record.registration_id).Load()}
}

// counterSlot is a counter that this client writes. Its user keeps the client reachable.
type counterSlot struct {
	record         *C.aeron_counter_value_descriptor_t
	registrationID int64
}

func (s counterSlot) value() *atomic.Int64 { return word(&s.record.counter_value) }

// isOurs is false if the driver gave the slot away while this process stood still.
func (s counterSlot) isOurs() bool { return word(&s.record.registration_id).Load() == s.registrationID }

func (s counterSlot) store(value int64) {
	if s.isOurs() {
		s.value().Store(value)
	}
}
