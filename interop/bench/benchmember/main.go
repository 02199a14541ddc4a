// Command benchmember is the member that `bench scale` measures. cluster.ScaleService is its twin in Java.
package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/skein/skein/cluster"
	"github.com/skein/skein/cluster/service"
	"github.com/skein/skein/interop/bench/order"
)

type scaleService struct {
	status order.Status
	// Each chunk ends with its index.
	chunks [][]byte
}

func (s *scaleService) Apply(c *service.Cluster, m *service.Message) error {
	switch kind, n := order.Parse(m.Data); kind {
	case order.Count:
		s.status.Counted++
	case order.Fill:
		for i := range uint64(n) {
			chunk := bytes.Repeat([]byte{1}, order.ChunkLength)
			binary.LittleEndian.PutUint64(chunk[order.ChunkLength-8:], i)
			s.keep(chunk)
		}
	case order.Timers:
		return errors.Join(schedule(c, n, 24*time.Hour), schedule(c, n, -time.Minute))
	case order.Mark:
		fmt.Printf("marked counted=%d.\n", s.status.Counted)
	case order.Report:
		m.Reply(s.status.Encode())
	}
	return nil
}

func (s *scaleService) keep(chunk []byte) {
	if binary.LittleEndian.Uint64(chunk[len(chunk)-8:]) == uint64(len(s.chunks)) {
		s.status.Chunks++
	}
	s.chunks = append(s.chunks, chunk)
}

// schedule scatters the deadlines over a minute.
func schedule(c *service.Cluster, timers int64, after time.Duration) error {
	base := c.Time().Add(after)
	for id := range timers {
		if err := c.ScheduleTimer(id, base.Add(time.Duration(id*7919%60_000)*time.Millisecond)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scaleService) TimerFired(*service.Cluster, int64) error {
	s.status.Fired++
	return nil
}

func (s *scaleService) Snapshot(w *service.SnapshotWriter) error {
	for _, chunk := range s.chunks {
		if err := w.WriteMessage(chunk); err != nil {
			return err
		}
	}
	s.status.Snapshots++
	return nil
}

func (s *scaleService) Restore(r *service.SnapshotReader) error {
	for {
		chunk, err := r.ReadMessage()
		if errors.Is(err, io.EOF) {
			s.status.Restored++
			return nil
		} else if err != nil {
			return err
		}
		s.keep(bytes.Clone(chunk))
	}
}

func main() {
	cfg := cluster.Config{Service: new(scaleService)}
	cfg.Consensus.AuthoriseSnapshot = func([]byte) bool { return true }
	os.Exit(cluster.Main(cfg))
}
