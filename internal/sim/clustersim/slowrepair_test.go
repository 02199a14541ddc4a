package clustersim

import (
	"errors"
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/skein/skein/internal/sim/simaeron"
)

// throttle lets a stream reach a member at four datagrams a second, in order.
func (s *scene) throttle(to *member, streamID int32) {
	var next time.Duration
	reached := map[int32]int64{}
	s.Network.Drop = func(p *simaeron.Packet) bool {
		if p.Kind != simaeron.Data || p.StreamID != streamID || p.To.Addr() != to.Addr || len(p.Frames) == 0 {
			return false
		}
		if end, begun := reached[p.SessionID]; begun && p.Position < end {
			return false
		} else if begun && p.Position > end || s.Elapsed() < next {
			return true
		}
		next, reached[p.SessionID] = s.Elapsed()+250*time.Millisecond, p.Position+int64(len(p.Frames))
		return false
	}
}

// restartSlowly fails unless the member's repair outlasts its patience, and it still does not stop.
func (s *scene) restartSlowly(m *member, streamID int32) {
	s.throttle(m, streamID)
	m.Crash()
	m.start()
	require.False(s.t, s.within(40*time.Second, func() bool { return !m.up() || m.serving() }), "%v", m.process.Err())
	s.Network.Drop = nil
	s.await("every member", s.settled)
}

func TestMendingMayTakeAnyTimeWhileItAdvances(t *testing.T) {
	play(t, 3, func(s *setup) { s.segmentTerms, s.IdleBackoff = 8, 40*time.Millisecond }, func(s *scene) {
		s.grow(1100 << 10)
		s.await("every member", s.settled)
		m := s.others(s.first)[0]
		require.NoError(t, m.Disk.Mount().Remove(s.spoilLog(m, 0.7).file))
		s.restartSlowly(m, logStream)
	})
}

func TestFetchingASnapshotToPassDamageMayTakeAnyTimeWhileItAdvances(t *testing.T) {
	play(t, 3, func(s *setup) { s.consensus.RetainSnapshots, s.IdleBackoff = 1, 40*time.Millisecond }, func(s *scene) {
		m := s.others(s.first)[0]
		s.grow(300 << 10)
		s.await("every member", s.settled)
		m.snapshotFault = errors.New("out of ink")
		const ballast = 1 << 40
		for _, peer := range s.others(m) {
			for id := range int64(15_000) {
				peer.services[0].Timers[ballast+id] = true
			}
		}
		s.snapshot()
		s.await("the purge", func() bool { return s.first.status.LogStart > 0 && s.others(s.first, m)[0].status.LogStart > 0 })
		m.snapshotFault = nil
		s.spoilLog(m, 0.7)
		s.restartSlowly(m, wiring.ServiceSnapshotStream)
		for _, each := range s.members {
			maps.DeleteFunc(each.services[0].Timers, func(id int64, _ bool) bool { return id >= ballast })
		}
	})
}
