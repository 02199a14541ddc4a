package service

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/codec/clustermsg"
	"github.com/skein/skein/internal/stream"
	"github.com/skein/skein/internal/streamtest"
)

func proxyOver(pub stream.Publication) *Proxy {
	c := &Cluster{container: &Container{id: 3}, unit: time.Millisecond, term: 5, timestamp: 7}
	c.proxy = Proxy{cluster: c, pub: pub, replicated: true}
	return &c.proxy
}

var serviceMessage = append((&clustermsg.SessionMessageHeader{LeadershipTermID: 5, ClusterSessionID: 3, Timestamp: 7}).Append(nil), "data"...)

var proxyCalls = map[string]struct {
	call func(*Proxy) error
	want []byte
}{
	"schedule timer": {
		func(p *Proxy) error { return p.ScheduleTimer(1, time.UnixMilli(2)) },
		(&clustermsg.ScheduleTimer{CorrelationID: 1, Deadline: 2}).Append(nil),
	},
	"cancel timer":  {func(p *Proxy) error { return p.CancelTimer(1) }, (&clustermsg.CancelTimer{CorrelationID: 1}).Append(nil)},
	"offer":         {func(p *Proxy) error { return p.Offer(serviceMessage[32:]) }, serviceMessage},
	"claim":         {func(p *Proxy) error { return p.Claim(4, func(data []byte) { copy(data, "data") }) }, serviceMessage},
	"ack":           {func(p *Proxy) error { return p.ack(&clustermsg.ServiceAck{AckID: 1}, nil) }, (&clustermsg.ServiceAck{AckID: 1}).Append(nil)},
	"close session": {func(p *Proxy) error { return p.CloseSession(1) }, (&clustermsg.CloseSession{ClusterSessionID: 1}).Append(nil)},
}

func TestEachProxyCallReportsEachStateOfItsPublication(t *testing.T) {
	driver := streamtest.Start(t)
	for name, c := range proxyCalls {
		t.Run(name, func(t *testing.T) {
			pipe := driver.Pipe(t)
			p := proxyOver(pipe)
			require.NoError(t, c.call(p))
			assert.Equal(t, [][]byte{c.want}, pipe.Drain())
			assert.Zero(t, testing.AllocsPerRun(10, func() { _ = c.call(p) }))

			p = proxyOver(driver.FullPipe(t))
			assert.ErrorIs(t, c.call(p), ErrRetry)
			assert.Zero(t, testing.AllocsPerRun(10, func() { _ = c.call(p) }))

			pipe = driver.PipeAtEndOfTerm(t)
			p = proxyOver(pipe)
			assert.ErrorIs(t, c.call(p), ErrRetry)
			require.NoError(t, c.call(p))
			assert.Equal(t, [][]byte{c.want}, pipe.Drain())

			for want, pub := range driver.Broken(t) {
				err := c.call(proxyOver(pub))
				assert.EqualError(t, err, want)
				assert.NotErrorIs(t, err, ErrRetry)
			}
		})
	}
}

func TestTheProxyRefusesAMessageThatCannotFit(t *testing.T) {
	pipe := streamtest.Start(t).Pipe(t)
	p := proxyOver(pipe)
	assert.ErrorIs(t, p.Offer(make([]byte, pipe.Info().MaxMessageLength)), aeron.ErrInvalidArgument)
	assert.ErrorIs(t, p.Claim(pipe.Info().MTU, nil), aeron.ErrInvalidArgument)
	assert.ErrorContains(t, p.Claim(-1, nil), "length is -1")
	assert.Empty(t, pipe.Drain())
}

func TestADeadlineIsRoundedUpAndNeverOverflows(t *testing.T) {
	assert.EqualValues(t, 1001, ticks(time.Unix(1, 1), time.Millisecond))
	assert.EqualValues(t, 1000, ticks(time.Unix(1, 0), time.Millisecond))
	assert.Negative(t, ticks(time.Time{}, time.Nanosecond))
	assert.Equal(t, int64(math.MaxInt64), ticks(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC), time.Nanosecond))
}
