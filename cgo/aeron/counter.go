package aeron

// #include "glue.h"
import "C"

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Limits of a counter's description, in bytes.
const (
	MaxCounterKeyLength   = len(C.aeron_counter_metadata_descriptor_t{}.key)
	MaxCounterLabelLength = len(C.aeron_counter_metadata_descriptor_t{}.label)
)

// Counter is a 64-bit value in the driver's shared memory that its owner writes and anyone reads. It is safe
// for concurrent use. Once closed, it keeps its last value and ignores writes.
type Counter struct {
	client *Client
	slot   counterSlot
	id     int32
	// correlationID names the counter to C. It differs from the registration id if the counter is static.
	correlationID int64

	closed     atomic.Bool
	closing    sync.Once
	finalValue int64
}

// AddCounter adds a counter that lives until it or the client is closed.
func (c *Client) AddCounter(ctx context.Context, typeID int32, key []byte, label string) (*Counter, error) {
	return c.AddCounterAsync(typeID, key, label).Wait(ctx)
}

// AddCounterAsync is AddCounter without the wait.
func (c *Client) AddCounterAsync(typeID int32, key []byte, label string) *Pending[*Counter] {
	return c.addCounter(typeID, key, label, nil)
}

// AddStaticCounter finds or adds the counter of that type and registration id, which lives as long as the driver.
func (c *Client) AddStaticCounter(ctx context.Context, typeID int32, key []byte, label string, registrationID int64) (*Counter, error) {
	return c.AddStaticCounterAsync(typeID, key, label, registrationID).Wait(ctx)
}

// AddStaticCounterAsync is AddStaticCounter without the wait.
func (c *Client) AddStaticCounterAsync(typeID int32, key []byte, label string, registrationID int64) *Pending[*Counter] {
	return c.addCounter(typeID, key, label, (*C.int64_t)(&registrationID))
}

func (c *Client) addCounter(typeID int32, key []byte, label string, staticID *C.int64_t) *Pending[*Counter] {
	key = slices.Clone(key)
	return ask(c, request[*Counter]{
		what:    describe("add counter", label),
		invalid: cmp.Or(checkLength("key", len(key), MaxCounterKeyLength), checkLength("label", len(label), MaxCounterLabelLength)),
		send: func(k *conductor) (C.skein_result, error) {
			return C.skein_add_counter(k.native, C.int32_t(typeID), cBytes(key), C.size_t(len(key)), cString(label), C.size_t(len(label)), staticID), nil
		},
		adopt: func(k *conductor, answer unsafe.Pointer) *Counter {
			native := *(**C.aeron_counter_t)(answer)
			counter := &Counter{client: c, id: int32(native.counter_id), correlationID: int64(native.correlation_id)}
			counter.slot = c.counters.slot(counter.id)
			counter.slot.registrationID = int64(native.registration_id)
			k.resources[counter.correlationID] = counter
			return counter
		},
		discard: (*Counter).Close,
	})
}

// ID is the counter's place among the driver's counters. It is reused after the counter is freed.
func (c *Counter) ID() int32 { return c.id }

// RegistrationID tells this counter from later ones with the same ID.
func (c *Counter) RegistrationID() int64 { return c.slot.registrationID }

// Get reads the value.
func (c *Counter) Get() int64 {
	if value := c.slot.value().Load(); !c.IsClosed() {
		return value
	}
	return c.finalValue
}

// Set writes the value.
func (c *Counter) Set(value int64) {
	if c.writable() {
		c.slot.value().Store(value)
	}
	runtime.KeepAlive(c)
}

// Add changes the value by delta and returns the result.
func (c *Counter) Add(delta int64) int64 {
	if !c.writable() {
		return c.Get()
	}
	value := c.slot.value().Add(delta)
	runtime.KeepAlive(c)
	return value
}

// CompareAndSet writes value if the counter holds old.
func (c *Counter) CompareAndSet(old, value int64) bool {
	set := c.writable() && c.slot.value().CompareAndSwap(old, value)
	runtime.KeepAlive(c)
	return set
}

// SetReferenceID links the counter to another registration, for tools to follow.
func (c *Counter) SetReferenceID(id int64) {
	if c.writable() {
		word(&c.slot.record.reference_id).Store(id)
	}
	runtime.KeepAlive(c)
}

// IsClosed reports that the counter, or its client, has been closed.
func (c *Counter) IsClosed() bool { return c.closed.Load() }

// Close frees the counter, unless it is static. It does not wait for the driver.
func (c *Counter) Close() {
	c.detach(nil)
	c.client.close(kindCounter, c.correlationID)
}

func (c *Counter) writable() bool { return !c.IsClosed() && c.slot.isOurs() }

func (c *Counter) detach(*conductor) {
	c.closing.Do(func() {
		c.finalValue = c.Get()
		c.closed.Store(true)
	})
}
