package driver_test

import (
	"errors"
	"strconv"
	"testing"

	"github.com/skein/skein/cgo/aeron"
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

func BenchmarkIdlePass(b *testing.B) {
	d := startInvoked(b)
	for b.Loop() {
		d.Wait(0)
		_ = d.Receive() + d.Send() + d.Conduct()
	}
}
