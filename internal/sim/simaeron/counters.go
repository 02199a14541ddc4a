package simaeron

import (
	"iter"
	"slices"
	"time"

	"github.com/skein/skein/internal/sim/simtime"
	"github.com/skein/skein/internal/stream"
)

const (
	maxKeyLength   = 112
	maxLabelLength = 380
)

// counters is a driver's stream.Counters. A freed id is used again after a delay, as in the real driver.
type counters struct {
	clock *simtime.Clock
	byID  []*counter
}

type counter struct {
	info    stream.CounterInfo
	value   int64
	freed   bool
	freedAt time.Duration
}

func (c *counters) add(typeID int32, registrationID, ownerID int64, key []byte, label string) *counter {
	id := slices.IndexFunc(c.byID, func(old *counter) bool {
		return old.freed && c.clock.Elapsed() >= old.freedAt+counterReuseDelay
	})
	if id < 0 {
		id, c.byID = len(c.byID), append(c.byID, nil)
	}
	c.byID[id] = &counter{info: stream.CounterInfo{
		ID: int32(id), TypeID: typeID, RegistrationID: registrationID, OwnerID: ownerID,
		Key: make([]byte, maxKeyLength), Label: label[:min(len(label), maxLabelLength)],
	}}
	copy(c.byID[id].info.Key, key)
	return c.byID[id]
}

func (c *counters) free(old *counter) { old.freed, old.freedAt = true, c.clock.Elapsed() }

func (c *counters) get(id int32) *counter {
	if id < 0 || int(id) >= len(c.byID) || c.byID[id].freed {
		return nil
	}
	return c.byID[id]
}

func (c *counters) inUse() (count int) {
	for _, each := range c.byID {
		if !each.freed {
			count++
		}
	}
	return count
}

func (c *counters) OfType(typeID int32) iter.Seq[stream.CounterInfo] {
	return func(yield func(stream.CounterInfo) bool) {
		for _, each := range c.byID {
			if each.info.TypeID != typeID {
				continue
			}
			if info, ok := c.Describe(each.info.ID); ok && !yield(info) {
				return
			}
		}
	}
}

func (c *counters) Describe(id int32) (stream.CounterInfo, bool) {
	found := c.get(id)
	if found == nil {
		return stream.CounterInfo{}, false
	}
	info := found.info
	info.Key = slices.Clone(info.Key)
	return info, true
}

func (c *counters) Value(id int32, registrationID int64) (int64, bool) {
	if found := c.get(id); found != nil && found.info.RegistrationID == registrationID {
		return found.value, true
	}
	return 0, false
}

func (c *counters) CompareAndSet(id int32, registrationID, old, value int64) bool {
	current, ok := c.Value(id, registrationID)
	if ok && current == old {
		c.byID[id].value = value
	}
	return ok && current == old
}

// ownedCounter is one client's stream.Counter.
type ownedCounter struct {
	*counter
	client *Client
	closed bool
}

func (c *ownedCounter) ID() int32             { return c.info.ID }
func (c *ownedCounter) RegistrationID() int64 { return c.info.RegistrationID }
func (c *ownedCounter) Get() int64            { return c.value }
func (c *ownedCounter) SetReferenceID(int64)  {}
func (c *ownedCounter) Set(value int64)       { c.CompareAndSet(c.value, value) }

func (c *ownedCounter) CompareAndSet(old, value int64) bool {
	if c.closed || c.value != old {
		return false
	}
	if value != old {
		c.value = value
		c.client.driver.wake()
	}
	return true
}

func (c *ownedCounter) Close() {
	if !c.closed {
		c.disable()
		c.client.command(c.release)
	}
}

func (c *ownedCounter) disable() { c.closed = true }

func (c *ownedCounter) release() {
	if c.client.disown(c) {
		c.client.driver.counters.free(c.counter)
		c.client.driver.wake()
	}
}
