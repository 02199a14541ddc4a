package driver_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/cgo/aeron"
	"github.com/skein/skein/internal/testenv"
)

func BenchmarkStream(b *testing.B) {
	for _, size := range []int{32, 1024} {
		for _, offload := range []string{"true", "false"} {
			b.Run(strconv.Itoa(size)+"B/offload="+offload, func(b *testing.B) {
				l := connect(b, invoked(b, "skein.driver.offload="+offload), invoked(b, "skein.driver.offload="+offload))
				message, done := make([]byte, size), make(chan struct{})
				sent, received := 0, 0
				count := func([]byte, aeron.Header) {
					if received++; received == b.N {
						close(done)
					}
				}
				b.SetBytes(int64(size))
				b.ResetTimer()
				l.to.run(func() int { return l.subscription.Poll(count, 4096) })
				l.from.run(func() (work int) {
					for ; sent < b.N && work < 4096; sent, work = sent+1, work+1 {
						if _, err := l.publication.Offer(message); errors.Is(err, aeron.ErrAdminAction) {
							return work + 1
						} else if err != nil {
							break
						}
					}
					return work
				})
				<-done
			})
		}
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	near, far := invoked(b), invoked(b)
	out, back := connect(b, near, far), connect(b, far, near)
	message, done := make([]byte, 32), make(chan struct{})
	owed, replies := 1, 0
	// bounce offers a message for each that has arrived.
	bounce := func(in, out link, owed *int, arrived func([]byte, aeron.Header)) func() int {
		return func() int {
			work := in.subscription.Poll(arrived, 1)
			if *owed > 0 {
				if _, err := out.publication.Offer(message); err == nil {
					*owed--
				}
				work++
			}
			return work
		}
	}
	echoes := 0
	b.ResetTimer()
	far.run(bounce(out, back, &echoes, func([]byte, aeron.Header) { echoes++ }))
	near.run(bounce(back, out, &owed, func([]byte, aeron.Header) {
		if replies++; replies == b.N {
			close(done)
		} else {
			owed++
		}
	}))
	<-done
}

// BenchmarkIdlePass is a member's pass, which sends after each agent, over streams that carry nothing.
func BenchmarkIdlePass(b *testing.B) {
	for _, streams := range []int{0, 1000} {
		b.Run(strconv.Itoa(streams)+"streams", func(b *testing.B) {
			n := invoked(b, "aeron.term.buffer.length=64k")
			ctx, channel := testenv.Context(b), udp(testenv.Endpoint(b))
			subscription, err := n.client.AddSubscription(ctx, channel, streamID)
			require.NoError(b, err)
			for range streams {
				n.client.AddExclusivePublicationAsync(channel, streamID)
			}
			eventually(b, func() bool { return len(subscription.Images()) == streams })
			done := make(chan struct{})
			b.ResetTimer()
			n.run(func() int {
				for range b.N {
					n.Wait(0)
					_ = n.Receive() + n.Send() + n.Send() + n.Send() + n.Conduct()
				}
				n.onPass.Store(nil)
				close(done)
				return 0
			})
			<-done
			b.StopTimer()
		})
	}
}
