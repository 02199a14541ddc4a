package service

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/skein/skein/internal/clusterenv"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/frame"
	"github.com/skein/skein/internal/stream"
)

// ErrRetry matches a request that the module has no room for yet. Nothing was sent.
var ErrRetry = stream.ErrRetry

// ErrNotReplicated matches a request made outside the callbacks that the log causes. Members would differ in making it.
var ErrNotReplicated = errors.New("sending messages or scheduling timers is not allowed here")

// Proxy sends requests to the consensus module without waiting. After [ErrRetry] the service must try again
// before its callback returns, or its member's timers and messages will differ from the others'.
type Proxy struct {
	cluster *Cluster
	pub     stream.Publication
	// replicated holds while an entry of the log is being applied.
	replicated bool
	out        []byte
}

// ScheduleTimer is [Cluster.ScheduleTimer]. The deadline is rounded up to the cluster's time unit.
func (p *Proxy) ScheduleTimer(id int64, deadline time.Time) error {
	request := clustermsg.ScheduleTimer{CorrelationID: id, Deadline: ticks(deadline, p.cluster.unit)}
	p.out = request.Append(p.out[:0])
	return p.request(nil)
}

// ticks saturates, since a deadline of "never" is often centuries away.
func ticks(t time.Time, unit time.Duration) int64 {
	perSecond := int64(time.Second / unit)
	if t.Unix() >= math.MaxInt64/perSecond-1 {
		return math.MaxInt64
	}
	return max(t.Unix(), -1)*perSecond + (int64(t.Nanosecond())+int64(unit)-1)/int64(unit)
}

// CancelTimer is [Cluster.CancelTimer].
func (p *Proxy) CancelTimer(id int64) error {
	request := clustermsg.CancelTimer{CorrelationID: id}
	p.out = request.Append(p.out[:0])
	return p.request(nil)
}

// Offer is [Cluster.Offer].
func (p *Proxy) Offer(data []byte) error {
	if err := p.checkLength(len(data)); err != nil {
		return err
	}
	p.encodeHeader()
	return p.request(data)
}

// checkLength refuses on every member alike what no leader could log, and would stop each in turn.
func (p *Proxy) checkLength(length int) error {
	f := p.cluster.container.feed
	if f == nil {
		return nil
	}
	if limit := frame.MaxMessageLength(f.image.Info().TermLength) - clusterenv.SessionHeaderLength; length > limit {
		return fmt.Errorf("a message of %d bytes is over the log's limit of %d", length, limit)
	}
	return nil
}

// Claim is Offer without a copy, for a message that fits one frame: fill writes it in place.
func (p *Proxy) Claim(length int, fill func(data []byte)) error {
	if !p.replicated {
		return ErrNotReplicated
	}
	if length < 0 {
		return fmt.Errorf("a claim's length is %d, but must be 0 or more", length)
	}
	if err := p.checkLength(length); err != nil {
		return err
	}
	p.encodeHeader()
	claimed, _, err := p.pub.Claim(len(p.out) + length)
	if err != nil {
		return err
	}
	fill(claimed[copy(claimed, p.out):])
	p.pub.Commit()
	return nil
}

// CloseSession is [Session.Close].
func (p *Proxy) CloseSession(id int64) error {
	if !p.replicated {
		return ErrNotReplicated
	}
	return p.closeSession(id)
}

func (p *Proxy) closeSession(id int64) error {
	request := clustermsg.CloseSession{ClusterSessionID: id}
	p.out = request.Append(p.out[:0])
	return p.send(nil)
}

func (p *Proxy) ack(ack *clustermsg.ServiceAck, trailer []byte) error {
	p.out = append(ack.Append(p.out[:0]), trailer...)
	return p.send(nil)
}

// encodeHeader puts the service's id where a client's message has its session's.
func (p *Proxy) encodeHeader() {
	c := p.cluster
	header := clustermsg.SessionMessageHeader{LeadershipTermID: c.term, ClusterSessionID: int64(c.container.id), Timestamp: c.timestamp}
	p.out = header.Append(p.out[:0])
}

func (p *Proxy) request(body []byte) error {
	if !p.replicated {
		return ErrNotReplicated
	}
	return p.send(body)
}

func (p *Proxy) send(body []byte) error {
	_, err := p.pub.Offer(p.out, body)
	return err
}
