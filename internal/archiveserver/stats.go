package archiveserver

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/skein/skein/internal/stream"
)

const (
	errorCounterType   = 101
	sessionCounterType = 113
	maxKeyLength       = 112
	maxLabelLength     = 380
)

// stats holds the figures that counters show.
type stats struct {
	stopwatch     func() time.Time
	writes, reads transfers
	maxCycle      time.Duration
	longCycles    int64
	gauges        []gauge
}

type transfers struct {
	bytes          int64
	total, longest time.Duration
}

func (t *transfers) add(bytes int, took time.Duration) {
	t.bytes += int64(bytes)
	t.total += took
	t.longest = max(t.longest, took)
}

type gauge struct {
	counter stream.Counter
	value   func() int64
	shown   int64
}

// start and since time something, on any goroutine.
func (st *stats) start() (now time.Time) {
	if st.stopwatch == nil {
		return now
	}
	return st.stopwatch()
}

func (st *stats) since(start time.Time) time.Duration {
	if st.stopwatch == nil {
		return 0
	}
	return st.stopwatch().Sub(start)
}

func (st *stats) cycle(start time.Time, threshold time.Duration) {
	took := st.since(start)
	st.maxCycle = max(st.maxCycle, took)
	if took > threshold {
		st.longCycles++
	}
}

func (s *Server) addCounters() {
	add := func(typeID int32, name string, use func(stream.Counter)) {
		addAtStart(s, "counter "+name, func() stream.Pending[stream.Counter] {
			return s.env.Streams.AddCounter(typeID, s.counterKey(), s.counterLabel(name))
		}, use)
	}
	show := func(typeID int32, name string, value func() int64) {
		add(typeID, name, func(c stream.Counter) { s.stats.gauges = append(s.stats.gauges, gauge{counter: c, value: value}) })
	}
	st := &s.stats
	add(errorCounterType, "Archive Errors", s.errors.SetCounter)
	show(102, "Archive Control Sessions", func() int64 { return int64(len(s.sessions)) })
	show(103, "archive-conductor max cycle time in ns", func() int64 { return int64(st.maxCycle) })
	show(104, fmt.Sprintf("archive-conductor work cycle time exceeded count: threshold=%dns", s.cfg.CycleThreshold.Nanoseconds()),
		func() int64 { return st.longCycles })
	show(105, "archive-recorder max write time in ns", func() int64 { return int64(st.writes.longest) })
	show(106, "archive-recorder total write bytes", func() int64 { return st.writes.bytes })
	show(107, "archive-recorder total write time in ns", func() int64 { return int64(st.writes.total) })
	show(108, "archive-replayer max read time in ns", func() int64 { return int64(st.reads.longest) })
	show(109, "archive-replayer total read bytes", func() int64 { return st.reads.bytes })
	show(110, "archive-replayer total read time in ns", func() int64 { return int64(st.reads.total) })
	show(111, "Archive Recording Sessions", func() int64 { return int64(len(s.recorders)) })
	show(112, "Archive Replay Sessions", func() int64 { return int64(len(s.replays)) })
}

func (s *Server) publishStats() {
	for i := range s.stats.gauges {
		g := &s.stats.gauges[i]
		if value := g.value(); value != g.shown {
			g.counter.Set(value)
			g.shown = value
		}
	}
}

func (s *Server) counterKey() []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(s.cfg.ArchiveID))
}

// counterLabel keeps text from a request from hiding the archive id or steering a terminal.
func (s *Server) counterLabel(name string) string {
	suffix := fmt.Sprintf(" - archiveId=%d", s.cfg.ArchiveID)
	label := []byte(name[:min(len(name), maxLabelLength-len(suffix))])
	for i, b := range label {
		if b < ' ' || b > '~' {
			label[i] = '?'
		}
	}
	return string(label) + suffix
}
