package load

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skein/skein/cluster/client"
)

// Call runs a phase on one goroutine for each place in its window. Each sends a message and then takes the next reply,
// which may be to another's. It ignores the phase's rate, and counts Acked from the phase's start.
func Call(ctx context.Context, c *client.Client, phase Phase) (Result, error) {
	ctx, cancel := context.WithTimeout(ctx, phase.Duration+drainTime)
	defer cancel()
	var (
		mu      sync.Mutex
		latency = newHistogram()
		result  = Result{Size: phase.Sizes, Window: phase.Window}
		balance int64 // the numbers sent, less those answered
		start   = time.Now()
	)
	callers, ctx := errgroup.WithContext(ctx)
	for caller := range phase.Window {
		callers.Go(func() (err error) {
			buffer, reply := make([]byte, phase.MaxSize), client.Message{}
			for sequence, now := caller+1, time.Since(start); now < phase.Duration; sequence += phase.Window {
				message := buffer[:phase.sizeOf(sequence)]
				stamp(message, sequence, now)
				if err = c.Send(ctx, message); err != nil {
					return err
				}
				if reply, err = c.Receive(ctx, reply.Data[:0]); err != nil {
					return err
				}
				now = time.Since(start)
				number, intact := Sequence(reply.Data)
				mu.Lock()
				if balance += sequence - number; intact && len(reply.Data) == phase.sizeOf(number) {
					_ = latency.RecordValue(int64(min(max(now-dueOf(reply.Data), 0), maxLatency))) // fails only out of range
				} else {
					result.Wrong++
				}
				mu.Unlock()
			}
			return nil
		})
	}
	if err := callers.Wait(); err != nil {
		return result, err
	}
	if balance != 0 {
		result.Wrong++
	}
	result.Figures, result.Acked = figuresOf(latency, time.Since(start)), latency.TotalCount()
	return result, result.Err()
}
