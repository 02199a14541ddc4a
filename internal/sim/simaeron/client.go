package simaeron

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/sim/simtime"
	"github.com/skein/skein/internal/stream"
)

// Client is a stream.Client.
type Client struct {
	driver  *Driver
	id      int64
	lane    *simtime.Lane
	answers simtime.Queue
	owned   []resource
	// heartbeat holds the time in milliseconds at which the client's process was last seen to run.
	heartbeat *counter
	err       error
}

const heartbeatType = 11

// resource is something that the driver holds for a client.
type resource interface {
	// disable is the client's half of closing, and release is the driver's.
	disable()
	release()
}

// Connect adds a client whose process pauses and dies with lane.
// The driver keeps a dead client's resources until it times out.
func (d *Driver) Connect(lane *simtime.Lane) *Client {
	c := &Client{driver: d, id: d.newID(), lane: lane}
	c.heartbeat = d.counters.add(heartbeatType, c.id, c.id, binary.LittleEndian.AppendUint64(nil, uint64(c.id)), "client-heartbeat")
	c.heartbeat.value = lane.Now().UnixMilli()
	d.clients = append(d.clients, c)
	return c
}

// Close releases everything that the client has added.
func (c *Client) Close() {
	c.end("it was closed")
	c.driver.command(c.releaseAll)
}

// TimeOut ends the client as a pause beyond the client time-out does.
func (c *Client) TimeOut() {
	c.end("it timed out")
	c.releaseAll()
}

func (c *Client) end(why string) {
	if c.err == nil {
		c.err = fmt.Errorf("%w: %s", stream.ErrClientClosed, why)
		for _, r := range c.owned {
			r.disable()
		}
		c.driver.wake()
	}
}

func (c *Client) releaseAll() {
	for _, r := range c.owned {
		r.disable()
		r.release()
	}
	c.driver.counters.free(c.heartbeat)
	c.driver.clients = remove(c.driver.clients, c)
}

// disown reports whether the driver still held r.
func (c *Client) disown(r resource) bool {
	held := slices.Contains(c.owned, r)
	c.owned = remove(c.owned, r)
	return held
}

func (c *Client) tick() {
	if now := c.lane.Now().UnixMilli(); !c.lane.Stopped() && c.lane.PausedFor() == 0 {
		c.heartbeat.value = now
	} else if now > c.heartbeat.value+c.driver.cfg.ClientTimeout.Milliseconds() {
		c.TimeOut()
	}
}

func (c *Client) command(run func()) {
	if c.err == nil && !c.lane.Stopped() {
		c.driver.command(run)
	}
}

// answer runs in the client's process, after everything that the driver said before.
func (c *Client) answer(run func()) {
	c.answers.Add(c.lane, c.driver.cfg.CommandDelay, func() {
		run()
		c.driver.wake()
	})
}

// NextCorrelationID implements stream.Client.
func (c *Client) NextCorrelationID() int64 { return c.driver.newID() }

// ClientID implements stream.Client.
func (c *Client) ClientID() int64 { return c.id }

// Counters implements stream.Client.
func (c *Client) Counters() stream.Counters { return &c.driver.counters }

// Err implements stream.Client.
func (c *Client) Err() error { return c.err }

// AddPublication implements stream.Client.
func (c *Client) AddPublication(channel string, streamID int32) stream.Pending[stream.Publication] {
	return c.addPublication(channel, streamID, false)
}

// AddExclusivePublication implements stream.Client.
func (c *Client) AddExclusivePublication(channel string, streamID int32) stream.Pending[stream.Publication] {
	return c.addPublication(channel, streamID, true)
}

func (c *Client) addPublication(channel string, streamID int32, exclusive bool) stream.Pending[stream.Publication] {
	return request(c, func(id int64) (stream.Publication, error) {
		p, err := c.driver.parse(channel)
		if err != nil {
			return nil, err
		}
		s, err := c.driver.openSource(id, p, streamID, exclusive)
		if err != nil {
			return nil, err
		}
		pub := &publication{client: c, source: s, claimed: -1, info: stream.PublicationInfo{
			Channel: channel, RegistrationID: id, SessionID: s.sessionID, StreamID: streamID,
			InitialTermID: s.initialTermID, TermLength: s.termLength, MTU: s.mtu,
			MaxMessageLength: frame.MaxMessageLength(s.termLength),
		}}
		c.owned = append(c.owned, pub)
		return pub, nil
	})
}

// AddSubscription implements stream.Client.
func (c *Client) AddSubscription(channel string, streamID int32) stream.Pending[stream.Subscription] {
	return request(c, func(id int64) (stream.Subscription, error) {
		p, err := c.driver.parse(channel)
		if err != nil {
			return nil, err
		}
		sub := &subscription{client: c, id: id, params: p, streamID: streamID}
		if err := c.driver.addSubscription(sub); err != nil {
			return nil, err
		}
		c.owned = append(c.owned, sub)
		return sub, nil
	})
}

// AddCounter implements stream.Client.
func (c *Client) AddCounter(typeID int32, key []byte, label string) stream.Pending[stream.Counter] {
	key = slices.Clone(key)
	return request(c, func(id int64) (stream.Counter, error) {
		if len(key) > maxKeyLength {
			return nil, fmt.Errorf("counter key of %d bytes is longer than %d", len(key), maxKeyLength)
		}
		owned := &ownedCounter{counter: c.driver.counters.add(typeID, id, c.id, key, label), client: c}
		c.owned = append(c.owned, owned)
		return owned, nil
	})
}

// NextSessionID implements stream.Client.
func (c *Client) NextSessionID(streamID int32) stream.Pending[int32] {
	return request(c, func(int64) (int32, error) { return c.driver.freeSessionID(streamID), nil })
}

func (c *Client) destinationCommand(channel string, change func(*params) error) stream.Pending[struct{}] {
	return request(c, func(int64) (struct{}, error) {
		p, err := c.driver.parse(channel)
		if err == nil {
			err = change(p)
			c.driver.log.Debug("destination changed", "channel", channel)
		}
		return struct{}{}, err
	})
}

// pending is a stream.Pending.
type pending[T any] struct {
	client               *Client
	value                T
	err                  error
	done, out, cancelled bool
}

func request[T any](c *Client, run func(id int64) (T, error)) *pending[T] {
	p, id := &pending[T]{client: c}, c.driver.newID()
	c.command(func() {
		if c.err != nil {
			return
		}
		if p.value, p.err = run(id); p.err != nil {
			c.driver.log.Debug("command refused", "error", p.err)
		}
		c.answer(func() {
			if p.done = true; p.cancelled {
				p.Cancel()
			}
		})
	})
	return p
}

func (p *pending[T]) Poll() (value T, done bool, err error) {
	switch {
	case p.out:
	case p.cancelled:
		return value, true, fmt.Errorf("request was cancelled: %w", stream.ErrClosed)
	case p.client.err != nil:
		return value, true, p.client.err
	case !p.done:
		return value, false, nil
	}
	p.out = true
	return p.value, true, p.err
}

func (p *pending[T]) Cancel() {
	if p.cancelled = !p.out; p.cancelled && p.done && p.err == nil {
		if made, ok := any(p.value).(interface{ Close() }); ok {
			made.Close()
		}
	}
}
