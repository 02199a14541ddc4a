package stream

import "iter"

// Counter is a 64-bit value in the driver's shared memory that its owner writes and anyone reads.
type Counter interface {
	ID() int32
	RegistrationID() int64
	Get() int64
	Set(value int64)
	CompareAndSet(old, value int64) bool
	SetReferenceID(id int64)
	Close()
}

// CounterInfo describes a counter that is in use.
type CounterInfo struct {
	ID, TypeID              int32
	RegistrationID, OwnerID int64
	// Key is a copy of all 112 key bytes.
	Key   []byte
	Label string
}

// Counters reads every client's counters.
type Counters interface {
	// OfType scans all counters and allocates, so it is for set-up, not for each message.
	OfType(typeID int32) iter.Seq[CounterInfo]
	// Describe reports false when no counter has that id.
	Describe(id int32) (CounterInfo, bool)
	// Value reports false once the counter is freed, or its id has passed to another registration.
	Value(id int32, registrationID int64) (int64, bool)
	// CompareAndSet changes another owner's counter, as tools do with control toggles.
	CompareAndSet(id int32, registrationID, old, value int64) bool
}
